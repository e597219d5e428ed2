"""Calls from a forked process, made by a fresh interpreter on its behalf.

Once a process has used gRPC, a fork of it cannot do so safely: depending on what gRPC's threads
were doing at that instant, even a new channel fails or hangs. Yet a data loader forks just then,
after it has asked for a shape. So such a child starts a relay, which ends when the child does.

For each attempt, the child hands the relay one end of a socket pair, and pickles travel on that:

    to the relay:    (settings, attempt, has_chunks), then for an upload each chunk and None
    from the relay:  each reply, then None or an exception
"""

import contextlib
import functools
import os
import pickle
import socket
import subprocess
import sys
import threading
from collections.abc import Generator, Iterator
from typing import Any

from restride._cancellation import Cancellation
from restride._channels import Attempt, Channels
from restride._errors import UnavailableError
from restride._settings import Settings

_BROKEN_LINK = (EOFError, OSError, pickle.UnpicklingError)


class _Link:
    """Pickles over a socket. One thread may send while another receives."""

    def __init__(self, end: socket.socket) -> None:
        end.setblocking(True)  # whatever socket.setdefaulttimeout says
        self._socket = end
        self._reader = end.makefile("rb")

    def send(self, item: object) -> None:
        self._socket.sendall(pickle.dumps(item))

    def receive(self) -> Any:
        return pickle.load(self._reader)

    def interrupt(self) -> None:
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.interrupt()
        self._reader.close()
        self._socket.close()


class _Relay:
    """The relay process, started on first use and again if it has gone."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._control: socket.socket | None = None

    def connect(self) -> _Link:
        ours, theirs = socket.socketpair()
        with theirs, self.lock:
            if self._control is None:
                self._control = self._start()
            try:
                socket.send_fds(self._control, [b"."], [theirs.fileno()])
            except OSError:
                # The link then reads as broken, and the retry starts another relay.
                self._control.close()
                self._control = None
        return _Link(ours)

    def _start(self) -> socket.socket:
        ours, theirs = socket.socketpair()
        program = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
        with theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-c", program, *sys.path],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C is for the child to handle
            )
        return ours


_relay = _Relay()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: setattr(_relay, "lock", threading.Lock()))


def exchange(
    settings: Settings, attempt: Attempt, chunks: Iterator[bytes] | None, cancellation: Cancellation
) -> Generator[bytes, None, None]:
    """`Channels.exchange`, through the relay."""
    try:
        with contextlib.closing(_relay.connect()) as link:
            cancellation.interrupt_with(link.interrupt)
            link.send((settings, attempt, chunks is not None))
            if chunks is not None:
                threading.Thread(target=_send_chunks, args=(link, chunks), daemon=True).start()
            while isinstance(item := link.receive(), bytes):
                yield item
    except _BROKEN_LINK as error:
        raise UnavailableError(
            f"gRPC is unsafe in this forked process, and the relay that calls for it failed "
            f"({error!r}); start processes with the 'spawn' method instead"
        ) from None
    if item is not None:
        raise item


def _send_chunks(link: _Link, chunks: Iterator[bytes]) -> None:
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
    while descriptors := socket.recv_fds(control, 1, 1)[1]:
        link = _Link(socket.socket(fileno=descriptors[0]))
        threading.Thread(target=_serve_attempt, args=(link,), daemon=True).start()
    os._exit(0)  # nobody is left to want the calls that still run


_channels_for = functools.lru_cache(maxsize=16)(Channels)


def _serve_attempt(link: _Link) -> None:
    cancellation = Cancellation()

    def receive_chunks() -> Iterator[bytes]:
        try:
            yield from iter(link.receive, None)
        except (*_BROKEN_LINK, ValueError):  # the last if the call has ended and closed the link
            cancellation.cancel()

    with contextlib.closing(link), contextlib.suppress(*_BROKEN_LINK):
        settings, attempt, has_chunks = link.receive()
        chunks = receive_chunks() if has_chunks else None
        try:
            replies = _channels_for(settings).exchange(attempt, chunks, cancellation)
            with contextlib.closing(replies):
                for reply in replies:
                    link.send(reply)
        except Exception as error:
            link.send(error)
        else:
            link.send(None)
