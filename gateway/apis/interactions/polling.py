"""Finishes the tasks that nobody asks about."""

import asyncio

from gateway.apis.interactions.service import Tasks
from gateway.jobs import Ended, Schedule

LOOK_SECONDS = 300


class TaskDriver:
    noun = "task"
    most_at_once = 16

    def __init__(self, tasks: Tasks) -> None:
        self._tasks = tasks
        self.schedule: Schedule = tasks.records

    def may_take(self, key: str) -> bool:
        return key not in self._tasks.launching

    async def advance(self, key: str) -> float | Ended:
        task = await self._tasks.records.read(key)
        if task and task.is_running:
            async with asyncio.timeout(LOOK_SECONDS):
                task = await self._tasks.poll(task)
        return self._tasks.pause(task) if task and task.is_running else Ended(task.stored if task else None)

    async def stop(self) -> None:
        """A look costs nothing, and another process can repeat it."""

    async def close(self) -> None:
        await self._tasks.close()
