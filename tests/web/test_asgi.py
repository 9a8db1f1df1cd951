"""The gateway as an ordinary ASGI app: under stock uvicorn, and inside another program."""

import asyncio
import json
import os
import socket
import subprocess
import sys

import httpx
import pytest
from fastapi import FastAPI, HTTPException

from gateway.app import create_app
from tests.support.fronts import FRONTS, PATHS, ending, question
from tests.support.servers import CLAUDE, GEMINI, settings_file, wait_until


@pytest.fixture
def app(emulator_url, vertex, tmp_path, monkeypatch):
    monkeypatch.setenv("GATEWAY_CONFIG", str(settings_file(tmp_path, emulator_url, {"log_requests": False})))
    return create_app()


def client_for(app, base_url="http://localhost"):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url=base_url)


@pytest.fixture(scope="module", params=["h11", "httptools"])
def stock(request, emulator_url, tmp_path_factory):
    """A client for `uvicorn --factory`, with the file that has the server's output."""
    folder = tmp_path_factory.mktemp("stock")
    env = os.environ | {
        "GATEWAY_CONFIG": str(settings_file(folder, emulator_url, {"limits": {"body_idle_seconds": 1}}))
    }
    with socket.create_server(("127.0.0.1", 0)) as listener, (folder / "output.txt").open("w") as output:
        command = [sys.executable, "-m", "uvicorn", "--factory", "gateway.app:create_app", "--http", request.param]
        command += ["--fd", str(listener.fileno())]
        process = subprocess.Popen(command, env=env, stdout=output, stderr=output, pass_fds=[listener.fileno()])
        try:
            with httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=60) as client:
                yield client, folder / "output.txt"
        finally:
            process.terminate()
            process.wait()


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize("front", FRONTS)
def test_stock_uvicorn_serves_each_front_and_logs_it(stock, vertex, front, stream):
    client, output = stock
    response = client.post(PATHS[front], json=question(front, CLAUDE, stream=stream))
    assert ending(front, response) in ("stop", "completed", "end_turn")
    wait_until(lambda: f'"request_id":"{response.headers["x-request-id"]}"' in output.read_text())


@pytest.mark.parametrize("stream", [False, True])
def test_under_stock_uvicorn_a_client_that_leaves_cancels_its_call(stock, vertex, stream):
    client, _ = stock
    client.get("/healthz")
    vertex.script({"stall": 60})
    with pytest.raises(httpx.ReadTimeout):
        client.post(PATHS["chat"], json=question("chat", GEMINI, stream=stream), timeout=1)
    wait_until(lambda: vertex.stats()["disconnects"] == 1)


def test_under_stock_uvicorn_a_stalled_body_gets_a_408(stock):
    with socket.create_connection(("127.0.0.1", stock[0].base_url.port), timeout=30) as connection:
        connection.sendall(b"POST /v1/chat/completions HTTP/1.1\r\nhost: localhost\r\ncontent-length: 9\r\n\r\n{")
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


async def test_in_process_it_serves_and_accounts(app):
    async with app.router.lifespan_context(app), client_for(app) as client:
        for stream in (False, True):
            assert (
                ending("chat", await client.post(PATHS["chat"], json=question("chat", GEMINI, stream=stream))) == "stop"
            )
        video = await client.post(
            "/v1beta/interactions", json={"model": "gemini-omni-1.2-flash", "input": "[seconds=0]"}
        )
        assert video.json()["status"] == "completed"
        assert [row["requests"] for row in (await client.get("/v1/usage")).json()["data"]] == [2, 1]


async def test_in_process_a_caller_that_gives_up_cancels_its_call(app, vertex):
    vertex.script({"stall": 60})
    async with app.router.lifespan_context(app), client_for(app) as client:
        asking = asyncio.create_task(client.post(PATHS["chat"], json=question("chat", GEMINI)))
        await asyncio.to_thread(wait_until, vertex.requests)
        asking.cancel()
        await asyncio.to_thread(wait_until, lambda: vertex.stats()["disconnects"] == 1)


async def test_it_can_be_mounted_and_given_middleware(app):
    @app.middleware("http")
    async def stamp(request, call_next):
        response = await call_next(request)
        response.headers["x-stamp"] = "yes"
        return response

    (outer := FastAPI()).mount("/llm", app)
    async with app.router.lifespan_context(app), client_for(outer) as client:
        response = await client.post("/llm/v1/chat/completions", json=question("chat", GEMINI))
        assert (ending("chat", response), response.headers["x-stamp"]) == ("stop", "yes")
        assert (await client.get("/llm/v1/chat/completions")).headers["allow"] == "POST"


@pytest.mark.parametrize(("address", "status"), [("192.0.2.7", 403), ("[2001:db8::7]", 403), ("[::1]", 200)])
async def test_with_no_keys_it_serves_only_loopback_wherever_it_listens(app, address, status):
    """The transport opens no socket: the URL's host only stands for the address that a request came in on."""
    async with app.router.lifespan_context(app), client_for(app, f"http://{address}") as client:
        response = await client.get("/v1/models", headers={"host": "localhost"})
    assert (response.status_code, "keys_required" in json.dumps(response.json())) == (status, status == 403)


async def test_a_route_that_the_host_adds_keeps_fastapis_errors(app):
    @app.get("/mine")
    def mine(number: int):
        raise HTTPException(404, f"No {number} here")

    async with app.router.lifespan_context(app), client_for(app) as client:
        assert (await client.get("/mine?number=x")).status_code == 422
        assert (await client.get("/mine?number=7")).json() == {"detail": "No 7 here"}
        assert (await client.get("/yours")).json()["error"]["code"] == "unknown_route"
