"""What the blocking and the asyncio tensor share: everything that needs no server."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from restride import _operations
from restride._arguments import Integers, Shape, integers
from restride._chain import Chain
from restride._connection import Connection
from restride._dtypes import Dtype
from restride._indexing import Index
from restride._operations import Bounds, Step

if TYPE_CHECKING:
    from typing_extensions import Self


class LazyTensor:
    """An immutable recipe for a tensor. Each operation checks its arguments and returns another."""

    def __init__(self, connection: Connection, chain: Chain) -> None:
        self._connection = connection
        self._chain = chain

    def _then(self, make_step: Callable[..., Step], *arguments: Any) -> Self:
        return type(self)(self._connection, self._chain.then(make_step, *arguments))

    @property
    def shape(self) -> Shape:
        """The extents of the result."""
        return self._chain.result.shape

    @property
    def dtype(self) -> Dtype:
        """The dtype of the result, in native byte order."""
        return self._chain.result.dtype

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        """The bytes that fetching the result would receive."""
        return self._chain.result.nbytes

    @property
    def T(self) -> Self:
        """The tensor with its axes in reverse order."""
        return self.transpose()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a tensor without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> NoReturn:
        # Python would go by the length, so that `if mask[3]` said nothing about the values.
        raise TypeError("a remote tensor has no truth value; fetch it with .numpy() first")

    def __repr__(self) -> str:
        source = self._chain.source
        origin = "a local array" if isinstance(source, np.ndarray) else repr(source.path)
        return f"<{type(self).__name__} {self.dtype} {self.shape} from {origin}>"

    def __getitem__(self, index: Index) -> Self:
        """NumPy's basic indexing: integers, slices, one `...`, and None for a new axis."""
        return self._then(_operations.index, index)

    def strided_slice(
        self,
        begin: Bounds,
        end: Bounds,
        strides: Bounds | None = None,
        axes: Integers | None = None,
    ) -> Self:
        """Takes `begin[i]:end[i]:strides[i]` on `axes[i]`, as ONNX's Slice does.

        A bound of None is open. Without `axes`, the ranges apply to the leading axes.
        """
        return self._then(_operations.strided_slice, begin, end, strides, axes)

    def window(self, begin: Integers, size: Integers) -> Self:
        """Takes a box that must lie inside the tensor, as `tf.slice` does. Size -1 is the rest."""
        return self._then(_operations.window, begin, size)

    def as_strided(self, shape: Integers, strides: Integers, offset: SupportsIndex = 0) -> Self:
        """Views the dense tensor through strides and an offset, which count elements, not bytes."""
        return self._then(_operations.as_strided, shape, strides, offset)

    def reverse(self, axes: Integers | None, *more: SupportsIndex) -> Self:
        """Reverses the given axes, as `numpy.flip` does. None means all of them."""
        return self._then(_operations.reverse, _gathered(axes, more))

    def reverse_sequence(
        self, lengths: Integers, *, batch_axis: SupportsIndex, seq_axis: SupportsIndex
    ) -> Self:
        """For each index b of `batch_axis`, reverses the first `lengths[b]` items of `seq_axis`."""
        return self._then(_operations.reverse_sequence, lengths, batch_axis, seq_axis)

    def transpose(self, axes: Integers | None = None, *more: SupportsIndex) -> Self:
        """Reorders the axes, as `ndarray.transpose` does."""
        return self._then(_operations.transpose, _gathered(axes, more))

    def swapaxes(self, axis1: SupportsIndex, axis2: SupportsIndex) -> Self:
        """Exchanges two axes."""
        return self._then(_operations.swapaxes, axis1, axis2)

    def reshape(self, shape: Integers, *more: SupportsIndex) -> Self:
        """Gives the elements another shape, in row-major order. One extent may be -1."""
        return self._then(_operations.reshape, _gathered(shape, more))

    def squeeze(self, axis: Integers | None = None) -> Self:
        """Removes the given axes of extent 1, or all such axes."""
        return self._then(_operations.squeeze, axis)

    def expand_dims(self, axis: Integers) -> Self:
        """Adds axes of extent 1, as `numpy.expand_dims` does."""
        return self._then(_operations.expand_dims, axis)

    def broadcast_to(self, shape: Integers) -> Self:
        """Repeats the tensor to fill `shape`, as `numpy.broadcast_to` does."""
        return self._then(_operations.broadcast_to, shape)

    def pad(
        self,
        pad_width: ArrayLike,
        mode: str = "constant",
        *,
        constant_values: ArrayLike | None = None,
    ) -> Self:
        """Extends the axes, as `numpy.pad` does.

        The modes are constant, edge, reflect, symmetric and wrap. `constant_values` is one number,
        zero by default, which a bool or integer dtype must hold exactly.
        """
        return self._then(_operations.pad, pad_width, mode, constant_values)

    def to_format(self, format: str, *, block_size: int | None = None) -> Self:
        """Packs a tensor in NCHW, NCDHW or matrix order into a storage format, such as NC1HWC0."""
        return self._then(_operations.to_format, format, block_size)

    def from_format(self, format: str, shape: Integers, *, block_size: int | None = None) -> Self:
        """Unpacks a storage format into the logical `shape`, and drops the padding."""
        return self._then(_operations.from_format, format, shape, block_size)

    def astype(self, dtype: DTypeLike, *, saturate: bool = False) -> Self:
        """Converts the elements. With `saturate`, a float8 overflows to its largest finite value.

        Unlike in NumPy, float to integer saturates and takes NaN to 0, and complex to real is an
        error.
        """
        return self._then(_operations.astype, dtype, saturate)

    def normalize(self, mean: ArrayLike, std: ArrayLike, axis: SupportsIndex | None = None) -> Self:
        """`(x - mean) / std` in float32 or float64: one value each, or one per index of `axis`."""
        return self._then(_operations.normalize, mean, std, axis)


def chain_of(x: Any) -> Chain:
    """A lazy tensor is continued where it lies, instead of being fetched and sent back."""
    return x._chain if isinstance(x, LazyTensor) else Chain.of_array(x)


def _gathered(first: Integers | None, more: tuple[SupportsIndex, ...]) -> Integers | None:
    """Lets `f(1, 2)` mean `f((1, 2))`."""
    return integers((first, *more)) if more else first
