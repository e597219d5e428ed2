"""One attempt at a call, on whichever server is next."""

import contextlib
import threading
import time
from collections.abc import Generator, Iterator
from typing import NamedTuple

from restride._addresses import is_name
from restride._cancellation import Cancellation
from restride._channels import CallFailure, Trailers, status_of
from restride._errors import UnavailableError, from_status
from restride._metadata import Headers
from restride._replicas import Replicas, Visit


class Attempt(NamedTuple):
    method: str
    request: bytes
    deadline: float  # on the clock of time.monotonic, which all of a machine's processes share
    patience: float  # seconds, with a server that seems frozen
    headers: Headers


class FrozenError(UnavailableError):
    """The attempt was abandoned for another server."""


def exchange(
    replicas: Replicas, attempt: Attempt, chunks: Iterator[bytes] | None, cancellation: Cancellation
) -> Generator[bytes, None, Trailers]:
    """Sends the request and then any chunks, while it yields the replies."""
    visit = replicas.begin(attempt.patience)
    admitted = None if chunks is None else threading.Event()
    call, answered = None, False
    try:
        request = attempt.request
        messages = _upload(visit, request, admitted, chunks) if admitted and chunks else request
        seconds = attempt.deadline - time.monotonic()
        call = visit.link.channel.start(attempt.method, messages, seconds, attempt.headers)
        visit.abandon, visit.silent_since = call.cancel, time.monotonic()
        cancellation.interrupt_with(call.cancel)
        if admitted:
            call.initial_metadata()
            admitted.set()
        # Not chained to our own error, which Dask would then fail to pickle.
        with contextlib.suppress(CallFailure):
            for reply in call:
                visit.silent_since, answered = None, True
                yield reply
                visit.silent_since = time.monotonic()
    finally:
        replicas.end(visit)
        if call is not None:
            call.cancel()
        if admitted:
            admitted.set()
    code, message, trailers = status_of(call)
    if code == "OK":
        return trailers
    reason, request_id, _ = trailers
    if reason is None or code == "UNAVAILABLE":
        replicas.pass_over(visit, unanswered=code == "DEADLINE_EXCEEDED" and not answered)
        if code == "UNAVAILABLE" and not (reason or answered) and is_name(visit.replica.address):
            replicas.look_up_again(visit)
        if visit.abandoned:
            raise FrozenError(f"server {visit.replica.address}: it has stopped answering")
        message = f"server {visit.replica.address}: {message}"
    raise from_status(code, message, reason, request_id)


def _upload(
    visit: Visit, header: bytes, admitted: threading.Event, chunks: Iterator[bytes]
) -> Iterator[bytes]:
    yield header
    # Until the server has memory for the call, chunks would only pile up in its buffers.
    admitted.wait()
    for chunk in chunks:
        if visit.silent_since is not None:  # it has taken the last one
            visit.silent_since = time.monotonic()
        yield chunk
