"""Headers of the caller's own, such as a request id or a trace's context."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from contextvars import ContextVar

from restride._errors import invalid

Headers = tuple[tuple[str, str], ...]

scoped: ContextVar[Headers] = ContextVar("restride.metadata", default=())


def checked(headers: Mapping[str, str]) -> Headers:
    for name, value in headers.items():
        if not re.fullmatch(r"(?!grpc-)[a-z0-9_.-]+(?<!-bin)", name.lower()):
            raise invalid(
                f"the header name {name!r} must be letters, digits, '-', '_' and '.', and neither "
                "start with grpc- nor end with -bin"
            )
        if not re.fullmatch("[ -~]*", value):
            raise invalid(f"the value of the header {name!r} must be printable ASCII")
    return tuple((name.lower(), value) for name, value in headers.items())


def merged(*layers: Headers) -> Headers:
    """A later layer's value replaces an earlier one's."""
    return tuple(dict(header for layer in layers for header in layer).items())


@contextlib.contextmanager
def metadata(headers: Mapping[str, str]) -> Iterator[None]:
    """Sends `headers` with every call that this thread or task makes inside the block.

    They replace those of the same name from an outer block or from the client. The server logs
    `x-request-id` and the trace id of `traceparent`.
    """
    token = scoped.set(merged(scoped.get(), checked(headers)))
    try:
        yield
    finally:
        scoped.reset(token)
