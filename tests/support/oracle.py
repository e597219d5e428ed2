"""The operations that NumPy lacks or defines differently, written with NumPy."""

import ml_dtypes
import numpy as np


def is_small_float(dtype):
    return dtype.name.startswith(("bfloat", "float8"))


def reverse_sequence(x, lengths, batch_axis, seq_axis):
    result = x.copy()
    source, target = (np.moveaxis(a, (batch_axis, seq_axis), (0, 1)) for a in (x, result))
    for row, length in enumerate(lengths):
        target[row, :length] = source[row, :length][::-1]
    return result


def windows(x, begins, size, axes, fill):
    """Pads the positions, which keeps the bits of every dtype, and cuts each box from those."""
    shape, widths = list(x.shape), [(0, 0)] * x.ndim
    for i, axis in enumerate(axes):
        shape[axis] = size[i]
        low, high = (f([0, *(box[i] for box in begins)]) for f in (min, max))
        widths[axis] = (-low, max(0, high + size[i] - x.shape[axis]))
    positions = np.pad(np.arange(1, x.size + 1).reshape(x.shape), widths)
    boxes = np.empty((len(begins), *shape), int)
    for number, box in enumerate(begins):
        index = [slice(None)] * x.ndim
        for axis, begin, extent in zip(axes, box, size, strict=True):
            index[axis] = slice(begin + widths[axis][0], begin + widths[axis][0] + extent)
        boxes[number] = positions[tuple(index)]
    return np.concatenate([fill, x.reshape(-1)])[boxes]


def float_to_integer(x, dtype):
    limits = np.iinfo(dtype)
    x = np.trunc(np.nan_to_num(x.astype(np.float64), nan=0.0))
    too_high, too_low = x >= float(limits.max), x <= float(limits.min)
    inside = np.where(too_high | too_low, 0, x).astype(dtype)
    return np.where(too_high, limits.max, np.where(too_low, limits.min, inside)).astype(dtype)


def cast(x, dtype, saturate=False):
    if x.dtype == dtype and not saturate:
        return x
    with np.errstate(all="ignore"):
        if is_small_float(x.dtype) or is_small_float(dtype):
            x = x.astype(np.float32)
        if saturate:
            largest = np.float32(ml_dtypes.finfo(dtype).max)
            x = np.clip(x, -largest, largest)
        if x.dtype.kind == "f" and dtype.kind in "iu":
            return float_to_integer(x, dtype)
        return x.astype(dtype)


def normalize(x, mean, stddev, axis):
    shape = [1] * x.ndim
    if axis is not None:
        shape[axis] = -1
    mean, stddev = (np.array(values, x.dtype).reshape(shape) for values in (mean, stddev))
    with np.errstate(all="ignore"):
        return (x - mean) / stddev


def to_format(x, name, block):
    """Scatters each element to the index that the format's definition gives."""
    if name == "FRACTAL_NZ":
        *batch, i, j = np.indices(x.shape)
        shape = (*x.shape[:-2], -(-x.shape[-1] // block), -(-x.shape[-2] // 16), 16, block)
        index = (*batch, j // block, i // 16, i % 16, j % block)
    else:
        assert name == "NC1HWC0"
        x = x.reshape(x.shape if x.ndim == 4 else (1, *x.shape, 1, 1, 1)[:4])
        n, c, h, w = np.indices(x.shape)
        shape = (x.shape[0], -(-x.shape[1] // block), *x.shape[2:], block)
        index = (n, c // block, h, w, c % block)
    result = np.zeros(shape, x.dtype)
    result[index] = x
    return result


def without_nan_payloads(x):
    """A cast or a division may give any NaN."""
    x = np.array(x, order="C").reshape(-1)
    if x.dtype.kind == "c":
        x = x.view(x.real.dtype)
    if x.dtype.kind not in "biu":
        with np.errstate(all="ignore"):
            x[np.isnan(x)] = np.nan
    return x


def ufunc(function, x, *other, swapped=False):
    """The small floats compute in float32, and mix only with themselves and Python's numbers."""
    arrays = [each for each in (x, *other) if isinstance(each, np.ndarray)]
    is_small = any(is_small_float(each.dtype) for each in arrays)
    # The C library's minimum and power treat a signalling NaN differently from the others.
    operands = [
        without_nan_payloads(each).view(each.dtype).reshape(each.shape)
        if isinstance(each, np.ndarray)
        else each
        for each in (x, *other)
    ]
    if is_small:
        if arrays[0].dtype != arrays[-1].dtype:
            raise TypeError("they have no common dtype")
        operands = [cast(np.asarray(each), x.dtype).astype(np.float32) for each in operands]
    result = np.asarray(function(*operands[:: -1 if swapped else 1]))
    return cast(result, x.dtype) if is_small else result


def warp_positions(shape, matrix, size, axes):
    """For each element of the result, its position on every axis, and whether that is inside."""
    extents = np.array(shape)
    extents[axes] = size
    positions = np.indices(extents) + 0.5
    positions[axes] = np.tensordot(matrix, [*positions[axes], np.ones(extents)], 1)
    inside = [(at >= 0) & (at < extent) for at, extent in zip(positions, shape, strict=True)]
    return positions, np.all(inside, 0)


def nearest_warp(x, matrix, size, axes, fill):
    positions, is_inside = warp_positions(x.shape, matrix, size, axes)
    flat = np.ravel_multi_index(tuple(np.floor(positions).astype(int)), x.shape, mode="clip")
    return np.concatenate([fill, x.reshape(-1)])[np.where(is_inside, flat + 1, 0)]
