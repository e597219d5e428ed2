"""Each operation as a message, with the shape and dtype that it gives.

The functions check their arguments as the server would. Where NumPy has the operation, it is the
judge: it runs on an array whose elements take no space.
"""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from restride import _dtypes, _formats, _indexing
from restride._arguments import Integers, Shape, enum_name, integers
from restride._arrays import Array
from restride._dtypes import Dtype
from restride.v1.operations_pb2 import Operation, PadMode

Bounds = Sequence[SupportsIndex | None]

_NO_BYTES = np.dtype([])


class Spec(NamedTuple):
    shape: Shape
    dtype: Dtype

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


Step = tuple[Operation, Spec]


def _hollow(shape: Integers) -> Array:
    return np.empty(integers(shape), _NO_BYTES)


def _step(x: Spec, shape: Sequence[int], **operation: Any) -> Step:
    return Operation(**operation), Spec(tuple(shape), x.dtype)


def _axes(x: Spec, axes: Integers) -> list[int]:
    """The axes counted from the first, if all exist and none repeats."""
    given, rank = integers(axes), len(x.shape)
    for axis in given:
        if not -rank <= axis < rank:
            raise IndexError(f"axis {axis} is out of range for shape {x.shape}")
    counted = [axis % rank for axis in given]
    if len(set(counted)) < len(counted):
        raise ValueError(f"axes {given} name the same axis twice")
    return counted


def index(x: Spec, key: _indexing.Index) -> Step:
    items = _indexing.basic(key)
    shape = _hollow(x.shape)[items].shape
    return _step(x, shape, slice={"expression": _indexing.expression(items)})


def strided_slice(
    x: Spec, begin: Bounds, end: Bounds, strides: Bounds | None, axes: Integers | None
) -> Step:
    strides = [None] * len(begin) if strides is None else strides
    axes = _axes(x, range(len(begin)) if axes is None else axes)
    if len(set(counts := [len(begin), len(end), len(strides), len(axes)])) > 1:
        raise ValueError(f"begin, end, strides and axes have {counts} items; they must agree")
    shape, ranges = list(x.shape), []
    for axis, *bounds in zip(axes, begin, end, strides, strict=True):
        start, stop, step = map(_indexing.clamped, bounds)
        shape[axis] = len(range(shape[axis])[start:stop:step])
        ranges.append({"axis": axis, "begin": start, "end": stop, "step": step})
    return _step(x, shape, slice={"bounds": {"ranges": ranges}})


def window(x: Spec, begin: Integers, size: Integers) -> Step:
    begin, size = integers(begin), integers(size)
    if not len(begin) == len(size) == len(x.shape):
        raise ValueError(f"begin {begin} and size {size} need an item for each axis of {x.shape}")
    shape = []
    for axis, (start, count, extent) in enumerate(zip(begin, size, x.shape, strict=True)):
        rest = -start if start < 0 else extent - start
        if abs(start) > extent or not -1 <= count <= rest:
            raise IndexError(f"begin {start} and size {count} leave axis {axis} of {x.shape}")
        shape.append(rest if count == -1 else count)
    return _step(x, shape, slice={"window": {"begin": begin, "size": size}})


def as_strided(x: Spec, shape: Integers, strides: Integers, offset: SupportsIndex) -> Step:
    shape, strides, offset = _hollow(shape).shape, integers(strides), operator.index(offset)
    if len(strides) != len(shape):
        raise ValueError(f"strides {strides} need an item for each axis of shape {shape}")
    spans = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    low = offset + sum(min(span, 0) for span in spans)
    high = offset + sum(max(span, 0) for span in spans)
    size = math.prod(x.shape)
    if 0 not in shape and (low < 0 or high >= size):
        raise IndexError(f"the view reaches elements {low} to {high}, but the input has {size}")
    return _step(x, shape, slice={"view": {"shape": shape, "strides": strides, "offset": offset}})


def reverse(x: Spec, axes: Integers | None) -> Step:
    fields = {"all_axes": True} if axes is None else {"axes": _axes(x, axes)}
    return _step(x, x.shape, reverse=fields)


def reverse_sequence(
    x: Spec, lengths: Integers, batch_axis: SupportsIndex, seq_axis: SupportsIndex
) -> Step:
    batch, seq = _axes(x, (batch_axis, seq_axis))
    lengths = integers(lengths)
    if len(lengths) != x.shape[batch]:
        raise ValueError(
            f"lengths has {len(lengths)} items; batch_axis {batch_axis} of shape {x.shape} "
            f"needs {x.shape[batch]}"
        )
    for length in (min(lengths, default=0), max(lengths, default=0)):
        if not 0 <= length <= x.shape[seq]:
            raise ValueError(
                f"lengths[{lengths.index(length)}] is {length}; seq_axis {seq_axis} of shape "
                f"{x.shape} allows 0 to {x.shape[seq]}"
            )
    fields = {"lengths": lengths, "batch_axis": batch, "seq_axis": seq}
    return _step(x, x.shape, reverse_sequence=fields)


def transpose(x: Spec, axes: Integers | None) -> Step:
    order = None if axes is None else _axes(x, axes)
    return _step(x, _hollow(x.shape).transpose(order).shape, transpose={"axes": order})


def swapaxes(x: Spec, axis1: SupportsIndex, axis2: SupportsIndex) -> Step:
    first, second = integers((axis1, axis2))
    shape = _hollow(x.shape).swapaxes(first, second).shape
    return _step(x, shape, swap_axes={"first": first, "second": second})


