"""What a recipe and a library drew, in one form, and whether two sets of draws are alike.

A draw is a list of events, and an event is a kind with some numbers. Ours come from the trace. A
library's come from watching which of Pillow's and torchvision's functions it calls.
"""

import collections
import inspect
import itertools
import math
import sys

import numpy as np
from PIL import Image, ImageEnhance, ImageOps

from restride.v1 import operations_pb2 as pb

# Equal distributions pass each limit about once in a million times.
MOST_DEVIATIONS = 4.9
MOST_KOLMOGOROV = 2.7

METHODS = {
    Image.NEAREST: pb.RESIZE_METHOD_NEAREST,
    Image.BILINEAR: pb.RESIZE_METHOD_LINEAR,
    Image.BICUBIC: pb.RESIZE_METHOD_CUBIC,
}
BASES = {
    "Brightness": pb.BLEND_BASE_BLACK,
    "Contrast": pb.BLEND_BASE_MEAN,
    "Color": pb.BLEND_BASE_GREY,
    "Sharpness": pb.BLEND_BASE_SMOOTH,
}


def _warp(matrix, method, fill):
    moved = tuple(np.flatnonzero(np.abs(np.subtract(matrix, (1, 0, 0, 0, 1, 0))) > 1e-9).tolist())
    fill = np.broadcast_to(fill or 0, 3).astype(int).tolist()
    return (f"warp of entries {moved}, method {method}, fill {fill}", matrix) if moved else None


def _table(table):
    table = np.array([table(i) for i in range(256)] if callable(table) else list(table)[:256])
    if (table == np.arange(256)).all():
        return None
    rises = "lighter" if (table >= np.arange(256)).all() else "other"
    kind = "steps" if (table <= np.arange(256)).all() and table[0] == table[1] else rises
    return f"table, {kind}", (table.sum(), len(set(table)))


def _box(kind, top, left, height, width):
    return kind, (top, left, height, width, height * width, height / max(width, 1))


def _numbers(scalars):
    return [getattr(scalar, scalar.WhichOneof("value")) for scalar in scalars]


def _traced(operation):
    kind = operation.WhichOneof("kind")
    op = getattr(operation, kind)
    match kind:
        case "slice":
            return _box("crop", *op.window.begin[:2], *op.window.size[:2])
        case "resize":
            return f"resize, method {op.method}", tuple(op.size)
        case "reverse":
            return f"flip of axis {op.axes[0]}", ()
        case "pad":
            rows, columns, _ = op.widths
            return "pad", (columns.before, rows.before, columns.after, rows.after)
        case "warp":
            return _warp([op.matrix[i] for i in (4, 3, 5, 1, 0, 2)], op.method, _numbers(op.fill))
        case "lookup":
            return _table(op.table)
        case "blend":
            return f"blend, base {op.base}", (op.factor,)
        case "shift_hue":
            return "hue", (op.shift,)
        case "blur":
            return "blur", (op.sigma[0], *op.radius)
        case "erase":
            noise = "element" if op.HasField("noise_seed") else "channel" if op.fill else "no"
            return _box(f"erase, {noise} noise", *op.begin, *op.size)
        case "grey" | "autocontrast" | "equalize":
            return kind, ()
    assert kind in ("transpose", "cast", "normalize", "rescale"), kind
    return None


def from_trace(operations):
    return [list(filter(None, map(_traced, sample))) for sample in operations]


