"""NumPy's indexing, as `_steps` describes an operation.

An index becomes a slice for its integers, ranges and new axes, and then a gather for its arrays.
"""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from restride import _gathers, _wire
from restride._arguments import Shape, integer
from restride._arrays import Array
from restride._steps import Spec, Step, counted_axes, hollow, step
from restride.v1.operations_pb2 import Operation, SliceOp

_Given = SupportsIndex | slice | EllipsisType | None | ArrayLike
Index = _Given | tuple[_Given, ...]
_Item = int | slice | EllipsisType | None | Array

_BASIC_TYPES = frozenset({int, slice, EllipsisType, type(None)})
_INT64_MAX = 2**63 - 1
_WHOLE = slice(None)


def index(x: Spec, key: Index) -> Step:
    items = key if isinstance(key, tuple) else (key,)
    if not _BASIC_TYPES.issuperset(map(type, items)):
        items = tuple([item if type(item) in _BASIC_TYPES else _item(item) for item in items])
        if np.ndarray in map(type, items):
            return _advanced(x, items)
    return _basic(x, items)


def take(x: Spec, indices: ArrayLike, axis: SupportsIndex | None) -> Step:
    array = _gathers.index_array(indices)
    if array.dtype.kind == "b":
        array = array.astype(np.int8)  # to numpy.take they are 0 and 1, and no mask
    if axis is not None:
        before: list[_Item] = [_WHOLE] * counted_axes(x.shape, [axis])[0]
        return index(x, (*before, array))
    flat = step(x, [x.size], reshape={"shape": [-1]})
    return _in_turn(flat, index(flat.result, array))


def clamped(bound: SupportsIndex | None) -> int | None:
    """No axis is long enough to tell the result from `bound`."""
    return None if bound is None else max(-_INT64_MAX, min(integer(bound), _INT64_MAX))


def _item(given: Any) -> int | Array:
    if isinstance(given, np.integer):
        return int(given)
    # To NumPy a bool is a mask, although Python would take it for an integer.
    if hasattr(given, "__index__") and not (isinstance(given, bool) or hasattr(given, "shape")):
        return integer(given)
    array = _gathers.index_array(given)
    return int(array) if array.ndim == 0 and array.dtype.kind != "b" else array


def _basic(x: Spec, items: tuple[Any, ...]) -> Step:
    words = []
    for item in items:
        if type(item) is slice:
            words.append(f"{_bound(item.start)}:{_bound(item.stop)}:{_bound(item.step)}")
        elif type(item) is int and abs(item) > _INT64_MAX:
            raise IndexError(f"index {item} is out of bounds for any axis")
        else:
            words.append("..." if item is ... else str(item))
    shape = hollow(x.shape)[items].shape
    expression = _wire.field(SliceOp.EXPRESSION_FIELD_NUMBER, ",".join(words).encode())
    by_row = not words or words[0] == "::" or (words[0] == "..." and len(words) <= len(x.shape))
    operation = _wire.field(Operation.SLICE_FIELD_NUMBER, expression)
    return Step((operation,), Spec(shape, x.dtype), by_row)


def _bound(bound: SupportsIndex | None) -> int | str | None:
    if bound is None:
        return ""
    number = bound if type(bound) is int else integer(bound)
    return number if abs(number) <= _INT64_MAX else clamped(number)


def _advanced(x: Spec, items: Sequence[Any]) -> Step:
    widths = [_axes_indexed(item) for item in items]
    if (rest := len(x.shape) - sum(widths)) < 0:
        raise IndexError(f"too many indices: {sum(widths)} for shape {x.shape}")
    common = _common_shape([item for item in items if type(item) is np.ndarray])

    basic: list[_Item] = []
    arrays = []  # each with its axis after the slice
    axis = sliced_axis = 0
    for item, width in zip(items, widths, strict=True):
        if type(item) is not np.ndarray:
            basic.append(item)
            axis += rest if item is ... else width
            sliced_axis += rest if item is ... else type(item) is not int
            continue
        if item.dtype.kind == "b":
            _check_mask(item, axis, x.shape)
        elif 0 not in common:
            _gathers.check_indices(item, axis, x.shape[axis])
        # A single bool is a mask for a new axis.
        basic.extend([_WHOLE] * width if width else [None])
        arrays.append((sliced_axis, np.atleast_1d(item)))
        axis += width
        sliced_axis += width or 1

    sliced = _basic(x, tuple(basic))
    gathered, at = _gathers.gather(sliced.result, arrays, common)
    steps = [gathered] if all(item in (_WHOLE, ...) for item in basic) else [sliced, gathered]
    # NumPy goes by the places in the index, where integers count as arrays and even an empty
    # ellipsis parts them. The server sees only the axes that are left.
    places = [place for place, item in enumerate(items) if type(item) in (int, np.ndarray)]
    if at and not _gathers.are_neighbours(places):
        shape, end = gathered.result.shape, at + len(common)
        order = [*range(at, end), *range(at), *range(end, len(shape))]
        steps.append(step(x, [shape[axis] for axis in order], transpose={"axes": order}))
    return _in_turn(*steps)


def _axes_indexed(item: _Item) -> int:
    if isinstance(item, np.ndarray):
        return _gathers.axes_covered(item)
    return 0 if item is None or item is ... else 1


def _common_shape(arrays: Sequence[Array]) -> Shape:
    shapes = [(int(np.count_nonzero(a)),) if a.dtype.kind == "b" else a.shape for a in arrays]
    try:
        return shapes[0] if len(shapes) == 1 else np.broadcast_shapes(*shapes)
    except ValueError:
        listed = ", ".join(map(str, shapes))
        raise IndexError(f"index arrays of shapes {listed} do not broadcast together") from None


def _check_mask(mask: Array, axis: int, shape: Shape) -> None:
    covered = shape[axis : axis + mask.ndim]
    # NumPy lets an empty axis of a mask stand for any.
    if any(given not in (0, extent) for given, extent in zip(mask.shape, covered, strict=True)):
        raise IndexError(f"the mask has shape {mask.shape}; axis {axis} of {shape} needs {covered}")


def _in_turn(*steps: Step) -> Step:
    return Step(tuple([each for one in steps for each in one.operations]), steps[-1].result)
