"""torchvision's learnt and random policies, as groups of steps with drawn numbers."""

import enum
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from restride.transforms import _arguments as arguments
from restride.transforms._arguments import Fill, Interpolation
from restride.transforms._base import Picture, Transform, one_of, sometimes
from restride.transforms._learnt_policies import sub_policies
from restride.v1 import recipe_pb2 as pb


class AutoAugmentPolicy(enum.Enum):
    """The data set on which a policy was learnt."""

    IMAGENET = "imagenet"
    CIFAR10 = "cifar10"
    SVHN = "svhn"


# From the libraries' names to the contract's.
PLAIN = {"AutoContrast": "autocontrast", "Equalize": "equalize", "Invert": "invert"}
BLENDS = {
    "Brightness": "brightness",
    "Color": "saturation",
    "Contrast": "contrast",
    "Sharpness": "sharpness",
}
WARPS = {
    "ShearX": "shear_x",
    "ShearY": "shear_y",
    "TranslateX": "shift_x",
    "TranslateY": "shift_y",
    "Rotate": "degrees",
}
_DRAWN = ("Identity", *WARPS, *BLENDS, "Posterize", "Solarize", "AutoContrast", "Equalize")


def step_of(kind: str, value: Any) -> pb.Step:
    return pb.Step(**{kind: value})


def warp_of(field: str, amount: pb.Amount, **others: Any) -> pb.Step:
    """A warp with one argument. The policies shear about the top left corner."""
    center = pb.Point() if field.startswith("shear") else None
    others[field] = amount
    return pb.Step(affine=pb.AffineStep(center=center, **others))


@dataclass(frozen=True)
class _Strongest:
    """The magnitudes of the last bin."""

    shear: float
    shift: float
    shift_is_share: bool
    degrees: float
    blend: float
    bits_lost: int


_USUAL = _Strongest(0.3, 150 / 331, True, 30, 0.9, 4)
_WIDE = _Strongest(0.99, 32, False, 135, 0.99, 6)


def _spaced(first: float, last: float, count: int) -> list[float]:
    """`torch.linspace` to the bit, since a threshold may fall on either side of a whole number."""
    start, end = np.float32(first), np.float32(last)
    step = float((end - start) / np.float32(count - 1))
    return [
        float(
            np.float32(
                float(start) + step * i if i < count // 2 else float(end) - step * (count - 1 - i)
            )
        )
        for i in range(count)
    ]


class _Policy(Transform):
    interpolation: Interpolation
    fill: Fill

    _strongest: ClassVar[_Strongest] = _USUAL
    # torchvision's first version spaces thresholds from 255, and its second scales them afterwards.
    _thresholds_from: ClassVar[int] = 1

    def _magnitudes(self, name: str, bins: int) -> list[float]:
        most = self._strongest
        if name == "Posterize":
            return [8 - round(i * most.bits_lost / (bins - 1)) for i in range(bins)]
        if name == "Solarize":
            top = self._thresholds_from
            return [value * (255 / top) for value in _spaced(top, 0, bins)]
        if name.startswith("Translate"):
            if most.shift_is_share:
                return [most.shift * i / (bins - 1) for i in range(bins)]
            return [int(pixels) for pixels in _spaced(0, most.shift, bins)]
        last = most.blend if name in BLENDS else most.degrees if name == "Rotate" else most.shear
        return _spaced(0, last, bins)

    def _operation(self, name: str, bins: int, level: int | None, picture: Picture) -> pb.Step:
        """At the magnitude of bin `level`, or for None of any."""
        if name == "Identity":
            return pb.Step(group=pb.GroupStep())
        if name in PLAIN:
            return step_of(PLAIN[name], pb.PlainStep())
        magnitudes = self._magnitudes(name, bins)
        if level is None:
            amount = pb.Amount(one_of=pb.Values(values=magnitudes))
        else:
            amount = pb.Amount(constant=magnitudes[level])
        if name in ("Posterize", "Solarize"):
            return step_of(name.lower(), amount)
        amount.either_sign = True
        if name in BLENDS:
            amount.offset = 1
            return step_of(BLENDS[name], amount)
        step = warp_of(
            WARPS[name], amount, **arguments.warping(self.interpolation, self.fill, picture)
        )
        if name.startswith("Translate") and self._strongest.shift_is_share:
            step.affine.shift_unit = pb.SHIFT_UNIT_SIDE_TRUNCATED
        return step


def _bins(value: int) -> int:
    return arguments.integer("num_magnitude_bins", value, 2, 1024)


@dataclass(eq=False, repr=False)
class RandAugment(_Policy):
    """Draws `num_ops` times from 14 operations, each at the same `magnitude`."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: Interpolation = "nearest"
    fill: Fill = None

    def _steps(self, picture: Picture) -> list[pb.Step]:
        draws = arguments.integer("num_ops", self.num_ops, 0)
        bins = _bins(self.num_magnitude_bins)
        level = arguments.integer("magnitude", self.magnitude, 0, bins - 1)
        steps = [self._operation(name, bins, level, picture) for name in _DRAWN]
        return [pb.Step(group=pb.GroupStep(steps=steps, draws=draws))]


@dataclass(eq=False, repr=False)
class TrivialAugmentWide(_Policy):
    """Draws one of 14 operations, and its magnitude."""

    num_magnitude_bins: int = 31
    interpolation: Interpolation = "nearest"
    fill: Fill = None

    _strongest = _WIDE

    def _steps(self, picture: Picture) -> list[pb.Step]:
        bins = _bins(self.num_magnitude_bins)
        return [one_of([self._operation(name, bins, None, picture) for name in _DRAWN])]


@dataclass(eq=False, repr=False)
class AutoAugment(_Policy):
    """Draws one of a policy's 25 pairs of operations."""

    policy: enum.Enum = AutoAugmentPolicy.IMAGENET
    interpolation: Interpolation = "nearest"
    fill: Fill = None

    def _steps(self, picture: Picture) -> list[pb.Step]:
        pairs = []
        for pair in sub_policies(
            AutoAugmentPolicy(getattr(self.policy, "value", self.policy)).value
        ):
            steps = [
                sometimes(chance, self._operation(name, 10, level, picture))
                for name, chance, level in pair
            ]
            pairs.append(pb.Step(group=pb.GroupStep(steps=steps)))
        return [one_of(pairs)]
