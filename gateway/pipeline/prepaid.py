"""One hold for all the calls of a request whose cost is known, so that it is not refused when half is paid for."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from gateway.billing.subjects import nanos
from gateway.context import RequestContext
from gateway.pipeline.bill import Bill
from gateway.pipeline.call import Call
from gateway.pipeline.payments import Payments
from gateway.pipeline.pipeline import Pipeline
from gateway.routing.router import Route


@asynccontextmanager
async def prepaid(
    pipeline: Pipeline, context: RequestContext, route: Route, whole: Call[Any]
) -> AsyncIterator[Pipeline]:
    """Holds the cost of `whole`, which is never sent, and gives a pipeline whose calls draw on that."""
    reserved = await pipeline.reserve(context, route, whole)
    try:
        yield replace(pipeline, payments=_Prepaid(pipeline.payments, reserved))
    finally:
        pipeline.payments.release(reserved)


class _Prepaid(Payments):
    def __init__(self, payments: Payments, reserved: Bill) -> None:
        super().__init__(**vars(payments))
        self._reserved = reserved
        self._amount = reserved.hold.amount if reserved.hold else 0
        self._drawn: dict[Bill, int] = {}
        """By the attempts that are open."""
        self._is_used_up = False
        """An attempt was paid for and failed, or was hedged. The rest then hold their own money."""

    async def hold(self, bill: Bill) -> float:
        cost, total = nanos(bill.ceiling()), bill.context.total
        spent = nanos(total.least_cost) if total else 0
        if not self._is_used_up and spent + sum(self._drawn.values()) + cost <= self._amount:
            self._drawn[bill] = cost
            return 0
        self._is_used_up = True
        self._release_if_unused()
        return await super().hold(bill)

    def release(self, bill: Bill) -> None:
        super().release(bill)
        self._drawn.pop(bill, None)
        self._release_if_unused()

    def _release_if_unused(self) -> None:
        """Otherwise the request's later attempts could wait for its own hold."""
        if self._is_used_up and not self._drawn:
            super().release(self._reserved)
