"""What the blocking and the asyncio tensor share: everything that needs no server."""

from __future__ import annotations

import numbers
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NoReturn, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from restride import (
    _chunk_grid,
    _dlpack,
    _filtering,
    _gathers,
    _indexing,
    _joins,
    _operations,
    _resizing,
    _values,
)
from restride._arguments import Integers, Shape, integers
from restride._chain import Chain, File, Join
from restride._dtypes import Dtype, DtypeLike
from restride._indexing import Index
from restride._lazy_math import LazyMath
from restride._operations import Bounds

if TYPE_CHECKING:
    from typing_extensions import Self


class LazyTensor(LazyMath):
    """An immutable recipe for a tensor. Each operation checks its arguments and returns another.

    `numpy.take`, `numpy.clip` and `numpy.reshape` first try the method of their name. They fetch
    and return an array because these methods lack their keywords `out` and `order`.
    """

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
        return self._chain.result.size

    @property
    def nbytes(self) -> int:
        """The bytes that fetching the result would receive."""
        return self._chain.result.nbytes

    @property
    def attrs(self) -> dict[str, Any]:
        """The attributes of the stored array that the chain starts from, as a new dict.

        Only numbers, text and short lists of them are there. A join, a local array and the result
        of arithmetic between tensors have none.
        """
        source = None if self._chain.operand_depth else self._chain.source
        return source.stored.attrs() if isinstance(source, File) and source.stored else {}

    @property
    def chunks(self) -> Shape | None:
        """The shape of the stored chunks, on the axes of the result.

        None if the array is not stored in chunks, or an operation such as `reshape` scatters them.
        """
        grid = _chunk_grid.of(self._chain)
        return None if grid is None else tuple(axis.chunk for axis in grid)

    @property
    def T(self) -> Self:
        """The tensor with its axes in reverse order."""
        return self.transpose()

    def __len__(self) -> int:
        if not self.shape:
            # An old torch.as_tensor takes a tensor for nested lists, and ends up here.
            raise TypeError(
                "a tensor without axes has no length; fetch it with .numpy() or .torch()"
            )
        return self.shape[0]

    def __iter__(self) -> Iterator[Self]:
        return (self[row] for row in range(len(self)))

    def __bool__(self) -> NoReturn:
        # Python would go by the length, so that `if mask[3]` said nothing about the values.
        raise TypeError("a remote tensor has no truth value; fetch it with .numpy() first")

    def __float__(self) -> float:
        """Fetches a tensor without axes, such as a mean."""
        return float(self._item())

    def __int__(self) -> int:
        return int(self._item())

    def _item(self) -> Any:
        if self.shape:
            raise TypeError(f"only a tensor without axes is a number; this has shape {self.shape}")
        return np.asarray(self).item()

    def __eq__(self, other: object) -> bool:
        _refuse_comparison(self, "==", other)
        return NotImplemented

    def __ne__(self, other: object) -> bool:
        _refuse_comparison(self, "!=", other)
        return NotImplemented

    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {self.dtype} {self.shape} from {self._chain.origin()}>"

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CPU

    def __getitem__(self, index: Index) -> Self:
        """All of NumPy's indexing. Index arrays and masks are copied."""
        chain = self._chain
        if type(chain.source) is Join:
            chain, index = _joins.narrowed(chain, index)
        return type(self)(self._connection, chain.then(_indexing.index, index))

    def take(self, indices: ArrayLike, axis: SupportsIndex | None = None) -> Self:
        """Picks items of one axis, or of the flattened tensor, as `numpy.take` does."""
        return self._then(_indexing.take, indices, axis)

    def windows(
        self,
        begins: ArrayLike,
        size: Integers,
        axes: Integers | None = None,
        fill: ArrayLike | None = None,
    ) -> Self:
        """Takes N boxes of one size, along a new first axis. Axes that are not named stay whole.

        Args:
            begins: Of shape (N, k), or (N,) for one axis. They never count from the end.
            size: A box's extent on each of the k axes.
            axes: Which those are. None: the leading ones.
            fill: The value outside the tensor. None: a box that reaches outside is an error.
        """
        return self._then(_gathers.windows, begins, size, axes, fill)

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

    def reverse(
        self, axes: Integers | None, *more: SupportsIndex, where: ArrayLike | None = None
    ) -> Self:
        """Reverses the given axes, as `numpy.flip` does. None means all of them.

        `where` has a flag for each item of axis 0, and only those whose flag is true are reversed.
        """
        if where is None:
            return self._then(_operations.reverse, _gathered(axes, more))
        return self._then(_gathers.reverse, _gathered(axes, more), where)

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

    def resize(
        self,
        size: Integers | None = None,
        axes: Integers | None = None,
        method: str | None = None,
        antialias: bool = True,
        *,
        shorter: SupportsIndex | None = None,
    ) -> Self:
        """Resamples a picture, a sound or a volume. It has nothing to do with `numpy.resize`.

        The last axis is resized first, integers are rounded and saturated after each axis, and
        alpha is not premultiplied. So the result can differ from Pillow's and PyTorch's.

        Args:
            size: The new extent of each of `axes`.
            axes: None: the leading ones, which may leave only an axis of channels over. A picture
                may have up to four of those.
            method: "nearest", which takes any dtype and is PyTorch's "nearest-exact", "linear",
                "cubic" or "lanczos". None: nearest for a palette's indices, and otherwise linear.
                Such indices take another method only after a cast to a float.
            antialias: Widens the filter when shrinking, as Pillow does.
            shorter: In place of `size`: the new extent of the shorter of two axes. The longer
                keeps the ratio, rounded down.
        """
        if method is None and not self._chain.may_hold_palette_indices():
            method = "linear"
        return self._then(_resizing.resize, size, axes, method, antialias, shorter)

    def center_crop(self, size: Integers, axes: Integers | None = None) -> Self:
        """torchvision's, on `axes` as in `resize`. An axis that is too short gets zeros."""
        return self._then(_resizing.center_crop, size, axes)

    def warp(
        self,
        matrix: ArrayLike,
        size: Integers | None = None,
        axes: Integers | None = None,
        method: str = "linear",
        fill: ArrayLike = 0,
    ) -> Self:
        """Resamples two or three axes under an affine map. It reads only the box that it needs.

        Args:
            matrix: k by k + 1, in the order of `axes`. It takes a position in the result, with a 1
                after it, to one in the input. The centres of elements are at half-integers.
            size: The new extent of each of `axes`. None: the old ones.
            axes: As in `resize`.
            method: "nearest", which takes any dtype, or "linear".
            fill: For points outside the input: one value, or one for each index of the last axis
                that is not warped. Inside, neighbours are clamped to the edge.
        """
        return self._then(_filtering.warp, matrix, size, axes, method, fill)

    def blur(self, sigma: ArrayLike, axes: Integers | None = None) -> Self:
        """SciPy's `gaussian_filter` with `mode="mirror"`. It keeps the dtype, and rounds once.

        `sigma` is one value, or one for each of `axes`. None means all axes, so name those of a
        picture, or its channels mix.
        """
        return self._then(_filtering.blur, sigma, axes)

    def to_format(self, format: str, *, block_size: int | None = None) -> Self:
        """Packs a tensor in NCHW, NCDHW or matrix order into a storage format, such as NC1HWC0."""
        return self._then(_operations.to_format, format, block_size)

    def from_format(self, format: str, shape: Integers, *, block_size: int | None = None) -> Self:
        """Unpacks a storage format into the logical `shape`, and drops the padding."""
        return self._then(_operations.from_format, format, shape, block_size)

    def astype(self, dtype: DtypeLike, *, saturate: bool = False) -> Self:
        """Converts the elements. With `saturate`, a float8 overflows to its largest finite value.

        Unlike in NumPy, float to integer saturates and takes NaN to 0, and complex to real is an
        error.
        """
        return self._then(_values.astype, dtype, saturate)

    def normalize(self, mean: ArrayLike, std: ArrayLike, axis: SupportsIndex | None = None) -> Self:
        """`(x - mean) / std` in float32 or float64: one value each, or one per index of `axis`."""
        return self._then(_values.normalize, mean, std, axis)

    def clip(self, min: ArrayLike | None = None, max: ArrayLike | None = None) -> Self:
        """Limits the values, as `numpy.clip` does, to numbers that the dtype can hold."""
        return self._then(_values.clip, min, max)

    def rescale(self, scale: ArrayLike, offset: ArrayLike = 0) -> Self:
        """`x * scale + offset` in float32 or float64, rounded after each step."""
        return self._then(_values.rescale, scale, offset)

    def add_noise(self, std: float, seed: SupportsIndex) -> Self:
        """Adds Gaussian noise to floats. It depends only on `seed` and on each element's place."""
        return self._then(_values.add_noise, std, seed)

    def unpack(self, dtype: DtypeLike = "float32") -> Self:
        """Gives the values that a packed variable stands for, as xarray does, and NaN for gaps.

        It applies `scale_factor`, `add_offset`, `_FillValue`, `missing_value` and `_Unsigned`. In a
        join, each part goes by its own. After any change of value, the fetch is an error.
        """
        return self._then(_values.unpack, dtype)


def chain_of(x: Any) -> Chain:
    """A lazy tensor is continued where it lies, instead of being fetched and sent back."""
    return x._chain if isinstance(x, LazyTensor) else Chain.of_array(x)


def _refuse_comparison(tensor: LazyTensor, operator: str, other: object) -> None:
    """Python would compare identities. NumPy's own values fetch the tensor and compare that."""
    if isinstance(other, numbers.Number | list | tuple) and not isinstance(other, np.generic):
        raise TypeError(
            f"'{operator}' not supported between instances of '{type(tensor).__name__}' and "
            f"'{type(other).__name__}'; fetch the tensor with .numpy() first"
        )


def _gathered(first: Integers | None, more: tuple[SupportsIndex, ...]) -> Integers | None:
    """Lets `f(1, 2)` mean `f((1, 2))`."""
    return integers((first, *more)) if more else first
