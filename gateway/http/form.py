"""A `multipart/form-data` body, read as it arrives."""

import logging
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from adapters.core import ApiError, Json, at_most, invalid
from adapters.core.upload import Upload

FORM_TYPE = "multipart/form-data"
MAX_PARTS = 2000
_UNHEARD = logging.Logger(__name__, logging.CRITICAL)
"""The parser would log each mistake of a client's, which the reply names anyway."""
_MEMBER = re.compile(r"([^\[]+)\[([^\[\]]*)\]")
"""`image[]` is an item of a list, and `expires_after[seconds]` a field of an object."""


@dataclass(eq=False, slots=True)
class Part:
    name: str
    filename: str | None
    """None for a plain field."""


def is_form(content_type: str | None) -> bool:
    return parse_options_header(content_type)[0].strip() == FORM_TYPE.encode()


async def read_parts(content_type: str | None, body: AsyncGenerator[bytes]) -> AsyncGenerator[tuple[Part, bytes]]:
    """Pieces of each part in turn. A part's first is empty."""
    if not (is_form(content_type) and (boundary := parse_options_header(content_type)[1].get(b"boundary"))):
        raise ApiError(415, f"This route takes {FORM_TYPE} with a boundary, as `curl -F` sends.", "unsupported_type")
    try:
        splitter = _Splitter(boundary)
        async with aclosing(body):
            async for chunk in body:
                for piece in splitter.feed(chunk):
                    yield piece
    except FormParserError as error:
        raise _invalid_form(str(error)[:200]) from None
    if not splitter.has_ended:
        raise _invalid_form("it is cut short")


def as_fields(parts: dict[Part, list[bytes]]) -> Json:
    """Like a JSON body, but with text for every value, and an `Upload` for each file. A repeated name is a list."""
    values: dict[str, list[str | Upload]] = {}
    for part, pieces in parts.items():
        values.setdefault(part.name, []).append(_value(part, b"".join(pieces)))
        pieces.clear()
    fields: Json = {}
    for name, given in values.items():
        member = _MEMBER.fullmatch(name)
        outer, inner = member.groups() if member else (name, None)
        is_field = bool(inner and not inner.isdecimal())
        if outer in fields and is_field != isinstance(fields[outer], dict):
            raise _invalid_form(f"it has {outer[:100]!r} in two shapes")
        if is_field:
            fields.setdefault(outer, {})[inner] = given[-1]
        elif outer in fields:
            fields[outer] = [*(known if isinstance(known := fields[outer], list) else [known]), *given]
        else:
            fields[outer] = given if member or len(given) > 1 else given[0]
    return fields


def _value(part: Part, data: bytes) -> str | Upload:
    if part.filename is not None:
        return Upload(part.filename, data)
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        message = f"The form's field {part.name[:100]!r} is not UTF-8 text. A file needs a filename."
        raise invalid(message, part.name[:100], "invalid_form") from None


class _Splitter:
    """Turns the parser's callbacks into pieces."""

    def __init__(self, boundary: bytes) -> None:
        self.has_ended = False
        self._count = 0
        self._headers: list[tuple[bytearray, bytearray]] = []
        self._pieces: list[tuple[Part, bytes]] = []
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_begin": lambda: self._headers.append((bytearray(), bytearray())),
                "on_header_field": lambda data, start, end: self._headers[-1][0].extend(data[start:end].lower()),
                "on_header_value": lambda data, start, end: self._headers[-1][1].extend(data[start:end]),
                "on_headers_finished": self._begin_part,
                "on_part_data": lambda data, start, end: self._pieces.append((self._part, data[start:end])),
                "on_end": self._end,
            },
        )
        self._parser.logger = _UNHEARD

    def feed(self, chunk: bytes) -> list[tuple[Part, bytes]]:
        self._parser.write(chunk)
        pieces, self._pieces = self._pieces, []
        return pieces

    def _begin_part(self) -> None:
        self._count += 1
        at_most(MAX_PARTS, self._count, "parts in its form")
        disposition = next((value for name, value in self._headers if name == b"content-disposition"), b"")
        options = parse_options_header(bytes(disposition))[1]
        self._headers.clear()
        if b"name" not in options:
            raise _invalid_form("a part has no name")
        filename = _unescaped(options[b"filename"]) if b"filename" in options else None
        self._part = Part(_unescaped(options[b"name"]), filename)
        self._pieces.append((self._part, b""))

    def _end(self) -> None:
        self.has_ended = True


def _unescaped(name: bytes) -> str:
    """Browsers, curl and httpx write a quote so, and leave a percent sign as it is."""
    return name.replace(b"%22", b'"').decode(errors="replace")


def _invalid_form(reason: str) -> ApiError:
    return invalid(f"The request body is not a valid form: {reason.rstrip('.')}.", None, "invalid_form")
