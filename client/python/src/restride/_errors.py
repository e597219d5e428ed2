"""The exceptions: one for each status that a caller can act on."""


class Error(Exception):
    """A failed call, or a request that the client could tell would fail.

    Attributes:
        code: The name of the gRPC status, such as "NOT_FOUND".
        reason: The service's stable reason, such as "SOURCE_CHANGED". None if the failure came
            from the transport or a proxy.
        request_id: The id of the last attempt in the server's log. None if no server answered it.
        path: For the error of a sample of `map`, its file. None if it came from no file.
        errors: If `map` raised this for bad samples, the error of each by its position.
    """

    code = "UNKNOWN"
    request_id: str | None = None
    path: str | None = None

    def __init__(self, message: str, reason: str | None = None) -> None:
        super().__init__(message)
        self.reason = reason
        self.errors: dict[int, Error] = {}


class InvalidArgumentError(Error, ValueError):
    """The request is wrong."""

    code = "INVALID_ARGUMENT"


class InvalidIndexError(InvalidArgumentError, IndexError):
    """An index or axis is out of range, or an index is of a kind that is not supported."""


class NotFoundError(Error):
    """There is no such file or tensor."""

    code = "NOT_FOUND"


class PermissionDeniedError(Error):
    """The path leaves the server's data root."""

    code = "PERMISSION_DENIED"


class FailedPreconditionError(Error):
    """The server has no data root, or the file is unreadable or has changed."""

    code = "FAILED_PRECONDITION"


class ResourceExhaustedError(Error):
    """The call is past one of the server's limits, so it can never fit there."""

    code = "RESOURCE_EXHAUSTED"


class UnauthenticatedError(Error):
    """The token is missing or wrong."""

    code = "UNAUTHENTICATED"


class UnavailableError(Error, ConnectionError):
    """No server answered within the client's `connect_timeout`, or storage kept timing out."""

    code = "UNAVAILABLE"


class DeadlineExceededError(Error, TimeoutError):
    """The call, retries included, took longer than the client's `timeout`."""

    code = "DEADLINE_EXCEEDED"


class DataLossError(Error):
    """The reply breaks the contract, so its bytes cannot be trusted."""

    code = "DATA_LOSS"


_BY_CODE = {kind.code: kind for kind in Error.__subclasses__()}

INVALID_REQUEST = "INVALID_REQUEST"


def from_status(
    code: str, message: str, reason: str | None = None, request_id: str | None = None
) -> Error:
    error = _BY_CODE.get(code, Error)(message, reason)
    error.code, error.request_id = code, request_id
    return error


def invalid(message: str) -> InvalidArgumentError:
    """What the server would have answered."""
    return InvalidArgumentError(message, INVALID_REQUEST)


def misfit() -> DataLossError:
    return DataLossError("the server's header does not fit the request")


def past_limit(message: str) -> ResourceExhaustedError:
    """Likewise, for a request past one of the contract's limits."""
    return ResourceExhaustedError(message, "LIMIT_EXCEEDED")
