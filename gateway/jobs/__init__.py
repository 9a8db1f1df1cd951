"""Durable work, such as a video or a batch: any process may take a job further, and leases keep them apart."""

from gateway.jobs.listing import Listing, new_id
from gateway.jobs.poller import Ended, JobDriver, Poller
from gateway.jobs.schedule import Schedule

__all__ = ["Ended", "JobDriver", "Listing", "Poller", "Schedule", "new_id"]
