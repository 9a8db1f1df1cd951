"""Checks a request's shape, and names the first field that is wrong."""

from functools import cache
from typing import Annotated, Any, TypeVar, cast, get_args, get_type_hints

from pydantic import Field, TypeAdapter, ValidationError
from pydantic_core import SchemaValidator

from adapters.core.errors import invalid
from adapters.core.jsonio import Json
from adapters.core.limits import MAX_NAME_LENGTH

Shape = TypeVar("Shape")
Number = Annotated[float, Field(allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1, le=2**31 - 1)]
Name = Annotated[str, Field(min_length=1, max_length=MAX_NAME_LENGTH)]
CalledName = Annotated[str, Field(max_length=MAX_NAME_LENGTH)]
"""A past call's, which another provider's model may have left empty."""


def validate(shape: type[Shape], body: Json) -> Shape:
    """The body as `shape`, a TypedDict. A null field is the same as none."""
    given = {name: value for name, value in body.items() if value is not None}
    try:
        return cast(Shape, _validator(cast(Any, shape)).validate_python(given))
    except ValidationError as failure:
        errors = failure.errors(include_url=False, include_input=False, include_context=False)
        # Of a union's branches, the one that got furthest is the one that the client meant.
        param, error = max(
            ((_place(given, error["loc"], error["type"] == "missing"), error) for error in errors[:8]),
            key=lambda found: found[0].count(".") + found[0].count("["),
        )
        if error["type"] == "missing":
            raise invalid(f"Missing required parameter: '{param}'.", param, "missing_required_parameter") from None
        raise invalid(f"Invalid '{param}': {error['msg'][:500]}.", param, "invalid_value") from None


def tags_of(union: Any) -> tuple[str, ...]:
    """Each `type` that its shapes take."""
    shapes = [get_args(shape)[0] if get_args(shape) else shape for shape in get_args(union)]
    return tuple(tag for shape in shapes for tag in get_args(get_type_hints(shape)["type"]))


@cache
def _validator(shape: Any) -> SchemaValidator:
    return SchemaValidator(_stopping_at_first_error(TypeAdapter(shape).core_schema))


def _stopping_at_first_error(schema: Any) -> Any:
    """A copy. An error for each item of a long list would take hundreds of times the body's size."""
    if type(schema) in (list, tuple):
        return type(schema)(map(_stopping_at_first_error, schema))
    if type(schema) is not dict:
        return schema
    copied = {name: _stopping_at_first_error(inner) for name, inner in schema.items()}
    return copied | {"fail_fast": True} if schema.get("type") in ("list", "dict") else copied


def _place(value: Any, steps: tuple[int | str, ...], missing: bool) -> str:
    """The path in the client's JSON, without the names of union branches that pydantic adds."""
    place = ""
    for number, step in enumerate(steps, 1):
        if isinstance(step, int) and isinstance(value, list):
            place, value = f"{place}[{step}]", value[step]
        elif missing and number == len(steps):
            place = f"{place}.{step}"
        elif isinstance(value, dict) and step in value and not _is_tag(value, step, steps[number:]):
            place, value = f"{place}.{step}", value[step]
    return place.removeprefix(".")[:200]


def _is_tag(value: Json, step: int | str, rest: tuple[int | str, ...]) -> bool:
    return value.get("type") == step and bool(rest) and rest[0] in value
