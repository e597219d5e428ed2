"""Operations in the contract's terms, applied through the public API."""

import operator

import numpy as np

import restride
from restride.v1.format_pb2 import Format
from restride.v1.operations_pb2 import (
    BinaryFunction,
    PadMode,
    ResizeMethod,
    Statistic,
    UnaryFunction,
)
from tests.support.stock import DTYPES


def optional(message, field):
    return getattr(message, field) if message.HasField(field) else None


def format_name(number):
    return Format.Name(number).removeprefix("FORMAT_")


def apply_slice(tensor, op):
    match op.WhichOneof("spelling"):
        case "expression":
            return tensor[eval(f"np.s_[{op.expression or '()'}]", {"np": np})]
        case "bounds":
            ranges = op.bounds.ranges
            bounds = ([optional(r, field) for r in ranges] for field in ("begin", "end", "step"))
            axes = [r.axis if r.HasField("axis") else i for i, r in enumerate(ranges)]
            return tensor.strided_slice(*bounds, axes)
        case "window":
            return tensor.window(op.window.begin, op.window.size)
    return tensor.as_strided(op.view.shape, op.view.strides, op.view.offset)


def scalar(tensor, message):
    raw = message.raw_value
    return np.frombuffer(raw, tensor.dtype).reshape(()) if raw else None


def apply_pad(tensor, op):
    widths = [(width.before, width.after) for width in op.widths]
    mode = PadMode.Name(op.mode).removeprefix("PAD_MODE_").lower()
    return tensor.pad(widths, mode, constant_values=scalar(tensor, op.constant))


def apply_gather(tensor, op):
    index = [slice(None)] * tensor.ndim
    for array in op.arrays:
        shape = tuple(array.shape.extents) if array.HasField("shape") else -1
        if array.HasField("mask"):  # the random chains give a mask no company
            return tensor[(*index[: array.axis], np.array(array.mask.flags).reshape(shape))]
        index[array.axis] = np.array(array.indices, np.int64).reshape(shape)
    return tensor[tuple(index)]


def apply_windows(tensor, op):
    begins = np.array(op.begins, np.int64).reshape(-1, len(op.size))
    return tensor.windows(begins, op.size, op.axes or None, scalar(tensor, op.fill))


def apply_resize(tensor, op):
    method = ResizeMethod.Name(op.method).removeprefix("RESIZE_METHOD_") if op.method else None
    antialias = optional(op, "antialias") is not False
    shorter = optional(op, "shorter")
    return tensor.resize(op.size or None, op.axes or None, method, antialias, shorter=shorter)


def apply_reduce(tensor, op):
    name = Statistic.Name(op.statistic).removeprefix("STATISTIC_").lower()
    keywords = {"keepdims": op.keep_dims} | ({"ddof": op.ddof} if op.ddof else {})
    return getattr(tensor, "nan" * op.skip_nan + name)(None if op.all_axes else op.axes, **keywords)


def apply_unary(tensor, op):
    name = UnaryFunction.Name(op.function).removeprefix("UNARY_FUNCTION_").lower()
    return getattr(tensor, {"negative": "__neg__", "abs": "__abs__"}.get(name, name))()


def apply_binary(tensor, op, parts=()):
    function = {
        "ADD": operator.add,
        "SUBTRACT": operator.sub,
        "MULTIPLY": operator.mul,
        "DIVIDE": operator.truediv,
        "POWER": operator.pow,
        "MINIMUM": restride.minimum,
        "MAXIMUM": restride.maximum,
    }[BinaryFunction.Name(op.function).removeprefix("BINARY_FUNCTION_")]
    other = parts[op.part] if op.HasField("part") else op.number.ListFields()[0][1]
    return function(other, tensor) if op.operand_first else function(tensor, other)


def apply_warp(tensor, op):
    matrix = np.reshape(op.matrix, (len(op.axes), -1))
    method = ResizeMethod.Name(op.method).removeprefix("RESIZE_METHOD_").lower()
    return tensor.warp(matrix, op.size, op.axes, method, scalar(tensor, op.fill[0]))


_APPLY = {
    "slice": apply_slice,
    "reverse": lambda t, op: t.reverse(None if op.all_axes else op.axes),
    "reverse_sequence": lambda t, op: t.reverse_sequence(
        op.lengths, batch_axis=op.batch_axis, seq_axis=op.seq_axis
    ),
    "transpose": lambda t, op: t.transpose(*op.axes),
    "swap_axes": lambda t, op: t.swapaxes(op.first, op.second),
    "reshape": lambda t, op: t.reshape(op.shape),
    "squeeze": lambda t, op: t.squeeze(None if op.all_axes else op.axes),
    "expand_dims": lambda t, op: t.expand_dims(op.axes),
    "broadcast": lambda t, op: t.broadcast_to(op.shape),
    "pad": apply_pad,
    "to_format": lambda t, op: t.to_format(
        format_name(op.format), block_size=optional(op, "block_size")
    ),
    "from_format": lambda t, op: t.from_format(
        format_name(op.format), op.shape, block_size=optional(op, "block_size")
    ),
    "cast": lambda t, op: t.astype(DTYPES[op.dtype], saturate=op.saturate),
    "normalize": lambda t, op: t.normalize(op.mean, op.stddev, optional(op, "axis")),
    "gather": apply_gather,
    "windows": apply_windows,
    "reverse_where": lambda t, op: t.reverse(op.axes, where=list(op.where)),
    "clip": lambda t, op: t.clip(scalar(t, op.min), scalar(t, op.max)),
    "rescale": lambda t, op: t.rescale(op.scale, op.offset),
    "resize": apply_resize,
    "center_crop": lambda t, op: t.center_crop(op.size, op.axes or None),
    "reduce": apply_reduce,
    "histogram": lambda t, op: t.histogram(op.bins, (op.low, op.high)),
    "unary": apply_unary,
    "binary": apply_binary,
    "warp": apply_warp,
    "blur": lambda t, op: t.blur(op.sigma, op.axes),
    "add_noise": lambda t, op: t.add_noise(op.stddev, op.seed),
}


def apply(tensor, kind, op):
    return _APPLY[kind](tensor, op)
