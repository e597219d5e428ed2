"""Single augmentations of one picture, planned and run, beside Pillow, torchvision and OpenCV."""

import functools
import math
import statistics
from collections.abc import Callable
from typing import NamedTuple

import cv2
import numpy as np
import torch
from PIL import Image, ImageEnhance, ImageOps
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as transforms

from tests.bench import native, timing
from tests.bench.jobs import use_threads

SIDE = 224
DEGREES, FACTOR, HUE_SHIFT, SIGMA = 20, 1.4, 0.1, 1.5
CALLS_IN_A_TURN = 8  # one is so short that it would mostly measure what the last contender evicted
# OpenCV's arithmetic is not Pillow's, so this only shows that a peer does the same job.
PEERS_MEAN_ERROR = 3


class Augmentation(NamedTuple):
    """Each peer is a list of ways. Pillow gives the right answer, or else torchvision."""

    operation: dict
    pillow: list[Callable]  # of an image
    torchvision: list[Callable]  # of a tensor with its channels first
    opencv: list[Callable]  # of an array, and one to write to
    tolerance: int = 0
    stray_share: float = 0  # of the pixels, which may differ by more


def picture():
    """Smooth with some grain, like a photograph. Noise would spoil branch prediction."""
    rng = np.random.default_rng(0)
    coarse = Image.fromarray(rng.integers(30, 226, (7, 7, 3), np.uint8))
    smooth = np.asarray(coarse.resize((SIDE, SIDE), Image.BICUBIC))
    return (smooth + rng.normal(0, 3, (SIDE, SIDE, 1))).clip(0, 255).astype(np.uint8)


def warp(method, pillow, opencv, torchvision=None):
    cos, sin = math.cos(math.radians(DEGREES)), math.sin(math.radians(DEGREES))
    turn = np.array([[cos, -sin], [sin, cos]])  # from (x, y) in the output to the input

    def about(centre, matrix):
        return np.c_[matrix, centre - matrix @ [centre, centre]]

    for_pillow, for_opencv = about(SIDE / 2, turn).ravel().tolist(), about((SIDE - 1) / 2, turn)
    fields = {"matrix": about(SIDE / 2, turn.T).ravel().tolist(), "truncate": True}
    flags = opencv | cv2.WARP_INVERSE_MAP
    return Augmentation(
        {"warp": {**fields, "method": f"RESIZE_METHOD_{method}"}},
        [lambda image: image.transform(image.size, Image.AFFINE, for_pillow, pillow)],
        [lambda x: transforms.rotate(x, DEGREES, torchvision)] if torchvision else [],
        [lambda x, out: cv2.warpAffine(x, for_opencv, (SIDE, SIDE), out, flags)],
        tolerance=1,
        stray_share=0.001,
    )


def table():
    entries = [value if value < 128 else 255 - value for value in range(256)]
    for_pillow, for_opencv = entries * 3, np.uint8(entries)
    return Augmentation(
        {"lookup": {"table": bytes(entries)}},
        [lambda image: image.point(for_pillow)],
        [lambda x: transforms.solarize(x, 128)],
        [lambda x, out: cv2.LUT(x, for_opencv, out)],
    )


def blend(base, enhancer, torchvision, opencv, tolerance=0):
    return Augmentation(
        {"blend": {"base": f"BLEND_BASE_{base}", "factor": FACTOR}},
        [lambda image: enhancer(image).enhance(FACTOR)],
        [lambda x: torchvision(x, FACTOR)],
        opencv,
        tolerance,
    )


def contrast():
    levels = np.arange(256, dtype=np.uint8)

    def stretch(values, x, out=None):
        mean = cv2.mean(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY))[0]
        return cv2.addWeighted(values, FACTOR, values, 0, mean * (1 - FACTOR), out)

    ways = [lambda x, out: stretch(x, x, out), lambda x, out: cv2.LUT(x, stretch(levels, x), out)]
    return blend("MEAN", ImageEnhance.Contrast, transforms.adjust_contrast, ways)


def saturation():
    matrix = np.float32(FACTOR * np.eye(3) + (1 - FACTOR) * np.array([0.299, 0.587, 0.114]))

    def from_grey(x, out):
        grey = cv2.cvtColor(cv2.cvtColor(x, cv2.COLOR_RGB2GRAY), cv2.COLOR_GRAY2RGB, out)
        return cv2.addWeighted(x, FACTOR, grey, 1 - FACTOR, 0, out)

    ways = [from_grey, lambda x, out: cv2.transform(x, matrix, out)]
    return blend("GREY", ImageEnhance.Color, transforms.adjust_saturation, ways)


