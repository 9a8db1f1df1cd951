"""Takes on the jobs of one kind that are due. Every process runs one for each kind."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple, Protocol

from adapters.core import ApiError
from gateway.jobs.schedule import Schedule
from gateway.store import Conflict
from gateway.telemetry.outcome import code_of

log = logging.getLogger(__name__)

COMPLAINT_SECONDS = 60


class Ended(NamedTuple):
    record: bytes | None
    """As it was last read. If it has changed since, the job stays due."""


class JobDriver(Protocol):
    """One kind of job. The poller calls it, and closes it when the process ends."""

    noun: str
    schedule: Schedule
    most_at_once: int

    def may_take(self, key: str) -> bool: ...

    async def advance(self, key: str) -> float | Ended:
        """Take a job further, under a lease. Gives the seconds until it is due again.

        After an error, the lease's end is the time to try again. `Conflict` means that another process has the job.
        """

    async def stop(self) -> None:
        """The process is ending. What has not returned from `advance` after this is cancelled."""

    async def close(self) -> None: ...


class Poller:
    """It reads only the jobs that are due, so its cost does not depend on how many are stored."""

    def __init__(self, driver: JobDriver, seconds: float) -> None:
        self._driver, self._schedule, self._seconds = driver, driver.schedule, seconds
        self._taken: dict[str, asyncio.Task[None]] = {}
        self._quiet_until = 0.0
        self._was_cut_off = False

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        loop = asyncio.create_task(self._run(), name=f"{self._driver.noun} poller")
        try:
            yield
        finally:
            loop.cancel()
            await self._driver.stop()
            work = [loop, *self._taken.values()]
            for each in work:
                each.cancel()
            await asyncio.wait(work)
            await self._driver.close()

    async def _run(self) -> None:
        most = self._driver.most_at_once
        while True:
            for key in await self._due(most):
                if key not in self._taken and self._driver.may_take(key) and len(self._taken) < most:
                    self._taken[key] = asyncio.create_task(self._take(key))
            if len(self._taken) < most:
                await asyncio.sleep(self._seconds)
            else:
                await asyncio.wait(self._taken.values(), timeout=self._seconds, return_when=asyncio.FIRST_COMPLETED)
                await asyncio.sleep(self._seconds / 20)  # They may all have failed at once, and still be due.

    async def _due(self, most: int) -> list[str]:
        try:
            keys = await self._schedule.due(most)
        except ApiError:  # The store is down, which every request that needs it will say.
            self._was_cut_off = True
            return []
        if self._was_cut_off:  # Leases have lapsed meanwhile, though their holders are still at work.
            self._was_cut_off = False
            await self._schedule.await_renewals()
            return []
        return keys

    async def _take(self, key: str) -> None:
        try:
            if await self._schedule.claim(key):
                with suppress(Conflict):
                    await self._advance(key)
        except (ApiError, TimeoutError) as error:
            if time.monotonic() >= self._quiet_until:
                self._quiet_until = time.monotonic() + COMPLAINT_SECONDS
                log.warning("A %s could not be polled, and will be tried again: %s", self._driver.noun, _cause(error))
        except Exception:
            log.exception("Polling a %s failed", self._driver.noun)
        finally:
            del self._taken[key]

    async def _advance(self, key: str) -> None:
        schedule = self._schedule
        lease = schedule.renewing(lambda: schedule.hold(key))
        try:
            outcome = await self._driver.advance(key)
        finally:
            lease.cancel()
        if isinstance(outcome, Ended):
            await schedule.batch(schedule.remove(key), expect={key: outcome.record})
        else:  # The lease ends soon, so that the job can be made due earlier.
            await schedule.batch(*schedule.hold(key, min(outcome, self._seconds)), schedule.add(key, outcome))


def _cause(error: ApiError | TimeoutError) -> str:
    """Not Vertex's message, which can quote the prompt."""
    if isinstance(error, TimeoutError):
        return "it timed out"
    return f"{error.status} {code_of(error)}. {error.hint or ''}".rstrip()
