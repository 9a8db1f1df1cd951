"""The manual's examples run as written, against the demo, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import httpx
import pytest

from gateway.http.application import Application
from gateway.services import Services
from gateway.settings.root import Settings
from gateway.settings.source import Source
from tests.spend.support import key, keys
from tests.support.servers import GEMINI, gateway_process, serving, settings_file

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
NODE_PACKAGES = ROOT / "tests" / "agents" / "node"


def blocks(*languages, starting=""):
    return [
        pytest.param(code, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, (language, code) in enumerate(re.findall(r"(?ms)^```(\w*)\n(.*?)^```", page.read_text()))
        if language in languages and code.startswith(starting)
    ]


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    file = tmp_path_factory.mktemp("demo") / "settings.yaml"
    file.touch()
    with gateway_process(file, "--demo") as served:
        yield served


@pytest.fixture
def run(demo, tmp_path):
    def run(*command, code, cwd=tmp_path, **variables):
        code = re.sub(r"(127.0.0.1|localhost):8080", demo.url.removeprefix("http://"), code)
        path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        env = os.environ | {"PATH": path, "KEY": "unused", **variables}
        result = subprocess.run([*command, code], cwd=cwd, env=env, capture_output=True, text=True, timeout=120)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return run


def need(program):
    if not shutil.which(program):
        pytest.skip(f"{program} is not installed")


@pytest.mark.parametrize("code", blocks("yaml"))
def test_settings(code, tmp_path):
    (tmp_path / "settings.yaml").write_text(code)
    assert Services(Source(tmp_path / "settings.yaml", {"project": "test", "access_token": "test"})).settings


@pytest.mark.parametrize("code", blocks("sh", starting="curl"))
def test_curl(run, demo, code):
    need("curl")
    video = {"model": "gemini-omni-1.2-flash", "input": "[seconds=0]"}
    task = demo.http.post("/v1beta/interactions", json=video).json()["id"]
    assert run("sh", "-ec", code=code.replace("curl ", "curl --fail --silent "), ID=task)


@pytest.mark.parametrize("code", blocks("console"))
def test_shown_output_is_real(run, code):
    need("curl")
    command, _, shown = code.removeprefix("$ ").partition("\n")
    printed = "".join(run("sh", "-ec", code=command).split())
    assert all(piece in printed for piece in "".join(shown.split()).split("…"))


@pytest.mark.parametrize("code", blocks("python"))
def test_python(run, code):
    printed = run(sys.executable, "-c", code=f"KEY, PROJECT = 'unused', 'demo'\n{code}")
    assert bool(printed) == ("print(" in code)


@pytest.mark.parametrize("code", blocks("js"))
def test_javascript(run, code):
    need("node")
    if not (NODE_PACKAGES / "node_modules").exists():
        pytest.skip("run `npm install --no-package-lock` in tests/agents/node")
    assert "You said: Hello" in run("node", "--input-type=module", "--eval", code=code, cwd=NODE_PACKAGES)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links(page):
    for file, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if heading:
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


def test_the_files_that_the_architecture_names_exist():
    paths = re.findall(r"`((?:adapters|gateway|tests)/[\w/.]+)`", (ROOT / "docs/architecture.md").read_text())
    assert len(paths) > 15
    assert [path for path in paths if "NAME" not in path and not (ROOT / path).exists()] == []


def test_the_example_of_a_new_api_has_keys_limits_and_retries(emulator_url, vertex, tmp_path):
    example = {"__name__": "gateway.apis.count.routes"}
    exec(re.search(r"(?ms)^```python\n(.*?)^```", (ROOT / "docs/architecture.md").read_text())[1], example)
    services = Services(Source(settings_file(tmp_path, emulator_url, {"keys": keys(ann={"requests_per_minute": 1})})))
    endpoints = example["CountApi"](services.router, services.pipeline).endpoints()
    app = Application(services.lifecycle, endpoints, lambda _: services.running())
    vertex.script({"status": 503})
    with serving(app) as url:
        body = {"model": GEMINI, "text": "How long is this?"}
        stranger, first, second = [
            httpx.post(f"{url}/v1/count", json=body, headers=headers) for headers in ({}, key("ann"), key("ann"))
        ]
    assert (stranger.status_code, first.headers["x-gateway-attempts"], second.status_code) == (401, "2", 429)
    assert first.json()["totalTokens"] > 0
    assert "/v1/count" in app.openapi()["paths"]


def test_every_setting_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    names = list(Settings.model_fields)
    for section in Settings().__dict__.values():
        names += getattr(type(section), "model_fields", ())
    assert [name for name in names if not re.search(rf"[`.]{name}\b", manual)] == []
