"""The one way to Vertex."""

from gateway.pipeline.call import Attempt, Call, Unbilled
from gateway.pipeline.steps import Pipeline, was_refused

__all__ = ["Attempt", "Call", "Pipeline", "Unbilled", "was_refused"]
