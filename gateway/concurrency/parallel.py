"""Parts of one request that run side by side. The first failure is raised, and cancels the rest."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Sequence
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


async def each(work: Callable[[Item], Awaitable[Result]], items: Sequence[Item], at_once: int) -> list[Result]:
    """The results, in the order of the items."""
    if len(items) < 2:  # The usual case, which needs no task.
        return [await work(item) for item in items]
    waiting = enumerate(items)
    results: dict[int, Result] = {}

    async def take_turns() -> None:
        for index, item in waiting:
            results[index] = await work(item)

    # Not a TaskGroup: before Python 3.13, one that fails leaves its caller marked as being cancelled.
    workers = [asyncio.create_task(take_turns()) for _ in range(min(len(items), at_once))]
    try:
        await asyncio.wait(workers, return_when=asyncio.FIRST_EXCEPTION)
        for worker in filter(asyncio.Task.done, workers):
            worker.result()
    finally:
        await _cancel(workers)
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
        await _cancel(pending)
        for source in sources:
            await source.aclose()


async def race(first: AsyncGenerator[Result], spare: AsyncGenerator[Result]) -> AsyncGenerator[Result]:
    """All that one of them yields: the one that yields first. A failure of the spare is ignored."""
    steps = {asyncio.ensure_future(anext(source)): source for source in (first, spare)}
    lead = next(iter(steps))
    try:
        await asyncio.wait(steps, return_when=asyncio.FIRST_COMPLETED)
        while not (winners := [step for step in steps if step.done() and not step.exception()]):
            if lead.done():
                if isinstance(lead.exception(), StopAsyncIteration):
                    return
                lead.result()
            await asyncio.wait([lead])
        await _cancel(steps)
        yield winners[0].result()
        async for result in steps[winners[0]]:
            yield result
    finally:
        await _cancel(steps)
        for source in (first, spare):
            await source.aclose()


async def _cancel(tasks: Collection[asyncio.Future[Result]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
