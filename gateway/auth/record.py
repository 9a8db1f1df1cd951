"""A key or a team that was made by API, as the store holds it."""

from typing import ClassVar

from pydantic import BaseModel

from gateway.settings.keys import Allowance, KeySettings, TeamSettings


class Record(BaseModel, frozen=True, defer_build=True):
    kind: ClassVar[str]
    prefix: ClassVar[str] = ""

    name: str
    revision: int
    """The time of its last change, in microseconds. It only rises, so the higher of two is the newer."""
    settings: Allowance | None
    """None once it is removed. The record stays, so that no older copy can come back and the name is known as used."""
    created_at: int
    created_by: str
    updated_by: str

    @property
    def id(self) -> str:
        return self.prefix + self.name


class KeyRecord(Record, frozen=True):
    kind = "key"

    settings: KeySettings | None
    retiring: dict[str, float] = {}
    """The digests that were rotated out, and until when each still works."""

    @property
    def digests(self) -> list[str]:
        return [*self.settings.digests, *self.retiring] if self.settings else []


class TeamRecord(Record, frozen=True):
    kind = "team"
    prefix = "team:"  # No key's name has a colon.

    settings: TeamSettings | None
