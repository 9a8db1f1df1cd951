"""Schemathesis against a keyed gateway on the emulator. Exits with 1 on any 5xx, crash or hang."""

import argparse
import asyncio
import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from bench.lab import KEY, PROJECT, UV, is_isolated
from bench.replies import Json
from bench.trial import Trial, run_and_exit, show

VERSION = "4.32.5"
HANG_SECONDS = 20
CHAT_MODELS = ["gemini-3.8-flash", "claude-opus-5-5", "gpt-oss-120b-maas", "google/gemini-3.8-flash"]
MODELS = {
    "embeddings": ["gemini-embedding-2", "text-embedding-005"],
    "interactions": ["gemini-3.8-flash", "gemini-omni-1.2-flash"],
    "anthropic": ["claude-opus-5-5"],
    "images": ["gemini-3.1-flash-image"],
    "speech": ["gemini-3.8-flash-tts"],
    "transcriptions": ["gemini-3.5-transcribe", "gemini-3.8-flash"],
    "rerank": ["semantic-ranker-default-005"],
}
"""By a word in the route's path."""
GOOGLE_VERBS = ["generateContent", "streamGenerateContent", "countTokens"]


def install(scratch: Path) -> Path:
    """It needs an older jsonschema-rs than the gateway, so it cannot share its environment."""
    folder = scratch / f"schemathesis-{VERSION}"
    program = folder / "bin/schemathesis"
    if not program.exists() and not is_isolated():
        subprocess.run([UV, "venv", "-q", "--allow-existing", "--python", sys.executable, folder], check=True)
        subprocess.run([UV, "pip", "install", "-q", "--python", folder, f"schemathesis=={VERSION}"], check=True)
    return program


def narrowed(document: Json) -> Json:
    """With names that exist, or every request would end at a 404. Schemathesis's invalid cases still try others."""
    for path, operations in document["paths"].items():
        models = next((names for word, names in MODELS.items() if word in path), None)
        known = {
            "project": [PROJECT],
            "location": ["global"],
            "model": models or CHAT_MODELS[:1],
            "verb": ["rawPredict", "streamRawPredict"] if "anthropic" in path else GOOGLE_VERBS,
        }
        for operation in operations.values():
            for parameter in operation["parameters"]:
                if parameter["name"] in known:
                    parameter["schema"]["enum"] = known[parameter["name"]]
            if "requestBody" in operation and "{verb}" not in path:
                for content in operation["requestBody"]["content"].values():
                    name_models(document, content["schema"], models or CHAT_MODELS)
    return document


def name_models(document: Json, body: Json, models: list[str]) -> None:
    if "$ref" in body:
        body = document["components"]["schemas"][body["$ref"].rpartition("/")[2]]
        if "model" not in body["properties"]:  # Such as a key or a file.
            return
    body.setdefault("properties", {})["model"] = {"type": "string", "enum": models}
    body["required"] = sorted({"model", *body.get("required", ())})


async def fuzz(trial: Trial, program: Path) -> None:
    lab, options = trial.lab, trial.options
    async with trial.gateway(media={"max_urls": 0}) as (server, client):
        (document := lab.folder / "openapi.json").write_text(json.dumps(narrowed(await client.json("/openapi.json"))))
        command = [
            *(program, "run", document, "--url", server.url, "--header", f"Authorization: Bearer {KEY}"),
            *("--seed", options.seed, "--max-time", options.seconds, "--phases", ",".join(options.phases)),
            *("--checks", "not_a_server_error", "--request-timeout", HANG_SECONDS, "--request-retries", 0),
            *("--generation-database", "none", "--suppress-health-check", "all", "--warnings", "off"),
        ]
        process = await asyncio.create_subprocess_exec(*map(str, command), cwd=lab.folder, env=lab.env)
        code = await process.wait()
    log = [json.loads(line) for line in server.output.read_text().splitlines() if line.startswith("{")]
    requests = [line for line in log if "status" in line and line["operation"] != "task"]
    statuses = Counter(f"status {line['status']}" for line in requests)
    relayed = sum("served_model" in line for line in requests)
    show(f"{len(requests):,} requests", statuses)
    trial.require(code == 0, f"Schemathesis sees no 5xx, and no silence of {HANG_SECONDS} s")
    # A failure after a stream's 200, or in the background, shows only here.
    failures = [line for line in log if line.get("status") == 500]
    trial.require(not failures, f"the gateway logs no 500: {failures[:3] or 'none'}")
    trial.require(relayed > 0, f"some requests get as far as the emulator: {relayed:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter)
    scratch = Path(tempfile.gettempdir()) / "vertex-gateway-bench"
    parser.add_argument("--seed", type=int, default=1, help="of the generated requests")
    parser.add_argument("--seconds", type=int, default=240, help="for which requests are generated")
    parser.add_argument("--phases", nargs="+", default=["coverage", "fuzzing"], help="Schemathesis's phases")
    parser.add_argument("--scratch", type=Path, default=scratch, help="where Schemathesis is installed and kept")
    options = parser.parse_args()
    program = install(options.scratch.resolve())
    run_and_exit([("fuzz", lambda trial: fuzz(trial, program))], options)


if __name__ == "__main__":
    main()
