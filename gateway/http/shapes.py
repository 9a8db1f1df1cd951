"""The shapes that several APIs' replies share."""

from typing import Generic, Literal, TypeVar

from typing_extensions import TypedDict

Item = TypeVar("Item")


class Listing(TypedDict, Generic[Item]):
    object: Literal["list"]
    data: list[Item]
    has_more: bool


class Page(Listing[Item]):
    first_id: str | None
    last_id: str | None


class Deleted(TypedDict):
    id: str
    object: str
    deleted: bool
