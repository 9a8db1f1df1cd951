"""The one way to Vertex."""

from gateway.pipeline.bill import Bill
from gateway.pipeline.call import AFFINITY_CHARACTERS, Attempt, Call, Unbilled, Work
from gateway.pipeline.pipeline import Pipeline
from gateway.pipeline.relay import RelayedAttempt
from gateway.pipeline.run import was_refused

__all__ = [
    "AFFINITY_CHARACTERS", "Attempt", "Bill", "Call", "Pipeline", "RelayedAttempt", "Unbilled", "Work", "was_refused",
]  # fmt: skip
