"""The asyncio client and its tensor.

A call runs the blocking code on a worker thread. That keeps copies and the page faults of a mapped
file off the event loop, and unlike grpc.aio it ties a client to no loop.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Concatenate, NoReturn, ParamSpec, SupportsIndex, TypeVar

from numpy.typing import DTypeLike

from restride import _queries, _transfer
from restride._arguments import Integers, Shape
from restride._arrays import Array
from restride._base_client import BaseClient
from restride._connection import Call, Connection
from restride._dtypes import Dtype
from restride._indexing import Index
from restride._lazy_tensor import LazyTensor, chain_of
from restride._queries import Entry, Explanation, FormatInfo
from restride._settings import PathLike
from restride._transfer import Progress

if TYPE_CHECKING:
    from typing_extensions import Self

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_MAX_CALLS_AT_ONCE = 64

# One for each client, so that a stalled server holds up neither another nor the loop's executor.
_executors: weakref.WeakKeyDictionary[Connection, ThreadPoolExecutor] = weakref.WeakKeyDictionary()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_executors.clear)  # their threads stay with the parent


async def _run(
    connection: Connection,
    function: Callable[Concatenate[Call, _Arguments], _Result],
    *args: _Arguments.args,
    **kwargs: _Arguments.kwargs,
) -> _Result:
    if connection not in _executors:
        _executors[connection] = ThreadPoolExecutor(_MAX_CALLS_AT_ONCE, "restride")
    call = Call(connection)
    work = _executors[connection].submit(function, call, *args, **kwargs)
    try:
        return await asyncio.wrap_future(work)
    except asyncio.CancelledError:
        call.cancellation.cancel()
        if not work.cancel():
            # Once this returns, nothing may write to the caller's `out`.
            with contextlib.suppress(Exception):
                await asyncio.wrap_future(work)
        raise


def _on_this_loop(progress: Progress) -> Progress:
    """The worker waits for each report, so that an exception in one ends the call."""
    loop = asyncio.get_running_loop()

    async def report(nbytes: int) -> None:
        progress(nbytes)

    return lambda nbytes: asyncio.run_coroutine_threadsafe(report(nbytes), loop).result()


class AsyncRemoteTensor(LazyTensor):
    """A `RemoteTensor` whose `numpy` and `explain` are coroutines."""

    async def numpy(self, *, out: Array | None = None, progress: Progress | None = None) -> Array:
        """See `RemoteTensor.numpy`. `progress` is called on the event loop."""
        progress = None if progress is None else _on_this_loop(progress)
        return await _run(self._connection, _transfer.fetch, self._chain, out, progress)

    async def explain(self) -> Explanation:
        """See `RemoteTensor.explain`."""
        return await _run(self._connection, _queries.explain, self._chain)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NoReturn:
        raise TypeError("that would block the event loop; use `await tensor.numpy()`")


class AsyncClient(BaseClient):
    """A `Client` whose calls are coroutines. Cancelling a task cancels its call."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """See `Client.close`."""
        await asyncio.to_thread(self._connection.close)
        _executors.pop(self._connection, None)

    def tensor(self, x: Any) -> AsyncRemoteTensor:
        """See `Client.tensor`. It makes no call, so there is nothing to await."""
        return AsyncRemoteTensor(self._connection, chain_of(x))

    async def open(
        self,
        path: PathLike,
        *,
        tensor: str | None = None,
        dtype: DTypeLike | None = None,
        shape: Integers | None = None,
        offset: int = 0,
    ) -> AsyncRemoteTensor:
        """See `Client.open`."""
        chain = await _run(self._connection, _queries.open_file, path, tensor, dtype, shape, offset)
        return AsyncRemoteTensor(self._connection, chain)

    async def slice(
        self, x: Any, index: Index, *, out: Array | None = None, progress: Progress | None = None
    ) -> Array:
        """See `Client.slice`."""
        return await self.tensor(x)[index].numpy(out=out, progress=progress)

    async def reverse(
        self,
        x: Any,
        axes: Integers | None,
        *,
        out: Array | None = None,
        progress: Progress | None = None,
    ) -> Array:
        """See `Client.reverse`."""
        return await self.tensor(x).reverse(axes).numpy(out=out, progress=progress)

    async def reverse_sequence(
        self,
        x: Any,
        lengths: Integers,
        *,
        batch_axis: SupportsIndex,
        seq_axis: SupportsIndex,
        out: Array | None = None,
        progress: Progress | None = None,
    ) -> Array:
        """See `Client.reverse_sequence`."""
        result = self.tensor(x).reverse_sequence(lengths, batch_axis=batch_axis, seq_axis=seq_axis)
        return await result.numpy(out=out, progress=progress)

    async def promote_shapes(self, *shapes: Integers) -> Shape:
        """See `Client.promote_shapes`."""
        return await _run(self._connection, _queries.promote_shapes, shapes)

    async def promote_dtypes(self, *dtypes: DTypeLike, rules: str = "torch") -> Dtype:
        """See `Client.promote_dtypes`."""
        return await _run(self._connection, _queries.promote_dtypes, dtypes, rules)

    async def infer_format(
        self,
        shape: Integers,
        dtype: DTypeLike | None = None,
        format: str = "ND",
        *,
        query: str | None = None,
        base_shape: Integers = (),
        has_data: bool = True,
    ) -> FormatInfo:
        """See `Client.infer_format`."""
        arguments = shape, dtype, format, query, base_shape, has_data
        return await _run(self._connection, _queries.infer_format, *arguments)

    async def list_tensors(self, path: PathLike = "") -> list[Entry]:
        """See `Client.list_tensors`."""
        return await _run(self._connection, _queries.list_tensors, path)
