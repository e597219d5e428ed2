"""Chains that start from other chains."""

import bisect
from collections.abc import Sequence
from typing import SupportsIndex

import numpy as np

from restride._arguments import Shape, integer
from restride._batch import MAX_PARTS
from restride._chain import MAX_DEPTH, Chain, Join, check_rank, refusal
from restride._errors import invalid, past_limit
from restride._indexing import Index
from restride._steps import Spec, counted_axes


def stack(parts: Sequence[Chain], axis: SupportsIndex) -> Chain:
    first = parts[0].result
    axis = _axis("stack", (len(parts), *first.shape), axis)
    for place, part in enumerate(parts):
        if part.result != first:
            raise _misfit("stack", parts, place, "their shapes must be equal")
    shape = (*first.shape[:axis], len(parts), *first.shape[axis:])
    check_rank(shape)
    return _joined(Join("stack", axis, tuple(parts), _depth(parts) + 1), shape)


def concatenate(parts: Sequence[Chain], axis: SupportsIndex) -> Chain:
    first, dtype = parts[0].result
    axis = _axis("concatenate", first, axis)
    others = (len(first), first[:axis], first[axis + 1 :], dtype)
    flat: list[Chain] = []
    extent, depth = 0, 1
    for place, part in enumerate(parts):
        (shape, dtype), inner = part.result, part.source
        if (len(shape), shape[:axis], shape[axis + 1 :], dtype) != others:
            raise _misfit("concatenate", parts, place, f"they may differ only on axis {axis}")
        extent += shape[axis]
        # A concatenation that grows in a loop would soon be too deep.
        if (
            isinstance(inner, Join)
            and (inner.kind, inner.axis, part.operations) == ("concatenate", axis, ())
            and len(flat) + len(inner.parts) <= MAX_PARTS
        ):
            flat += inner.parts
            depth = max(depth, inner.depth)
        else:
            flat.append(part)
            depth = max(depth, part.depth() + 1)
    join = Join("concatenate", axis, tuple(flat), depth)
    return _joined(join, (*first[:axis], extent, *first[axis + 1 :]))


def narrowed(chain: Chain, key: Index) -> tuple[Chain, Index]:
    """A chain and an index that give `chain[key]`, without the parts that its rows do not touch.

    Every call carries all of its parts, and the server opens all of their files.
    """
    join, items = chain.source, key if isinstance(key, tuple) else (key,)
    if not (isinstance(join, Join) and join.axis == 0 and chain.by_row and items):
        return chain, key
    (extent, *others), dtype = chain.result
    rows = _rows(items[0], extent)
    if not rows:
        return chain, key
    first = bisect.bisect_right(join.bounds, rows.start) - 1
    end = bisect.bisect_left(join.bounds, rows.stop)
    if end - first == len(join.parts):
        return chain, key
    skipped = join.bounds[first]
    fewer = Join(join.kind, 0, join.parts[first:end], join.depth)
    chain = chain._replace(source=fewer, result=Spec((join.bounds[end] - skipped, *others), dtype))
    start, stop = rows.start - skipped, rows.stop - skipped
    return chain, (slice(start, stop) if isinstance(items[0], slice) else start, *items[1:])


def _rows(item: object, extent: int) -> range:
    """Empty unless `item` is a valid index of consecutive rows."""
    if isinstance(item, slice):
        bounds = item.start, item.stop
        if item.step in (None, 1) and all(bound is None or _is_integer(bound) for bound in bounds):
            return range(extent)[item]
    elif _is_integer(item) and -extent <= (row := integer(item)) < extent:  # type: ignore[arg-type]
        return range(row % extent, row % extent + 1)
    return range(0)


def _is_integer(value: object) -> bool:
    return type(value) is int or isinstance(value, np.integer)


def _axis(operation: str, shape: Shape, axis: SupportsIndex) -> int:
    try:
        return counted_axes(shape, [axis])[0]
    except IndexError as error:
        raise refusal(operation, error) from None


def _depth(parts: Sequence[Chain]) -> int:
    return max(map(Chain.depth, parts), default=0)


def _joined(join: Join, shape: Shape) -> Chain:
    if join.depth > MAX_DEPTH:
        raise past_limit(
            f"{join.kind}: joins are nested {join.depth} deep; the limit is {MAX_DEPTH}, so join "
            "a whole list at once"
        )
    return Chain(join, (), Spec(shape, join.parts[0].result.dtype))


def _misfit(operation: str, parts: Sequence[Chain], place: int, rule: str) -> Exception:
    def described(place: int) -> str:
        shape, dtype = parts[place].result
        return f"part {place}, from {parts[place].origin()}, is {dtype} {shape}"

    if parts[place].result.dtype != parts[0].result.dtype:
        rule = "their dtypes must be equal, so use astype"
    return invalid(f"{operation}: {described(place)}, but {described(0)}; {rule}")
