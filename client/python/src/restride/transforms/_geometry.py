"""Transforms that move pixels, and with them a mask's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from restride.transforms import _arguments as arguments
from restride.transforms._arguments import Fill, Interpolation
from restride.transforms._base import Picture, Transform, sometimes
from restride.v1 import operations_pb2
from restride.v1 import recipe_pb2 as pb

_PAD_MODES = {
    "constant": operations_pb2.PAD_MODE_CONSTANT,
    "edge": operations_pb2.PAD_MODE_EDGE,
    "reflect": operations_pb2.PAD_MODE_REFLECT,
    "symmetric": operations_pb2.PAD_MODE_SYMMETRIC,
}


@dataclass(eq=False, repr=False)
class Resize(Transform):
    """To `(height, width)`, or to a shorter side of `size` and a longer of at most `max_size`."""

    size: int | Sequence[int] | None
    interpolation: Interpolation = "bilinear"
    max_size: int | None = None
    antialias: bool | None = True

    def _steps(self, picture: Picture) -> list[pb.Step]:
        step = pb.ResizeStep(**arguments.resampling(self.interpolation, self.antialias, picture))
        sides = [] if self.size is None else arguments.one_or_more("size", self.size, 1, 2)
        if len(sides) == 2:
            if self.max_size is not None:
                raise ValueError(f"max_size needs size to be one side or None, not {self.size!r}")
            step.size.CopyFrom(arguments.size(sides))
        elif sides:
            step.shorter.constant = arguments.integer("size", sides[0], 1)
        elif self.max_size is None:
            raise ValueError("size may be None only with a max_size")
        if self.max_size is not None:
            step.longer = arguments.integer(
                "max_size", self.max_size, int(step.shorter.constant) + 1
            )
        return [pb.Step(resize=step)]


@dataclass(eq=False, repr=False)
class RandomResize(Transform):
    """To a shorter side from `min_size` up to, but not including, `max_size`."""

    min_size: int
    max_size: int
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = True

    def _steps(self, picture: Picture) -> list[pb.Step]:
        low = arguments.integer("min_size", self.min_size, 1)
        high = arguments.integer("max_size", self.max_size, low + 1)
        shorter = pb.Amount(uniform=pb.Interval(low=low, high=high), max=high - 1, whole=True)
        resampling = arguments.resampling(self.interpolation, self.antialias, picture)
        return [pb.Step(resize=pb.ResizeStep(shorter=shorter, **resampling))]


@dataclass(eq=False, repr=False)
class RandomShortestSize(Transform):
    """To a shorter side that is one of `min_size`, and a longer of at most `max_size`."""

    min_size: int | Sequence[int]
    max_size: int | None = None
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = True

    def _steps(self, picture: Picture) -> list[pb.Step]:
        step = pb.ResizeStep(**arguments.resampling(self.interpolation, self.antialias, picture))
        sides = arguments.one_or_more("min_size", self.min_size)
        if not sides:
            raise ValueError("min_size must not be empty")
        step.shorter.one_of.values.extend(arguments.integer("min_size", n, 1) for n in sides)
        if self.max_size is not None:
            step.longer = arguments.integer("max_size", self.max_size, 1)
        return [pb.Step(resize=step)]


@dataclass(eq=False, repr=False)
class CenterCrop(Transform):
    """Keeps the middle, with zeros around a picture that is too small."""

    size: int | Sequence[int]

    def _steps(self, picture: Picture) -> list[pb.Step]:
        return [pb.Step(center_crop=pb.CenterCropStep(size=arguments.size(self.size)))]


def _pad(padding: Any, fill: Fill, mode: str, picture: Picture) -> pb.PadStep:
    widths = arguments.one_or_more("padding", padding, 1, 2, 4)
    left, top, right, bottom = [arguments.integer("padding", n) for n in (widths * 4)[:4]]
    if mode not in _PAD_MODES:
        raise ValueError(f"padding_mode {mode!r} is not supported; use {', '.join(_PAD_MODES)}")
    step = pb.PadStep(top=top, bottom=bottom, left=left, right=right, mode=_PAD_MODES[mode])
    values = arguments.fill(fill, picture)
    if mode == "constant":
        step.fill.extend(values)
    return step


@dataclass(eq=False, repr=False)
class Pad(Transform):
    """`padding` is for all sides, for (left and right, top and bottom), or for each, left first."""

    padding: int | Sequence[int]
    fill: Fill = 0
    padding_mode: str = "constant"

    def _steps(self, picture: Picture) -> list[pb.Step]:
        return [pb.Step(pad=_pad(self.padding, self.fill, self.padding_mode, picture))]


@dataclass(eq=False, repr=False)
class RandomCrop(Transform):
    """Pads as `Pad` does, and keeps a box of `size` from anywhere."""

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: str = "constant"

    def _steps(self, picture: Picture) -> list[pb.Step]:
        step = pb.RandomCropStep(
            size=arguments.size(self.size), pad_if_needed=bool(self.pad_if_needed)
        )
        padding = 0 if self.padding is None else self.padding
        pad = _pad(padding, self.fill, self.padding_mode, picture)
        if self.pad_if_needed or any((pad.top, pad.bottom, pad.left, pad.right)):
            step.padding.CopyFrom(pad)
        return [pb.Step(random_crop=step)]


@dataclass(eq=False, repr=False)
class RandomResizedCrop(Transform):
    """Resizes a box with `scale` of the picture's area, and `ratio` of width to height."""

    size: int | Sequence[int]
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    interpolation: Interpolation = "bilinear"
    antialias: bool | None = True

    def _steps(self, picture: Picture) -> list[pb.Step]:
        step = pb.RandomResizedCropStep(
            size=arguments.size(self.size),
            area=arguments.interval("scale", self.scale, 0),
            ratio=arguments.positive_interval("ratio", self.ratio),
            **arguments.resampling(self.interpolation, self.antialias, picture),
        )
        return [pb.Step(random_resized_crop=step)]


