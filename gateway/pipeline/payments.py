"""Holding an attempt's money before it is sent, and booking its cost when it ends."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass

import httpx

from adapters.core import ApiError, read_payloads
from adapters.providers.reading import count
from gateway.auth.keys import Keyring
from gateway.billing.budgets import Budgets, KeysChanged
from gateway.billing.ledger import Ledger
from gateway.billing.limits import Limiter
from gateway.guard.load import Load
from gateway.pipeline.bill import Bill
from gateway.pipeline.recheck import has_waited, recheck
from gateway.vertex.client import VertexClient

COUNT_SECONDS = 10


@dataclass
class Payments:
    keyring: Keyring
    load: Load
    limiter: Limiter
    budgets: Budgets
    ledger: Ledger
    vertex: VertexClient

    async def hold(self, bill: Bill) -> float:
        """Gives the seconds that it waited."""
        context = bill.context
        if not context.caller.has_budgets:
            return 0
        start = time.monotonic()
        context.begin_call()
        try:
            while context.caller.has_budgets:
                try:
                    await self.limiter.hold(context, bill.claim())
                    break
                except KeysChanged:
                    recheck(self.keyring, context)
            if has_waited(context):  # The hold itself may have taken minutes.
                recheck(self.keyring, context)
        except ApiError:
            self.release(bill)
            raise
        finally:
            context.end_call()
            context.budget_wait_seconds = max(context.budget_wait_seconds, waited := time.monotonic() - start)
        return waited

    def insure(self, bill: Bill) -> None:
        """For a call with no budget to hold: it too is booked as an estimate if this process dies."""
        self.budgets.note(bill.claim())

    def release(self, bill: Bill) -> None:
        if bill.hold:
            self.budgets.release(bill.hold)

    async def settle(self, bill: Bill, *, delivered: bool, abandoned: bool, cancelled: bool) -> None:
        """It waits only for a call that was cancelled."""
        context = bill.context
        try:
            # The loser of a hedge must not hold up the reply.
            if cancelled and (delivered or not context.first_output):
                await self._count_input(bill)
        finally:
            self.release(bill)
            if charge := bill.final(abandoned=abandoned, cancelled=cancelled):
                self.ledger.book(context, bill.target, charge)
                context.charge(bill.target, charge)
                if delivered:
                    context.reply_usage = context.reply_usage + charge.usage if context.reply_usage else charge.usage

    async def _count_input(self, bill: Bill) -> None:
        if not self.load.is_draining and (question := bill.question()):
            question.write()
            with suppress(ApiError, httpx.TransportError, TimeoutError):
                async with asyncio.timeout(COUNT_SECONDS):
                    reply = await self.vertex.send(bill.target, question)
                    try:
                        bill.counted = sum([count(each, "totalTokens") for each in read_payloads(await reply.read())])
                    finally:
                        await reply.close()
