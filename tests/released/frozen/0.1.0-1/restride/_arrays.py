"""Local data: any array-like as an array, and its bytes a piece at a time."""

import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride import _dtypes
from restride._errors import invalid

Array = NDArray[Any]


def as_array(x: Any) -> Array:
    """Shares the memory of `x` if it has any."""
    torch = sys.modules.get("torch")
    if torch and isinstance(x, torch.Tensor):
        return _from_torch(torch, x)
    if hasattr(x, "__dlpack__") and not hasattr(x, "__array__"):
        return np.from_dlpack(x)
    return np.asarray(x)


def _from_torch(torch: Any, x: Any) -> Array:
    if x.device.type != "cpu":
        raise invalid(f"the tensor is on {x.device}; move it with .cpu() first")
    dtype = _dtypes.canonical(str(x.dtype).removeprefix("torch."))
    x = x.detach().resolve_conj().resolve_neg()
    # NumPy cannot import bfloat16 or float8, but it can import their bits.
    if bits := {1: torch.uint8, 2: torch.int16}.get(dtype.itemsize):
        x = x.view(bits)
    return np.from_dlpack(x).view(dtype)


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
