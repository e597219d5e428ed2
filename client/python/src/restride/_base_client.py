"""What the blocking and the asyncio client share: their construction."""

from collections.abc import Mapping, Sequence

from restride._connection import Connection
from restride._settings import Settings, Tls


class BaseClient:
    def __init__(
        self,
        address: str | Sequence[str],
        *,
        tls: Tls | None = None,
        token: str | None = None,
        timeout: float | None = None,
        connect_timeout: float = 3.0,
        metadata: Mapping[str, str] | None = None,
        allow_plaintext_token: bool = False,
    ) -> None:
        """Checks the arguments. Nothing connects before the first call.

        Args:
            address: HOST:PORT or unix:PATH; or several, in a sequence or with commas between.
                Calls are spread over them, and over all that each name resolves to.
            tls: None for plain text.
            token: The bearer token, for a server that demands one. A pickle contains it.
            timeout: Seconds for each call, retries included. Until then, a call keeps trying a
                server that is busy. None: no limit.
            connect_timeout: Seconds for which a call keeps trying while no server answers at all.
            metadata: Headers for every call. `restride.metadata` sets them for some.
            allow_plaintext_token: Lets a token, or an `authorization` header, go without TLS to an
                address that is not local, as where a service mesh encrypts the connection.
        """
        settings = Settings.checked(
            address, tls, token, timeout, connect_timeout, metadata, allow_plaintext_token
        )
        self._connection = Connection(settings)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({','.join(self._connection.settings.addresses)!r})"
