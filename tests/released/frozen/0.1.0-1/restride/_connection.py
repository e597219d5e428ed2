"""Calls, spread over the servers and retried."""

from __future__ import annotations

import contextlib
import functools
import itertools
import random
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

from restride import _relay
from restride._cancellation import Cancellation
from restride._channels import Attempt, Channels, grpc_is_inherited
from restride._errors import DeadlineExceededError, Error, from_status
from restride._settings import Settings

_FIRST_BACKOFF_SECONDS = 0.02
_MAX_BACKOFF_SECONDS = 1.0
_SHUN_SECONDS = 1.0
_TRIES_WITHOUT_REASON = 5
# A status without a reason is not the service's, but these can come from a proxy, a broken
# connection or an eviction.
_MAY_BE_TRANSIENT = {"UNAVAILABLE", "CANCELLED", "INTERNAL", "UNKNOWN", "RESOURCE_EXHAUSTED"}

# Neither disturbs a seeded program, nor repeats itself in forked workers.
_random = random.SystemRandom()


class Request(NamedTuple):
    method: str
    message: bytes
    chunks: Iterator[bytes] | None = None  # the further messages of an upload


class Connection:
    """Thread-safe. A pickle holds only the settings."""

    def __init__(self, settings: Settings, shared: Channels | None = None) -> None:
        self.settings = settings
        self.closed = False
        self._channels = shared or Channels(settings)
        self._owns_channels = shared is None
        # A random start spreads out clients that call only once.
        self._turns = itertools.count(_random.randrange(len(settings.addresses)))
        self._shunned_until = dict.fromkeys(settings.addresses, 0.0)

    def __reduce__(self) -> tuple[Any, ...]:
        return _unpickle, (self.settings,)

    def close(self) -> None:
        self.closed = True
        if self._owns_channels:
            self._channels.close()

    def next_address(self) -> str:
        addresses = self.settings.addresses
        for _ in addresses:
            address = addresses[next(self._turns) % len(addresses)]
            if self._shunned_until[address] <= time.monotonic():
                return address
        return min(addresses, key=self._shunned_until.__getitem__)

    def shun(self, address: str) -> None:
        self._shunned_until[address] = time.monotonic() + _SHUN_SECONDS

    def exchange(
        self, attempt: Attempt, chunks: Iterator[bytes] | None, cancellation: Cancellation
    ) -> Generator[bytes, None, None]:
        if grpc_is_inherited():
            return _relay.exchange(self.settings, attempt, chunks, cancellation)
        return self._channels.exchange(attempt, chunks, cancellation)


# A worker may unpickle a tensor for every task, and should not connect each time.
_shared_channels = functools.lru_cache(maxsize=16)(Channels)


def _unpickle(settings: Settings) -> Connection:
    return Connection(settings, _shared_channels(settings))


class Call:
    """One call of the public API, with one deadline for all its requests and their retries."""

    def __init__(self, connection: Connection) -> None:
        self.cancellation = Cancellation()
        self._connection = connection
        self._deadline = time.monotonic() + connection.settings.timeout

    def run(self, prepare: Callable[[], Request], on_reply: Callable[[bytes], None]) -> None:
        """Sends what `prepare` returns until an attempt ends well. Errors of either are final."""
        policy = _RetryPolicy(self._connection.settings.connect_timeout)
        while True:
            if self._connection.closed:
                raise ValueError("the client is closed")
            if self.cancellation.is_cancelled():
                raise from_status("CANCELLED", "the call was cancelled")
            address = self._connection.next_address()
            error, replies = self._attempt(address, prepare(), on_reply)
            if error is None:
                return
            if error.reason is not None and error.code != "UNAVAILABLE":
                raise error
            self._connection.shun(address)
            error = from_status(error.code, f"server {address}: {error}", error.reason)
            pause = policy.pause_after(error, replies)
            if pause is None:
                raise error
            self.cancellation.sleep(min(pause, self._deadline - time.monotonic()))
            if time.monotonic() >= self._deadline:
                raise DeadlineExceededError(f"the deadline passed; last, {error}")

    def _attempt(
        self, address: str, request: Request, on_reply: Callable[[bytes], None]
    ) -> tuple[Error | None, int]:
        """The attempt's failure, if any, and the number of replies before it."""
        attempt = Attempt(address, request.method, request.message, self._deadline)
        replies = self._connection.exchange(attempt, request.chunks, self.cancellation)
        count = 0
        with contextlib.closing(replies):
            while True:
                try:
                    reply = next(replies)
                except StopIteration:
                    return None, count
                except Error as error:
                    return error, count
                on_reply(reply)
                count += 1


class _RetryPolicy:
    """A busy server is tried until the deadline, and a silent one for `connect_timeout`."""

    def __init__(self, connect_timeout: float) -> None:
        self._connect_timeout = connect_timeout
        self._backoff = _FIRST_BACKOFF_SECONDS
        self._unexplained = 0  # failures without a reason, since the service last answered
        self._silent_since = 0.0

    def pause_after(self, error: Error, replies: int) -> float | None:
        """Seconds until the next attempt, or None to give up."""
        data_moved = replies > 1  # one reply may be only a header
        if data_moved:
            self._backoff = _FIRST_BACKOFF_SECONDS
        if data_moved or error.reason is not None:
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
