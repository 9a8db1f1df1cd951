"""The base of every part of the settings."""

from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, StringConstraints

Origin = Annotated[
    str,
    StringConstraints(pattern=r"^(?i:https?)://[^/\s?#@*]+/?$", to_lower=True),
    AfterValidator(lambda url: url.rstrip("/")),
]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, str_strip_whitespace=True, defer_build=True)
