"""Reads all of a batch's file before anything is paid for."""

import hashlib
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing
from dataclasses import dataclass, field

from adapters.batches.formats import CustomId
from adapters.batches.lines import LineSplitter
from adapters.core import ApiError, Json, flatten, invalid
from gateway.apis.batches.reading import lines_in, read_line
from gateway.apis.batches.records import Batch
from gateway.http import Endpoint, Request
from gateway.pipeline import Pipeline, background
from gateway.routing.router import Route, Router, model_name

MAX_ERRORS = 100
MAX_MESSAGE = 1000
_PARSERS_PLACE = re.compile(r": line 1 column (\d+) \(char \d+\)")
"""To the parser, every line is the first."""


@dataclass
class Validation:
    """It notes in the batch its lines, its model, its price and its errors."""

    request: Request
    batch: Batch
    endpoint: Endpoint
    router: Router
    pipeline: Pipeline
    most_lines: int
    _first_lines: dict[bytes, int] = field(default_factory=dict)
    """By the digest of each `custom_id`."""

    async def run(self, chunks: AsyncGenerator[bytes]) -> str:
        """Gives a digest of the requests."""
        batch, digest = self.batch, hashlib.sha256(self.batch.endpoint.encode())
        splitter = LineSplitter(self.request.limits.body_mb)
        try:
            async with aclosing(lines_in(chunks, splitter)) as lines:
                async for number, raw in lines:
                    digest.update(raw)
                    await self._check(number, raw)
                    if len(batch.errors) == MAX_ERRORS:
                        break
        except ApiError as error:
            self._note(error, splitter.number)
        if not (batch.lines or batch.errors):
            self._note(invalid("There is no request in it.", None, "empty_file"), None)
        self.request.route = None
        return digest.hexdigest()

    async def _check(self, number: int, raw: bytes) -> None:
        batch = self.batch
        batch.lines += 1
        if batch.lines > self.most_lines:
            message = f"A batch may have at most {self.most_lines:,} requests (batches.max_lines)."
            raise invalid(message, None, "too_many_tasks")
        try:
            custom_id, body = await read_line(self.request, raw, batch, self.endpoint)
            self._require_new(custom_id, number)
            route = self._route(body)
        except ApiError as error:
            self._note(error, number)
            return
        batch.model = route.name if batch.lines == 1 or batch.model == route.name else None
        if not background.has_flex(background.thrifty(route).targets[0]):
            batch.lines_without_flex += 1
            batch.why_no_flex = batch.why_no_flex or _why_no_flex(route)

    def _require_new(self, custom_id: CustomId, number: int) -> None:
        first = self._first_lines.setdefault(hashlib.blake2b(str(custom_id).encode(), digest_size=15).digest(), number)
        if first != number:
            where = self.batch.format.place_of(first)
            raise invalid(f"Its custom_id is the same as that of {where}.", "custom_id", "duplicate_custom_id")

    def _route(self, body: Json) -> Route:
        kind = self.endpoint.batches
        route = self.router.within(self.router.route(model_name(body), kind), flatten(body))
        self.pipeline.authorise(self.request, route, ("embedding",) if kind == "embedding" else ("chat",))
        return route

    def _note(self, error: ApiError, number: int | None) -> None:
        if error.status >= 500:  # No fault of the file's.
            raise error
        message = _PARSERS_PLACE.sub(r", at column \1", str(error)[:MAX_MESSAGE])
        noted = {"code": error.code, "message": message, "param": error.param, "line": number}
        self.batch.errors.append(noted)


def _why_no_flex(route: Route) -> str:
    if route.model.profile.flex:
        return f"Vertex AI has the flex tier only in global, where {route.model.id} is not called"
    return f"Vertex AI has no flex tier for {route.model.id}"
