"""What timm's `create_transform` puts in a Compose, beside torchvision's own transforms."""

import math
from collections.abc import Callable
from typing import Any

from restride.transforms import _arguments as arguments
from restride.transforms._base import (
    Picture,
    Steps,
    Transform,
    as_one,
    named_errors,
    one_of,
    sometimes,
)
from restride.transforms._geometry import CenterCrop, Pad, RandomResizedCrop
from restride.transforms._policies import BLENDS, PLAIN, WARPS, step_of, warp_of
from restride.transforms._structure import Compose, RandomChoice
from restride.transforms._values import PILToTensor, ToDtype, ToTensor
from restride.v1 import recipe_pb2 as pb

_FULL_LEVEL = 10


def convert(x: Any) -> Transform | None:
    """None if its class is not supported."""
    name = type(x).__name__
    if not type(x).__module__.startswith("timm.data.") or name not in _CLASSES:
        return None
    with named_errors(f"timm's {name}"):
        return _CLASSES[name](x)


def _each(choice: Any) -> list[Any]:
    return list(choice) if isinstance(choice, list | tuple) else [choice]


def _resized_crop(x: Any) -> Transform:
    crops = [
        RandomResizedCrop(
            x.size,
            tuple(sorted(x.scale)),
            tuple(sorted(x.ratio)),
            arguments.interpolation_name(method),
        )
        for method in _each(x.interpolation)
    ]
    return crops[0] if len(crops) == 1 else RandomChoice(crops)


def _center_crop(x: Any) -> Transform:
    if x.padding_mode != "constant" or any(_each(x.fill)):
        raise ValueError(
            f"it pads only with zeros, not fill={x.fill}, padding_mode={x.padding_mode!r}"
        )
    return CenterCrop(x.size)


def _erasing(x: Any) -> Transform:
    # `num_splits` is for whole batches, and timm too takes no notice of it for one picture.
    low, high = sorted(map(math.exp, x.log_aspect_ratio))
    step = pb.EraseStep(
        area=arguments.interval("the area", sorted((x.min_area, x.max_area)), 0),
        ratio=pb.Interval(low=low, high=high),
        count=pb.Amount(one_of=pb.Values(values=range(x.min_count, x.max_count + 1))),
    )
    if x.per_pixel or x.rand_color:
        step.noise = pb.ERASE_NOISE_ELEMENT if x.per_pixel else pb.ERASE_NOISE_CHANNEL
    chance = arguments.number("probability", x.probability, 0, 1)
    return Steps([sometimes(chance, pb.Step(erase=step))], "timm's RandomErasing")


def _amount(op: Any, full: float, most: float = math.inf, **others: Any) -> pb.Amount:
    """A number in proportion to the operation's level, which is `full` at level 10.

    It is limited to `most` before its sign.
    """

    def scaled(level: float) -> float:
        return level / _FULL_LEVEL * full

    def limited(level: float) -> float:
        highest = op.magnitude_max or _FULL_LEVEL
        return math.copysign(min(abs(scaled(max(0, min(level, highest)))), most), full)

    if op.magnitude_std <= 0:
        return pb.Amount(constant=limited(op.magnitude), **others)
    low, high = sorted((0, limited(math.inf)))
    amount = pb.Amount(min=low, max=high, **others)
    if op.magnitude_std == math.inf:
        amount.uniform.low, amount.uniform.high = sorted((0, scaled(op.magnitude)))
    else:
        amount.normal.mean, amount.normal.stddev = (
            scaled(op.magnitude),
            abs(scaled(op.magnitude_std)),
        )
    return amount


# The step, and the arguments of `_amount`: at level 10, at most, and the offset.
_TABLES = {
    "Posterize": ("posterize", 4, 8, 0),
    "PosterizeIncreasing": ("posterize", -4, 4, 4),
    "PosterizeOriginal": ("posterize", 4, 4, 4),
    "Solarize": ("solarize", 256, 256, 0),
    "SolarizeIncreasing": ("solarize", -256, 256, 256),
    "SolarizeAdd": ("solarize_add", 110, 128, 0),
}


def _warp(op: Any) -> pb.Step:
    unit = pb.SHIFT_UNIT_UNSPECIFIED
    if op.name.endswith("Rel"):
        full, unit = op.hparams.get("translate_pct", 0.45), pb.SHIFT_UNIT_SIDE
    elif op.name.startswith("Translate"):
        full = op.hparams["translate_const"]
    else:
        full = 30 if op.name == "Rotate" else 0.3
    field, amount = WARPS[op.name.removesuffix("Rel")], _amount(op, full, either_sign=True)
    ways = [
        arguments.warping(m, op.kwargs["fillcolor"], Picture())
        for m in _each(op.kwargs["resample"])
    ]
    return one_of([warp_of(field, amount, shift_unit=unit, **way) for way in ways])


def _certain(op: Any) -> pb.Step:
    name = op.name
    if name in PLAIN:
        return step_of(PLAIN[name], pb.PlainStep())
    if name in _TABLES:
        kind, full, most, offset = _TABLES[name]
        return step_of(kind, _amount(op, full, most, whole=True, offset=offset))
    if name in BLENDS:
        return step_of(BLENDS[name], _amount(op, 1.8, offset=0.1))
    if name.removesuffix("Increasing") in BLENDS:
        # The factor is at least 0.1, so the two signs have limits of their own.
        amounts = _amount(op, 0.9, offset=1), _amount(op, -0.9, 0.9, offset=1)
        return one_of([step_of(BLENDS[name.removesuffix("Increasing")], a) for a in amounts])
    if name == "Desaturate":
        return pb.Step(saturation=_amount(op, -0.5, 0.5, offset=0.5))
    if name.removesuffix("Rel") in WARPS:
        return _warp(op)
    raise ValueError(f"the operation {name} is not supported")


def _operation(op: Any) -> pb.Step:
    if (type(op).__module__, type(op).__name__) != ("timm.data.auto_augment", "AugmentOp"):
        raise TypeError(f"the operation {op!r} is not one of timm's own")
    for function in (op.aug_fn, op.level_fn):
        if function and getattr(function, "func", function).__module__ != type(op).__module__:
            raise TypeError(f"the operation {op.name} has a function that is not one of timm's own")
    return sometimes(min(arguments.number("prob", op.prob, 0), 1), _certain(op))


def _rand_augment(x: Any) -> Transform:
    group = pb.GroupStep(steps=map(_operation, x.ops), draws=x.num_layers)
    if x.choice_weights is not None:
        group.weights.extend(map(float, x.choice_weights))
        group.distinct = True
    return Steps([pb.Step(group=group)], "timm's RandAugment")


def _auto_augment(x: Any) -> Transform:
    choices = [as_one([_operation(op) for op in sub_policy]) for sub_policy in x.policy]
    return Steps([one_of(choices)], "timm's AutoAugment")


_CLASSES: dict[str, Callable[[Any], Transform]] = {
    "AugmentOp": lambda x: Steps([_operation(x)], f"timm's {x.name}"),
    "AutoAugment": _auto_augment,
    "CenterCropOrPad": _center_crop,
    "MaybePILToTensor": lambda x: PILToTensor(),
    "MaybeToTensor": lambda x: ToTensor(),
    "RandAugment": _rand_augment,
    "RandomErasing": _erasing,
    "RandomResizedCropAndInterpolation": _resized_crop,
    "ToNumpy": lambda x: PILToTensor(),
    "ToTensor": lambda x: Compose([PILToTensor(), ToDtype(x.dtype)]),
    "TrimBorder": lambda x: Pad(-x.border_size),
}
