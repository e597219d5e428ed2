"""The operations that carry an array of indices or flags, as `_steps` describes them.

Such an array goes from NumPy's memory into the message, and never through Python's integers.
"""

import reprlib
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from restride import _wire
from restride._arguments import Integers, Shape, integers
from restride._arrays import Array, as_array
from restride._steps import Spec, Step, counted_axes, element
from restride.v1.operations_pb2 import (
    GatherOp,
    IndexArray,
    Mask,
    Operation,
    ReverseWhereOp,
    WindowsOp,
)

_INDEX = np.dtype("<i8")
_INT64_MAX = 2**63 - 1


def index_array(given: Any) -> Array:
    """An array of integers or bools."""
    array = as_array(given)
    if array.dtype.kind in "biu":
        return array
    if array.size == 0 and not isinstance(given, np.ndarray):
        return array.astype(_INDEX)  # NumPy takes an empty list for floats
    raise IndexError(f"{reprlib.repr(given)} is not an integer, or an array of integers or bools")


def check_indices(indices: Array, axis: int, extent: int) -> None:
    if indices.size and not -extent <= int(indices.min()) <= int(indices.max()) < extent:
        value, place = _first_outside(indices, -extent, extent - 1)
        raise IndexError(
            f"index {value} is out of bounds for axis {axis} with size {extent}; it is item "
            f"{place} of the index array"
        )


def gather(x: Spec, arrays: Sequence[tuple[int, Array]], common: Shape) -> tuple[Step, int]:
    """Also gives the axis of the result at which the arrays' `common` shape begins.

    `arrays` are checked indices or masks, each with the first axis that it covers, in their order.
    """
    covered = [axis + i for axis, array in arrays for i in range(axes_covered(array))]
    kept = [extent for axis, extent in enumerate(x.shape) if axis not in covered]
    at = covered[0] if are_neighbours(covered) else 0
    messages = [message for axis, array in arrays for message in _encode(axis, array, common)]
    content = _wire.repeated(GatherOp.ARRAYS_FIELD_NUMBER, messages)
    operation = _wire.field(Operation.GATHER_FIELD_NUMBER, content)
    return Step((operation,), Spec((*kept[:at], *common, *kept[at:]), x.dtype)), at


def axes_covered(array: Array) -> int:
    return array.ndim if array.dtype.kind == "b" else 1


def are_neighbours(ascending: Sequence[int]) -> bool:
    return ascending[-1] - ascending[0] < len(ascending)


def _encode(axis: int, array: Array, common: Shape) -> list[bytes]:
    """As `IndexArray` messages. A sparse mask is shorter as its indices."""
    if array.dtype.kind == "b":
        if 0 in common or np.count_nonzero(array) * array.ndim * _INDEX.itemsize <= array.size:
            return [_encode(at, each, common)[0] for at, each in enumerate(array.nonzero(), axis)]
        mask = _wire.field(Mask.FLAGS_FIELD_NUMBER, _packed_flags(array))
        content = _wire.field(IndexArray.MASK_FIELD_NUMBER, mask)
    else:
        if 0 in common:
            array = np.empty(common, _INDEX)  # NumPy does not check the indices that it never uses
        content = _wire.field(IndexArray.INDICES_FIELD_NUMBER, _packed_indices(array))
    return [IndexArray(axis=axis, shape={"extents": array.shape}).SerializeToString() + content]


def windows(
    x: Spec, begins: ArrayLike, size: Integers, axes: Integers | None, fill: ArrayLike | None
) -> Step:
    size, corners = integers(size), index_array(begins)
    if not size or min(size) < 0:
        raise ValueError(f"size is {size}; it needs at least one item, and none may be negative")
    if corners.dtype.kind == "b":
        raise ValueError("begins has bools; it must have integers")
    if corners.ndim == 1 and (len(size) == 1 or corners.size == 0):
        corners = corners.reshape(-1, len(size))
    if corners.shape[1:] != (len(size),):
        raise ValueError(f"begins has shape {corners.shape}; size {size} needs (N, {len(size)})")
    axes = counted_axes(x.shape, range(len(size)) if axes is None else axes)
    if len(axes) != len(size):
        raise ValueError(f"axes {axes} and size {size} must have as many items as each other")

    shape = list(x.shape)
    for column, axis, count in zip(corners.T, axes, size, strict=True):
        low, high = (0, shape[axis] - count) if fill is None else (-_INT64_MAX - 1, _INT64_MAX)
        if column.size and not low <= int(column.min()) <= int(column.max()) <= high:
            value, place = _first_outside(column, low, high)
            raise IndexError(
                f"box {place} begins at {value} and has size {count}, so it leaves axis {axis} of "
                f"{x.shape}" + ("; fill= gives the value outside" if fill is None else "")
            )
        shape[axis] = count

    outside = None if fill is None else {"raw_value": element("fill", fill, x.dtype).tobytes()}
    content = WindowsOp(size=size, axes=axes, fill=outside).SerializeToString()
    content += _wire.field(WindowsOp.BEGINS_FIELD_NUMBER, _packed_indices(corners))
    operation = _wire.field(Operation.WINDOWS_FIELD_NUMBER, content)
    return Step((operation,), Spec((len(corners), *shape), x.dtype))


def reverse(x: Spec, axes: Integers | None, where: ArrayLike) -> Step:
    axes = counted_axes(x.shape, range(len(x.shape)) if axes is None else axes)
    if 0 in axes:
        raise ValueError(f"axes {axes} include axis 0, whose items `where` chooses")
    flags = as_array(where)
    if not x.shape or flags.shape != x.shape[:1]:
        raise ValueError(
            f"where has shape {flags.shape}; it needs a flag for each index of axis 0 of {x.shape}"
        )
    if flags.dtype.kind != "b" and (others := flags[(flags != 0) & (flags != 1)]).size:
        raise ValueError(f"where has the value {others[0]}; it must have bools")
    content = ReverseWhereOp(axes=axes).SerializeToString()
    content += _wire.field(ReverseWhereOp.WHERE_FIELD_NUMBER, _packed_flags(flags))
    return Step((_wire.field(Operation.REVERSE_WHERE_FIELD_NUMBER, content),), x)


def _packed_indices(indices: Array) -> bytes:
    return indices.astype(_INDEX, copy=False).tobytes()


def _packed_flags(flags: Array) -> bytes:
    # A bool array that views other data may have any byte for true.
    return bytes(np.not_equal(flags.astype(bool, copy=False).view(np.uint8), 0).tobytes())


def _first_outside(values: Array, low: int, high: int) -> tuple[int, str]:
    """The first value that is not in that range, and its place."""
    limits = np.iinfo(values.dtype)
    inside = np.zeros(values.shape, bool)
    if (low := max(low, limits.min)) <= (high := min(high, limits.max)):
        inside = (values >= values.dtype.type(low)) & (values <= values.dtype.type(high))
    place = tuple(map(int, np.unravel_index(inside.argmin(), values.shape)))
    return int(values[place]), str(place[0] if len(place) == 1 else place)
