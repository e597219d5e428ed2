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
    depth: int  # 1 if no part has a join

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


class Chain(NamedTuple):
    source: Leaf | Join
    operations: tuple[bytes, ...]  # each an encoded `Operation`
    result: Spec
    by_row: bool = True  # as in `Step`, of all the operations

    @classmethod
    def of_array(cls, x: Any) -> Chain:
        array = as_array(x)
        check_rank(array.shape)
        return cls(array, (), Spec(array.shape, _dtypes.canonical(array.dtype)))

    def then(self, make_step: Callable[..., Step], *arguments: Any) -> Chain:
        """The chain with one more step, from a function as `_steps` describes them."""
        try:
            operations, result, by_row = make_step(self.result, *arguments)
        except (IndexError, ValueError, OverflowError) as error:
            raise refusal(make_step.__name__, error) from None
        check_rank(result.shape)
        by_row = self.by_row and by_row
        return Chain(self.source, self.operations + operations, _shared(result), by_row)

    def may_hold_palette_indices(self) -> bool:
        """Whether it has a picture's own samples. Only the server knows if they are indices."""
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
