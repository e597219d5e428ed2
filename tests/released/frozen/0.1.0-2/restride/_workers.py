"""Blocking calls, made for a coroutine on a worker thread.

That keeps copies and the page faults of a mapped file off the event loop, and unlike grpc.aio it
ties a client to no loop.
"""

import asyncio
import concurrent.futures
import contextlib
import os
import threading
import weakref
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Concatenate, ParamSpec, TypeVar

from restride._connection import Call, Connection
from restride._transfer import Progress

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_MAX_CALLS_AT_ONCE = 64
_POLL_SECONDS = 0.1

# One for each client, so that a stalled server holds up neither another nor the loop's executor.
_executors: weakref.WeakKeyDictionary[Connection, ThreadPoolExecutor] = weakref.WeakKeyDictionary()
_under_way: dict[Call, asyncio.AbstractEventLoop] = {}


async def run(
    connection: Connection,
    function: Callable[Concatenate[Call, _Arguments], _Result],
    *args: _Arguments.args,
    **kwargs: _Arguments.kwargs,
) -> _Result:
    if connection not in _executors:
        _executors[connection] = ThreadPoolExecutor(_MAX_CALLS_AT_ONCE, "restride")
    call = Call(connection)
    _under_way[call] = asyncio.get_running_loop()
    try:
        work = _executors[connection].submit(function, call, *args, **kwargs)
        try:
            return await asyncio.wrap_future(work)
        except asyncio.CancelledError:
            call.cancellation.cancel()
            work.cancel()
            # Once this returns, nothing may write to the caller's `out`, so it outlasts any
            # further cancellation.
            while not work.done():
                with contextlib.suppress(Exception, asyncio.CancelledError):
                    await asyncio.wrap_future(work)
            raise
        except BaseException:
            call.cancellation.cancel()  # the coroutine may have been closed
            raise
    finally:
        _under_way.pop(call, None)


async def run_reporting(
    connection: Connection, function: Callable[..., _Result], progress: Progress | None
) -> _Result:
    """Gives `function` the keyword `progress`, as a callback that runs on this loop."""
    loop = asyncio.get_running_loop()

    def work(call: Call) -> _Result:
        return function(call, progress=None if progress is None else _on(loop, call, progress))

    return await run(connection, work)


def release(connection: Connection) -> None:
    _executors.pop(connection, None)


def _on(loop: asyncio.AbstractEventLoop, call: Call, progress: Progress) -> Progress:
    """The worker waits for each report, so that an exception in one ends the call."""

    def report(nbytes: int, done: Future[None]) -> None:
        if done.set_running_or_notify_cancel():
            try:
                progress(nbytes)
            except BaseException as error:
                done.set_exception(error)
            else:
                done.set_result(None)

    def wait_for_report(nbytes: int) -> None:
        done: Future[None] = Future()
        loop.call_soon_threadsafe(report, nbytes, done)
        # A loop that Ctrl-C has stopped may never run again.
        while not concurrent.futures.wait([done], _POLL_SECONDS).done:
            if call.cancellation.is_cancelled() or loop.is_closed():
                done.cancel()
                raise concurrent.futures.CancelledError
        done.result()

    return wait_for_report


def _cancel_abandoned_calls() -> None:
    for call, loop in list(_under_way.items()):
        if not loop.is_running():
            call.cancellation.cancel()


def _forget_workers() -> None:
    _executors.clear()
    _under_way.clear()


# The interpreter waits for an executor's threads before it runs the handlers of `atexit`. Only
# this hook, which the executors use themselves, comes earlier.
threading._register_atexit(_cancel_abandoned_calls)  # type: ignore[attr-defined]
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_workers)  # their threads stay with the parent
