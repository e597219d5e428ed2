"""Where the chunks of a stored array lie in the result of a chain.

It is worked out from the encoded operations when asked for, so that building a chain costs nothing.
"""

from collections.abc import Sequence
from types import EllipsisType
from typing import Any, NamedTuple

from restride._arguments import Shape
from restride._chain import Chain, File, Join, Operand
from restride.v1.operations_pb2 import Operation


class Axis(NamedTuple):
    positions: range  # in the stored array, of each index of the result
    stored_chunk: int

    @property
    def chunk(self) -> int:
        """The most indices that one chunk holds."""
        return -(-self.stored_chunk // abs(self.positions.step))

    @property
    def chunk_count(self) -> int:
        if not self.positions:
            return 0
        first, last = (self.positions[end] // self.stored_chunk for end in (0, -1))
        return min(abs(last - first) + 1, len(self.positions))

    def cut(self, part: slice) -> "Axis":
        return Axis(self.positions[part], self.stored_chunk)

    def blocks(self, chunks_each: int) -> Shape:
        """Extents that add up to the axis, and part it only between two chunks."""
        rest, chunk = self
        if abs(rest.step) >= chunk:
            rest, chunk = range(len(rest)), 1
        elif rest.step < 0:
            rest = range(~rest.start, ~rest.stop, -rest.step)  # a mirror keeps the boundaries
        extents = []
        while rest:
            end = (rest.start // chunk + chunks_each) * chunk
            extents.append(len(range(rest.start, min(end, rest.stop), rest.step)))
            rest = rest[extents[-1] :]
        return tuple(extents) or (0,)


Grid = list[Axis]

_NEW_AXIS = Axis(range(1), 1)


def of(chain: Chain) -> Grid | None:
    """None if the source has no chunks, or an operation leaves no regular grid of them."""
    return _of(chain, {})


def _of(chain: Chain, joins: dict[Join, Grid | None]) -> Grid | None:
    source, grid = chain.source, None
    if isinstance(source, Join):
        if source not in joins:  # parts may share one
            joins[source] = _joined(source, joins)
        grid = joins[source]
    elif isinstance(source, File) and source.stored and source.stored.chunks is not None:
        grid = list(map(Axis, map(range, source.stored.shape), source.stored.chunks))
    for operation in chain.operations:
        if grid is None:
            break
        if isinstance(operation, Operand):
            grid = grid if _covers(grid, operation.chain.result.shape) else None
        else:
            grid = _after(Operation.FromString(operation), grid)
    return grid


def _covers(grid: Grid, shape: Shape) -> bool:
    """Whether an operand of this shape leaves the extents as they are."""
    pairs = zip(reversed(grid), reversed(shape), strict=False)
    return len(shape) <= len(grid) and all(n in (1, len(axis.positions)) for axis, n in pairs)


def _joined(join: Join, joins: dict[Join, Grid | None]) -> Grid | None:
    along: Grid = []
    across: Grid = []
    for part in join.parts:
        if (grid := _of(part, joins)) is None:
            return None
        own = _NEW_AXIS if join.kind == "stack" else grid[join.axis]
        others = grid[: join.axis] + grid[join.axis + (join.kind != "stack") :]
        if along and others != across:
            return None
        along.append(own)
        across = others
    chunk = along[0].stored_chunk
    for (positions, own_chunk), begin in zip(along, join.bounds, strict=False):
        if (own_chunk, positions.step, positions.start % chunk, begin % chunk) != (chunk, 1, 0, 0):
            return None
    return [*across[: join.axis], Axis(range(join.bounds[-1]), chunk), *across[join.axis :]]


def _after(operation: Operation, grid: Grid) -> Grid | None:
    kind, rank = operation.WhichOneof("kind"), len(grid)
    if kind in ("cast", "normalize", "clip", "rescale", "unary", "binary", "add_noise", "unpack"):
        return grid
    if kind == "reduce":
        reduced, keeps = operation.reduce.axes, operation.reduce.keep_dims
        kept = [_NEW_AXIS if i in reduced else axis for i, axis in enumerate(grid)]
        return [axis for i, axis in enumerate(kept) if keeps or i not in reduced]
    if kind == "slice":
        index = _index(operation.slice, rank)
        return None if index is None else _indexed(grid, index)
    if kind == "reverse":
        axes = range(rank) if operation.reverse.all_axes else operation.reverse.axes
        return _indexed(grid, [slice(None, None, -1 if i in axes else 1) for i in range(rank)])
    if kind == "transpose":
        return [grid[axis] for axis in operation.transpose.axes or reversed(range(rank))]
    if kind == "swap_axes":
        first, second, swapped = operation.swap_axes.first, operation.swap_axes.second, list(grid)
        swapped[first], swapped[second] = grid[second], grid[first]
        return swapped
    if kind == "squeeze":
        axes = range(rank) if operation.squeeze.all_axes else operation.squeeze.axes
        return [axis for i, axis in enumerate(grid) if i not in axes or len(axis.positions) != 1]
    if kind == "expand_dims":
        rank += len(operation.expand_dims.axes)
        new = {axis % rank for axis in operation.expand_dims.axes}
        return _indexed(grid, [None if i in new else slice(None) for i in range(rank)])
    return None


_Item = int | slice | EllipsisType | None


def _index(operation: Any, rank: int) -> list[_Item] | None:
    """NumPy's index for a `SliceOp` as this package writes it."""
    if operation.HasField("expression"):
        return [_item(word) for word in operation.expression.split(",") if word]
    if operation.HasField("window"):
        boxes = zip(operation.window.begin, operation.window.size, strict=True)
        ends = [(begin, size, begin + size) for begin, size in boxes]
        return [slice(b, None if size < 0 or (b < 0 and not end) else end) for b, size, end in ends]
    if not operation.HasField("bounds"):
        return None
    index: list[_Item] = [slice(None)] * rank
    for given in operation.bounds.ranges:
        fields = {field.name: value for field, value in given.ListFields()}
        index[given.axis] = slice(*map(fields.get, ("begin", "end", "step")))
    return index


def _item(word: str) -> _Item:
    if ":" in word:
        return slice(*(int(bound) if bound else None for bound in word.split(":")))
    return ... if word == "..." else None if word == "None" else int(word)


def _indexed(grid: Grid, index: Sequence[_Item]) -> Grid:
    unnamed = len(grid) - sum(isinstance(item, int | slice) for item in index)
    axes, result = iter(grid), []
    for item in index:
        if item is None:
            result.append(_NEW_AXIS)
        elif item is ...:
            result += [next(axes) for _ in range(unnamed)]
        elif isinstance(item, slice):
            result.append(next(axes).cut(item))
        else:
            next(axes)
    return [*result, *axes]