def _watched():
    """By the code of a function, what makes an event of its arguments."""
    from timm.data import random_erasing
    from torchvision.transforms import _functional_pil, functional
    from torchvision.transforms.v2.functional import _augment, _misc

    def crop(self, box, **_):
        left, top, right, bottom = box
        whole = tuple(box) == (0, 0, *self.size)
        return None if whole else _box("crop", top, left, bottom - top, right - left)

    def blur(kernel_size, sigma, **_):
        return "blur", (sigma[0], kernel_size[1] // 2, kernel_size[0] // 2)

    def erase(i, j, h, w, v, img=None, **_):
        noise = "no" if v.numel() == 1 and not v.any() else "element"
        return None if v is img else _box(f"erase, {noise} noise", i, j, h, w)

    def timm_erase(per_pixel, rand_color, caller, **_):
        noise = "element" if per_pixel else "channel" if rand_color else "no"
        box = [caller.f_locals[name] for name in ("top", "left", "h", "w")]
        return _box(f"erase, {noise} noise", *box)

    functions = {
        Image.Image.crop: crop,
        Image.Image.resize: lambda size, resample, **_: (
            f"resize, method {METHODS[resample]}",
            size[::-1],
        ),
        Image.Image.transpose: lambda method, **_: (f"flip of axis {1 - method}", ()),
        Image.Image.transform: lambda data, resample, fillcolor, **_: _warp(
            data, METHODS[resample], fillcolor
        ),
        Image.Image.point: lambda lut, **_: _table(lut),
        ImageOps.expand: lambda border, **_: ("pad", border),
        ImageOps.autocontrast: lambda **_: ("autocontrast", ()),
        ImageOps.equalize: lambda **_: ("equalize", ()),
        ImageEnhance.Color.enhance: lambda self, factor, **_: (
            f"blend, base {BASES[type(self).__name__]}",
            (factor,),
        ),
        _functional_pil.adjust_hue: lambda hue_factor, **_: ("hue", (hue_factor,)),
        _functional_pil.to_grayscale: lambda **_: ("grey", ()),
        functional.gaussian_blur: blur,
        _misc._gaussian_blur_image_pil: blur,
        functional.erase: erase,
        _augment.erase_image: erase,
        random_erasing._get_pixels: timm_erase,
    }
    return {inspect.unwrap(function).__code__: event for function, event in functions.items()}


def from_library(transform, image, count):
    watched, draws = _watched(), []
    inside = None  # the frame of a watched function, whose own calls do not count

    def watch(frame, happening, _):
        nonlocal inside
        if inside is None and happening == "call" and frame.f_code in watched:
            inside = frame
            if event := watched[frame.f_code](**frame.f_locals, caller=frame.f_back):
                draws[-1].append(event)
        elif frame is inside and happening == "return":
            inside = None

    sys.setprofile(watch)
    try:
        for _ in range(count):
            draws.append([])
            transform(image)
    finally:
        sys.setprofile(None)
    return draws


class Summary:
    """In how many draws each thing happened, and the values of each number."""

    def __init__(self, draws):
        self.count = len(draws)
        self.happened = collections.Counter()
        self.values = collections.defaultdict(list)
        for events in draws:
            kinds = [kind for kind, _ in events]
            self.happened.update({len(kinds), *kinds, *itertools.combinations(kinds, 2)})
            numbers = [((kind, i), x) for kind, xs in events for i, x in enumerate(xs)]
            for name, value in numbers:
                self.values[name].append(value)
            # Numbers that were drawn together instead of apart show in their differences.
            for (a, x), (b, y) in itertools.combinations(numbers, 2):
                self.values[a, "less", b].append(x - y)


def kolmogorov(a, b):
    """The statistic for two samples. Values that differ as float32 does from float64 are equal."""
    a, b = np.sort(a), np.sort(b)

    def excess(these, those):
        near = np.searchsorted(those, these + 1e-4, "right") / len(those)
        return (np.searchsorted(these, these, "right") / len(these) - near).max()

    return max(excess(a, b), excess(b, a)) * math.sqrt(len(a) * len(b) / (len(a) + len(b)))


def differences(ours, theirs):
    """Whatever chance does not explain, between the summaries of equally many draws."""
    assert ours.count == theirs.count
    found = []
    for name in ours.happened | theirs.happened:
        a, b = ours.happened[name], theirs.happened[name]
        if abs(a - b) > MOST_DEVIATIONS * math.sqrt((a + b) * (1 - (a + b) / 2 / ours.count)):
            found.append(f"{name}: {a} times, and in the library {b}")
    for name in ours.values.keys() & theirs.values.keys():
        a, b = ours.values[name], theirs.values[name]
        if kolmogorov(a, b) > MOST_KOLMOGOROV:
            quartiles = [np.percentile(x, (0, 25, 50, 75, 100)).round(3) for x in (a, b)]
            found.append(f"{name}: quartiles {quartiles[0]}, and in the library {quartiles[1]}")
    return found
