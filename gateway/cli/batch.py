"""The command that runs a file of requests as a batch."""

import hashlib
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from adapters.core import ApiError, Json, read_object
from gateway.cli.terminal import say
from gateway.settings import SetupError

if TYPE_CHECKING:
    from gateway.cli.remote import Remote

KEY = "GATEWAY_API_KEY"
PATIENCE_SECONDS = 600
"""For a gateway that is restarting, or checking a large file."""
LONGEST_POLL_SECONDS = 5
QUIET_SECONDS = 30
"""Between two lines of progress, when they go to a log."""
_MARK = "file_sha256"


def batch(
    file: Annotated[Path, typer.Argument(help="A JSONL file of requests, in OpenAI's batch format.")],
    url: Annotated[
        str, typer.Option(envvar="GATEWAY_URL", help=f"A running gateway. Its key is read from {KEY}.")
    ] = "http://127.0.0.1:8080",
    output: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Where to save the results. By default, beside the file.")
    ] = None,
    window: Annotated[str, typer.Option(help="How long it may take, such as 90m or 3d.")] = "24h",
    new: Annotated[bool, typer.Option("--new", help="Run the file again, and pay again.")] = False,
) -> None:
    """Run a file of requests as a batch, and save the results. Run it again to pick up the same batch."""
    from gateway.cli.remote import Remote

    remote, folder = Remote(url, KEY, unsure="Run this again: it will not be paid for twice."), output or file.parent
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with file.open("rb") as opened:
            digest = hashlib.file_digest(opened, "sha256").hexdigest()
        earlier = _find(remote, digest)
        if earlier and not new:
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(earlier["created_at"]))
            say(f"Picking up {earlier['id']}, made from this file on {when}. Pass --new to run it again.", err=True)
        ended = _follow(remote, earlier if earlier and not new else _start(remote, file, digest, window, earlier))
        _save(remote, ended, folder / f"{file.stem}.results.jsonl", folder / f"{file.stem}.errors.jsonl")
    except OSError as error:
        raise SetupError(f"Cannot use {error.filename or folder}: {error.strerror}.") from None
    except KeyboardInterrupt:
        say("\nThe batch goes on. Run this again to pick it up.", err=True)
        raise typer.Exit(130) from None
    for problem in (ended["errors"] or {}).get("data", ()):
        say(f"{file}:{problem['line']}: {problem['message']}" if problem["line"] else problem["message"], err=True)
    if ended["status"] != "completed" or ended["request_counts"]["failed"]:
        raise typer.Exit(1)


def _find(remote: "Remote", digest: str) -> Json | None:
    """The newest that passed validation."""
    after = ""
    while True:
        page = remote.call("GET", "/v1/batches", gives="data", params={"limit": 100, "after": after})
        for each in page["data"]:
            if (each["metadata"] or {}).get(_MARK) == digest and each["request_counts"]["total"]:
                return dict(each)
        if not page["has_more"]:
            return None
        after = page["last_id"]


def _start(remote: "Remote", file: Path, digest: str, window: str, earlier: Json | None) -> Json:
    say(f"Uploading {file} ({file.stat().st_size / 2**20:,.1f} MB)", err=True)
    with file.open("rb") as opened:
        form = {"purpose": "batch", "expires_after[anchor]": "created_at", "expires_after[seconds]": "86400"}
        uploaded = remote.call("POST", "/v1/files", gives="id", data=form, files={"file": (file.name, opened)})
    asked = {"input_file_id": uploaded["id"], "endpoint": _endpoint(file), "completion_window": window}
    asked["metadata"] = {_MARK: digest}
    # Two commands that start together then get one batch.
    once = {"idempotency-key": f"{digest} after {earlier['id'] if earlier else 'none'}"}
    made = remote.call("POST", "/v1/batches", gives="id", json=asked, headers=once, timeout=PATIENCE_SECONDS)
    if made["request_counts"]["total"]:
        say(f"Started {made['id']}{', at half price' * (made['service_tier'] == 'flex')}", err=True)
    return made


def _endpoint(file: Path) -> str:
    """Its first request's. The gateway names whatever is wrong with that."""
    with file.open("rb") as lines:
        first = next((line for line in lines if b"{" in line), b"")
    try:
        return str(read_object(first).get("url") or "/v1/chat/completions")
    except ApiError:
        return "/v1/chat/completions"


def _follow(remote: "Remote", state: Json) -> Json:
    started, shown_at, notice, is_live = time.monotonic(), -QUIET_SECONDS - 1.0, None, sys.stderr.isatty()
    while state["request_counts"]["total"]:
        has_ended = state["status"] in ("completed", "failed", "expired", "cancelled")
        if is_live:
            typer.echo("\r\x1b[K", nl=False, err=True)
        if state["notice"] and state["notice"] != notice:
            say(notice := state["notice"], err=True)
        if is_live or has_ended or time.monotonic() - shown_at > QUIET_SECONDS:
            say(_progress(state), nl=has_ended or not is_live, err=True)
            shown_at = time.monotonic()
        if has_ended:
            break
        time.sleep(min(0.2 + (time.monotonic() - started) / 20, LONGEST_POLL_SECONDS))
        state = remote.call("GET", f"/v1/batches/{state['id']}", gives="id", patience=PATIENCE_SECONDS)
    return state


def _progress(state: Json) -> str:
    counts, cost = state["request_counts"], state["cost"]
    done = f"{counts['completed']:,} of {counts['total']:,} answered, {counts['failed']:,} failed"
    spent = "cost unknown" if cost is None else f"${cost:,.2f}" if cost >= 1 else f"${cost:.4f}"
    return f"{state['status'].replace('_', ' ').capitalize()}: {done}, {spent}"


def _save(remote: "Remote", state: Json, results: Path, errors: Path) -> None:
    for file_id, path in ((state["output_file_id"], results), (state["error_file_id"], errors)):
        if file_id:
            remote.download(f"/v1/files/{file_id}/content", path)
            say(str(path))
        elif state["request_counts"]["total"]:
            path.unlink(missing_ok=True)  # It would be taken for this batch's.
