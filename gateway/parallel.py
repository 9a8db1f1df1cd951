"""Parts of one request that run side by side. The first failure is raised, and cancels the rest."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


async def each(work: Callable[[Item], Awaitable[Result]], items: Sequence[Item], at_once: int) -> list[Result]:
    """The results, in the order of the items."""
    if len(items) == 1:  # The usual case, which needs no task.
        return [await work(items[0])]
    waiting = enumerate(items)
    results: dict[int, Result] = {}

    async def take_turns() -> None:
        for index, item in waiting:
            results[index] = await work(item)

    try:
        async with asyncio.TaskGroup() as group:
            for _ in range(min(len(items), at_once)):
                group.create_task(take_turns())
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [results[index] for index in range(len(items))]


async def merge(sources: list[AsyncGenerator[Result]]) -> AsyncGenerator[Result]:
    """What several sources yield, as it comes."""
    pending = {asyncio.ensure_future(anext(source)): source for source in sources}
    try:
        while pending:
            done, _ = await asyncio.wait(pending, return_when=asyncio.FIRST_COMPLETED)
            for step in done:
                source = pending.pop(step)
                if not isinstance(step.exception(), StopAsyncIteration):
                    yield step.result()
                    pending[asyncio.ensure_future(anext(source))] = source
    finally:
        for step in pending:
            step.cancel()
        await asyncio.gather(*pending, return_exceptions=True)
        for source in sources:
            await source.aclose()
