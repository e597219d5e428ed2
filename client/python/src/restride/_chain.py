"""A source and the operations to apply to it."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from restride import _dtypes
from restride._arguments import Shape
from restride._arrays import Array, as_array
from restride._errors import INVALID_REQUEST, InvalidIndexError, invalid, past_limit
from restride._steps import Spec, Step
from restride._stored import Stored
from restride.v1 import tensor_pb2

_MAX_RANK = 32
# The limits in batch.proto.
MAX_DEPTH = 32
MAX_PART_OPERATIONS = 64
# A long chain is several parts, each on the one before.
_MAX_OPERATIONS = MAX_DEPTH * MAX_PART_OPERATIONS


class File(NamedTuple):
    path: str
    message: bytes  # an encoded `FileSource`
    has_version: bool
    stored: Stored | None = None
    seen_version: str = ""  # if none is demanded; Dask tells two openings apart by it


@dataclass(frozen=True, eq=False, repr=False)
class Picture:
    data: bytes  # a picture
    outline: bytes  # as in `_picture_headers.Header`
    fields: bytes  # an encoded `Picture` without content

    @property
    def nbytes(self) -> int:
        return len(self.data)


Leaf = Array | File | Picture


@dataclass(frozen=True, eq=False)
class Join:
    kind: Literal["stack", "concatenate"]
    axis: int  # of the result, counted from the first
    parts: tuple[Chain, ...]
    depth: int  # 1 if no part has a join or an operand

    @functools.cached_property
    def bounds(self) -> list[int]:
        """Where each part begins on the axis, and then where the last ends."""
        extents = (1 if self.kind == "stack" else p.result.shape[self.axis] for p in self.parts)
        return list(itertools.accumulate(extents, initial=0))

    @functools.cached_property
    def may_hold_palette_indices(self) -> bool:
        return any(part.may_hold_palette_indices() for part in self.parts)

    def __reduce__(self) -> tuple[Any, ...]:
        # Without what is cached, since Dask names a tensor after its pickle.
        return Join, (self.kind, self.axis, self.parts, self.depth)


@dataclass(frozen=True, eq=False, repr=False)
class Operand:
    """A `BinaryOp` with another chain. It can be encoded once that has its place in a batch."""

    function: str  # a `BinaryFunction`
    chain: Chain
    is_first: bool


Operations = tuple[bytes | Operand, ...]  # bytes are an encoded `Operation`


class Chain(NamedTuple):
    source: Leaf | Join
    operations: Operations
    result: Spec
    by_row: bool = True  # as in `Step`, of all the operations
    operand_depth: int = 0  # 0 without operands, and otherwise one more than their `depth`

    @classmethod
    def of_array(cls, x: Any) -> Chain:
        array = as_array(x)
        check_rank(array.shape)
        return cls(array, (), Spec(array.shape, _dtypes.canonical(array.dtype)))

    def then(self, make_step: Callable[..., Step], *arguments: Any, name: str = "") -> Chain:
        """The chain with one more step, from a function as `_steps` describes them.

        Errors begin with `name`, or else with the function's.
        """
        try:
            operations, result, by_row = make_step(self.result, *arguments)
        except (IndexError, ValueError, OverflowError) as error:
            raise refusal(name or make_step.__name__, error) from None
        return self.extended(operations, result, by_row)

    def extended(self, more: Operations, result: Spec, by_row: bool) -> Chain:
        check_rank(result.shape)
        operations, by_row = self.operations + more, self.by_row and by_row
        if len(operations) > _MAX_OPERATIONS:
            raise past_limit(
                f"the chain has {len(operations)} operations; the limit is {_MAX_OPERATIONS}, so "
                "fetch a result in between, or for a long sum use restride.stack(tensors).sum(0)"
            )
        return Chain(self.source, operations, _shared(result), by_row, self.operand_depth)

    def depth(self) -> int:
        """How deep joins and operands are nested in it."""
        return max(self.operand_depth, self.source.depth if type(self.source) is Join else 0)

    def operands(self) -> list[Operand]:
        return [x for x in self.operations if type(x) is Operand] if self.operand_depth else []

    def may_hold_palette_indices(self) -> bool:
        """Whether it may have a picture's own samples. Only the server knows if they're indices."""
        if self.operand_depth:
            return True
        source = self.source
        if isinstance(source, Join):
            return source.may_hold_palette_indices
        if isinstance(source, File):
            options = tensor_pb2.FileSource.FromString(source.message).picture
        elif isinstance(source, Picture):
            options = tensor_pb2.Picture.FromString(source.fields).options
        else:
            return False
        return options.mode == tensor_pb2.PICTURE_MODE_UNCHANGED

    def origin(self) -> str:
        """The source, for people."""
        if isinstance(self.source, Join):
            noun = "stack" if self.source.kind == "stack" else "concatenation"
            return f"a {noun} of {len(self.source.parts)}"
        if isinstance(self.source, Picture):
            return f"a picture of {self.source.nbytes} bytes"
        return repr(self.source.path) if isinstance(self.source, File) else "a local array"


@functools.lru_cache(maxsize=256)
def _shared(spec: Spec) -> Spec:
    """One object for the many parts of a join, which the garbage collector then visits once."""
    return spec


def refusal(operation: str, error: Exception) -> Exception:
    """Our error for one of Python's or NumPy's about an operation's arguments."""
    if isinstance(error, IndexError):
        return InvalidIndexError(f"{operation}: {error}", INVALID_REQUEST)
    return invalid(f"{operation}: {error}")


def check_rank(shape: Shape) -> None:
    if len(shape) > _MAX_RANK:
        raise past_limit(f"the tensor has {len(shape)} axes; the limit is {_MAX_RANK}")
