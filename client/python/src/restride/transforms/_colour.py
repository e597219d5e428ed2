"""Transforms that change colours, and leave a mask alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from restride.transforms import _arguments as arguments
from restride.transforms._base import Picture, Transform, shuffled, sometimes
from restride.v1 import recipe_pb2 as pb

Jitter: TypeAlias = float | Sequence[float] | None


def _sometimes(p: float, **kind: Any) -> list[pb.Step]:
    return [sometimes(arguments.probability(p), pb.Step(**kind))]


@dataclass(eq=False, repr=False)
class ColorJitter(Transform):
    """Up to four changes in a shuffled order. Each is a range, or the most to stray either way."""

    brightness: Jitter = None
    contrast: Jitter = None
    saturation: Jitter = None
    hue: Jitter = None

    def _steps(self, picture: Picture) -> list[pb.Step]:
        steps = []
        for name in ("brightness", "contrast", "saturation", "hue"):
            neutral, low, high = (0, -0.5, 0.5) if name == "hue" else (1, 0, math.inf)
            value = getattr(self, name)
            if value is None:
                continue
            if arguments.is_number(value):
                most = arguments.number(name, value, 0, high)
                value = (max(neutral - most, low), neutral + most)
            bounds = arguments.interval(name, value, low, high)
            if not bounds.low == bounds.high == neutral:
                kind: dict[str, Any] = {name: arguments.uniform(bounds)}
                steps.append(pb.Step(**kind))
        return [shuffled(steps)] if steps else []


@dataclass(eq=False, repr=False)
class Grayscale(Transform):
    """Takes the colour out, and leaves 1 channel or 3 that are alike."""

    num_output_channels: int = 1

    def _steps(self, picture: Picture) -> list[pb.Step]:
        if self.num_output_channels not in (1, 3):
            raise ValueError(
                f"num_output_channels must be 1 or 3, not {self.num_output_channels!r}"
            )
        return [pb.Step(grey=pb.GreyStep(channels=int(self.num_output_channels)))]


@dataclass(eq=False, repr=False)
class RandomGrayscale(Transform):
    """Takes the colour out with probability `p`, and keeps the number of channels."""

    p: float = 0.1

    def _steps(self, picture: Picture) -> list[pb.Step]:
        return _sometimes(self.p, grey=pb.GreyStep())


@dataclass(eq=False, repr=False)
class RGB(Transform):
    """Repeats a single channel three times."""

    def _steps(self, picture: Picture) -> list[pb.Step]:
        return [pb.Step(rgb=pb.PlainStep())]


@dataclass(eq=False, repr=False)
class GaussianBlur(Transform):
    """Unlike other sizes, a `kernel_size` of two numbers is (width, height)."""

    kernel_size: int | Sequence[int]
    sigma: float | Sequence[float] = (0.1, 2.0)

    def _steps(self, picture: Picture) -> list[pb.Step]:
        turned = arguments.size(self.kernel_size, "kernel_size")
        if turned.height % 2 == 0 or turned.width % 2 == 0:
            raise ValueError(f"kernel_size must be odd, not {self.kernel_size!r}")
        sigmas = arguments.one_or_more("sigma", self.sigma, 1, 2)
        step = pb.BlurStep(
            size=pb.Size(height=turned.width, width=turned.height),
            sigma=arguments.uniform(arguments.positive_interval("sigma", (sigmas[0], sigmas[-1]))),
        )
        return [pb.Step(blur=step)]


@dataclass(eq=False, repr=False)
class RandomInvert(Transform):
    """255 less each value, with probability `p`."""

    p: float = 0.5

    def _steps(self, picture: Picture) -> list[pb.Step]:
        return _sometimes(self.p, invert=pb.PlainStep())


@dataclass(eq=False, repr=False)
class RandomPosterize(Transform):
    """Keeps the highest `bits` of each value, with probability `p`."""

    bits: int
    p: float = 0.5

    def _steps(self, picture: Picture) -> list[pb.Step]:
        bits = arguments.integer("bits", self.bits, 0, 8)
        return _sometimes(self.p, posterize=pb.Amount(constant=bits))


@dataclass(eq=False, repr=False)
class RandomSolarize(Transform):
    """Inverts the values from `threshold` up to 255, with probability `p`."""

    threshold: float
    p: float = 0.5

    def _steps(self, picture: Picture) -> list[pb.Step]:
        threshold = arguments.number("threshold", self.threshold)
        return _sometimes(self.p, solarize=pb.Amount(constant=threshold))


@dataclass(eq=False, repr=False)
class RandomAdjustSharpness(Transform):
    """With probability `p`, a factor below 1 smooths and one above sharpens."""

    sharpness_factor: float
    p: float = 0.5

    def _steps(self, picture: Picture) -> list[pb.Step]:
        factor = arguments.number("sharpness_factor", self.sharpness_factor, 0)
        return _sometimes(self.p, sharpness=pb.Amount(constant=factor))


@dataclass(eq=False, repr=False)
class RandomAutocontrast(Transform):
    """Stretches each channel to the whole range, with probability `p`."""

    p: float = 0.5

    def _steps(self, picture: Picture) -> list[pb.Step]:
        return _sometimes(self.p, autocontrast=pb.PlainStep())


@dataclass(eq=False, repr=False)
class RandomEqualize(Transform):
    """Flattens each channel's histogram, with probability `p`."""

    p: float = 0.5

    def _steps(self, picture: Picture) -> list[pb.Step]:
        return _sometimes(self.p, equalize=pb.PlainStep())


@dataclass(eq=False, repr=False)
class RandomErasing(Transform):
    """Covers a box with `value`, or for "random" with noise. `inplace` makes no difference."""

    p: float = 0.5
    scale: Sequence[float] = (0.02, 0.33)
    ratio: Sequence[float] = (0.3, 3.3)
    value: float | Sequence[float] | str = 0.0
    inplace: bool = False

    def _steps(self, picture: Picture) -> list[pb.Step]:
        step = pb.EraseStep(
            area=arguments.interval("scale", self.scale, 0, 1),
            ratio=arguments.positive_interval("ratio", self.ratio),
        )
        if not isinstance(self.value, str):
            values = arguments.one_or_more("value", self.value)
            step.fill.extend(arguments.fill(values, picture, "value"))
        elif self.value == "random":
            step.noise = pb.ERASE_NOISE_ELEMENT
        else:
            raise ValueError(f'value must be numbers or "random", not {self.value!r}')
        return _sometimes(self.p, erase=step)
