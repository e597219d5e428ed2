"""What a client was told about its servers: checked once, and all that a pickle of it holds."""

from __future__ import annotations

import math
import os
import re
import ssl
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from restride import _addresses, _metadata
from restride._errors import invalid

PathLike = str | os.PathLike[str]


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
    exposed_address: str | None = None  # the first that must not be sent a token

    @property
    def headers(self) -> _metadata.Headers:
        bearer = (("authorization", f"Bearer {self.token}"),) if self.token else ()
        return self.metadata + bearer

    def refuse_exposed_token(self, headers: _metadata.Headers) -> None:
        if self.exposed_address and any(name == "authorization" for name, _ in headers):
            raise invalid(
                f"the token would travel in the clear to {self.exposed_address!r}, which is not "
                "local; pass tls=restride.Tls(), or allow_plaintext_token=True if something else "
                "encrypts the connection"
            )

    @classmethod
    def checked(
        cls,
        address: str | Sequence[str],
        tls: Tls | None,
        token: str | None,
        timeout: float | None,
        connect_timeout: float,
        metadata: Mapping[str, str] | None,
        allow_plaintext_token: bool,
    ) -> Settings:
        if tls is not None:
            check_tls(tls)
        if token == "":
            raise invalid("the token is empty; pass None for no token")
        if token is not None and not re.fullmatch("[!-~]+", token):
            raise invalid("the token must be one word of ASCII characters, without a line ending")
        timeout = math.inf if timeout is None else timeout
        for name, seconds in [("timeout", timeout), ("connect_timeout", connect_timeout)]:
            if not seconds > 0:
                raise invalid(f"{name} is {seconds}; it must be more than 0 seconds")
        headers = _metadata.checked(metadata or {})
        if not isinstance(allow_plaintext_token, bool):  # the text "false" would be true
            raise TypeError(f"allow_plaintext_token is {allow_plaintext_token!r}; pass a bool")
        addresses = _addresses.checked(address)
        exposed = None
        if tls is None and not allow_plaintext_token:
            exposed = next((each for each in addresses if not _addresses.is_local(each)), None)
        settings = cls(addresses, tls, token, timeout, connect_timeout, headers, exposed)
        settings.refuse_exposed_token(settings.headers)
        return settings


def check_tls(tls: Tls) -> None:
    """gRPC would report a bad file only as a server that cannot be reached."""
    if not isinstance(tls, Tls):
        raise TypeError(f"tls is {tls!r}; pass restride.Tls(), or None for plain text")
    for name, value in vars(tls).items():
        if value == "":
            raise invalid(f"the TLS setting {name} is empty; pass None to leave it out")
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
