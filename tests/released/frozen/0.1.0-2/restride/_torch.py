"""PyTorch's tensors and NumPy's arrays, as views of each other. PyTorch is optional."""

import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride import _dtypes
from restride._errors import invalid


def is_tensor(x: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(x, torch.Tensor)


def load() -> Any:
    try:
        import torch
    except ImportError as error:
        raise ImportError("this needs PyTorch: pip install torch") from error
    return torch


def to_array(x: Any) -> NDArray[Any]:
    if x.device.type != "cpu":
        raise invalid(f"the tensor is on {x.device}; move it with .cpu() first")
    dtype = _dtypes.canonical(x.dtype)
    return np.from_dlpack(_bits(x.detach().resolve_conj().resolve_neg(), dtype)).view(dtype)


def to_writable_array(out: Any) -> NDArray[Any]:
    if not is_tensor(out):
        raise TypeError(f"out is a {type(out).__name__}; it must be a PyTorch tensor")
    if out.device.type != "cpu":
        raise invalid(f"out is on {out.device}; it must be on the CPU, where it may be pinned")
    if out.is_conj() or out.is_neg():
        raise invalid("out is a conjugated or negated view; give the tensor itself")
    dtype = _dtypes.canonical(out.dtype)
    array: NDArray[Any] = _bits(out.detach(), dtype).numpy()
    return array.view(dtype)


def from_array(array: NDArray[Any]) -> Any:
    torch = load()
    if array.itemsize > 2:
        return torch.from_numpy(array)
    bits = torch.from_numpy(array.view(f"i{array.itemsize}"))
    return bits.view(getattr(torch, array.dtype.name))


def _bits(x: Any, dtype: _dtypes.Dtype) -> Any:
    """Neither library takes the other's bfloat16 or float8, but both take their bits."""
    return x if dtype.itemsize > 2 else x.view(getattr(load(), f"int{8 * dtype.itemsize}"))
