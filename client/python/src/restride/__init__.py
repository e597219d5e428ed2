"""Slice, reverse and re-lay-out tensors on a restride server, as if they were NumPy arrays."""

import importlib as _importlib
import typing as _typing

from restride._async_client import AsyncClient, AsyncRemoteTensor
from restride._client import Client, RemoteTensor
from restride._collections import concatenate, maximum, minimum, stack
from restride._errors import (
    DataLossError,
    DeadlineExceededError,
    Error,
    FailedPreconditionError,
    InvalidArgumentError,
    InvalidIndexError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
    UnauthenticatedError,
    UnavailableError,
)
from restride._files import Entry
from restride._local_server import local_server
from restride._mapped import Mapped
from restride._metadata import metadata
from restride._queries import Explanation, FormatInfo
from restride._settings import Tls
from restride._version import __version__

__all__ = [
    "AsyncClient",
    "AsyncRemoteTensor",
    "Client",
    "DataLossError",
    "DeadlineExceededError",
    "Entry",
    "Error",
    "Explanation",
    "FailedPreconditionError",
    "FormatInfo",
    "InvalidArgumentError",
    "InvalidIndexError",
    "Mapped",
    "NotFoundError",
    "PermissionDeniedError",
    "RemoteTensor",
    "ResourceExhaustedError",
    "Tls",
    "UnauthenticatedError",
    "UnavailableError",
    "__version__",
    "concatenate",
    "local_server",
    "maximum",
    "metadata",
    "minimum",
    "stack",
]

if not _typing.TYPE_CHECKING:  # which would let any name pass

    def __getattr__(name: str) -> object:
        """Imports the subpackages on first use, so that a relay or a short script starts sooner."""
        if name in ("data", "transforms"):
            return _importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
