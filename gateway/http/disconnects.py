"""Learning that a client has left."""

import asyncio
from collections.abc import Callable
from typing import Protocol

from starlette.types import Receive, Scope

WATCHER = "disconnect_watcher"
"""Under this name, a server may put a quicker `Watcher` in the scope's state."""


class Watcher(Protocol):
    def watch(self, on_loss: Callable[[], None]) -> None: ...

    def unwatch(self) -> None: ...


class AsgiWatcher:
    """It works under any server, at the cost of a second task for each request."""

    def __init__(self, receive: Receive) -> None:
        self._receive = receive
        self._task: asyncio.Task[None] | None = None

    def watch(self, on_loss: Callable[[], None]) -> None:
        self._task = self._task or asyncio.create_task(self._wait(on_loss))

    def unwatch(self) -> None:
        if self._task:
            self._task.cancel()

    async def _wait(self, on_loss: Callable[[], None]) -> None:
        while (await self._receive())["type"] != "http.disconnect":
            pass
        on_loss()


def watcher_for(scope: Scope, receive: Receive) -> Watcher:
    """The server's is taken out of the scope, which it holds, or they would make a cycle."""
    return scope.get("state", {}).pop(WATCHER, None) or AsgiWatcher(receive)
