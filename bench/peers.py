"""The servers that are compared, each with its best settings."""

import subprocess
import sys
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import yaml

from bench.calls import MODELS, PARENT
from bench.lab import KEY, PROJECT, UV, Lab, Server
from bench.upstream import Upstream

LITELLM_VERSION = "1.114.3"
PORTKEY_VERSION = "1.15.2"

Starting = AbstractAsyncContextManager[Server]


def install(name: str, scratch: Path) -> None:
    """Does nothing if that version is there already."""
    folder = scratch / name
    done = folder / f"installed-{LITELLM_VERSION if name == 'litellm' else PORTKEY_VERSION}"
    if done.exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    commands: list[list[str | Path]]
    if name == "litellm":
        # The paid features are not used here, and their package has a licence of its own.
        (excluded := folder / "excluded.txt").write_text("litellm-enterprise\n")
        packages = [f"litellm[proxy]=={LITELLM_VERSION}", "google-auth"]
        commands = [
            [UV, "venv", "--allow-existing", "--python", sys.executable, folder],
            [UV, "pip", "install", "--compile-bytecode", "--python", folder, "--excludes", excluded, *packages],
        ]
    else:
        package = f"@portkey-ai/gateway@{PORTKEY_VERSION}"
        commands = [["npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", package]]
    if all(subprocess.run(command, cwd=folder, stdout=sys.stderr).returncode == 0 for command in commands):
        done.touch()


def relay(lab: Lab) -> Starting:
    port = lab.port()
    return lab.server([sys.executable, "-m", "bench.relay", port], port, measured=True)


def litellm(lab: Lab, upstream: Upstream, scratch: Path) -> Starting:
    model, port, file = MODELS["gemini"], lab.port(), lab.folder / "litellm.yaml"
    parameters = {
        "model": f"vertex_ai/{model}",
        "api_base": f"{upstream.url}{PARENT}/publishers/google/models/{model}",
        "vertex_project": PROJECT,
        "vertex_location": "global",
        "vertex_credentials": lab.env["GOOGLE_APPLICATION_CREDENTIALS"],
    }
    settings = {
        "model_list": [{"model_name": model, "litellm_params": parameters}],
        "litellm_settings": {"telemetry": False, "callbacks": [], "num_retries": 0},
        "general_settings": {"master_key": KEY, "disable_spend_logs": True},
    }
    file.write_text(yaml.safe_dump(settings))
    env = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR"}
    flags = ["--host", "127.0.0.1", "--port", str(port), "--num_workers", "1", "--telemetry", "False"]
    return lab.server([scratch / "litellm/bin/litellm", "--config", file, *flags], port, measured=True, env=env)


def portkey(lab: Lab, scratch: Path) -> Starting:
    port, script = lab.port(), scratch / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js"
    command = ["node", str(script), f"--port={port}", "--headless"]
    return lab.server(command, port, measured=True, env={"NODE_ENV": "production"})


def portkey_headers(upstream: Upstream) -> dict[str, str]:
    """It passes the client's bearer token on, so it pays for neither a key check nor Google's credentials."""
    return {
        "x-portkey-provider": "vertex-ai",
        "x-portkey-vertex-project-id": PROJECT,
        "x-portkey-vertex-region": "global",
        "x-portkey-custom-host": upstream.url,
    }
