"""What an API gives the pipeline to run."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from adapters.core import Adjustments, Usage
from adapters.core.ending import NO_ENDING, Ending
from adapters.core.usage import Tally
from adapters.planning import Recovery
from adapters.planning.guarantees import Guarantees
from gateway.routing.router import Route
from gateway.vertex import Outbound, Reply, Target

Output = TypeVar("Output", covariant=True)
AFFINITY_CHARACTERS = 4096


class Call(ABC, Generic[Output]):
    """Something to ask of Vertex. It keeps nothing of its attempts, so two of them can run at once."""

    kinds: tuple[str, ...] = ("chat",)
    """Of the models that can serve it."""
    takes_priority = False
    """Whether the gateway may move it to the priority tier. Not if the client has chosen one."""

    @abstractmethod
    async def prepare(self, target: Target, recovery: Recovery) -> "Attempt[Output]":
        """Raises a 400 if the target cannot take the request. It sends nothing: a dry run calls it too."""

    def affinity(self) -> bytes | None:
        """The same for all the requests that share a prompt cache."""
        return None


class Attempt(ABC, Generic[Output]):
    """One request to one target, with its own body, reader and usage. The pipeline sends it at most once."""

    outbound: Outbound
    """The pipeline deletes it once it is sent, to free the body."""
    repeatable = True
    """If not, another follows it only when Vertex has certainly not acted on it."""
    adjustments: Adjustments | None = None
    guarantees: Guarantees | None = None
    is_billed = True
    audio_seconds: float | None = None
    """The length of the audio that it sends, which its body does not show."""

    @abstractmethod
    def read(self, reply: Reply) -> AsyncGenerator[Output]:
        """Until the first output, an error can still be met with another attempt."""

    async def commit(self) -> None:
        """For a task: called just before it is sent. An error stops it."""

    async def note_refused(self) -> None:
        """Called when Vertex has certainly not acted on it."""

    def usage(self) -> Usage | None:
        """As Vertex has reported it so far."""
        return None

    def has_ended(self) -> bool:
        """Whether Vertex has done billable work, and said all that it will of the usage."""
        return False

    def tally(self) -> Tally:
        return Tally()

    def ending(self) -> Ending:
        """As much of it as Vertex has said."""
        return NO_ENDING

    async def cut_short(self) -> Output | None:
        """If it is not to be sent: the output that ends its part of a reply whose other parts have been paid for."""
        return None

    def recover(self, message: str) -> Recovery | None:
        """How the next attempt may get past the 400 with this message."""
        return None

    def continuation(self) -> Call[Output] | None:
        """The call to the same target in which the reply goes on."""
        return None


@dataclass
class Work:
    """All the calls of one request. An API may keep more in a subclass, for its reply."""

    route: Route
    calls: Sequence[Call[Any]]
    emulated: dict[str, str]
    """The parameters that the gateway sees to itself, and how."""


class Unbilled(Attempt[Output]):
    is_billed = False

    def __init__(self, outbound: Outbound, read: Callable[[Reply], AsyncGenerator[Output]]) -> None:
        self.outbound, self._read = outbound, read

    def read(self, reply: Reply) -> AsyncGenerator[Output]:
        return self._read(reply)
