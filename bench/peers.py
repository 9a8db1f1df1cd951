"""The servers that are compared, each with its best settings."""

import subprocess
import sys
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import yaml

from bench.calls import MODELS, PARENT
from bench.lab import KEY, PROJECT, UV, Lab, Server
from bench.replies import Json
from bench.upstream import VERTEX_HOST, Upstream, _service_account

VERSIONS = {"portkey": "1.15.2", "litellm": "1.114.3", "tensorzero": "2026.6.0"}
TENSORZERO_PATH = "/openai/v1/chat/completions"
TENSORZERO_MODEL = "tensorzero::model_name::gemini"

# Its own keys need Postgres. This hook tells callers apart without it.
_LITELLM_AUTH = """
from litellm.proxy._types import UserAPIKeyAuth

async def check(request, api_key):
    return UserAPIKeyAuth(api_key=api_key, user_id=str({keys!r}.index(api_key)))
"""

_TENSORZERO_SETTINGS = f"""
[gateway]
disable_pseudonymous_usage_analytics = true
observability.enabled = false

[models.gemini]
routing = ["vertex"]

[models.gemini.providers.vertex]
type = "gcp_vertex_gemini"
model_id = "{MODELS["gemini"]}"
location = "global"
project_id = "{PROJECT}"
"""
_TENSORZERO_HOST = """
import signal, sys, tensorzero
stores = dict.fromkeys(["clickhouse_url", "postgres_url", "valkey_url"])
gateway = tensorzero._start_http_gateway(config_file=sys.argv[1], async_setup=False, **stores)
signal.pause()
"""

Starting = AbstractAsyncContextManager[Server]


def install(name: str, scratch: Path) -> None:
    """Does nothing if that version is there already."""
    folder, version = scratch / name, VERSIONS[name]
    done = folder / f"installed-{version}"
    if done.exists():
        return
    folder.mkdir(parents=True, exist_ok=True)
    commands: list[list[str | Path]]
    if name != "portkey":
        # LiteLLM's paid features are not used here, and their package has a licence of its own.
        (excluded := folder / "excluded.txt").write_text("litellm-enterprise\n")
        packages = [f"litellm[proxy]=={version}", "google-auth"] if name == "litellm" else [f"{name}=={version}"]
        commands = [
            [UV, "venv", "--allow-existing", "--python", sys.executable, folder],
            [UV, "pip", "install", "--compile-bytecode", "--python", folder, "--excludes", excluded, *packages],
        ]
    else:
        package = f"@portkey-ai/gateway@{version}"
        commands = [["npm", "install", "--prefix", folder, "--ignore-scripts", "--no-audit", "--no-fund", package]]
    if all(subprocess.run(command, cwd=folder, stdout=sys.stderr).returncode == 0 for command in commands):
        done.touch()


def relay(lab: Lab) -> Starting:
    port = lab.port()
    return lab.server([sys.executable, "-m", "bench.relay", port], port, measured=True)


def litellm(lab: Lab, upstream: Upstream, scratch: Path) -> Starting:
    settings = {
        "model_list": [_deployment(MODELS["gemini"], upstream.url, lab.env["GOOGLE_APPLICATION_CREDENTIALS"])],
        "litellm_settings": {"telemetry": False, "callbacks": [], "num_retries": 0},
        "general_settings": {"master_key": KEY, "disable_spend_logs": True},
    }
    return _litellm(lab, scratch, settings)


def retrying_litellm(lab: Lab, vertex: str, scratch: Path, models: list[str], keys: list[str], pause: int) -> Starting:
    """Set up for a shortage of unknown size, so with no `rpm`. `vertex` is the emulator's URL."""
    name = f"litellm_{lab.port()}"
    account = lab.folder / f"{name}.json"
    account.write_bytes(_service_account(f"{vertex}/token"))
    (lab.folder / f"{name}.py").write_text(_LITELLM_AUTH.format(keys=keys))
    # The timeout is twice the emulator's usual time to answer. A retry would pause first, so a stream that times out
    # goes to a fallback instead, which is the same model under another name.
    deployments = [_deployment(model, vertex, str(account), stream_ttft_timeout=0.6) for model in models]
    deployments += [each | {"model_name": f"{each['model_name']}-{n}"} for each in deployments for n in (2, 3)]
    router = {
        # Its `calculate_retry_after` doubles from 0.5 s to 8 s, so 18 retries last about as long as our deadline.
        "num_retries": 18,
        # The least pause. A long one saves calls and CPU in a burst, but delays a request refused by chance.
        "retry_after": pause,
        # There is no other place to send a request, so a cooldown could only refuse it.
        "disable_cooldowns": True,
        "retry_policy": {"TimeoutErrorRetries": 0},
        "fallbacks": [{model: [f"{model}-2", f"{model}-3"]} for model in models],
    }
    settings = {
        "model_list": deployments,
        "router_settings": router,
        "litellm_settings": {"telemetry": False, "callbacks": []},
        "general_settings": {"master_key": KEY, "disable_spend_logs": True, "custom_auth": f"{name}.check"},
    }
    return _litellm(lab, scratch, settings)


def _deployment(model: str, vertex: str, account: str, **more: float) -> Json:
    parameters = {
        "model": f"vertex_ai/{model}",
        "api_base": f"{vertex}{PARENT}/publishers/google/models/{model}",
        "vertex_project": PROJECT,
        "vertex_location": "global",
        "vertex_credentials": account,
    }
    return {"model_name": model, "litellm_params": parameters | more}


def _litellm(lab: Lab, scratch: Path, settings: Json) -> Starting:
    port = lab.port()
    file = lab.folder / f"{port}.yaml"
    file.write_text(yaml.safe_dump(settings))
    env = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_MODE": "PRODUCTION", "LITELLM_LOG": "ERROR"}
    flags = ["--host", "127.0.0.1", "--port", str(port), "--num_workers", "1", "--telemetry", "False"]
    return lab.server([scratch / "litellm/bin/litellm", "--config", file, *flags], port, measured=True, env=env)


def portkey(lab: Lab, scratch: Path) -> Starting:
    port, script = lab.port(), scratch / "portkey/node_modules/@portkey-ai/gateway/build/start-server.js"
    command = ["node", str(script), f"--port={port}", "--headless"]
    return lab.server(command, port, measured=True, env={"NODE_ENV": "production"})


def tensorzero(lab: Lab, scratch: Path) -> Starting:
    """The Rust gateway in its wheel. It takes no base URL, so it gets its own /etc/hosts, and calls port 443."""
    (settings := lab.folder / "tensorzero.toml").write_text(_TENSORZERO_SETTINGS)
    (hosts := lab.folder / "hosts").write_text(f"127.0.0.1 localhost {VERTEX_HOST}\n")
    with_hosts = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', str(hosts)]
    command = [*with_hosts, scratch / "tensorzero/bin/python", "-c", _TENSORZERO_HOST, settings]
    env = {
        "GCP_VERTEX_CREDENTIALS_PATH": lab.env["GOOGLE_APPLICATION_CREDENTIALS"],
        "TENSORZERO_DISABLE_PSEUDONYMOUS_USAGE_ANALYTICS": "1",
    }
    return lab.server(command, None, measured=True, env=env)


def portkey_headers(upstream: Upstream) -> dict[str, str]:
    """It passes the client's bearer token on, so it pays for neither a key check nor Google's credentials."""
    return {
        "x-portkey-provider": "vertex-ai",
        "x-portkey-vertex-project-id": PROJECT,
        "x-portkey-vertex-region": "global",
        "x-portkey-custom-host": upstream.url,
    }
