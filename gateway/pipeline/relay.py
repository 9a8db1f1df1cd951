"""An attempt whose request and reply stay in the provider's own schema."""

from collections.abc import AsyncGenerator, Callable
from dataclasses import dataclass

from adapters.core import ApiError, Json, Usage
from adapters.planning import Recovery
from adapters.providers.meter import Meter
from gateway.pipeline.call import Attempt
from gateway.vertex import Outbound, Reply


@dataclass
class RelayedAttempt(Attempt[bytes]):
    """Gives a plain reply in one piece, and a stream as whole frames."""

    outbound: Outbound
    meter: Meter
    asked: Json
    """The client's body, from which usage may have to be estimated."""
    stream: bool = False
    remedy: Callable[[str], Recovery | None] | None = None
    _has_ended = False

    async def read(self, reply: Reply) -> AsyncGenerator[bytes]:
        meter = self.meter
        if not self.stream:
            body = meter.plain(await reply.read())
            self._has_ended = True
            yield body
            return
        frames: list[bytes] = []
        async for batch in reply.events():
            try:
                for data in batch:
                    frames.append(meter.event(data))
            except ApiError:
                if frames and meter.has_output:  # What the client gets must not depend on how the bytes were cut.
                    yield b"".join(frames)
                raise
            if meter.has_output:
                yield b"".join(frames)
                frames.clear()
        frames.append(meter.close())
        self._has_ended = True
        yield b"".join(frames)

    def usage(self, *, abandoned: bool) -> Usage | None:
        meter = self.meter
        if not meter.is_billed:
            return None
        if self._has_ended:
            return meter.reported() or meter.estimated(self.asked)
        return meter.estimated(self.asked) if abandoned else meter.reported()

    def recover(self, message: str) -> Recovery | None:
        return self.remedy(message) if self.remedy else None
