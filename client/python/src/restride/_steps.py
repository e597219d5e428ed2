"""What the function of every operation takes and gives, and the checks that they share.

Such a function checks its arguments as the server would. Where NumPy has the operation, it is the
judge: it runs on an array whose elements take no space.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from restride._arguments import Integers, Shape, integers, refuse_masked
from restride._arrays import Array, as_array
from restride._dtypes import Dtype
from restride.v1.operations_pb2 import Operation

_NO_BYTES = np.dtype([])


class Spec(NamedTuple):
    shape: Shape
    dtype: Dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


class Step(NamedTuple):
    operations: tuple[bytes, ...]  # each an encoded `Operation`
    result: Spec
    by_row: bool = False  # it keeps axis 0 as it is, and would for any extent of that axis


def step(x: Spec, shape: Sequence[int], by_row: bool = False, **operation: Any) -> Step:
    return Step((Operation(**operation).SerializeToString(),), Spec(tuple(shape), x.dtype), by_row)


def hollow(shape: Shape) -> Array:
    return np.empty(shape, _NO_BYTES)


def counted_axes(shape: Shape, axes: Integers) -> list[int]:
    """The axes counted from the first, if all exist and none repeats."""
    given, rank = integers(axes), len(shape)
    for axis in given:
        if not -rank <= axis < rank:
            raise IndexError(f"axis {axis} is out of range for shape {shape}")
    counted = [axis % rank for axis in given]
    if len(set(counted)) < len(counted):
        raise ValueError(f"axes {given} name the same axis twice")
    return counted


def element(name: str, value: ArrayLike, dtype: Dtype) -> Array:
    """The argument `name` as one element. Only floating and complex dtypes may round it."""
    given = as_array(value)
    if given.ndim or given.dtype.kind in "SU" or (given.dtype.kind == "c" and dtype.kind != "c"):
        raise ValueError(f"{name} is {value!r}; it must be one number that suits {dtype}")
    with np.errstate(all="ignore"):
        converted = given.astype(dtype)
    if dtype.kind in "biu" and converted.item() != given.item():
        raise ValueError(f"{name} is {value!r}, which {dtype} cannot hold exactly")
    return converted


def finite(name: str, value: Any) -> float:
    refuse_masked(value)
    if isinstance(value, str | bytes | complex | np.complexfloating) or not math.isfinite(value):
        raise ValueError(f"{name} is {value}; it must be a finite, real number")
    return float(value)


def require_real(x: Spec) -> None:
    if x.dtype.kind == "c":
        raise ValueError(f"the input is {x.dtype}; it takes no complex values")
