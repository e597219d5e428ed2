"""Reductions and the histogram, as `_steps` describes them."""

import functools
import math
from typing import Any, SupportsIndex

import numpy as np

from restride import _dtypes
from restride._arguments import Integers, integer
from restride._dtypes import Dtype
from restride._steps import Spec, Step, counted_axes, finite, require_real, step

_MAX_BINS = 1 << 24


def reduce(x: Spec, name: str, axis: Integers | None, keepdims: bool, ddof: float = 0) -> Step:
    """`name` is NumPy's, such as "nanstd"."""
    require_real(x)
    statistic, rank = name.removeprefix("nan"), len(x.shape)
    axes = range(rank) if axis is None else counted_axes(x.shape, axis)
    for each in axes:
        if x.shape[each] == 0 and statistic in ("min", "max"):
            raise ValueError(f"axis {each} of shape {x.shape} is empty, so it has no {statistic}")
    shape = [1 if i in axes else n for i, n in enumerate(x.shape) if keepdims or i not in axes]
    fields = {
        "statistic": f"STATISTIC_{statistic.upper()}",
        "axes": axes,
        "keep_dims": bool(keepdims),
        "skip_nan": statistic != name,
        "ddof": finite("ddof", ddof),
    }
    # Never by row: the order of a sum, and so its last bits, depends on the whole shape.
    return step(Spec(x.shape, _result_dtype(statistic, x.dtype)), shape, reduce=fields)


def histogram(x: Spec, bins: SupportsIndex, range: Any) -> Step:
    require_real(x)
    if getattr(bins, "shape", ()) != () or not isinstance(bins, SupportsIndex):
        raise ValueError(f"bins is {bins!r}; it must be a count, since all bins have one width")
    if not 1 <= (bins := integer(bins)) <= _MAX_BINS:
        raise ValueError(f"bins is {bins}; it must be 1 to {_MAX_BINS}")
    if not hasattr(range, "__len__") or len(range) != 2:
        raise ValueError(f"range is {range!r}; it must be a pair of the lowest and highest value")
    low, high = finite("range[0]", range[0]), finite("range[1]", range[1])
    if not 0 <= high - low < math.inf:
        raise ValueError(f"range is {low, high}; its width must be finite and not negative")
    counts = Spec((bins,), np.dtype(np.int64))
    return step(counts, counts.shape, histogram={"bins": bins, "low": low, "high": high})


@functools.cache
def _result_dtype(statistic: str, dtype: Dtype) -> Dtype:
    if _dtypes.is_small_float(dtype):
        return dtype
    result: Dtype = getattr(np, statistic)(np.ones(1, dtype)).dtype
    return result
