"""Warp and blur, which make an element from its neighbours, as `_steps` describes them."""

import numpy as np
from numpy.typing import ArrayLike

from restride import _dtypes, _resizing
from restride._arguments import Integers, integers
from restride._arrays import as_array
from restride._steps import Spec, Step, counted_axes, element, finite, step

_BLENDED_INTEGERS = ("uint8", "uint16", "int16")


def warp(
    x: Spec,
    matrix: ArrayLike,
    size: Integers | None,
    axes: Integers | None,
    method: str,
    fill: ArrayLike,
) -> Step:
    rows = as_array(matrix)
    if rows.shape not in ((2, 3), (3, 4)):
        raise ValueError(
            f"matrix has shape {rows.shape}; it must be (2, 3) for two axes or (3, 4) for three"
        )
    numbers = [finite(f"matrix[{i}, {j}]", value) for (i, j), value in np.ndenumerate(rows)]
    axes = _resizing.spatial_axes(x.shape, axes, len(rows))
    extents = tuple([x.shape[axis] for axis in axes])
    if 0 in extents:
        raise ValueError(f"axis {axes[extents.index(0)]} of shape {x.shape} is empty")
    size = extents if size is None else integers(size)
    if len(size) != len(axes) or min(size) < 1:
        raise ValueError(f"size is {size}; it must be {len(axes)} extents of 1 or more")
    if method == "linear":
        _require_blendable(x, ", or use method='nearest'")
    elif method != "nearest":
        raise ValueError(f"method {method!r} is not supported; use 'nearest' or 'linear'")
    fills = as_array(fill)
    channels = [extent for axis, extent in enumerate(x.shape) if axis not in axes][-1:]
    if fills.shape not in ((), (1,), tuple(channels)):
        each = f", or {channels[0]} for the last axis that is not warped" if channels else ""
        raise ValueError(f"fill has shape {fills.shape}; it must have one value{each}")
    fields = {
        "matrix": numbers,
        "size": size,
        "axes": axes,
        "method": f"RESIZE_METHOD_{method.upper()}",
        "fill": [
            {"raw_value": element("fill", value, x.dtype).tobytes()}
            for value in fills.reshape(-1).tolist()
        ],
    }
    by_row = 0 not in axes and fills.size == 1
    return step(x, _resizing.with_extents(x.shape, axes, size), by_row, warp=fields)


def blur(x: Spec, sigma: ArrayLike, axes: Integers | None) -> Step:
    _require_blendable(x)
    axes = counted_axes(x.shape, range(len(x.shape)) if axes is None else axes)
    given = as_array(sigma)
    if given.shape not in ((), (len(axes),)):
        raise ValueError(
            f"sigma has shape {given.shape}; it must have one value, or one for each of the axes "
            f"{tuple(axes)}"
        )
    sigmas = [finite("sigma", value) for value in given.reshape(-1).tolist()]
    if min(sigmas, default=0) < 0:
        raise ValueError(f"sigma is {min(sigmas)}; it may not be negative")
    if not axes:  # which the contract would take for the leading ones
        return Step((), x, by_row=True)
    return step(x, x.shape, by_row=0 not in axes, blur={"sigma": sigmas, "axes": axes})


def _require_blendable(x: Spec, otherwise: str = "") -> None:
    if not (_dtypes.is_float(x.dtype) or x.dtype.name in _BLENDED_INTEGERS):
        allowed = ", ".join(_BLENDED_INTEGERS)
        raise ValueError(f"the input is {x.dtype}; cast it to {allowed} or a float{otherwise}")
