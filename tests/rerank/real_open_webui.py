"""Runs Open WebUI with the variables in docs/open-webui.md. It is large, so the suite leaves this out. Run it:

OPEN_WEBUI=/path/to/bin/open-webui .venv/bin/pytest tests/rerank/real_open_webui.py

It starts without torch, transformers and the other packages for local models. It needs ffmpeg.
"""

import base64
import json
import os
import re
import subprocess
from contextlib import contextmanager, suppress

import httpx
import pytest

from tests.rerank.support import QUERY, RANKER, ROOT, WEBUI_KEY, webui_settings
from tests.spend.support import grouped, key
from tests.support.namespace import loopback_only
from tests.support.servers import CLAUDE, GEMINI, wait_until

PROGRAM = os.environ["OPEN_WEBUI"]
PORT = 3000  # The namespace is its own.
OFFLINE = {
    "OFFLINE_MODE": "true",
    "HF_HUB_OFFLINE": "1",
    "ANONYMIZED_TELEMETRY": "false",
    "SCARF_NO_ANALYTICS": "true",
    "DO_NOT_TRACK": "true",
}
TASK_MODEL = "gemini-3.5-flash-lite"
PASSWORD = "Not-a-secret-1"
ANSWER = "The sky is blue, and scattering is why."


def documented_variables(gateway_url):
    block = re.search(r"(?ms)^```ini\n(.*?)^```", (ROOT / "docs/open-webui.md").read_text())[1]
    block = block.replace("http://gateway:8080", gateway_url).replace("sk-vg-…", WEBUI_KEY)
    return dict(re.findall(r"(?m)^(\w+)=(.*)", block))


@contextmanager
def open_webui(gateway_url, folder):
    own = {"PATH": os.environ["PATH"], "HOME": str(folder), "DATA_DIR": str(folder), "WEBUI_SECRET_KEY": "s" * 32}
    command, log = [PROGRAM, "serve", "--host", "127.0.0.1", "--port", str(PORT)], folder / "open-webui.log"
    with log.open("w") as sink:
        env = own | OFFLINE | documented_variables(gateway_url)
        process = subprocess.Popen(command, cwd=folder, env=env, stdout=sink, stderr=sink)

    def is_up():
        assert process.poll() is None, log.read_text()
        with suppress(httpx.TransportError):
            return http.get("/health").is_success

    try:
        with httpx.Client(base_url=f"http://127.0.0.1:{PORT}", timeout=120) as http:
            wait_until(is_up, 600)
            yield http
    finally:
        process.terminate()
        process.wait()


class Person:
    """One who is signed in, and calls what Open WebUI's pages call."""

    def __init__(self, http, account):
        self.http, self.email, self.headers = http, account["email"], {"authorization": f"Bearer {account['token']}"}

    def call(self, method, path, **options):
        reply = self.http.request(method, f"/api{path}", headers=self.headers, **options)
        assert reply.is_success, (path, reply.text)
        return reply

    def post(self, path, **body):
        return self.call("POST", path, json=body)

    def download(self, pictures):
        (picture,) = pictures.json()
        return self.call("GET", picture["url"].removeprefix("/api")).content


def probed(data, tmp_path):
    """What an independent decoder makes of a file."""
    (file := tmp_path / "probed").write_bytes(data)
    command = ["ffprobe", "-v", "error", "-show_streams", "-of", "json", file]
    return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["streams"][0]


def as_a_browser_records(sound):
    command = ["ffmpeg", "-v", "error", "-i", "-", "-c:a", "libopus", "-f", "webm", "-"]
    return subprocess.run(command, input=sound, capture_output=True, check=True).stdout


