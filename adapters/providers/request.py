"""What a provider makes of a plan."""

from dataclasses import dataclass

from adapters.core import Json


@dataclass(slots=True)
class UpstreamRequest:
    version: str
    resource: str
    """The rest of the URL, after the location."""
    body: Json