def reshape(x: Spec, shape: Integers) -> Step:
    shape = integers(shape)
    if min(shape, default=0) < -1:
        raise ValueError(f"shape {shape} has a negative extent other than -1")
    return _step(x, _hollow(x.shape).reshape(shape).shape, reshape={"shape": shape})


def squeeze(x: Spec, axis: Integers | None) -> Step:
    axes = None if axis is None else tuple(_axes(x, axis))
    shape = _hollow(x.shape).squeeze(axes).shape
    return _step(x, shape, squeeze={"axes": axes, "all_axes": axes is None})


def expand_dims(x: Spec, axis: Integers) -> Step:
    axes = integers(axis)
    return _step(x, np.expand_dims(_hollow(x.shape), axes).shape, expand_dims={"axes": axes})


def broadcast_to(x: Spec, shape: Integers) -> Step:
    shape = _hollow(shape).shape
    pairs = zip(x.shape[::-1], shape[::-1], strict=False)
    if len(shape) < len(x.shape) or any(old not in (1, new) for old, new in pairs):
        raise ValueError(f"shape {x.shape} does not broadcast to {shape}")
    return _step(x, shape, broadcast={"shape": shape})


def pad(x: Spec, pad_width: ArrayLike, mode: str, constant: ArrayLike | None) -> Step:
    fields: dict[str, Any] = {"mode": enum_name(PadMode, "PAD_MODE_", mode, "mode")}
    is_constant = fields["mode"] == "PAD_MODE_CONSTANT"
    if constant is not None:
        if not is_constant:
            raise ValueError(f"constant_values is set, but mode {mode!r} takes none")
        fields["constant"] = {"raw_value": _element(constant, x.dtype).tobytes()}
    widths = _pad_widths(pad_width, len(x.shape))
    shape = []
    for axis, (extent, (before, after)) in enumerate(zip(x.shape, widths, strict=True)):
        if min(before, after) < 0:
            raise ValueError(
                f"pad_width is {before, after} on axis {axis}; neither may be negative"
            )
        if extent == 0 and before + after > 0 and not is_constant:
            raise ValueError(f"axis {axis} is empty, and only mode 'constant' can extend it")
        shape.append(before + extent + after)
    fields["widths"] = [{"before": before, "after": after} for before, after in widths]
    return _step(x, shape, pad=fields)


def _pad_widths(pad_width: ArrayLike, rank: int) -> list[tuple[int, ...]]:
    widths = np.asarray(pad_width)
    if widths.size == rank == 0:
        return []
    try:
        return [integers(pair) for pair in np.broadcast_to(widths, (rank, 2))]
    except ValueError:
        raise ValueError(
            f"pad_width has shape {widths.shape}; give one width, one pair, or {rank} pairs"
        ) from None


def _element(value: ArrayLike, dtype: Dtype) -> Array:
    given = np.asarray(value)
    if given.ndim or given.dtype.kind in "SU" or (given.dtype.kind == "c" and dtype.kind != "c"):
        raise ValueError(f"constant_values is {value!r}; it must be one number that suits {dtype}")
    with np.errstate(all="ignore"):
        element = given.astype(dtype)
    if dtype.kind in "biu" and element.item() != given.item():
        raise ValueError(f"constant_values is {value!r}, which {dtype} cannot hold exactly")
    return element


def to_format(x: Spec, format: str, block_size: int | None) -> Step:
    shape = _formats.converted_shape(x.shape, x.dtype, format, block_size)
    return _step(x, shape, to_format={"format": _formats.to_wire(format), "block_size": block_size})


def from_format(x: Spec, format: str, shape: Integers, block_size: int | None) -> Step:
    shape = _hollow(shape).shape
    stored = _formats.converted_shape(shape, x.dtype, format, block_size)
    if stored != x.shape:
        raise ValueError(f"{format} stores shape {shape} as {stored}, but the input is {x.shape}")
    fields = {"format": _formats.to_wire(format), "shape": shape, "block_size": block_size}
    return _step(x, shape, from_format=fields)


def astype(x: Spec, dtype_like: DTypeLike, saturate: bool) -> Step:
    dtype = _dtypes.canonical(dtype_like)
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        raise ValueError(f"{dtype} would drop the imaginary part of {x.dtype}")
    if saturate and not dtype.name.startswith("float8"):
        raise ValueError(f"saturate is set for {dtype}; only the float8 dtypes take it")
    operation = Operation(cast={"dtype": _dtypes.to_wire(dtype), "saturate": saturate})
    return operation, Spec(x.shape, dtype)


def normalize(x: Spec, mean: ArrayLike, std: ArrayLike, axis: SupportsIndex | None) -> Step:
    if x.dtype not in (np.float32, np.float64):
        raise ValueError(f"the input is {x.dtype}; cast it to float32 or float64 first")
    axis = None if axis is None else _axes(x, [axis])[0]

    def values(name: str, given: ArrayLike) -> Any:
        array = np.atleast_1d(np.asarray(given, np.float64))
        if array.shape == (1,) or (axis is not None and array.shape == (x.shape[axis],)):
            return array.tolist()
        allowed = "without an axis" if axis is None else f"or {x.shape[axis]} for axis {axis}"
        raise ValueError(f"{name} has shape {array.shape}; it must have one value {allowed}")

    fields = {"mean": values("mean", mean), "stddev": values("std", std), "axis": axis}
    return _step(x, x.shape, normalize=fields)
