"""Turns at work that no caller's limits count, such as reports and searches."""

import asyncio
from weakref import WeakValueDictionary


class CallerQueues:
    """Each caller has one turn at a time, so one who asks for many at once waits only for itself."""

    def __init__(self) -> None:
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def turn(self, caller: str) -> asyncio.Lock:
        return self._locks.setdefault(caller, asyncio.Lock())
