"""What every route shares: the request, its lifecycle, and the kinds of response."""

from starlette.responses import Response

from gateway.http.endpoint import STREAMS, Endpoint
from gateway.http.request import Current, Request
from gateway.http.responses import Download, EventStream, JsonBytes, json_response

__all__ = [
    "STREAMS", "Current", "Download", "Endpoint", "EventStream", "JsonBytes", "Request", "Response", "json_response",
]  # fmt: skip