@dataclass(eq=False, repr=False)
class RandomHorizontalFlip(Transform):
    """Left and right change places, with probability `p`."""

    p: float = 0.5

    def _steps(self, picture: Picture) -> list[pb.Step]:
        return [sometimes(arguments.probability(self.p), pb.Step(flip=pb.FlipStep()))]


@dataclass(eq=False, repr=False)
class RandomVerticalFlip(Transform):
    """Top and bottom change places, with probability `p`."""

    p: float = 0.5

    def _steps(self, picture: Picture) -> list[pb.Step]:
        flip = pb.Step(flip=pb.FlipStep(vertical=True))
        return [sometimes(arguments.probability(self.p), flip)]


def _angles(name: str, value: Any) -> pb.Interval:
    if arguments.is_number(value):
        most = arguments.number(name, value, 0)
        value = (0 - most, most)
    return arguments.interval(name, value)


def _center(value: Any) -> pb.Point | None:
    if value is None:
        return None
    x, y = (arguments.number("center", item) for item in arguments.sequence("center", value, 2))
    return pb.Point(x=x, y=y)


@dataclass(eq=False, repr=False)
class RandomRotation(Transform):
    """Turns counter-clockwise, about `center` as (x, y) or else about the middle."""

    degrees: float | Sequence[float]
    interpolation: Interpolation = "nearest"
    expand: bool = False
    center: Sequence[float] | None = None
    fill: Fill = 0

    def _steps(self, picture: Picture) -> list[pb.Step]:
        step = pb.AffineStep(
            degrees=arguments.uniform(_angles("degrees", self.degrees)),
            center=_center(self.center),
            expand=bool(self.expand),
            **arguments.warping(self.interpolation, self.fill, picture),
        )
        return [pb.Step(affine=step)]


@dataclass(eq=False, repr=False)
class RandomAffine(Transform):
    """Shears, scales, turns and shifts. Unlike `RandomRotation`, it turns clockwise."""

    degrees: float | Sequence[float]
    translate: Sequence[float] | None = None
    scale: Sequence[float] | None = None
    shear: float | Sequence[float] | None = None
    interpolation: Interpolation = "nearest"
    fill: Fill = 0
    center: Sequence[float] | None = None

    def _steps(self, picture: Picture) -> list[pb.Step]:
        clockwise = _angles("degrees", self.degrees)
        step = pb.AffineStep(
            degrees=arguments.uniform(pb.Interval(low=0 - clockwise.high, high=0 - clockwise.low)),
            center=_center(self.center),
            **arguments.warping(self.interpolation, self.fill, picture),
        )
        if self.translate is not None:
            step.shift_unit = pb.SHIFT_UNIT_SIDE_ROUNDED
            shares = arguments.sequence("translate", self.translate, 2)
            for shift, share in zip((step.shift_x, step.shift_y), shares, strict=True):
                most = arguments.number("translate", share, 0, 1)
                shift.CopyFrom(arguments.uniform(pb.Interval(low=0 - most, high=most)))
        if self.scale is not None:
            step.scale.CopyFrom(arguments.uniform(arguments.positive_interval("scale", self.scale)))
        if self.shear is not None:
            step.shear_in_degrees = True
            shear = arguments.one_or_more("shear", self.shear, 2, 4)
            along_x = self.shear if len(shear) == 1 else shear[:2]
            step.shear_x.CopyFrom(arguments.uniform(_angles("shear", along_x)))
            if len(shear) == 4:
                step.shear_y.CopyFrom(arguments.uniform(_angles("shear", shear[2:])))
        return [pb.Step(affine=step)]
