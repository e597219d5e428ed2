"""What the contract allows of results that are not NumPy's bit for bit."""

import math
from typing import NamedTuple

import ml_dtypes
import numpy as np
from scipy import ndimage

from tests.support import oracle

UNIT = 2.0**-53  # of rounding in float64
LARGEST = np.finfo(np.float64).max


def wide(x):
    return oracle.cast(np.asarray(x), np.dtype(np.float64))


class Bounds(NamedTuple):
    """For each element, in the result's dtype. A bound of NaN allows NaN."""

    low: np.ndarray
    high: np.ndarray
    is_free: np.ndarray | bool = False  # where an intermediate value may overflow

    @classmethod
    def rounded(cls, low, high, dtype, is_free=False):
        """All that is between two float64 values, rounded once."""
        if dtype.kind in "iu":
            low, high = np.rint(low), np.rint(high)
        return cls(*(oracle.cast(np.asarray(bound), dtype) for bound in (low, high)), is_free)

    @classmethod
    def within_ulps(cls, value, count):
        """With a count of 0, only the sign of a zero is open."""
        low = high = value
        largest = np.array(ml_dtypes.finfo(value.dtype).max, value.dtype)
        for _ in range(count):
            low, high = np.nextafter(low, -largest), np.nextafter(high, largest)
        return cls(np.minimum(low, value), np.maximum(high, value))

    def check(self, actual):
        assert (actual.dtype, actual.shape) == (self.low.dtype, self.low.shape)
        value, low, high = wide(actual), wide(self.low), wide(self.high)
        inside = ~(value < low) & ~(value > high) & ~(np.isnan(low) & np.isnan(high))
        good = np.where(np.isnan(value), np.isnan(low) | np.isnan(high), inside) | self.is_free
        for at in map(tuple, np.argwhere(~good)[:1].tolist()):
            raise AssertionError(f"at {at}: {value[at]!r} is not from {low[at]!r} to {high[at]!r}")


def moment(x, statistic, axes, keep_dims, skip_nan, ddof, dtype):
    """A sum, mean, variance or deviation, from exact sums and the error of any order in float64."""
    shape = np.sum(np.zeros(x.shape, bool), axes, keepdims=keep_dims).shape
    rows = np.moveaxis(wide(x), axes, range(-len(axes), 0))
    rows = rows.reshape(math.prod(shape), math.prod(x.shape[axis] for axis in axes))
    is_finite = np.isfinite(rows)
    is_counted = ~np.isnan(rows) | (not skip_nan)
    count, values = is_counted.sum(1), np.where(is_finite, rows, 0)
    unbounded = np.where(is_counted & ~is_finite, rows, 0).sum(1)  # 0, an infinity or NaN
    is_spread = statistic in ("var", "std")
    is_free = ~(np.abs(values).sum(1) < (1e150 if is_spread else LARGEST / 2))
    values[is_free] = 0
    total, magnitude = exact_sums(values), np.abs(values).sum(1)
    if not is_spread:
        # Adding what float64 holds exactly takes one rounding less than there are values.
        error = np.maximum(count - (x.dtype.kind not in "iu"), 0) * UNIT * magnitude
        error[(count <= 2) & (x.dtype.kind not in "iu")] = 0
        error[(magnitude < 2**53) & (x.dtype.kind in "biu")] = 0
        error = np.where(error > 0, error + UNIT * magnitude, 0)  # the bounds are rounded too
        divisor = count if statistic == "mean" else 1
        low, high = ((total + sign * error + unbounded) / divisor for sign in (-1, 1))
    else:
        deviations = np.where(is_counted, values - (total / count)[:, None], 0)
        squares = exact_sums(deviations**2) - np.nan_to_num(exact_sums(deviations) ** 2 / count)
        # Chan, Golub and LeVeque's bound for updating, and three bits for a pivot that is far from
        # the mean. The textbook's formula is far outside it.
        scale = (count + 4) * UNIT * np.sqrt((values**2).sum(1))
        error = 16 * scale * np.sqrt(np.maximum(squares, 0)) + scale**2 + count * 1e-320
        divisor = np.maximum(count - ddof, 0.0)
        is_nan = (unbounded != 0) | (count == 0)
        is_nan |= (divisor == 0) & skip_nan & (x.dtype.kind not in "biu")  # as numpy.nanvar
        low, high = (
            np.where(is_nan, np.nan, np.maximum(squares + sign * error, 0) / divisor)
            for sign in (-1, 1)
        )
        if statistic == "std":
            low, high = np.sqrt(low), np.sqrt(high)
    return Bounds.rounded(low.reshape(shape), high.reshape(shape), dtype, is_free.reshape(shape))


def exact_sums(rows):
    return np.array(list(map(math.fsum, rows.tolist())), np.float64)


def _filtered(x, value, magnitude, roundings, slack=0):
    """`magnitude` bounds the terms of each `value`. SciPy's own error counts too."""
    working = np.finfo(np.float64 if x.dtype == np.float64 else np.float32)
    error = roundings * (float(working.eps) * magnitude + float(working.smallest_subnormal))
    error += slack
    is_free = ~(magnitude < float(working.max) / 4)
    return Bounds.rounded(value - error, value + error, x.dtype, is_free)


def _values_and_magnitudes(x):
    """What is not finite gets a magnitude that frees its neighbours, where SciPy would add NaN."""
    x = wide(x)
    is_tame = np.abs(x) < LARGEST / 4
    return np.where(is_tame, x, 0), np.where(is_tame, np.abs(x), np.inf)


def linear_warp(x, matrix, size, axes, fill):
    nearest = oracle.nearest_warp(x, matrix, size, axes, fill)
    positions, is_inside = oracle.warp_positions(x.shape, matrix, size, axes)
    values, magnitudes = _values_and_magnitudes(x)
    value = ndimage.map_coordinates(values, positions - 0.5, order=1, mode="nearest")
    around = ndimage.maximum_filter(magnitudes, 3, mode="nearest", axes=axes)
    magnitude = oracle.nearest_warp(around, matrix, size, axes, np.zeros(1))
    # Two axes of bytes are a picture, which is warped in fixed point, with 6 bits between the axes.
    slack = 2**-7 if x.dtype == np.uint8 and len(axes) == 2 else 0
    low, high, is_free = _filtered(x, value, magnitude, 2 * len(axes), slack)
    return Bounds(np.where(is_inside, low, nearest), np.where(is_inside, high, nearest), is_free)


def blur(x, sigmas, axes):
    values, magnitudes = _values_and_magnitudes(x)
    value = ndimage.gaussian_filter(values, sigmas, mode="mirror", axes=axes)
    taps = [2 * int(4 * sigma + 0.5) + 1 for sigma in sigmas]
    magnitude = ndimage.maximum_filter(magnitudes, taps, mode="mirror", axes=axes)
    return _filtered(x, value, magnitude, sum(taps) / 2 + 1)
