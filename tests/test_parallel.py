import asyncio

import pytest

from gateway.concurrency import parallel


async def test_results_keep_their_order_and_the_width_holds():
    running, widths = set(), []

    async def double(number):
        running.add(number)
        widths.append(len(running))
        for _ in range(10 - number):
            await asyncio.sleep(0)
        running.remove(number)
        return 2 * number

    assert await parallel.each(double, range(10), 3) == list(range(0, 20, 2))
    assert max(widths) == 3
    assert await parallel.each(double, [], 3) == []


async def test_a_failure_cancels_the_rest_and_not_the_caller():
    ended = []

    async def work(name):
        try:
            await asyncio.sleep(0 if name == "bad" else 60)
            raise LookupError(name)
        finally:
            ended.append(name)

    with pytest.raises(LookupError, match="bad"):
        await parallel.each(work, ["slow", "bad", "waiting"], 2)
    assert ended == ["bad", "slow"]
    assert asyncio.current_task().cancelling() == 0


async def test_cancelled_work_may_finish_cleaning_up():
    cleaned = []

    async def work(seconds):
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(seconds)
            cleaned.append(seconds)

    with pytest.raises(TimeoutError):
        await asyncio.wait_for(parallel.each(work, [0, 0.02], 2), 0.05)
    assert cleaned == [0, 0.02]
