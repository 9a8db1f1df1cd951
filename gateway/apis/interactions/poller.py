"""Finishes the tasks that nobody asks about. Every process runs one, and leases keep them apart."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from adapters.core import ApiError
from gateway.apis.interactions.records import DUE
from gateway.apis.interactions.service import Tasks
from gateway.store import Range
from gateway.telemetry.outcome import code_of

log = logging.getLogger(__name__)

MAX_LOOKS = 16
LOOK_SECONDS = 300
COMPLAINT_SECONDS = 60


class Poller:
    """It reads only the tasks that are due, so its cost does not depend on how many are stored."""

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self._records = tasks.records
        self._looks: dict[str, asyncio.Task[None]] = {}
        self._quiet_until = 0.0

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop = asyncio.create_task(self._run(), name="task poller")
        try:
            yield
        finally:
            work = [loop, *self._looks.values()]
            for each in work:
                each.cancel()
            await asyncio.wait(work)
            await self._tasks.close()

    async def _run(self) -> None:
        tick = self._tasks.settings.poll_seconds
        while True:
            due: list[tuple[str, float]] = []
            with suppress(ApiError):  # The store is down, which every request that needs it will say.
                (due,) = await self._records.batch(Range(DUE, high=time.time(), limit=MAX_LOOKS))
            for key, _ in due:
                if key not in self._looks and key not in self._tasks.launching and len(self._looks) < MAX_LOOKS:
                    self._looks[key] = asyncio.create_task(self._look(key))
            if len(self._looks) < MAX_LOOKS:
                await asyncio.sleep(tick)
            else:
                await asyncio.wait(self._looks.values(), timeout=tick)
                await asyncio.sleep(tick / 20)  # They may all have failed at once, and still be due.

    async def _look(self, key: str) -> None:
        try:
            if await self._records.claim(key):
                await self._advance(key)
        except (ApiError, TimeoutError) as error:
            if time.monotonic() >= self._quiet_until:
                self._quiet_until = time.monotonic() + COMPLAINT_SECONDS
                log.warning("A task could not be polled, and will be tried again: %s", _cause(error))
        except Exception:
            log.exception("Polling a task failed")
        finally:
            del self._looks[key]

    async def _advance(self, key: str) -> None:
        """After a failure, the lease's end is the time to try again."""
        records = self._records
        task = await records.read(key)
        if task and task.is_running:
            lease = records.renewing(lambda: records.hold(key))
            try:
                async with asyncio.timeout(LOOK_SECONDS):
                    task = await self._tasks.poll(task)
            finally:
                lease.cancel()
        if task and task.is_running:
            await records.batch(*records.hold(key, self._tasks.pause(task)))
        else:
            await records.retire(key, task)


def _cause(error: ApiError | TimeoutError) -> str:
    """Not Vertex's message, which can quote the prompt."""
    if isinstance(error, TimeoutError):
        return "it timed out"
    return f"{error.status} {code_of(error)}. {error.hint or ''}".rstrip()
