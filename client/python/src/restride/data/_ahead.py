"""Calls that run on threads, ahead of the one that takes their results."""

import concurrent.futures
import itertools
import os
import threading
import time
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, TypeVar

from restride._connection import Call, Connection

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")

_LONG_WAIT_SECONDS = 30.0
# Cancelled calls end at once. But a user's function may not, and the garbage collector may close an
# iterator on a thread that the workers need.
_SECONDS_TO_STOP = 5.0

_running: set[Call] = set()


def default_depth(connection: Connection) -> int:
    """Enough calls for every server to have one while another's result is on its way."""
    return max(4, 2 * len(connection.settings.addresses))


class Ahead(Generic[_Item, _Result]):
    """`work(call, item)` for each item, in order, with up to `depth` under way or waiting.

    Iterate inside its context, whose end cancels the calls and ends the threads. Not thread-safe.
    """

    def __init__(
        self,
        connection: Connection,
        work: Callable[[Call, _Item], _Result],
        items: Iterable[_Item],
        depth: int,
    ) -> None:
        self._connection, self._work, self._items = connection, work, iter(items)
        self._depth, self._name = depth, f"restride-loader-{id(self):x}"
        self._threads = ThreadPoolExecutor(depth, self._name)
        self._calls: deque[Call] = deque()
        self._results: deque[Future[_Result]] = deque()
        self._process = os.getpid()

    def __enter__(self) -> Iterator[_Result]:
        return self

    def __exit__(self, *exception: object) -> None:
        if os.getpid() != self._process:
            return  # the calls and threads stayed with the parent
        for call in self._calls:
            call.cancellation.cancel()
        self._threads.shutdown(wait=False)
        # By name, since the pool does not know of a thread whose start Ctrl-C has interrupted.
        deadline = time.monotonic() + _SECONDS_TO_STOP
        while time.monotonic() < deadline and any(
            thread.name.startswith(self._name) for thread in threading.enumerate()
        ):
            time.sleep(0.001)
        _running.difference_update(self._calls)
        self._calls.clear()
        self._results.clear()

    def __iter__(self) -> Iterator[_Result]:
        return self

    def __next__(self) -> _Result:
        if os.getpid() != self._process:
            raise RuntimeError("an iterator cannot go on in a forked process; start another")
        self._start_more()
        if not self._results:
            raise StopIteration
        self._wait_for_first()
        if isinstance(error := self._results[0].exception(), StopIteration):
            raise RuntimeError("a data set raised StopIteration") from error
        result = self._results[0].result()
        self._results.popleft()
        _running.discard(self._calls.popleft())
        self._start_more()
        if not self._results:
            self._threads.shutdown()  # whoever knows the length may never ask again
        return result

    def _start_more(self) -> None:
        for item in itertools.islice(self._items, self._depth - len(self._results)):
            call = Call(self._connection)
            self._calls.append(call)
            _running.add(call)
            self._results.append(self._threads.submit(self._work, call, item))

    def _wait_for_first(self) -> None:
        start, patience = time.monotonic(), _LONG_WAIT_SECONDS
        while not concurrent.futures.wait([self._results[0]], patience).done:
            patience = time.monotonic() - start
            servers = ", ".join(self._connection.settings.addresses)
            warnings.warn(f"still waiting for {servers} after {patience:.0f} s", stacklevel=4)


def _cancel_running_calls() -> None:
    for call in _running.copy():
        call.cancellation.cancel()


# As in restride._workers: only this hook runs before the interpreter waits for the threads.
threading._register_atexit(_cancel_running_calls)  # type: ignore[attr-defined]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_running.clear)
