"""The way between a forked process and its relay."""

import contextlib
import mmap
import os
import pickle
import socket
import tempfile
import time
import weakref
from collections.abc import Iterator
from typing import Any

from restride._channels import FOREVER_SECONDS

_SLOTS = 4
_SLOT_BYTES = (1 << 20) + (128 << 10)  # a chunk, and a header beside it
_MIN_SLOT_BYTES = 32 << 10


class Link:
    """Pickles over a socket. One thread may send while another receives.

    Large bytes from the relay go through slots of shared memory, which saves two copies. The pickle
    is then their size, and a byte on a second socket says when the slot is free again.
    """

    DESCRIPTORS = 3

    def __init__(self, descriptors: list[int], shares: bool = True) -> None:
        """Takes the descriptors over."""
        messages, receipts, memory = descriptors
        self.settings: object = None  # the last that were sent
        self._socket = socket.socket(fileno=messages)
        self._receipts = socket.socket(fileno=receipts)
        for end in (self._socket, self._receipts):
            end.setblocking(True)  # whatever socket.setdefaulttimeout says
        self._reader = self._socket.makefile("rb")
        weakref.finalize(self, _close, self._reader, self._socket, self._receipts)
        self._slots = memoryview(mmap.mmap(memory, _SLOTS * _SLOT_BYTES))
        os.close(memory)
        self._shares = shares
        self._slots_used = 0
        self._free_slots = _SLOTS
        self._holds_slot = False

    @classmethod
    @contextlib.contextmanager
    def make(cls) -> Iterator[tuple["Link", list[int]]]:
        """The child's end, and descriptors for the relay's that last until the block ends."""
        pairs = [socket.socketpair(), socket.socketpair()]
        with _anonymous_file() as memory, pairs[0][1] as messages, pairs[1][1] as receipts:
            memory.truncate(_SLOTS * _SLOT_BYTES)
            ours = [pairs[0][0].detach(), pairs[1][0].detach(), os.dup(memory.fileno())]
            yield cls(ours, shares=False), [messages.fileno(), receipts.fileno(), memory.fileno()]

    def wait_until(self, deadline: float) -> None:
        """From then on, sending and receiving raise TimeoutError."""
        seconds = deadline - time.monotonic()
        timeout = max(seconds, 1e-3) if seconds < FOREVER_SECONDS else None
        if timeout != self._socket.gettimeout():
            self._socket.settimeout(timeout)

    def send(self, item: object) -> None:
        if self._shares and isinstance(item, bytes) and _MIN_SLOT_BYTES <= len(item) <= _SLOT_BYTES:
            self._free_slots = (self._free_slots or len(self._receipts.recv(_SLOTS))) - 1
            if self._free_slots < 0:
                raise EOFError("the other end has gone")
            self._next_slot(len(item))[:] = item
            item = len(item)
        self._socket.sendall(pickle.dumps(item))

    def receive(self) -> Any:
        """A view that it returns lasts until the next time."""
        if self._holds_slot:
            self._holds_slot = False
            # After an upload the relay closes the link, with its last messages yet to be read.
            with contextlib.suppress(BrokenPipeError, ConnectionResetError):
                self._receipts.sendall(b".")
        item = pickle.load(self._reader)
        self._holds_slot = isinstance(item, int)
        return self._next_slot(item) if self._holds_slot else item

    def interrupt(self) -> None:
        """Ends the link, for both sides and all threads."""
        for end in (self._socket, self._receipts):
            with contextlib.suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)

    def _next_slot(self, size: int) -> memoryview:
        start = self._slots_used % _SLOTS * _SLOT_BYTES
        self._slots_used += 1
        return self._slots[start : start + size]


def _close(*files: Any) -> None:
    for file in files:
        file.close()


def _anonymous_file() -> Any:
    if hasattr(os, "memfd_create"):
        return open(os.memfd_create("restride"), "r+b")
    return tempfile.TemporaryFile()
