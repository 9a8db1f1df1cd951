"""The parts that batches need."""

from collections.abc import Sequence

from adapters.core import ApiError
from gateway.apis.batches.records import Batch, BatchRecords, cancel_key
from gateway.billing.budgets import SPENT
from gateway.concurrency.queues import CallerQueues
from gateway.context import RequestContext
from gateway.files import Files
from gateway.http import Endpoint
from gateway.http.lifecycle import Lifecycle
from gateway.routing.router import Router
from gateway.store import Delete, Store


class Batches:
    def __init__(
        self, store: Store, files: Files, router: Router, lifecycle: Lifecycle, endpoints: Sequence[Endpoint]
    ) -> None:
        self.files, self.router, self.lifecycle, self.pipeline = files, router, lifecycle, lifecycle.pipeline
        self.settings = lifecycle.settings.batches
        self.records = BatchRecords(store, lifecycle.settings.tasks.lease_seconds)
        self.endpoints = {each.path: each for each in endpoints if each.batches}
        self.creations = CallerQueues()
        """To check a file takes time and memory that no limit of a caller's counts."""

    async def require_money(self, context: RequestContext) -> None:
        """Raises if a budget that all of a batch's lines share is spent. Each line may name an end user of its own."""
        try:
            await self.pipeline.limiter.look(context, knows_user=bool(context.user))
        except ApiError as error:
            if error.code == SPENT:
                raise

    async def delete(self, batch: Batch) -> None:
        """With its results."""
        if not batch.ended_at:
            raise ApiError(400, f"{batch.id} has not ended. Cancel it, and delete it once it has.", "batch_running")
        for file_id in filter(None, (batch.output_file_id, batch.error_file_id)):
            try:
                await self.files.delete(batch.caller, file_id)
            except ApiError as error:
                if error.status != 404:
                    raise
        unlisted = [each.remove(batch.id) for each in self.records.listings_of(batch)]
        await self.records.batch(Delete(batch.key), Delete(cancel_key(batch)), *unlisted)
