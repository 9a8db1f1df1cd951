import json
import re
import shutil
import socket
import subprocess
import sysconfig
from pathlib import Path

import httpx
import kubernetes_validate
import pytest
import yaml

from gateway.server.worker import CLOSING_SECONDS
from gateway.settings.root import Settings
from tests.operations.watching import get, is_refused, measure, open_stream
from tests.spend.support import keys
from tests.support.servers import CLAUDE, GEMINI, wait_until

ROOT = Path(__file__).parents[2]
CONFIG = ROOT / "config"


def program(name):
    path = shutil.which(name) or shutil.which(name, path=sysconfig.get_path("scripts"))
    return path or pytest.skip(f"{name} is not installed")


def run(name, *arguments):
    result = subprocess.run([program(name), *arguments], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_the_dockerfile_passes_hadolint():
    run("hadolint", "Dockerfile")


def test_prometheus_accepts_its_settings_and_rules():
    assert "rules found" in run("promtool", "check", "config", CONFIG / "prometheus/prometheus.yml")


@pytest.mark.parametrize(("flags", "own"), [([], {"gateway", "valkey"}), (["--profile", "demo"], {"demo"})])
def test_each_compose_profile_runs_one_gateway(flags, own):
    assert set(run("docker-compose", *flags, "config", "--services").split()) == own | {"prometheus", "grafana"}


@pytest.mark.parametrize("name", ["sidecar", "replicated"])
def test_a_manifest_is_valid_and_leaves_time_for_the_drain(name):
    text = (CONFIG / f"kubernetes/{name}.yaml").read_text()
    documents = {document["kind"]: document for document in yaml.safe_load_all(text)}
    backend = documents.pop("BackendConfig", None)  # Its schema is GKE's own.
    for document in documents.values():
        kubernetes_validate.validate(document, "1.33", strict=True)

    files = documents["Secret"]["stringData"] if backend else documents["ConfigMap"]["data"]
    limits = Settings.model_validate(yaml.safe_load(files["settings.yaml"])).limits
    needed = limits.drain_delay_seconds + limits.drain_seconds + 2 * CLOSING_SECONDS
    assert documents["Deployment"]["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] >= needed
    assert not backend or backend["spec"]["connectionDraining"]["drainingTimeoutSec"] >= needed


def queries():
    dashboard = json.loads((CONFIG / "grafana/dashboards/vertex-gateway.json").read_text())
    for panel in dashboard["panels"]:
        yield from (re.sub(r"\$__\w+", "5m", target["expr"]) for target in panel["targets"])
    for rule in yaml.safe_load((CONFIG / "prometheus/rules.yml").read_text())["groups"][0]["rules"]:
        yield re.sub(r" (>|>=|==) [\d.]+$", "", rule["expr"])  # What it measures, whether or not that is alarming.


@pytest.fixture
def prometheus(tmp_path):
    """`prometheus(*urls)` starts one that scrapes those gateways, and gives a function that queries it."""
    command, processes = [program("prometheus")], []

    def start(*urls):
        targets = [url.removeprefix("http://") for url in urls]
        job = {"job_name": "vertex-gateway", "static_configs": [{"targets": targets}]}
        job["authorization"] = {"credentials": "boss"}
        (tmp_path / "prometheus.yml").write_text(
            yaml.safe_dump({"global": {"scrape_interval": "1s"}, "scrape_configs": [job]})
        )
        with socket.create_server(("127.0.0.1", 0)) as free:
            address = f"127.0.0.1:{free.getsockname()[1]}"
        flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]
        processes.append(subprocess.Popen(command + flags, cwd=tmp_path))
        wait_until(lambda: not is_refused(f"http://{address}") and get(f"http://{address}/-/ready").is_success, 60)

        def query(expression):
            reply = get(httpx.URL(f"http://{address}/api/v1/query", params={"query": expression}))
            assert reply.is_success, reply.text
            return [each for each in reply.json()["data"]["result"] if each["value"][1] != "NaN"]

        return query

    yield start
    for process in processes:
        process.kill()
        process.wait()


def test_every_dashboard_and_alert_query_finds_data_in_a_real_prometheus(serve, vertex, prometheus):
    gateway = serve(
        locations=["us", "eu"],
        # With two targets, either may refuse last, and a rate needs the same series to rise twice.
        models={"gemini-3.5-flash": {"targets": [{"location": "us"}]}},
        limits={"requests_in_flight": 1},
        retries={"attempts": 2, "deadline_seconds": 2},  # Time to wait for room, even after a slow first 429.
    )
    budget = {"daily_budget_usd": 5}
    query = prometheus(gateway.url, serve(keys=keys(ann={"team": "red", **budget}), teams={"red": budget}).url)

    def traffic():
        gateway.chat(CLAUDE, stream=True)
        gateway.chat("gemini-99-unpriced")
        for status, model in ((429, "gemini-3.5-flash"), (503, GEMINI), (401, GEMINI)):
            vertex.script({"status": status, "times": None})
            gateway.chat(model)
            vertex.reset()
        vertex.script({"stall_after": 1})
        with open_stream(gateway.url, "[words=200]") as abandoned:
            abandoned.recv(1)
            assert gateway.chat().status_code == 503
        wait_until(lambda: measure(gateway, "gateway_requests_in_flight") == 0)
        assert gateway.chat(GEMINI).status_code == 200
        counted = measure(gateway, "gateway_requests_total")
        wait_until(lambda: query(f"sum(gateway_requests_total) == {counted}"), 60)

    traffic()
    traffic()
    assert [expression for expression in queries() if not query(expression)] == []
    scrape = gateway.http.get("/metrics").content
    subprocess.run([program("promtool"), "check", "metrics"], input=scrape, check=True)
