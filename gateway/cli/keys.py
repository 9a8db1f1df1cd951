"""The commands for client keys. They change keys only through a running gateway, and never edit a file."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer
import yaml

from adapters.core import Json
from gateway.cli import key_flags as flags
from gateway.cli.key_table import show_keys
from gateway.cli.options import OPERATOR_KEY, AsJson, Config, Url
from gateway.cli.terminal import print_json, say
from gateway.settings import SetupError, Source

if TYPE_CHECKING:
    from gateway.cli.remote import Remote

PAGE = 1000

app = typer.Typer(help="Make, list, change and revoke client keys.", no_args_is_help=True)


@app.command()
def new(
    context: typer.Context,
    name: flags.Name,
    url: Url = None,
    as_json: AsJson = False,
    digest: Annotated[
        str | None, typer.Option(metavar="sha256:HEX", help="Carry over a key that exists, in place of a new one.")
    ] = None,
    reuse_name: Annotated[
        bool, typer.Option("--reuse-name", help="Take a revoked key's name, with its spend and history.")
    ] = False,
    team: flags.Team = None,
    models: flags.Models = None,
    list_chat_only: flags.ListChatOnly = None,
    labels: flags.Labels = None,
    operator: flags.Operator = None,
    expires: flags.Expires = None,
    weight: flags.Weight = None,
    requests_per_minute: flags.Rate = None,
    tokens_per_minute: flags.Rate = None,
    concurrency: flags.Concurrency = None,
    daily_budget_usd: flags.Budget = None,
    monthly_budget_usd: flags.Budget = None,
    user_header: flags.UserHeader = None,
    per_user: flags.PerUser = None,
    max_users: flags.MaxUsers = None,
) -> None:
    """Print a new key, once. With --url it works at once. Without, add the printed entry to the settings file."""
    name, fields = flags.checked_name(name), flags.fields_from(context.params)
    if digest is not None:
        fields = {"digests": [flags.checked_digest(digest)], **fields}
    if url is None:
        _new_for_file(name, fields, as_json)
        return
    made = _remote(url).call("POST", "/v1/keys", gives="key", json={"name": name, "reuse_name": reuse_name, **fields})
    _show(made, as_json)


@app.command("list")
def list_keys(
    context: typer.Context,
    url: Url = None,
    config: Config = None,
    team: Annotated[str | None, typer.Option(metavar="NAME", help="Only this team's keys.")] = None,
    as_json: AsJson = False,
) -> None:
    """List a running gateway's keys, or else those of a settings file."""
    if _is_typed(context, "config"):  # A flag beats a variable.
        if _is_typed(context, "url"):
            raise SetupError("Give --url or --config, not both.")
        url = None
    team = None if team is None else flags.checked_name(team)
    if url is not None:
        keys = _all_pages(_remote(url), {"team": team} if team else {})
    elif config:
        keys = [key for key in _in_file(Source(config)) if not team or key["team"] == team]
        say("These are the file's keys. To see those that were made by API too, give --url.", err=True)
    else:
        raise SetupError("Name a running gateway with --url, or a settings file with --config.")
    if as_json:
        print_json({"object": "list", "data": keys})
    else:
        show_keys(keys)


@app.command("set")
def set_fields(
    context: typer.Context,
    name: flags.Name,
    url: Url = None,
    as_json: AsJson = False,
    unset: Annotated[
        list[str] | None, typer.Option(metavar="SETTING", help="Lift a limit, or remove a setting. Repeatable.")
    ] = None,
    team: flags.Team = None,
    models: flags.Models = None,
    list_chat_only: flags.ListChatOnly = None,
    labels: flags.Labels = None,
    operator: flags.Operator = None,
    expires: flags.Expires = None,
    weight: flags.Weight = None,
    requests_per_minute: flags.Rate = None,
    tokens_per_minute: flags.Rate = None,
    concurrency: flags.Concurrency = None,
    daily_budget_usd: flags.Budget = None,
    monthly_budget_usd: flags.Budget = None,
    user_header: flags.UserHeader = None,
    per_user: flags.PerUser = None,
    max_users: flags.MaxUsers = None,
) -> None:
    """Change a key's settings. Those that are not given stay."""
    if not (patch := flags.with_nulls(flags.fields_from(context.params), unset or ())):
        raise SetupError("Give a setting to change, or --unset. See `vertex-gateway keys set --help`.")
    _show(_remote(url).call("PATCH", _path(name), gives="source", json=patch), as_json)