def sharpness():
    middle = np.pad([[1.0]], 1)
    kernel = np.float32(FACTOR * middle + (1 - FACTOR) * (1 + 4 * middle) / 13)
    ways = [lambda x, out: cv2.filter2D(x, -1, kernel, out)]
    return blend("SMOOTH", ImageEnhance.Sharpness, transforms.adjust_sharpness, ways, tolerance=1)


def hue():
    steps = np.zeros((SIDE, SIDE, 3), np.uint8)
    steps[..., 0] = int(HUE_SHIFT * 255)

    def by_opencv(x, out):
        hsv = cv2.cvtColor(x, cv2.COLOR_RGB2HSV_FULL, out)
        hsv += steps  # which wraps, and is quicker than a table or a strided sum
        return cv2.cvtColor(hsv, cv2.COLOR_HSV2RGB_FULL, out)

    ways = [lambda x: transforms.adjust_hue(x, HUE_SHIFT)]
    return Augmentation({"shift_hue": {"shift": HUE_SHIFT}}, ways, ways, [by_opencv], tolerance=1)


def equalize():
    return Augmentation(
        {"equalize": {}},
        [ImageOps.equalize],
        [transforms.equalize],
        [lambda x, out: cv2.merge([cv2.equalizeHist(plane) for plane in cv2.split(x)], out)],
    )


def blur():
    taps = cv2.getGaussianKernel(9, SIGMA, cv2.CV_32F)
    return Augmentation(
        {"blur": {"sigma": [SIGMA], "radius": [4]}},
        [],
        [lambda x: transforms.gaussian_blur(x, [9, 9], [SIGMA, SIGMA])],
        [
            lambda x, out: cv2.GaussianBlur(x, (9, 9), SIGMA, out),
            lambda x, out: cv2.sepFilter2D(x, -1, taps, taps, out),
        ],
        tolerance=1,
    )


CASES = {
    "warp_nearest": warp("NEAREST", Image.NEAREST, cv2.INTER_NEAREST, InterpolationMode.NEAREST),
    "warp_linear": warp("LINEAR", Image.BILINEAR, cv2.INTER_LINEAR, InterpolationMode.BILINEAR),
    "warp_cubic": warp("CUBIC", Image.BICUBIC, cv2.INTER_CUBIC),
    "table": table(),
    "contrast": contrast(),
    "saturation": saturation(),
    "hue": hue(),
    "sharpness": sharpness(),
    "equalize": equalize(),
    "blur": blur(),
}


def peers_of(case, x):
    interleaved = torch.from_numpy(x).permute(2, 0, 1)
    inputs = {
        "pillow": [(Image.fromarray(x),)],
        "torchvision": [(interleaved.contiguous(),), (interleaved,)],
        "opencv": [(x, np.empty_like(x))],
    }
    return {
        f"{peer}/{number}.{layout}": functools.partial(way, *arguments)
        for peer, layouts in inputs.items()
        for number, way in enumerate(getattr(case, peer))
        for layout, arguments in enumerate(layouts)
    }


def as_array(result):
    return np.asarray(result.permute(1, 2, 0) if torch.is_tensor(result) else result).astype(int)


def repeat(run):
    for _ in range(CALLS_IN_A_TURN):
        run()


def measure(name, threads, seconds):
    use_threads(threads)
    case, x = CASES[name], picture()
    out = np.empty_like(x)
    ours, peers = native.kernel(x, [case.operation], out, threads), peers_of(case, x)
    expected = as_array(next(iter(peers.values()))())
    ours()
    if (np.abs(out - expected).max(axis=2) > case.tolerance).mean() > case.stray_share:
        raise AssertionError("restride gave the wrong answer")
    for who, run in peers.items():
        if np.abs(as_array(run()) - expected).mean() > PEERS_MEAN_ERROR:
            raise AssertionError(f"{who} gave the wrong answer")
    turns = {
        who: functools.partial(repeat, run) for who, run in {"restride": ours, **peers}.items()
    }
    found = timing.median_seconds(turns, seconds)
    return {who: time / CALLS_IN_A_TURN for who, time in found.items()}


def show_mean(results):
    timed = {result["case"]: result["seconds"] for result in results if result["case"] in CASES}
    speeds = {
        name: min(time for who, time in seconds.items() if who != "restride") / seconds["restride"]
        for name, seconds in timed.items()
    }
    if speeds:
        slowest = min(speeds, key=speeds.get)
        print(
            f"geometric mean of {len(speeds)} augmentations: "
            f"{statistics.geometric_mean(speeds.values()):.2f} times the fastest peer's speed, "
            f"least for {slowest} with {speeds[slowest]:.2f}"
        )
