"""Sockets that connect only to public addresses."""

import errno
import socket
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from typing import Any

NOT_PUBLIC = "its address is not public"

_IPV6_UNICAST = ip_network("2000::/3")
_IPV4_CARRIERS = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))
_ISATAP_MARKS = (b"\x00\x00\x5e\xfe", b"\x02\x00\x5e\xfe")
# Tunnels, Azure's host agent, and special ranges that some versions of Python call global.
_SPECIAL = tuple(
    map(ip_network, ("2001::/23", "2002::/16", "3fff::/20", "168.63.129.16/32", "192.0.0.0/24", "192.88.99.0/24"))
)


def is_public(address: str) -> bool:
    """Whether an IP address is a global unicast one, and so is any IPv4 address that it carries."""
    ip = ip_address(address)
    if isinstance(ip, IPv6Address):
        if any(ip in network for network in _IPV4_CARRIERS):
            ip = IPv4Address(ip.packed[12:])
        elif ip not in _IPV6_UNICAST or ip.packed[8:12] in _ISATAP_MARKS:
            return False
    return ip.is_global and not ip.is_multicast and not any(ip in network for network in _SPECIAL)


def public_socket(address_info: tuple[Any, ...]) -> socket.socket:
    """Sees the very address about to be connected to, so a name cannot change after it is judged."""
    family, kind, protocol, _, address = address_info
    if not is_public(address[0]):
        raise OSError(errno.EACCES, NOT_PUBLIC)
    return socket.socket(family, kind, protocol)
