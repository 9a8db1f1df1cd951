"""What the routes for keys and teams take and give."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StrictBool, ValidationError
from typing_extensions import TypedDict

from adapters.core import Json, invalid
from gateway.auth.record import Record
from gateway.settings.advice import advise, steps_of
from gateway.settings.keys import NAME_RULE, CallerName, CallerSettings, Digest, TeamSettings
from gateway.settings.section import Section

MAX_GRACE_SECONDS = 30 * 86400


class KeyFields(CallerSettings, defer_build=False):  # FastAPI warns of a body that is not built.
    digests: list[Digest] | None = None


class NewKey(KeyFields):
    name: CallerName
    reuse_name: StrictBool = False
    """Take a revoked key's name, and with it that key's spend, tasks, stored responses and history."""


class Rotation(Section, defer_build=False):
    grace_seconds: Annotated[float, Field(ge=0, le=MAX_GRACE_SECONDS, strict=True)] = 0


class Origin(BaseModel, defer_build=True):
    name: str
    source: Literal["file", "api"]
    created_at: int | None
    created_by: str | None
    updated_at: int | None
    updated_by: str | None


class KeyObject(KeyFields, Origin):
    object: Literal["key"]
    old_key_expires_at: int | None
    """When the last key that was rotated out stops working."""
    hides_api_key: bool
    hidden_by: str | None
    """The caller in the settings that has this stored key's name or digest, and so comes before it."""


class KeyWithSecret(KeyObject):
    key: str | None
    """Null if `digests` were given."""


class RevokedKey(BaseModel, defer_build=True):
    object: Literal["key"]
    name: str
    deleted: bool


class KeyChange(BaseModel, defer_build=True):
    object: Literal["key.change", "team.change"]
    id: str
    at: int
    by: str
    request_id: str
    name: str
    action: Literal["create", "update", "rotate", "revoke", "delete"]
    changes: dict[str, Any]
    """Each field that changed, with `from` and `to`. Of digests it has only their number."""


class TeamFields(TeamSettings, defer_build=False):
    pass


class NewTeam(TeamFields):
    name: CallerName


class TeamObject(TeamFields, Origin):
    object: Literal["team"]
    hides_api_team: bool


class DeletedTeam(BaseModel, defer_build=True):
    object: Literal["team"]
    name: str
    deleted: bool


class Me(TypedDict):
    """`authenticated` is false if the gateway has no keys. `demo` is true if its store has a made-up past."""

    object: Literal["caller"]
    name: str
    team: str | None
    operator: bool
    authenticated: bool
    demo: bool


def key_object(name: str, source: str, settings: CallerSettings | None) -> Json:
    unknown = authors(None) | {"old_key_expires_at": None, "hidden_by": None}
    fields = settings.model_dump(mode="json") if settings else {}
    return {"object": "key", "name": name, "source": source, **fields, **unknown, "hides_api_key": False}


def authors(record: Record | None) -> Json:
    """Who made it and last changed it, and when. The settings file does not say."""
    return {
        "created_at": record and record.created_at,
        "created_by": record and record.created_by,
        "updated_at": record and record.revision // 10**6,
        "updated_by": record and record.updated_by,
    }


def without_known_nulls(patch: Json, shape: type[BaseModel]) -> Json:
    """A misspelt name is a mistake even with null, or its limit would seem to have been lifted."""
    fields = {name: value for name, value in patch.items() if value is not None or name not in shape.model_fields}
    if isinstance(labels := fields.get("labels"), dict):
        fields["labels"] = {name: value for name, value in labels.items() if value is not None}
    return fields


def merged(old: Json, patch: Json) -> Json:
    """A JSON merge patch (RFC 7396): objects are merged, and null removes."""
    new = dict(old)
    for name, value in patch.items():
        if value is None:
            new.pop(name, None)
        elif isinstance(value, dict):
            new[name] = merged(inner if isinstance(inner := old.get(name), dict) else {}, value)
        else:
            new[name] = value
    return new


@contextmanager
def as_bad_request(shape: type[BaseModel]) -> Iterator[None]:
    try:
        yield
    except ValidationError as failure:
        error = failure.errors()[0]
        param = ".".join(step for step in steps_of(error) if step != "[key]")[:200]
        if error["type"] == "missing":
            raise invalid(f"Missing required parameter: '{param}'.", param, "missing_required_parameter") from None
        is_name = error["type"] == "string_pattern_mismatch" and param in ("name", "team")
        raise invalid(f"Invalid '{param}': {NAME_RULE if is_name else advise(error, shape)}", param) from None
