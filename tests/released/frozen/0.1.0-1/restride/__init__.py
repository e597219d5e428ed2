"""Slice, reverse and re-lay-out tensors on a restride server, as if they were NumPy arrays."""

from restride._async_client import AsyncClient, AsyncRemoteTensor
from restride._client import Client, RemoteTensor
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
from restride._local_server import local_server
from restride._queries import Entry, Explanation, FormatInfo
from restride._settings import Tls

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
    "NotFoundError",
    "PermissionDeniedError",
    "RemoteTensor",
    "ResourceExhaustedError",
    "Tls",
    "UnauthenticatedError",
    "UnavailableError",
    "local_server",
]
