"""The client's headers that steer Vertex. No other goes upstream, and no other value."""

import re
from collections.abc import Callable

from adapters.core.errors import invalid

TIER_HEADER = "x-vertex-ai-llm-shared-request-type"
_VALUES = {
    "x-vertex-ai-llm-request-type": re.compile("dedicated|shared"),
    TIER_HEADER: re.compile("priority|flex"),
    "x-server-timeout": re.compile("[0-9]{1,5}"),
}


def vetted_headers(header: Callable[[str], str | None]) -> dict[str, str]:
    headers = {name: given.strip().lower() for name in _VALUES if (given := header(name)) is not None}
    for name, value in headers.items():
        if not _VALUES[name].fullmatch(value):
            raise invalid(f"The header {name} must match {_VALUES[name].pattern}.")
    return headers
