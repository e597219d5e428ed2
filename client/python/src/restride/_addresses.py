"""Addresses, judged by their text alone: nothing here looks a name up."""

import ipaddress
import re
from collections.abc import Iterable, Sequence

from restride._errors import invalid

_SOCKET_SCHEMES = ("unix:", "unix-abstract:")
_MAX_PORT = 65535
_HOST = re.compile(
    r"(?:(?:dns|ipv4|ipv6):(?://[^/]*/|/)?)?(?:\[([\w:.]+)\]|([\w.-]+))(?::\w+)?", re.ASCII
)


def checked(given: str | Sequence[str]) -> tuple[str, ...]:
    if not isinstance(given, Iterable):
        raise TypeError(
            f"the address is a {type(given).__name__}; give HOST:PORT, or for a server of your "
            "own write `with restride.local_server(...) as address:`"
        )
    items = given.split(",") if isinstance(given, str) else given
    addresses = tuple(filter(None, map(str.strip, items)))
    if not addresses:
        raise invalid("the address is empty; give HOST:PORT or unix:PATH")
    for address in addresses:
        if not address.startswith(_SOCKET_SCHEMES):
            _check_host_and_port(address)
    return addresses


def _check_host_and_port(address: str) -> None:
    """gRPC would take a missing port for 443, and wrap one that is too large."""
    _, colon, port = address.rpartition(":")
    if re.fullmatch("[0-9]+", port) and colon:
        if int(port) > _MAX_PORT:
            raise invalid(f"the address {address!r} is not HOST:PORT; no port is above {_MAX_PORT}")
        is_valid = True
    else:
        # gRPC's own spellings: dns:///HOST, and two ports by name.
        is_valid = bool(colon) and (port.startswith("//") or port in ("http", "https"))
    if not is_valid or address.startswith(("http://", "https://", "grpc://")):
        raise invalid(f"the address {address!r} is not HOST:PORT or unix:PATH")


def is_local(address: str) -> bool:
    """A Unix socket, localhost or a name below it, or a loopback address."""
    if address.startswith(_SOCKET_SCHEMES):
        return True
    host = _host(address)
    if isinstance(host, str):
        return f".{host}".removesuffix(".").endswith(".localhost")
    return host.is_loopback


def is_wildcard(address: str) -> bool:
    host = _host(address)
    return not isinstance(host, str) and host.is_unspecified


def is_name(address: str) -> bool:
    return not address.startswith(_SOCKET_SCHEMES) and isinstance(_host(address), str)


def _host(address: str) -> str | ipaddress.IPv4Address | ipaddress.IPv6Address:
    """Empty if the address has no single, plain host."""
    match = _HOST.fullmatch(address)
    host = (match[1] or match[2]).lower() if match else ""
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return host
    return getattr(ip, "ipv4_mapped", None) or ip
