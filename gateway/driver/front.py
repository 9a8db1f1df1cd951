"""What an API for conversations gives the driver."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from adapters.catalog import Model
from adapters.core import ApiError, Conversation, Json
from adapters.fronts.writer import Writer
from gateway.context import RequestContext


@dataclass(slots=True)
class Decoded:
    conversation: Conversation
    writer: Writer
    conclude: Callable[[], Awaitable[None]] | None = None
    """Awaited once the reply is whole, before the client has the end of it."""
    error_frame: Callable[[ApiError], bytes] | None = None
    """Ends a stream that has begun, where the dialect's own error event will not do."""
    emulated: dict[str, str] = field(default_factory=dict)
    """The parameters that the writer sees to, and how."""


class Front(ABC):
    """One serves every request to its API. Bodies come flattened, and with their alias's defaults."""

    speaks_claude = False
    """If so, a request is passed through to Claude, which takes much that no other model can."""

    def normalise(self, body: Json) -> Json:
        """What is done to every request, also one that is passed through."""
        return body

    @abstractmethod
    async def decode(self, context: RequestContext, body: Json) -> Decoded: ...

    def check(self, model: Model) -> None:  # noqa: B027
        """Refuse a model whose reply this API cannot hold."""
