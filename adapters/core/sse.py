"""Server-sent events: splitting Vertex's streams, and framing ours."""

from typing import Any

import orjson

from adapters.core.errors import bad_reply
from adapters.core.jsonio import Json, dumps, loads

DONE = b"data: [DONE]\n\n"
_LINE_BREAKS = [(chr(code).encode(), b"\\u%04x" % code) for code in (0x85, 0x2028, 0x2029)]
_OTHER_FIELDS = (b":", b"event:", b"id:", b"retry:")


def frame(data: Any, event: str | None = None) -> bytes:
    if event is None:
        return b"data: %b\n\n" % dumps(data)
    return b"event: %b\ndata: %b\n\n" % (event.encode(), dumps(data))


def escape_line_breaks(frames: bytes) -> bytes:
    """JSON allows these in a string, but clients that split text into lines would end the event there."""
    if not frames.isascii():
        for raw, escaped in _LINE_BREAKS:
            frames = frames.replace(raw, escaped)
    return frames


class Splitter:
    """Gives the data of each event, however the bytes were cut, in linear time.

    It splits bytes and never text, as JSON may hold a raw U+2028. Vertex can also end a stream with a
    bare JSON error, outside any event; `close` gives that as one more.
    """

    __slots__ = ("_bare", "_data", "_unfinished")

    def __init__(self) -> None:
        self._unfinished: list[bytes] = []
        self._data: list[bytes] = []
        self._bare: list[bytes] = []

    def feed(self, chunk: bytes) -> list[bytes]:
        *lines, rest = chunk.split(b"\n")
        if lines and self._unfinished:
            lines[0] = b"".join([*self._unfinished, lines[0]])
            self._unfinished.clear()
        if rest:
            self._unfinished.append(rest)
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                self._data.append(line[5:])
            elif line in (b"", b"\r"):
                if data := b"\n".join(self._data).strip():
                    events.append(data)
                self._data.clear()
            elif not line.startswith(_OTHER_FIELDS):
                self._bare.append(line)
        return events

    def close(self) -> list[bytes]:
        events = self.feed(b"\n\n")
        if bare := b"\n".join(self._bare).strip():
            events.append(bare)
        return events


def read_payloads(data: bytes, *, exact: bool = True) -> list[Json]:
    """The objects in one event or one plain reply. Vertex wraps some in an array.

    Without `exact` it is quicker, and rounds long numbers.
    """
    if data == b"[DONE]":
        return []
    try:
        value = loads(data) if exact else orjson.loads(data)
    except orjson.JSONDecodeError:
        raise bad_reply("Vertex AI's reply was cut off or is not JSON.") from None
    if type(value) is dict:
        return [value]
    if type(value) is list and all(type(item) is dict for item in value):
        return value
    raise bad_reply("Vertex AI's reply is not a JSON object.")
