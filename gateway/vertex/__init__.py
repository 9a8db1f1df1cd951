"""Reaching Vertex: credentials, URLs and the transport."""

from gateway.vertex.client import Outbound, Reply
from gateway.vertex.targets import Target

__all__ = ["Outbound", "Reply", "Target"]
