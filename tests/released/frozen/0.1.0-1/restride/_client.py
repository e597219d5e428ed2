"""The blocking client and its tensor."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, SupportsIndex

from numpy.typing import DTypeLike

from restride import _dask, _queries, _transfer
from restride._arguments import Integers, Shape
from restride._arrays import Array
from restride._base_client import BaseClient
from restride._connection import Call
from restride._dtypes import Dtype
from restride._indexing import Index
from restride._lazy_tensor import LazyTensor, chain_of
from restride._queries import Entry, Explanation, FormatInfo
from restride._settings import PathLike
from restride._transfer import Progress

if TYPE_CHECKING:
    import dask.array
    from typing_extensions import Self


class RemoteTensor(LazyTensor):
    """A tensor that a server computes, in one call, when `numpy` or `numpy.asarray` asks for it.

    Get one from `Client.tensor` or `Client.open`. It is immutable and can be pickled.
    """

    def numpy(self, *, out: Array | None = None, progress: Progress | None = None) -> Array:
        """Fetches the result.

        Args:
            out: An array of the result's shape and dtype, to fill and return instead of a new one.
                After an error its content is undefined.
            progress: Called with the size of each piece of the result as it arrives. The sizes
                add up to `nbytes`, whatever is retried.
        """
        return _transfer.fetch(Call(self._connection), self._chain, out, progress)

    def explain(self) -> Explanation:
        """Asks the server how it would compute the result. No tensor data moves."""
        return _queries.explain(Call(self._connection), self._chain)

    def to_dask(self, chunks: Any = None) -> dask.array.Array:
        """A Dask array whose every block fetches its own window of a tensor from `Client.open`.

        By default a block is whole rows, up to Dask's `array.chunk-size`. `chunks` may instead be
        anything that `dask.array.from_array` takes.
        """
        return _dask.to_dask(self, chunks)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        if copy is False:
            raise ValueError("a remote tensor cannot become an array without a copy")
        array = self.numpy()
        return array if dtype is None else array.astype(dtype, copy=False)


class Client(BaseClient):
    """A client of one or more restride servers. It is thread-safe, and can be pickled or forked.

    An input `x` is anything that NumPy or DLPack can view as an array, or a remote tensor. `out`
    and `progress` are as in `RemoteTensor.numpy`.
    """

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        """Disconnects. Later calls, also by this client's tensors, raise ValueError."""
        self._connection.close()

    def tensor(self, x: Any) -> RemoteTensor:
        """Starts a chain on local data, which is neither copied nor read before the fetch."""
        return RemoteTensor(self._connection, chain_of(x))

    def open(
        self,
        path: PathLike,
        *,
        tensor: str | None = None,
        dtype: DTypeLike | None = None,
        shape: Integers | None = None,
        offset: int = 0,
    ) -> RemoteTensor:
        """Starts a chain on a file under the server's data root. Reads fail once it changes.

        Args:
            path: A .npy, .safetensors or raw file, relative to the data root.
            tensor: Its name, if a .safetensors file has several.
            dtype: For a raw file, and for bfloat16 and float8 in a .npy file.
            shape: For a raw file, which is little-endian and row-major.
            offset: Bytes before the first element of a raw file.
        """
        chain = _queries.open_file(Call(self._connection), path, tensor, dtype, shape, offset)
        return RemoteTensor(self._connection, chain)

    def slice(
        self, x: Any, index: Index, *, out: Array | None = None, progress: Progress | None = None
    ) -> Array:
        """`x[index]` for a basic index, such as `numpy.s_[..., ::-1]`."""
        return self.tensor(x)[index].numpy(out=out, progress=progress)

    def reverse(
        self,
        x: Any,
        axes: Integers | None,
        *,
        out: Array | None = None,
        progress: Progress | None = None,
    ) -> Array:
        """`numpy.flip(x, axes)`."""
        return self.tensor(x).reverse(axes).numpy(out=out, progress=progress)

    def reverse_sequence(
        self,
        x: Any,
        lengths: Integers,
        *,
        batch_axis: SupportsIndex,
        seq_axis: SupportsIndex,
        out: Array | None = None,
        progress: Progress | None = None,
    ) -> Array:
        """For each index b of `batch_axis`, reverses the first `lengths[b]` items of `seq_axis`."""
        result = self.tensor(x).reverse_sequence(lengths, batch_axis=batch_axis, seq_axis=seq_axis)
        return result.numpy(out=out, progress=progress)

    def promote_shapes(self, *shapes: Integers) -> Shape:
        """The shape that all of `shapes` broadcast to."""
        return _queries.promote_shapes(Call(self._connection), shapes)

    def promote_dtypes(self, *dtypes: DTypeLike, rules: str = "torch") -> Dtype:
        """The dtype of an elementwise operation, by the rules of "torch" or "numpy"."""
        return _queries.promote_dtypes(Call(self._connection), dtypes, rules)

    def infer_format(
        self,
        shape: Integers,
        dtype: DTypeLike | None = None,
        format: str = "ND",
        *,
        query: str | None = None,
        base_shape: Integers = (),
        has_data: bool = True,
    ) -> FormatInfo:
        """The formats and storage shape that torch_npu would give a new tensor.

        Args:
            shape: The logical extents.
            dtype: Needed only for a storage shape in the FRACTAL_NZ family.
            format: The format that is asked for.
            query: The name of a single rule to apply instead, such as "storage_shape".
            base_shape: For "format_when_contiguous": the logical extents of the view's storage.
            has_data: For the same rule: False if that storage is a null pointer.
        """
        call = Call(self._connection)
        return _queries.infer_format(call, shape, dtype, format, query, base_shape, has_data)

    def list_tensors(self, path: PathLike = "") -> list[Entry]:
        """All entries of a directory under the data root, or the tensors in a file, by name."""
        return _queries.list_tensors(Call(self._connection), path)
