"""The manual's examples run as written, against the demo, and its links lead somewhere."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from gateway.services import Services
from gateway.settings.root import Settings
from gateway.settings.source import Source
from tests.support.servers import gateway_process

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


def test_every_setting_is_in_the_manual():
    manual = "".join(page.read_text() for page in PAGES)
    names = list(Settings.model_fields)
    for section in Settings().__dict__.values():
        names += getattr(type(section), "model_fields", ())
    assert [name for name in names if not re.search(rf"[`.]{name}\b", manual)] == []