def chats(person, model):
    picker = {each["id"] for each in person.call("GET", "/models").json()["data"]}
    assert {GEMINI, CLAUDE} <= picker
    assert not [name for name in picker if re.search("image|banana|tts|transcribe|whisper|embed|ranker|omni", name)]
    stream = person.post("/chat/completions", model=model, stream=True, messages=[{"role": "user", "content": "Hello"}])
    chunks = [json.loads(line[6:]) for line in stream.text.splitlines() if line.startswith("data: {")]
    said = "".join(choice["delta"].get("content") or "" for chunk in chunks for choice in chunk["choices"])
    assert "You said: Hello" in said
    title = person.post("/v1/tasks/title/completions", model=model, messages=[{"role": "user", "content": "Hello"}])
    assert title.json()["model"] == TASK_MODEL


def draws_and_edits(person, tmp_path):
    picture = person.download(person.post("/v1/images/generations", prompt="A lighthouse"))
    assert probed(picture, tmp_path)["codec_name"] == "png"
    url = f"data:image/png;base64,{base64.b64encode(picture).decode()}"
    for image in (url, [url, url]):
        edited = person.download(person.post("/v1/images/edit", image=image, prompt="Make it night"))
        assert probed(edited, tmp_path)["codec_name"] == "png"


def speaks_and_transcribes(person, tmp_path):
    assert "Kore" in [voice["id"] for voice in person.call("GET", "/v1/audio/voices").json()["voices"]]
    sound = person.post("/v1/audio/speech", input=f"Good morning, {person.email}.").content
    heard = probed(sound, tmp_path)
    assert (heard["codec_name"], float(heard["duration"]) > 0.2) == ("mp3", True)
    recording = {"file": ("recording.webm", as_a_browser_records(sound), "audio/webm")}
    assert person.call("POST", "/v1/audio/transcriptions", files=recording, data={"language": "en"}).json()["text"]


def searches_a_document(person):
    paragraphs = [f"Loaf {number} needs flour. " * 40 for number in range(150)]
    paragraphs[70] = f"{ANSWER} " * 22
    upload = {"file": ("notes.txt", "\n\n".join(paragraphs), "text/plain")}
    file = person.call("POST", "/v1/files/?process_in_background=false", files=upload).json()
    collections = [f"file-{file['id']}"]
    found = person.post("/v1/retrieval/query/collection", collection_names=collections, query=QUERY).json()
    assert ANSWER in found["documents"][0][0]
    assert found["distances"][0][0] == 1, "the emulator's score for a record with all of the query's words"


@loopback_only
def test_two_people_use_everything(serve, vertex, tmp_path, monkeypatch):
    gateway = serve(**webui_settings(monkeypatch))
    with open_webui(gateway.url, tmp_path) as http:
        account = {"name": "Ann", "email": "ann@example.com", "password": PASSWORD}
        ann = Person(http, http.post("/api/v1/auths/signup", json=account).json())
        bob = Person(
            http, ann.post("/v1/auths/add", name="Bob", email="bob@example.com", password=PASSWORD, role="user").json()
        )
        for person, model in [(ann, GEMINI), (bob, CLAUDE)]:
            chats(person, model)
            searches_a_document(person)
            draws_and_edits(person, tmp_path)
            speaks_and_transcribes(person, tmp_path)

    shared = [
        TASK_MODEL,
        "gemini-3.1-flash-image",
        "gemini-3.8-flash-tts",
        "gemini-3.5-transcribe",
        "gemini-embedding-2",
        RANKER,
    ]
    expected = {
        (ann.email, GEMINI),
        (bob.email, CLAUDE),
        *((each.email, model) for each in (ann, bob) for model in shared),
    }
    costs = grouped(gateway, "user,model", "cost", WEBUI_KEY)
    assert costs.keys() == expected
    assert all(costs.values())
    assert costs[bob.email, RANKER] == pytest.approx(0.001)
    assert vertex.stats()["by_status"].keys() == {"200"}
    records = gateway.http.get("/v1/requests?limit=100", headers=key(WEBUI_KEY)).json()["data"]
    assert [record for record in records if record["status"] != 200] == []
