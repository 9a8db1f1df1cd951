"""What an install gets: bounded dependencies, and a demo that runs from outside the checkout."""

import re
import shutil
import site
import subprocess
import sys
import tomllib
import venv
from pathlib import Path

import httpx
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
RUNTIME = [
    Requirement(line)
    for group in (PROJECT["dependencies"], *PROJECT["optional-dependencies"].values())
    for line in group
]


def test_each_runtime_dependency_has_an_upper_bound():
    assert [each.name for each in RUNTIME if not {"<", "=="} & {bound.operator for bound in each.specifier}] == []


@pytest.mark.parametrize("name", ["requirements.txt", "requirements-dev.txt"])
def test_the_pins_are_within_the_bounds_and_name_no_registry(name):
    text = (ROOT / name).read_text()
    pins = dict(re.findall(r"(?m)^([\w-]+)==(\S+)", text))
    assert [each.name for each in RUNTIME if pins[canonicalize_name(each.name)] not in each.specifier] == []
    assert "://" not in text


def run(*command, cwd):
    result = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def wheel(folder):
    run(sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    if not (ROOT / ".git").exists() or not shutil.which("git"):
        pytest.skip("this is not a git checkout")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_the_installed_demo(source, tmp_path):
    environment = tmp_path / "environment"
    venv.create(environment)
    # The dependencies are borrowed, so that no test needs the network. The checkout's own .pth file is not read.
    (packages,) = environment.glob("lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--ignore-installed", "--no-compile"]
    run(environment / "bin/python", "-m", "pip", "install", *options, source(tmp_path), cwd=tmp_path)
    assert (packages / "adapters" / "catalog" / "models.yaml").exists()

    command = [environment / "bin/vertex-gateway", "serve", "--demo", "--port", "0"]
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.PIPE, text=True) as process:
        try:
            with httpx.Client(base_url=re.search(r"http://\S+", process.stdout.readline())[0], timeout=60) as client:
                hello = {"model": "gemini-3.8-flash", "messages": [{"role": "user", "content": "Hello"}]}
                assert "[emulated]" in client.post("/v1/chat/completions", json=hello).text
                video = {"model": "gemini-omni-1.2-flash", "input": "[seconds=0]"}
                assert client.post("/v1beta/interactions", json=video).json()["status"] == "completed"
                assert "<title>" in client.get("/ui", follow_redirects=True).text
        finally:
            process.terminate()
