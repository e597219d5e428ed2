"""The operations that change values, as `_steps` describes them."""

from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import ArrayLike

from restride import _dtypes
from restride._arguments import integer
from restride._arrays import as_array
from restride._dtypes import DtypeLike
from restride._steps import Spec, Step, counted_axes, element, finite, require_real, step


def astype(x: Spec, dtype_like: DtypeLike, saturate: bool) -> Step:
    dtype = _dtypes.canonical(dtype_like)
    if x.dtype.kind == "c" and dtype.kind not in "cb":
        raise ValueError(f"{dtype} would drop the imaginary part of {x.dtype}")
    if saturate and not dtype.name.startswith("float8"):
        raise ValueError(f"saturate is set for {dtype}; only the float8 dtypes take it")
    fields = {"dtype": _dtypes.to_wire(dtype), "saturate": saturate}
    return step(Spec(x.shape, dtype), x.shape, by_row=True, cast=fields)


def normalize(x: Spec, mean: ArrayLike, std: ArrayLike, axis: SupportsIndex | None) -> Step:
    _require_float(x)
    axis = None if axis is None else counted_axes(x.shape, [axis])[0]

    def values(name: str, given: ArrayLike) -> Any:
        array = np.atleast_1d(np.asarray(as_array(given), np.float64))
        if array.shape == (1,) or (axis is not None and array.shape == (x.shape[axis],)):
            return array.tolist()
        allowed = "without an axis" if axis is None else f"or {x.shape[axis]} for axis {axis}"
        raise ValueError(f"{name} has shape {array.shape}; it must have one value {allowed}")

    fields = {"mean": values("mean", mean), "stddev": values("std", std), "axis": axis}
    return step(x, x.shape, by_row=axis != 0, normalize=fields)


def clip(x: Spec, low: ArrayLike | None, high: ArrayLike | None) -> Step:
    if x.dtype.kind == "c":
        raise ValueError(f"the input is {x.dtype}, whose values have no order")
    fields = {}
    for name, value in [("min", low), ("max", high)]:
        if value is not None:
            bound = element(name, value, x.dtype)
            if bound != bound and value == value:  # it overflowed a dtype without infinity
                raise ValueError(f"{name} is {value!r}, which {x.dtype} cannot hold")
            fields[name] = {"raw_value": bound.tobytes()}
    return step(x, x.shape, by_row=True, clip=fields)


def rescale(x: Spec, scale: ArrayLike, offset: ArrayLike) -> Step:
    _require_float(x)
    given = {"scale": scale, "offset": offset}
    fields = {name: float(element(name, value, x.dtype)) for name, value in given.items()}
    return step(x, x.shape, by_row=True, rescale=fields)


def add_noise(x: Spec, std: float, seed: SupportsIndex) -> Step:
    if not _dtypes.is_float(x.dtype):
        raise ValueError(f"the input is {x.dtype}; cast it to float32 or another float first")
    if (std := finite("std", std)) < 0:
        raise ValueError(f"std is {std}; it may not be negative")
    if not 0 <= (seed := integer(seed)) < 1 << 64:
        raise ValueError(f"seed is {seed}; it must be 0 to 2**64 - 1")
    return step(x, x.shape, add_noise={"stddev": std, "seed": seed})


def unpack(x: Spec, dtype_like: DtypeLike) -> Step:
    require_real(x)
    dtype = _dtypes.canonical(dtype_like)
    if not _dtypes.is_float(dtype):
        raise ValueError(f"dtype is {dtype}; it must be a floating one, which can hold NaN")
    fields = {"dtype": _dtypes.to_wire(dtype)}
    return step(Spec(x.shape, dtype), x.shape, by_row=True, unpack=fields)


def _require_float(x: Spec) -> None:
    if x.dtype not in (np.float32, np.float64):
        raise ValueError(f"the input is {x.dtype}; cast it to float32 or float64 first")
