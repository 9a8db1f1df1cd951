"""One try at one line of a batch. It leads the life of any other request, with no connection."""

from collections.abc import Iterator
from contextlib import contextmanager

from starlette.types import Message

from adapters.batches.formats import CustomId
from adapters.core import Json
from adapters.core.limits import MAX_VALUES
from gateway.apis.batches.reading import read_line
from gateway.apis.batches.records import Batch
from gateway.apis.batches.service import Batches
from gateway.http import Request

_STREAMING = ("stream", "stream_options", "partial_images")


class Line(Request):
    is_background = True
    custom_id: CustomId | None = None
    fetched = 0
    """The memory that it held besides its body when it was answered, such as that of its media."""

    def __init__(self, batches: Batches, batch: Batch, raw: bytes = b"") -> None:
        self._lifecycle, self._endpoint = batches.lifecycle, batches.endpoints[batch.endpoint]
        headers = [(name.encode(), value.encode("latin-1")) for name, value in batch.headers.items()]
        scope = {"type": "http", "headers": headers, "query_string": b""}
        super().__init__(self._endpoint, scope, _no_message, self._lifecycle.load, self._lifecycle.limiter)
        self.user, self.principal, self.reply_headers["x-gateway-task"] = batch.user, batch.principal, batch.id
        self._batch, self._raw, self._reply = batch, raw, list[bytes]()

    @classmethod
    @contextmanager
    def reader(cls, batches: Batches, batch: Batch) -> Iterator["Line"]:
        """One that only reads lines."""
        line = cls(batches, batch)
        line.has_client = False  # So it is not shed. It holds one line at a time.
        try:
            yield line
        finally:
            line.load.leave(line)

    @property
    def may_be_billed(self) -> bool:
        """Whether Vertex has been, or may be, at work on it."""
        return self.total is not None or any(note.seconds is None for note in self.attempt_notes)

    async def run(self) -> bytes:
        """Gives its line of results."""
        await self._lifecycle.lead(self, self._endpoint, None, _no_message, self._collect)
        body, self._reply = [self.dialect.error_body(self.error, self.id)] if self.error else self._reply, []
        return self._batch.format.answered(self.custom_id, self.id, self.error.status if self.error else 200, body)

    async def read(self, raw: bytes) -> Json:
        self.custom_id, body = await read_line(self, raw, self._batch, self._endpoint)
        return body

    async def json(self, most_values: int = MAX_VALUES, *, may_join: bool = False) -> Json:
        if self.bodies:
            self.bodies.request.add(self._raw)
        body = await self.read(self._raw)
        for name in _STREAMING:  # A result is always the whole reply.
            body.pop(name, None)
        return await self._completed(body)

    def watch(self) -> None:
        """It has no client that could leave."""

    async def _collect(self, message: Message) -> None:
        self.fetched = self.held - self._body_held
        self._reply.append(message.get("body", b""))


async def _no_message() -> Message:
    raise RuntimeError("A line of a batch has no connection to read.")