@app.command()
def rotate(
    name: flags.Name,
    url: Url = None,
    grace_seconds: Annotated[int, typer.Option(min=0, metavar="N", help="The old key works for this long.")] = 0,
    as_json: AsJson = False,
) -> None:
    """Replace a key. The caller keeps its settings and spend."""
    body = {"grace_seconds": grace_seconds}
    _show(_remote(url).call("POST", f"{_path(name)}/rotate", gives="key", json=body), as_json)


@app.command()
def revoke(
    name: Annotated[str | None, typer.Argument(help="The key's name.")] = None,
    url: Url = None,
    by_key: Annotated[
        bool, typer.Option("--by-key", help="Read the key itself from standard input, in place of its name.")
    ] = False,
    hidden: Annotated[
        bool, typer.Option("--hidden", help="Revoke a stored key that one in the settings file hides.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Revoke a key, on every replica."""
    if by_key == (name is not None):
        raise SetupError("Give a key's name, or --by-key.")
    path = _path(_owner_of_typed_key(_remote(url)) if name is None else name)
    revoked = _remote(url).call("DELETE", path, gives="deleted", params={"source": "api"} if hidden else {})
    if as_json:
        print_json(revoked)
    else:
        say(f"Revoked {revoked['name']}.")


def _owner_of_typed_key(remote: "Remote") -> str:
    from gateway.auth.digests import digest

    key = (typer.prompt("Key", hide_input=True, err=True) if sys.stdin.isatty() else sys.stdin.readline()).strip()
    if not key:
        raise SetupError("--by-key: standard input has no key.")
    if owners := _all_pages(remote, {"digest": digest(key.encode())}):
        return str(owners[0]["name"])
    say("The gateway has no such key.", err=True)
    raise typer.Exit(1)


def _is_typed(context: typer.Context, name: str) -> bool:
    source = context.get_parameter_source(name)
    return source is not None and source.name == "COMMANDLINE"


def _remote(url: str | None) -> "Remote":
    from gateway.cli.remote import Remote

    if url is None:
        raise SetupError(
            "Name a running gateway with --url or GATEWAY_OPERATOR_URL. For a key in the settings file, edit the file."
        )
    remote = Remote(url, OPERATOR_KEY, unsure="Check with `keys list` whether the change was made.")
    if not os.environ.get(OPERATOR_KEY, "").strip():
        raise SetupError(f"Put an operator's key in {OPERATOR_KEY}.")
    return remote


def _path(name: str) -> str:
    return f"/v1/keys/{flags.checked_name(name)}"


def _all_pages(remote: "Remote", query: Json) -> list[Json]:
    keys: list[Json] = []
    while True:
        page = remote.call("GET", "/v1/keys", gives="has_more", params={"limit": PAGE, **query})
        keys += page["data"]
        if not (page["has_more"] and page["data"]):
            return keys
        query = query | {"after": keys[-1]["name"]}


def _in_file(source: Source) -> list[Json]:
    from gateway.apis.keys.shapes import key_object
    from gateway.auth.file_keys import callers_of

    callers = {caller.name: caller.settings for caller in callers_of(source.load()).values()}
    return [key_object(name, "file", callers[name]) for name in sorted(callers)]


def _new_for_file(name: str, fields: Json, as_json: bool) -> None:
    from gateway.auth.digests import digest, new_key

    key = None if "digests" in fields else new_key()
    if key:
        fields = {"digests": [digest(key.encode())], **fields}
    entry = yaml.safe_dump({"keys": {name: fields}}, sort_keys=False)
    if as_json:
        print_json({"object": "key", "name": name, "source": "file", **fields, "key": key, "entry": entry})
    else:
        _show_secret(name, key)
        say(f"Add this to the settings file:\n\n{entry}", nl=False)


def _show(key: Json, as_json: bool) -> None:
    if as_json:
        print_json(key)
    else:
        _show_secret(key["name"], key.get("key"))
        show_keys([key])


def _show_secret(name: str, key: str | None) -> None:
    if key:
        say(f"The key for {name}, which is not stored and cannot be shown again:\n\n  {key}\n")
