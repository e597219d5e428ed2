"""What a client was told about its servers: checked once, and all that a pickle of it holds."""

from __future__ import annotations

import ipaddress
import math
import os
import re
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from restride import _metadata
from restride._errors import invalid

PathLike = str | os.PathLike[str]

_SOCKET_SCHEMES = ("unix:", "unix-abstract:")
_MAX_PORT = 65535


@dataclass(frozen=True, kw_only=True)
class Tls:
    """How to secure a connection. The files are PEM, and each process reads them for itself.

    Attributes:
        ca_file: The authorities to trust. None: the public ones that gRPC knows.
        cert_file: The client's certificate chain, for a server that demands one.
        key_file: Its private key, unencrypted.
        server_name: The name to expect in the server's certificate. None: the address's host.
    """

    ca_file: PathLike | None = None
    cert_file: PathLike | None = None
    key_file: PathLike | None = None
    server_name: str | None = None


@dataclass(frozen=True)
class Settings:
    addresses: tuple[str, ...]
    tls: Tls | None
    token: str | None = field(repr=False)
    timeout: float
    connect_timeout: float
    metadata: _metadata.Headers = field(default=(), repr=False)

    @property
    def headers(self) -> _metadata.Headers:
        bearer = (("authorization", f"Bearer {self.token}"),) if self.token else ()
        return self.metadata + bearer

    @classmethod
    def checked(
        cls,
        address: str | Sequence[str],
        tls: Tls | None,
        token: str | None,
        timeout: float | None,
        connect_timeout: float,
        metadata: Mapping[str, str] | None,
    ) -> Settings:
        if tls is not None:
            check_tls(tls)
        if token is not None and not re.fullmatch("[!-~]+", token):
            raise invalid("the token must be one word of ASCII characters, without a line ending")
        timeout = math.inf if timeout is None else timeout
        for name, seconds in [("timeout", timeout), ("connect_timeout", connect_timeout)]:
            if not seconds > 0:
                raise invalid(f"{name} is {seconds}; it must be more than 0 seconds")
        headers = _metadata.checked(metadata or {})
        return cls(_addresses(address), tls, token, timeout, connect_timeout, headers)


def _addresses(given: str | Sequence[str]) -> tuple[str, ...]:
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


def is_this_machine(address: str) -> bool:
    if address.startswith(_SOCKET_SCHEMES):
        return True
    host_and_port = re.sub(r"^(dns|ipv4|ipv6):(.*/)?", "", address)
    host = host_and_port.rpartition(":")[0].strip("[]").lower().removesuffix(".")
    try:
        ip = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ip.is_loopback or ip.is_unspecified


def check_tls(tls: Tls) -> None:
    """gRPC would report a bad file only as a server that cannot be reached."""
    if not isinstance(tls, Tls):
        raise TypeError(f"tls is {tls!r}; pass restride.Tls(), or None for plain text")
    if (tls.cert_file is None) != (tls.key_file is None):
        raise invalid("a client certificate needs its key, and a key its certificate")
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        if tls.ca_file is not None:
            context.load_verify_locations(tls.ca_file)
    except OSError as error:
        raise invalid(f"cannot read PEM certificates from {tls.ca_file}: {error}") from None
    try:
        if tls.cert_file is not None:
            # The empty password stops OpenSSL from asking at the terminal.
            context.load_cert_chain(tls.cert_file, tls.key_file, password="")
    except OSError as error:
        raise invalid(
            f"{tls.cert_file} and {tls.key_file} are not a PEM certificate and its unencrypted "
            f"key: {error}"
        ) from None
