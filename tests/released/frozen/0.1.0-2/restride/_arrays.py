"""Local data: any array-like as an array, and its bytes a piece at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride import _dtypes, _torch
from restride._arguments import refuse_masked

Array = NDArray[Any]


def as_array(x: Any) -> Array:
    """Shares the memory of `x` if it has any."""
    if type(x) is np.ndarray:
        return x
    if _torch.is_tensor(x):
        return _torch.to_array(x)
    if hasattr(x, "__dlpack__") and not hasattr(x, "__array__"):
        return np.from_dlpack(x)
    refuse_masked(x)
    array = np.asanyarray(x)
    refuse_masked(array)  # from an object's __array__, as netCDF4's variables have it
    return np.asarray(array)


def bytes_of(dense: Array) -> Array:
    """The memory of a C-contiguous array."""
    return dense.reshape(-1).view(np.uint8)


def pieces(array: Array, max_bytes: int) -> Iterator[memoryview]:
    """The elements in row-major order and native byte order. Copies one piece at a time, if any."""
    dtype = _dtypes.canonical(array.dtype)
    for block in _blocks(array, max_bytes):
        yield bytes_of(np.ascontiguousarray(block, dtype)).data


def _blocks(array: Array, max_bytes: int) -> Iterator[Array]:
    if array.flags.c_contiguous:
        array = array.reshape(-1)
    if array.nbytes <= max_bytes:
        yield array
    elif rows := max_bytes // (array.nbytes // len(array)):
        for start in range(0, len(array), rows):
            yield array[start : start + rows]
    else:
        for row in array:
            yield from _blocks(row, max_bytes)
