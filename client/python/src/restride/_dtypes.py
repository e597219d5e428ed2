"""NumPy's dtypes and the contract's."""

from typing import Any, Protocol, TypeAlias, cast

import ml_dtypes
import numpy as np
from numpy.typing import DTypeLike

from restride._errors import invalid
from restride.v1 import tensor_pb2

Dtype = np.dtype[Any]


class _TorchDtype(Protocol):
    @property
    def is_floating_point(self) -> bool: ...


DtypeLike: TypeAlias = DTypeLike | _TorchDtype


def _numpy_dtype(wire_name: str) -> Dtype:
    name = wire_name.removeprefix("DTYPE_").lower()
    return np.dtype(getattr(ml_dtypes, name, name))


_BY_NUMBER = {number: _numpy_dtype(name) for name, number in tensor_pb2.Dtype.items() if number}
_NUMBERS = {dtype: number for number, dtype in _BY_NUMBER.items()}
_BY_TORCH_NAME = {f"torch.{dtype}": dtype for dtype in _NUMBERS}


def as_numpy(dtype_like: DtypeLike) -> Dtype:
    if type(dtype_like).__module__ != "torch":
        return np.dtype(cast(DTypeLike, dtype_like))
    if str(dtype_like) not in _BY_TORCH_NAME:
        raise _unsupported(dtype_like)
    return _BY_TORCH_NAME[str(dtype_like)]


def canonical(dtype_like: DtypeLike) -> Dtype:
    """The dtype in native byte order, if the service has it."""
    dtype = as_numpy(dtype_like)
    if not dtype.isnative:
        dtype = dtype.newbyteorder()
    if dtype not in _NUMBERS:
        raise _unsupported(dtype)
    return dtype


def _unsupported(dtype: object) -> Exception:
    return invalid(f"dtype {dtype} is not supported; use one of {', '.join(map(str, _NUMBERS))}")


def is_float(dtype: Dtype) -> bool:
    return dtype.kind not in "biuc"  # those of ml_dtypes have several kinds


def is_small_float(dtype: Dtype) -> bool:
    """One of those that NumPy itself lacks."""
    return dtype.name.startswith(("bfloat", "float8"))


def to_wire(dtype: DtypeLike) -> tensor_pb2.Dtype:
    return cast(tensor_pb2.Dtype, _NUMBERS[canonical(dtype)])


def from_wire(number: int) -> Dtype | None:
    return _BY_NUMBER.get(number)
