"""NumPy's dtypes and the contract's."""

from typing import Any, cast

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from restride._errors import invalid
from restride.v1 import tensor_pb2

Dtype = np.dtype[Any]


def _numpy_dtype(wire_name: str) -> Dtype:
    name = wire_name.removeprefix("DTYPE_").lower()
    return np.dtype(getattr(ml_dtypes, name, name))


_BY_NUMBER = {number: _numpy_dtype(name) for name, number in tensor_pb2.Dtype.items() if number}
_NUMBERS = {dtype: number for number, dtype in _BY_NUMBER.items()}


def canonical(dtype_like: DTypeLike) -> Dtype:
    """The dtype in native byte order, if the service has it."""
    dtype = np.dtype(dtype_like)
    if not dtype.isnative:
        dtype = dtype.newbyteorder()
    if dtype not in _NUMBERS:
        supported = ", ".join(map(str, _NUMBERS))
        raise invalid(f"dtype {dtype} is not supported; use one of {supported}")
    return dtype


def to_wire(dtype: DTypeLike) -> tensor_pb2.Dtype:
    return cast(tensor_pb2.Dtype, _NUMBERS[canonical(dtype)])


def from_wire(number: int) -> Dtype | None:
    return _BY_NUMBER.get(number)
