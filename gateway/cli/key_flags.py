"""A key's settings, as flags. Each parameter that takes one has the setting's name."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Any

import typer
from pydantic import TypeAdapter, ValidationError

from adapters.core import Json
from gateway.settings import SetupError
from gateway.settings.advice import advise, steps_of
from gateway.settings.keys import NAME_RULE, CallerName, CallerSettings, Digest

_SINGULAR = {"models": "model", "labels": "label"}
_PAIRS = ("labels", "per_user")


def _option(metavar: str | None, meaning: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=meaning, rich_help_panel="The key's settings", show_default=False)


Name = Annotated[str, typer.Argument(help="The caller that the key's limits and spend belong to.")]
Team = Annotated[str | None, _option("NAME", "A team that exists.")]
Models = Annotated[
    list[str] | None, _option("NAME", "A model that it may call, with * as a wildcard. Repeatable.", "--model")
]
ListChatOnly = Annotated[bool | None, _option(None, "Whether GET /v1/models gives it only the models that chat.")]
Labels = Annotated[list[str] | None, _option("NAME=VALUE", "A billing label. Repeatable.", "--label")]
Operator = Annotated[bool | None, _option(None, "Whether it may manage keys and see everyone's usage.")]
Expires = Annotated[str | None, _option("DATE", "Such as 2030-01-31 or 2030-01-31T18:00:00Z.")]
Weight = Annotated[float | None, _option("N", "Its share of Vertex's capacity while calls wait.")]
Rate = Annotated[int | None, _option("N", "In any 60 seconds.")]
Concurrency = Annotated[int | None, _option("N", "Requests and tasks at the same time.")]
Budget = Annotated[float | None, _option("DOLLARS", "By the calendar, in UTC.")]
UserHeader = Annotated[str | None, _option("HEADER", "The header that names the end user.")]
PerUser = Annotated[list[str] | None, _option("LIMIT=N", "For each end user, such as daily_budget_usd=5. Repeatable.")]
MaxUsers = Annotated[int | None, _option("N", "The end users that are told apart in a month.")]


def checked_name(name: str) -> str:
    """It never quotes the name, which may be a key."""
    from gateway.auth.digests import KEY_PREFIX

    if name.strip().startswith(KEY_PREFIX):
        raise SetupError("That is a key, not a name. To revoke it, use `vertex-gateway keys revoke --by-key`.")
    try:
        return TypeAdapter[str](CallerName).validate_python(name.strip())
    except ValidationError:
        raise SetupError(f"That cannot name a caller: {NAME_RULE}") from None


def checked_digest(text: str) -> str:
    try:
        return TypeAdapter[str](Digest).validate_python(text.strip())
    except ValidationError:
        raise SetupError("--digest: give sha256: and 64 hex digits.") from None


def fields_from(params: Mapping[str, Any]) -> Json:
    """The settings that a command's flags give, checked as the file's are."""
    given = {name: params[name] for name in CallerSettings.model_fields if params.get(name) not in (None, (), [])}
    given |= {name: _pairs(name, given[name]) for name in _PAIRS if name in given}
    if "models" in given:
        given["models"] = [name.strip() for names in given["models"] for name in names.split(",") if name.strip()]
        if not given["models"]:
            raise SetupError("--model: give a name or a pattern. To allow every model, use `--unset models`.")
    try:
        return CallerSettings.model_validate(given).model_dump(mode="json", exclude_unset=True)
    except ValidationError as failure:
        error = failure.errors()[0]
        name, *inner = (step for step in steps_of(error) if step != "[key]")
        advice = NAME_RULE if name == "team" else advise(error, CallerSettings)
        raise SetupError(f"{' '.join([_flag(name), *inner])}: {advice}") from None


def with_nulls(fields: Json, unset: Sequence[str]) -> Json:
    """A merge patch. `labels.NAME` and `per_user.LIMIT` remove one entry."""
    patch = dict(fields)
    for path in unset:
        typed, _, inner = path.partition(".")
        name = next((each for each in CallerSettings.model_fields if typed in (each, _flag(each)[2:])), None)
        if name is None or (inner and name not in _PAIRS):
            raise SetupError(f"--unset {path}: no such setting. There are: {', '.join(CallerSettings.model_fields)}.")
        inner = _inner_name(name, inner)
        if name in fields and (not inner or inner in fields[name]):
            raise SetupError(f"--unset {path}: it is also given a value.")
        if patch.get(name, {}) is not None:
            patch[name] = patch.get(name, {}) | {inner: None} if inner else None
    return patch


def _pairs(name: str, texts: Sequence[str]) -> dict[str, str]:
    if not all("=" in text for text in texts):
        raise SetupError(f"{_flag(name)}: give NAME=VALUE.")
    return {_inner_name(name, left): right for left, right in (text.split("=", 1) for text in texts)}


def _inner_name(name: str, inner: str) -> str:
    """A limit may be spelt as its flag is."""
    return inner.replace("-", "_") if name == "per_user" else inner


def _flag(name: str) -> str:
    return f"--{_SINGULAR.get(name, name).replace('_', '-')}"
