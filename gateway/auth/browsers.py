"""With no keys, only the network protects the gateway, and a web page in the user's browser is inside it."""

import ipaddress
import re
from collections.abc import Mapping
from functools import lru_cache

from adapters.core.errors import ApiError
from gateway.settings.root import Settings


@lru_cache(maxsize=64)
def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def refuse_foreign_pages(headers: Mapping[bytes, bytes], settings: Settings) -> None:
    authority = headers.get(b"host", b"localhost").decode("latin-1").lower()
    host = re.sub(r":\d*$", "", authority)[:256]
    if not is_loopback(host) and host not in settings.allowed_hosts:  # DNS rebinding
        message = f"The Host {host!r} is not this gateway's. Add it to allowed_hosts, or configure keys."
        raise ApiError(403, message, "foreign_host")
    if b"origin" in headers:
        origin = headers[b"origin"].decode("latin-1").lower()
        if origin.partition("://")[2] != authority and origin not in settings.cors_origins:
            message = f"Pages at {origin[:256]!r} may not call this gateway. Add it to cors_origins."
            raise ApiError(403, message, "foreign_origin")
