"""The asyncio client and its tensor."""

from __future__ import annotations

import asyncio
import functools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex, TypeVar, overload

from numpy.typing import DTypeLike

from restride import _collections, _files, _maps, _pictures, _queries, _transfer, _workers
from restride._arguments import Integers, Shape
from restride._arrays import Array
from restride._base_client import BaseClient
from restride._dtypes import Dtype, DtypeLike
from restride._files import Entry
from restride._indexing import Index
from restride._lazy_tensor import LazyTensor, chain_of
from restride._mapped import Mapped
from restride._queries import Explanation, FormatInfo
from restride._settings import PathLike
from restride._transfer import Progress
from restride._workers import run, run_reporting

if TYPE_CHECKING:
    from torch import Tensor
    from typing_extensions import Self

_Name = TypeVar("_Name")


class AsyncRemoteTensor(LazyTensor):
    """A `RemoteTensor` whose `numpy`, `torch` and `explain` are coroutines."""

    async def numpy(self, *, out: Array | None = None, progress: Progress | None = None) -> Array:
        """See `RemoteTensor.numpy`. `progress` is called on the event loop."""
        fetch = functools.partial(_transfer.fetch, chain=self._chain, out=out)
        return await run_reporting(self._connection, fetch, progress)

    async def torch(self, out: Tensor | None = None, progress: Progress | None = None) -> Tensor:
        """See `RemoteTensor.torch`."""
        fetch = functools.partial(_transfer.fetch_torch, chain=self._chain, out=out)
        return await run_reporting(self._connection, fetch, progress)

    async def explain(self) -> Explanation:
        """See `RemoteTensor.explain`."""
        return await run(self._connection, _queries.explain, self._chain)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NoReturn:
        raise TypeError("that would block the event loop; use `await tensor.numpy()`")

    def __dlpack__(self, **options: Any) -> NoReturn:
        raise TypeError("that would block the event loop; use `await tensor.torch()` or `.numpy()`")


class AsyncClient(BaseClient):
    """A `Client` whose calls are coroutines. Cancelling a task cancels its call."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.close()

    async def close(self) -> None:
        """See `Client.close`."""
        await asyncio.to_thread(self._connection.close)
        _workers.release(self._connection)

    def tensor(self, x: Any) -> AsyncRemoteTensor:
        """See `Client.tensor`. It makes no call, so there is nothing to await."""
        return AsyncRemoteTensor(self._connection, chain_of(x))

    def decode(
        self, data: Any, mode: str = "RGB", orient: bool | None = None, *, draft: bool = False
    ) -> AsyncRemoteTensor:
        """See `Client.decode`. It makes no call either."""
        return AsyncRemoteTensor(self._connection, _pictures.decode(data, mode, orient, draft))

    async def open(
        self,
        path: PathLike,
        *,
        tensor: str | None = None,
        dtype: DtypeLike | None = None,
        shape: Integers | None = None,
        offset: int = 0,
        any_version: bool = False,
        mode: str = "RGB",
        orient: bool | None = None,
        draft: bool = False,
    ) -> AsyncRemoteTensor:
        """See `Client.open`."""
        options = _files.Options(tensor, dtype, shape, offset, any_version, mode, orient, draft)
        [chain] = await run(self._connection, _files.open_files, [path], options)
        return AsyncRemoteTensor(self._connection, chain)

    async def open_files(
        self,
        paths: Iterable[PathLike],
        *,
        tensor: str | None = None,
        dtype: DtypeLike | None = None,
        shape: Integers | None = None,
        offset: int = 0,
        any_version: bool = False,
        mode: str = "RGB",
        orient: bool | None = None,
        draft: bool = False,
    ) -> list[AsyncRemoteTensor]:
        """See `Client.open_files`."""
        options = _files.Options(tensor, dtype, shape, offset, any_version, mode, orient, draft)
        chains = await run(self._connection, _files.open_files, paths, options)
        return [AsyncRemoteTensor(self._connection, chain) for chain in chains]

    async def open_tensors(self, path: PathLike) -> Mapping[str, AsyncRemoteTensor]:
        """See `Client.open_tensors`."""
        wrap = functools.partial(AsyncRemoteTensor, self._connection)
        return await run(self._connection, _files.open_tensors, path, wrap)

    @overload
    async def fetch(  # type: ignore[overload-overlap]
        self,
        tensors: Mapping[_Name, Any],
        progress: Progress | None = None,
        *,
        as_torch: bool = False,
    ) -> dict[_Name, Any]: ...

    @overload
    async def fetch(
        self, tensors: Iterable[Any], progress: Progress | None = None, *, as_torch: bool = False
    ) -> list[Any]: ...

    async def fetch(
        self,
        tensors: _collections.Tensors,
        progress: Progress | None = None,
        *,
        as_torch: bool = False,
    ) -> Any:
        """See `Client.fetch`. `progress` is called on the event loop."""
        names, chains = _collections.names_and_chains(self._connection, tensors)
        fetch = functools.partial(
            _transfer.fetch_all, names=names, chains=chains, as_torch=as_torch
        )
        return _collections.named(names, await run_reporting(self._connection, fetch, progress))

    async def map(
        self,
        recipe: Any,
        sources: Iterable[Any],
        seeds: Iterable[SupportsIndex] | None = None,
        masks: Iterable[Any] | None = None,
        on_error: str = "raise",
        trace: bool = False,
        *,
        mask_fill: float = 255,
        **options: Any,
    ) -> Mapped:
        """See `Client.map`."""
        plan = _maps.Plan(recipe, on_error, trace, mask_fill, **options)
        return await run(self._connection, _maps.run, plan, sources, seeds, masks)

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
        return await run(self._connection, _queries.promote_shapes, shapes)

    async def promote_dtypes(self, *dtypes: DtypeLike, rules: str = "torch") -> Dtype:
        """See `Client.promote_dtypes`."""
        return await run(self._connection, _queries.promote_dtypes, dtypes, rules)

    async def infer_format(
        self,
        shape: Integers,
        dtype: DtypeLike | None = None,
        format: str = "ND",
        *,
        query: str | None = None,
        base_shape: Integers = (),
        has_data: bool = True,
    ) -> FormatInfo:
        """See `Client.infer_format`."""
        arguments = shape, dtype, format, query, base_shape, has_data
        return await run(self._connection, _queries.infer_format, *arguments)

    async def list_tensors(self, path: PathLike = "") -> list[Entry]:
        """See `Client.list_tensors`."""
        return await run(self._connection, _files.list_tensors, path)
