"""Calls, and the rules of docs/protocol.md for trying them again."""

from __future__ import annotations

import contextlib
import functools
import random
import re
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

from restride import _attempts, _metadata, _relay
from restride._attempts import Attempt, FrozenError
from restride._cancellation import Cancellation
from restride._channels import Trailers, grpc_is_inherited, may_use_grpc
from restride._errors import Error, from_status
from restride._replicas import Replicas
from restride._settings import Settings

_FIRST_BACKOFF_SECONDS = 0.02
_MAX_BACKOFF_SECONDS = 1.0
_FIRST_PATIENCE_SECONDS = 3.0
_TRIES_WITHOUT_REASON = 5
_MAX_STORAGE_TIMEOUTS = 3
# A status without a reason is not the service's, but these can come from a proxy, a broken
# connection or an eviction.
_MAY_BE_TRANSIENT = {"UNAVAILABLE", "CANCELLED", "INTERNAL", "UNKNOWN", "RESOURCE_EXHAUSTED"}

# Neither disturbs a seeded program, nor repeats itself in forked workers.
_random = random.SystemRandom()

Reply = bytes | memoryview  # a view lasts only until the next reply


class Request(NamedTuple):
    method: str
    message: bytes
    chunks: Iterator[bytes] | None = None  # the further messages of an upload


class Connection:
    """Thread-safe. A pickle holds only the settings and the identity."""

    def __init__(self, settings: Settings, shared: Replicas | None = None) -> None:
        self.settings = settings
        self.identity = _random.getrandbits(64)  # of the client, and so of all its copies
        self.closed = False
        self._replicas = shared or Replicas(settings)
        self._owns_replicas = shared is None

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.settings, self.identity)

    def close(self) -> None:
        self.closed = True
        if self._owns_replicas and not grpc_is_inherited():
            self._replicas.close()

    def exchange(
        self, attempt: Attempt, chunks: Iterator[bytes] | None, cancellation: Cancellation
    ) -> Generator[Reply, None, Trailers]:
        if may_use_grpc():
            return _attempts.exchange(self._replicas, attempt, chunks, cancellation)
        return _relay.exchange(self.settings, attempt, chunks, cancellation)


# A worker may unpickle a tensor for every task, and should not connect each time.
_shared_replicas = functools.lru_cache(maxsize=16)(Replicas)


def _unpickle(settings: Settings, identity: int) -> Connection:
    connection = Connection(settings, _shared_replicas(settings))
    connection.identity = identity
    return connection


class Call:
    """One call of the public API, with one deadline for all its requests and their retries."""

    def __init__(self, connection: Connection) -> None:
        self.cancellation = Cancellation()
        self._trailers: list[Trailers] = []  # of each request that has ended well
        self.connection = connection
        self._deadline = time.monotonic() + connection.settings.timeout
        self._headers = _metadata.merged(connection.settings.headers, _metadata.scoped.get())
        connection.settings.refuse_exposed_token(self._headers)

    @property
    def request_id(self) -> str | None:
        """Of the last request that has ended well."""
        return self._trailers[-1].request_id if self._trailers else None

    @property
    def server_seconds(self) -> dict[str, float]:
        """By phase, such as "reading": the servers' time in the requests that have ended well."""
        seconds: dict[str, float] = {}
        for trailers in self._trailers:
            for phase, milliseconds in re.findall(r"(\w+);dur=([\d.]+)", trailers.timing or ""):
                seconds[phase] = seconds.get(phase, 0.0) + float(milliseconds) / 1000
        return seconds

    def run(
        self,
        prepare: Callable[[], Request],
        on_reply: Callable[[Reply], None],
        received: Callable[[], int] = lambda: 0,
    ) -> None:
        """Sends what `prepare` returns until an attempt ends well. Errors of either are final.

        `received` gives the number of bytes of the result so far.
        """
        policy = _RetryPolicy(self.connection.settings.connect_timeout)
        patience = _FIRST_PATIENCE_SECONDS
        while True:
            if self.connection.closed:
                raise ValueError("the client is closed")
            if grpc_is_inherited():
                # An interpreter's start says nothing about the server, so the clock stops for it.
                self._deadline += _relay.start(self.cancellation)
            if self.cancellation.is_cancelled():
                raise from_status("CANCELLED", "the call was cancelled")
            received_before = received()
            error = self._attempt(prepare(), patience, on_reply)
            if error is None:
                return
            if error.reason is not None and error.code != "UNAVAILABLE":
                raise error
            if isinstance(error, FrozenError):
                # On a link that is too slow for a health check, some attempt must run to its end.
                patience *= 2
                error = from_status(error.code, str(error))
            pause = policy.pause_after(error, got_data=received() > received_before)
            if pause is None:
                raise error
            self.cancellation.sleep(min(pause, self._deadline - time.monotonic()))
            if time.monotonic() >= self._deadline:
                message = f"the deadline passed; last, {error}"
                raise from_status("DEADLINE_EXCEEDED", message, None, error.request_id)

    def _attempt(
        self, request: Request, patience: float, on_reply: Callable[[Reply], None]
    ) -> Error | None:
        """The attempt's failure, if any."""
        attempt = Attempt(request.method, request.message, self._deadline, patience, self._headers)
        replies = self.connection.exchange(attempt, request.chunks, self.cancellation)
        with contextlib.closing(replies):
            while True:
                try:
                    reply = next(replies)
                except StopIteration as end:
                    self._trailers.append(end.value)
                    return None
                except Error as error:
                    return error
                on_reply(reply)


class _RetryPolicy:
    """A busy server is tried until the deadline, and a silent one for `connect_timeout`.

    Storage that does not answer is tried three times.
    """

    def __init__(self, connect_timeout: float) -> None:
        self._connect_timeout = connect_timeout
        self._backoff = _FIRST_BACKOFF_SECONDS
        self._unexplained = 0  # failures without a reason, since the service last answered
        self._silent_since = 0.0
        self._storage_timeouts = 0  # since data last came

    def pause_after(self, error: Error, got_data: bool) -> float | None:
        """Seconds until the next attempt, or None to give up."""
        if got_data:
            self._backoff, self._storage_timeouts = _FIRST_BACKOFF_SECONDS, 0
        if error.reason == "STORAGE_TIMEOUT":
            self._storage_timeouts += 1
            if self._storage_timeouts == _MAX_STORAGE_TIMEOUTS:
                return None
        if got_data or error.reason is not None:
            self._unexplained = 0
        if self._unexplained == 0:
            self._silent_since = time.monotonic()
        if error.reason is None:
            self._unexplained += 1
            silence = time.monotonic() - self._silent_since
            patient = error.code == "UNAVAILABLE" and silence < self._connect_timeout
            exhausted = self._unexplained >= _TRIES_WITHOUT_REASON and not patient
            if exhausted or error.code not in _MAY_BE_TRANSIENT:
                return None
        pause = self._backoff * _random.uniform(0.5, 1.0)
        self._backoff = min(2 * self._backoff, _MAX_BACKOFF_SECONDS)
        return pause
