"""How much one request may hold. Each limit is far above what agents bring, and bounds the time that others wait."""

from typing import Any

from adapters.core.errors import ApiError, invalid

MAX_NESTING = 128
MAX_VALUES = 250_000
"""Strings, numbers, lists and objects, at any depth."""
MAX_ESCAPES = 12_000_000
"""Backslashes. A body of 64 MB that is all \\uXXXX has fewer."""
MAX_PARSED_BYTES = 128 * 1024 * 1024
MAX_EMBEDDED_CHARACTERS = 32_000_000

MAX_MESSAGES = 20_000
MAX_PARTS = 50_000
MAX_TOOLS = 4096
MAX_TOOL_BYTES = 8_000_000
MAX_LOADED_TOOLS = 20_000
"""Searches may find the same tool many times."""
MAX_ECHOED_BYTES = 16_000_000
MAX_SCHEMA_OBJECTS = 100_000
MAX_FIELDS = 1000
MAX_NAME_LENGTH = 256
MAX_URLS = 5000
MAX_URL_LENGTH = 16_384
MAX_URL_CHARACTERS = 1_000_000

LIMIT_EXCEEDED = "request_limit_exceeded"
_HISTORIES = ("messages", "input", "contents")
_PARTS = ("content", "parts", "tool_calls", "output")


def at_most(most: int, count: int, what: str, param: str | None = None) -> None:
    if count > most:
        raise too_many(most, what, param)


def too_many(most: int, what: str, param: str | None = None) -> ApiError:
    return invalid(f"The request has more than {most:,} {what}, which is the gateway's limit.", param, LIMIT_EXCEEDED)


class Urls:
    """Counts a request's URLs before they are parsed, which is slow and leaves each in a cache of urllib's."""

    __slots__ = ("_characters", "_count")

    def __init__(self) -> None:
        self._count = self._characters = 0

    def add(self, url: str, param: str | None = None) -> None:
        self._count += 1
        self._characters += len(url)
        at_most(MAX_URL_LENGTH, len(url), "characters in one URL", param)
        at_most(MAX_URLS, self._count, "URLs", param)
        at_most(MAX_URL_CHARACTERS, self._characters, "characters in its URLs", param)


def check_counts(body: dict[str, Any], values: int) -> None:
    """For a body of any API, whose shape has not been checked yet, and which has at most this many values."""
    check_fields(body)
    for name in _HISTORIES if values > MAX_MESSAGES else ():
        if type(messages := body.get(name)) is list and messages and type(messages[0]) is dict:
            check_history(messages, name)
    for name in ("output_config", "thinking"):
        if type(options := body.get(name)) is dict:
            check_fields(options, name)
    if type(tools := body.get("tools")) is list:
        at_most(MAX_TOOLS, len(tools), "tools", "tools")
    if type(extra := body.get("extra_body")) is dict:
        check_counts(extra, values)


def check_fields(options: dict[str, Any], param: str | None = None) -> None:
    at_most(MAX_FIELDS, len(options), "fields in one group of options", param)
    at_most(MAX_NAME_LENGTH, max(map(len, options), default=0), "characters in a field's name", param)


def check_history(messages: list[Any], param: str) -> None:
    at_most(MAX_MESSAGES, len(messages), "messages or items", param)
    parts = 0
    for message in messages:
        if type(message) is dict:
            for name in _PARTS:
                if name in message and type(message[name]) is list:
                    parts += len(message[name])
    at_most(MAX_PARTS, parts, "parts in its messages", param)
