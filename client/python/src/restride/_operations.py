"""The operations that move elements by a rule, as `_steps` describes them."""

from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from restride import _formats, _indexing
from restride._arguments import Integers, Shape, enum_name, integer, integers
from restride._arrays import as_array
from restride._steps import Spec, Step, counted_axes, element, hollow, step
from restride.v1.operations_pb2 import PadMode

Bounds = Sequence[SupportsIndex | None]


def _extents(shape: Integers) -> Shape:
    return hollow(integers(shape)).shape


def strided_slice(
    x: Spec, begin: Bounds, end: Bounds, strides: Bounds | None, axes: Integers | None
) -> Step:
    strides = [None] * len(begin) if strides is None else strides
    axes = counted_axes(x.shape, range(len(begin)) if axes is None else axes)
    if len(set(counts := [len(begin), len(end), len(strides), len(axes)])) > 1:
        raise ValueError(f"begin, end, strides and axes have {counts} items; they must agree")
    shape, ranges = list(x.shape), []
    for axis, *bounds in zip(axes, begin, end, strides, strict=True):
        start, stop, stride = map(_indexing.clamped, bounds)
        shape[axis] = len(range(shape[axis])[start:stop:stride])
        ranges.append({"axis": axis, "begin": start, "end": stop, "step": stride})
    return step(x, shape, slice={"bounds": {"ranges": ranges}})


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
    return step(x, shape, slice={"window": {"begin": begin, "size": size}})


def as_strided(x: Spec, shape: Integers, strides: Integers, offset: SupportsIndex) -> Step:
    shape, strides, offset = _extents(shape), integers(strides), integer(offset)
    if len(strides) != len(shape):
        raise ValueError(f"strides {strides} need an item for each axis of shape {shape}")
    spans = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    low = offset + sum(min(span, 0) for span in spans)
    high = offset + sum(max(span, 0) for span in spans)
    if 0 not in shape and (low < 0 or high >= x.size):
        raise IndexError(f"the view reaches elements {low} to {high}, but the input has {x.size}")
    return step(x, shape, slice={"view": {"shape": shape, "strides": strides, "offset": offset}})


def reverse(x: Spec, axes: Integers | None) -> Step:
    if axes is None:
        return step(x, x.shape, reverse={"all_axes": True})
    axes = counted_axes(x.shape, axes)
    return step(x, x.shape, by_row=0 not in axes, reverse={"axes": axes})


def reverse_sequence(
    x: Spec, lengths: Integers, batch_axis: SupportsIndex, seq_axis: SupportsIndex
) -> Step:
    batch, seq = counted_axes(x.shape, (batch_axis, seq_axis))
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
    return step(x, x.shape, reverse_sequence=fields)


def transpose(x: Spec, axes: Integers | None) -> Step:
    order = None if axes is None else counted_axes(x.shape, axes)
    shape = hollow(x.shape).transpose(order).shape
    return step(x, shape, by_row=order is not None and order[:1] == [0], transpose={"axes": order})


def swapaxes(x: Spec, axis1: SupportsIndex, axis2: SupportsIndex) -> Step:
    first, second = integers((axis1, axis2))
    shape = hollow(x.shape).swapaxes(first, second).shape
    return step(x, shape, swap_axes={"first": first, "second": second})


def reshape(x: Spec, shape: Integers) -> Step:
    shape = integers(shape)
    if min(shape, default=0) < -1:
        raise ValueError(f"shape {shape} has a negative extent other than -1")
    return step(x, hollow(x.shape).reshape(shape).shape, reshape={"shape": shape})


def squeeze(x: Spec, axis: Integers | None) -> Step:
    axes = None if axis is None else tuple(counted_axes(x.shape, axis))
    shape = hollow(x.shape).squeeze(axes).shape
    return step(x, shape, squeeze={"axes": axes, "all_axes": axes is None})


def expand_dims(x: Spec, axis: Integers) -> Step:
    axes = integers(axis)
    return step(x, np.expand_dims(hollow(x.shape), axes).shape, expand_dims={"axes": axes})


def broadcast_to(x: Spec, shape: Integers) -> Step:
    shape = _extents(shape)
    pairs = zip(x.shape[::-1], shape[::-1], strict=False)
    if len(shape) < len(x.shape) or any(old not in (1, new) for old, new in pairs):
        raise ValueError(f"shape {x.shape} does not broadcast to {shape}")
    return step(x, shape, broadcast={"shape": shape})


def pad(x: Spec, pad_width: ArrayLike, mode: str, constant: ArrayLike | None) -> Step:
    fields: dict[str, Any] = {"mode": enum_name(PadMode, "PAD_MODE_", mode, "mode")}
    is_constant = fields["mode"] == "PAD_MODE_CONSTANT"
    if constant is not None:
        if not is_constant:
            raise ValueError(f"constant_values is set, but mode {mode!r} takes none")
        fields["constant"] = {"raw_value": element("constant_values", constant, x.dtype).tobytes()}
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
    return step(x, shape, by_row=widths[:1] == [(0, 0)], pad=fields)


def _pad_widths(pad_width: ArrayLike, rank: int) -> list[tuple[int, ...]]:
    widths = as_array(pad_width)
    if widths.size == rank == 0:
        return []
    try:
        return [integers(pair) for pair in np.broadcast_to(widths, (rank, 2))]
    except ValueError:
        raise ValueError(
            f"pad_width has shape {widths.shape}; give one width, one pair, or {rank} pairs"
        ) from None


def to_format(x: Spec, format: str, block_size: int | None) -> Step:
    shape = _formats.converted_shape(x.shape, x.dtype, format, block_size)
    return step(x, shape, to_format={"format": _formats.to_wire(format), "block_size": block_size})


def from_format(x: Spec, format: str, shape: Integers, block_size: int | None) -> Step:
    shape = _extents(shape)
    stored = _formats.converted_shape(shape, x.dtype, format, block_size)
    if stored != x.shape:
        raise ValueError(f"{format} stores shape {shape} as {stored}, but the input is {x.shape}")
    fields = {"format": _formats.to_wire(format), "shape": shape, "block_size": block_size}
    return step(x, shape, from_format=fields)
