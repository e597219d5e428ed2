"""What Pillow makes of each operation that a recipe can draw, and the tolerances."""

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from restride.v1 import operations_pb2 as pb
from tests.support import oracle, pictures, stock

FILTERS = {
    pb.RESIZE_METHOD_UNSPECIFIED: Image.BILINEAR,
    pb.RESIZE_METHOD_NEAREST: Image.NEAREST,
    pb.RESIZE_METHOD_LINEAR: Image.BILINEAR,
    pb.RESIZE_METHOD_CUBIC: Image.BICUBIC,
    pb.RESIZE_METHOD_LANCZOS: Image.LANCZOS,
}
ENHANCERS = {
    pb.BLEND_BASE_BLACK: ImageEnhance.Brightness,
    pb.BLEND_BASE_MEAN: ImageEnhance.Contrast,
    pb.BLEND_BASE_GREY: ImageEnhance.Color,
    pb.BLEND_BASE_SMOOTH: ImageEnhance.Sharpness,
}


def _image(x):
    return Image.fromarray(x[..., 0] if x.shape[2] == 1 else x)


def _numbers(scalars):
    return [next((value for _, value in scalar.ListFields()), 0) for scalar in scalars] or [0]


def _slice(x, op):
    if op.HasField("window"):
        sides = zip(op.window.begin, op.window.size, strict=True)
        return x[tuple(slice(at, None if size == -1 else at + size) for at, size in sides)]
    index = [slice(None)] * x.ndim
    for place, r in enumerate(op.bounds.ranges):
        bounds = (
            getattr(r, name) if r.HasField(name) else None for name in ("begin", "end", "step")
        )
        index[r.axis if r.HasField("axis") else place] = slice(*bounds)
    return x[tuple(index)]


def _pad(x, op):
    widths = [(width.before, width.after) for width in op.widths]
    if op.mode > pb.PAD_MODE_CONSTANT:
        return np.pad(x, widths, pb.PadMode.Name(op.mode).removeprefix("PAD_MODE_").lower())
    fill = np.array(_numbers(op.channel_constants or [op.constant]), x.dtype)
    return np.where(np.pad(np.ones(x.shape, bool), widths), np.pad(x, widths), fill)


def _resize(x, op):
    height, width = op.size
    if op.method == pb.RESIZE_METHOD_NEAREST:
        return pictures.nearest(x, op.size)
    method = FILTERS[op.method]  # one axis at a time, since Pillow may start with the height
    return _image(x).resize((width, len(x)), method).resize((width, height), method)


def _warp(x, op):
    (a, b, c), (d, e, f) = np.reshape(op.matrix, (2, 3))
    height, width = op.size or x.shape[:2]
    fill = tuple(np.broadcast_to(_numbers(op.fill), x.shape[2]).astype(int).tolist())
    matrix, method = (e, d, f, b, a, c), FILTERS[op.method]
    return _image(x).transform((width, height), Image.AFFINE, matrix, method, fillcolor=fill)


def _shift_hue(x, op):
    hue, saturation, value = _image(x).convert("HSV").split()
    hue = hue.point(lambda level: (level + int(op.shift * 255)) % 256)
    return Image.merge("HSV", (hue, saturation, value)).convert("RGB")


def _blur(x, op):
    """torchvision's, since Pillow's is made of boxes."""
    blurred = x.astype(np.float64)
    sigmas, radii = np.broadcast_to(op.sigma, 2), np.broadcast_to(op.radius, 2)
    for axis, sigma, radius in zip(op.axes or (0, 1), sigmas, radii, strict=True):
        taps = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
        widths = [(radius, radius) if each == axis else (0, 0) for each in range(x.ndim)]
        padded = np.pad(blurred, widths, "reflect")
        windows = np.lib.stride_tricks.sliding_window_view(padded, len(taps), axis)
        blurred = windows @ (taps / taps.sum())
    return blurred.round().astype(x.dtype)


def _erase(x, op):
    assert not op.HasField("noise_seed")
    erased = x.copy()
    leading = np.moveaxis(erased, op.axes or (0, 1), (0, 1))
    leading[tuple(map(slice, op.begin, np.add(op.begin, op.size)))] = _numbers(op.fill)
    return erased


def _rescale(x, op):
    return x * x.dtype.type(op.scale if op.HasField("scale") else 1) + x.dtype.type(op.offset)


ANSWERS = {
    "slice": _slice,
    "reverse": lambda x, op: np.flip(x, tuple(op.axes)),
    "transpose": lambda x, op: x.transpose(op.axes),
    "broadcast": lambda x, op: np.broadcast_to(x, op.shape),
    "pad": _pad,
    "resize": _resize,
    "warp": _warp,
    "lookup": lambda x, op: _image(x).point(list(op.table) * (256 * x.shape[2] // len(op.table))),
    "autocontrast": lambda x, op: ImageOps.autocontrast(_image(x)),
    "equalize": lambda x, op: ImageOps.equalize(_image(x)),
    "grey": lambda x, op: _image(x).convert("L").convert("RGB" if op.channels == 3 else "L"),
    "blend": lambda x, op: ENHANCERS[op.base](_image(x)).enhance(op.factor),
    "shift_hue": _shift_hue,
    "blur": _blur,
    "erase": _erase,
    "cast": lambda x, op: oracle.cast(x, stock.DTYPES[op.dtype]),
    "rescale": _rescale,
    "normalize": lambda x, op: oracle.normalize(x, op.mean, op.stddev, op.axis),
}


def by_pillow(x, operation):
    kind = operation.WhichOneof("kind")
    return np.atleast_3d(ANSWERS[kind](x, getattr(operation, kind)))


def assert_close(actual, expected, operation):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), operation
    kind = operation.WhichOneof("kind")
    is_rounded = (
        kind in ("warp", "shift_hue", "blur") or operation.blend.base == pb.BLEND_BASE_SMOOTH
    )
    strays = (np.abs(actual.astype(np.float64) - expected) > is_rounded).any(axis=2).mean()
    assert strays <= (0.001 if kind == "warp" else 0), f"{strays:.2%} differ after {operation}"


def check_steps(stub, x, operations):
    """Runs each operation on the server and by Pillow, on the same input. Returns the last result.

    A difference of one level would grow from step to step, so whole chains cannot be compared.
    """
    for operation in operations:
        actual = stock.to_array(stock.transform(stub, x, operation))
        assert_close(actual, by_pillow(x, operation), operation)
        x = actual
    return x
