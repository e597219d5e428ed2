"""Calls from a forked process, made by a fresh interpreter on its behalf.

Once a process has used gRPC, a fork of it cannot do so safely: depending on what gRPC's threads
were doing at that instant, even a new channel fails or hangs. Yet a data loader forks just then,
after it has asked for a shape. So such a child starts a relay, which ends when the child does.

The relay sends a byte on its control socket once it is ready. The child then hands it links, each
for one attempt at a time:

    to the relay:    (settings or None for the same, attempt, has_chunks), then each chunk and None
    from the relay:  each reply, then the trailers or an exception
"""

import contextlib
import functools
import os
import pickle
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Generator, Iterator

from restride import _attempts
from restride._attempts import Attempt
from restride._cancellation import Cancellation
from restride._channels import Trailers
from restride._errors import DeadlineExceededError, UnavailableError
from restride._relay_link import Link
from restride._replicas import Replicas
from restride._settings import Settings

_BROKEN_LINK = (EOFError, OSError, pickle.UnpicklingError)
_START_SECONDS = 30.0
_POLL_SECONDS = 0.1
_MOST_IDLE_LINKS = 8


class _Relay:
    """The relay process, started on first use and again if it has gone."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.idle: list[Link] = []
        self._control: socket.socket | None = None

    def after_fork(self) -> None:
        """The process is shared with the child, but not a link."""
        self.lock, self.idle = threading.Lock(), []

    def start(self, cancellation: Cancellation) -> None:
        """Returns once it is ready, or the call is cancelled."""
        deadline = time.monotonic() + _START_SECONDS
        with self.lock:
            if self._control is not None:
                return
            ours, theirs = socket.socketpair()
            program = (
                f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
            )
            with theirs:
                self._process = subprocess.Popen(
                    [sys.executable, "-c", program, *sys.path],
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    start_new_session=True,  # Ctrl-C is for the child to handle
                )
            try:
                if _is_ready(ours, deadline, cancellation):
                    self._control = ours
            finally:
                if self._control is None:
                    ours.close()
                    self._process.kill()
                    self._process.wait()

    def connect(self) -> Link:
        """A link that reads as broken if the relay has gone. The retry then starts another."""
        with self.lock:
            if self.idle:
                return self.idle.pop()
            with Link.make() as (link, descriptors):
                try:
                    if self._control is not None:
                        socket.send_fds(self._control, [b"."], descriptors)
                except OSError:
                    self._control = None
            return link


def _is_ready(control: socket.socket, deadline: float, cancellation: Cancellation) -> bool:
    control.settimeout(_POLL_SECONDS)
    while not cancellation.is_cancelled():
        if time.monotonic() > deadline:
            raise TimeoutError(f"it did not start within {_START_SECONDS:g} s")
        with contextlib.suppress(TimeoutError):
            if not control.recv(1):
                raise EOFError("it ended as it started")
            control.settimeout(_START_SECONDS)
            return True
    return False


_relay = _Relay()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_relay.after_fork)


def start(cancellation: Cancellation) -> float:
    """Sees that a relay runs, and returns the seconds that this took."""
    began = time.monotonic()
    try:
        _relay.start(cancellation)
    except _BROKEN_LINK as error:
        raise _failure(error) from None
    return time.monotonic() - began


def exchange(
    settings: Settings, attempt: Attempt, chunks: Iterator[bytes] | None, cancellation: Cancellation
) -> Generator[bytes | memoryview, None, Trailers]:
    """`_attempts.exchange`, through the relay."""
    link, is_reusable = None, False
    try:
        link = _relay.connect()
        cancellation.interrupt_with(link.interrupt)
        link.wait_until(attempt.deadline)
        link.send((None if link.settings is settings else settings, attempt, chunks is not None))
        link.settings = settings
        if chunks is not None:
            threading.Thread(target=_send_chunks, args=(link, chunks), daemon=True).start()
        while isinstance(item := link.receive(), (bytes, memoryview)):
            yield item
            link.wait_until(attempt.deadline)
        cancellation.interrupt_with(lambda: None)
        # An upload that fails leaves chunks behind.
        is_reusable = chunks is None and not cancellation.is_cancelled()
    except TimeoutError:
        raise DeadlineExceededError("the deadline passed") from None
    except _BROKEN_LINK as error:
        _relay.idle.clear()
        raise _failure(error) from None
    finally:
        if link and is_reusable and len(_relay.idle) < _MOST_IDLE_LINKS:
            _relay.idle.append(link)
        elif link:
            link.interrupt()
    if not isinstance(item, Trailers):
        raise item
    return item


def _failure(error: Exception) -> UnavailableError:
    return UnavailableError(
        f"gRPC is unsafe in this forked process, and the relay that calls for it failed "
        f"({error!r}); start processes with the 'spawn' method instead"
    )


def _send_chunks(link: Link, chunks: Iterator[bytes]) -> None:
    try:
        for chunk in chunks:
            link.send(chunk)
        link.send(None)
    except OSError:
        pass  # the call has ended, and the receiving thread learns why
    except BaseException:
        link.interrupt()
        raise


def serve() -> None:
    """The relay's main function. Its standard input is the control socket."""
    control = socket.socket(fileno=sys.stdin.fileno())
    control.setblocking(True)
    control.sendall(b".")
    while descriptors := socket.recv_fds(control, 1, Link.DESCRIPTORS)[1]:
        threading.Thread(target=_serve_link, args=(Link(descriptors),), daemon=True).start()
    os._exit(0)  # nobody is left to want the calls that still run


_replicas_for = functools.lru_cache(maxsize=16)(Replicas)


def _serve_link(link: Link) -> None:
    with contextlib.suppress(*_BROKEN_LINK):
        has_chunks = False
        while not has_chunks:
            settings, attempt, has_chunks = link.receive()
            if settings is not None:
                replicas = _replicas_for(settings)
            _serve_attempt(link, replicas, attempt, has_chunks)


def _serve_attempt(link: Link, replicas: Replicas, attempt: Attempt, has_chunks: bool) -> None:
    cancellation = Cancellation()

    def receive_chunks() -> Iterator[bytes]:
        try:
            yield from iter(link.receive, None)
        except _BROKEN_LINK:
            cancellation.cancel()

    chunks = receive_chunks() if has_chunks else None
    replies = _attempts.exchange(replicas, attempt, chunks, cancellation)
    try:
        with contextlib.closing(replies):
            while True:
                link.send(next(replies))
    except StopIteration as end:
        link.send(end.value)
    except Exception as error:
        link.send(error)
