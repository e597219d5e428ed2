"""NumPy's basic indices: what counts as one, and how the contract spells it."""

import operator
import reprlib
from types import EllipsisType
from typing import Any, SupportsIndex

import numpy as np

_Item = SupportsIndex | slice | EllipsisType | None
Index = _Item | tuple[_Item, ...]
BasicIndex = tuple[int | slice | EllipsisType | None, ...]

_INT64_MAX = 2**63 - 1


def basic(index: Index) -> BasicIndex:
    """The index as a tuple, with plain integers that fit the contract."""
    return tuple(map(_basic_item, index if isinstance(index, tuple) else (index,)))


def expression(index: BasicIndex) -> str:
    return ",".join(map(_spelled, index))


def clamped(bound: SupportsIndex | None) -> int | None:
    """No axis is long enough to tell the result from `bound`."""
    return None if bound is None else max(-_INT64_MAX, min(operator.index(bound), _INT64_MAX))


def _basic_item(item: Any) -> int | slice | EllipsisType | None:
    if item is None or item is ...:
        return item
    if isinstance(item, slice):
        return slice(clamped(item.start), clamped(item.stop), clamped(item.step))
    scalar = item.item() if isinstance(item, np.ndarray | np.generic) and item.ndim == 0 else item
    # To NumPy a bool is a mask, although Python would take it for an integer.
    is_array = isinstance(scalar, bool) or getattr(scalar, "ndim", 0) != 0
    if is_array or not hasattr(scalar, "__index__"):
        raise IndexError(
            f"{reprlib.repr(item)} is not an integer, a slice, ... or None. Index arrays and masks "
            "are not supported: fetch a range with .numpy(), and index that"
        )
    return clamped(scalar)


def _spelled(item: int | slice | EllipsisType | None) -> str:
    if isinstance(item, slice):
        return ":".join("" if n is None else str(n) for n in (item.start, item.stop, item.step))
    return "..." if item is ... else str(item)
