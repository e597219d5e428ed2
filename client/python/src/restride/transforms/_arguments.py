"""torchvision's arguments as people write them, made fit for a step."""

import enum
import math
import numbers
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

from restride.transforms._base import Picture
from restride.v1 import operations_pb2
from restride.v1.recipe_pb2 import Amount, Interval, Size


class InterpolationMode(enum.Enum):
    """As torchvision's. No step takes `BOX` or `HAMMING`."""

    NEAREST = "nearest"
    NEAREST_EXACT = "nearest-exact"
    BILINEAR = "bilinear"
    BICUBIC = "bicubic"
    BOX = "box"
    HAMMING = "hamming"
    LANCZOS = "lanczos"


# Also torchvision's own enum, and Pillow's numbers.
Interpolation: TypeAlias = enum.Enum | str | int
Fill: TypeAlias = float | Sequence[float] | Mapping[Any, float | Sequence[float] | None] | None

_PILLOW_FILTERS = ("nearest", "lanczos", "bilinear", "bicubic", "box", "hamming")
_WARP_METHODS = {
    "nearest": operations_pb2.RESIZE_METHOD_NEAREST,
    "nearest-exact": operations_pb2.RESIZE_METHOD_NEAREST,
    "bilinear": operations_pb2.RESIZE_METHOD_LINEAR,
    "bicubic": operations_pb2.RESIZE_METHOD_CUBIC,
}
_RESIZE_METHODS = {**_WARP_METHODS, "lanczos": operations_pb2.RESIZE_METHOD_LANCZOS}
_HOLDERS = {"pillow": "PIL.Image", "tensor": "torch.Tensor", "image": "torchvision.Image"}


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else value


def is_number(value: Any) -> bool:
    return isinstance(_plain(value), numbers.Real)


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if not is_number(value):
        raise TypeError(f"{name} must be a number, not {value!r}")
    if not math.isfinite(value):
        raise ValueError(f"{name} must be finite, not {value!r}")
    if not low <= value <= high:
        allowed = f"{low} or more" if high == math.inf else f"from {low} to {high}"
        raise ValueError(f"{name} must be {allowed}, not {value!r}")
    return float(value)


def integer(name: str, value: Any, low: int = -(2**31), high: int = 2**31) -> int:
    if not number(name, value, low, high).is_integer():
        raise ValueError(f"{name} must be a whole number, not {value!r}")
    return int(value)


def probability(value: Any) -> float:
    return number("p", value, 0, 1)


def sequence(name: str, value: Any, *lengths: int) -> list[Any]:
    value = _plain(value)
    if not isinstance(value, Sequence) or isinstance(value, str | bytes):
        raise TypeError(f"{name} must be a sequence, not {value!r}")
    if lengths and len(value) not in lengths:
        raise ValueError(f"{name} must have {' or '.join(map(str, lengths))} items, not {value!r}")
    return list(value)


def one_or_more(name: str, value: Any, *lengths: int) -> list[Any]:
    return [value] if is_number(value) else sequence(name, value, *lengths)


def interval(name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> Interval:
    first, last = (number(name, item, low, high) for item in sequence(name, value, 2))
    if first > last:
        raise ValueError(f"{name} must be (lowest, highest), not {value!r}")
    return Interval(low=first, high=last)


def positive_interval(name: str, value: Any) -> Interval:
    bounds = interval(name, value)
    if bounds.low <= 0:
        raise ValueError(f"{name} must be above 0, not {value!r}")
    return bounds


def uniform(bounds: Interval) -> Amount:
    return Amount(constant=bounds.low) if bounds.low == bounds.high else Amount(uniform=bounds)


def size(value: Any, name: str = "size") -> Size:
    """One side, which may have a fraction as in torchvision, or the height and the width."""
    if is_number(value):
        value = int(number(name, value))
    sides = [integer(name, side, 1) for side in one_or_more(name, value, 1, 2)]
    return Size(height=sides[0], width=sides[-1])


def interpolation_name(value: Interpolation) -> str:
    name = value.value if isinstance(value, enum.Enum) else value
    if isinstance(name, int) and 0 <= name < len(_PILLOW_FILTERS):
        return _PILLOW_FILTERS[name]
    return str(name)


def _method(value: Interpolation, methods: dict[str, Any]) -> operations_pb2.ResizeMethod:
    name = interpolation_name(value)
    if name not in methods:
        raise ValueError(f"interpolation {name!r} is not supported; use {', '.join(methods)}")
    method: operations_pb2.ResizeMethod = methods[name]
    return method


def resampling(value: Interpolation, antialias: bool | None, picture: Picture) -> dict[str, Any]:
    """The `method` and `antialias` of a step that resizes."""
    fields: dict[str, Any] = {"method": _method(value, _RESIZE_METHODS)}
    name = interpolation_name(value)
    if picture.is_pillow:
        if antialias is False and not picture.trial and not name.startswith("nearest"):
            warnings.warn(
                "as in torchvision, antialias=False counts only after ToImage, PILToTensor or "
                "ToTensor; this resize comes before, and is antialiased",
                stacklevel=2,
            )
    elif name == "nearest":
        raise ValueError(
            "interpolation NEAREST on a tensor is shifted by half a pixel, which is not supported; "
            "use NEAREST_EXACT, or resize before ToImage or ToTensor"
        )
    elif not antialias:
        if name == "lanczos":
            raise ValueError("interpolation LANCZOS needs antialias=True")
        fields["antialias"] = False
    return fields


def warping(value: Interpolation, fill_value: Fill, picture: Picture) -> dict[str, Any]:
    """The `method` and `fill` of an affine step."""
    return {"method": _method(value, _WARP_METHODS), "fill": fill(fill_value, picture)}


def fill(value: Fill, picture: Picture, name: str = "fill") -> list[float]:
    if isinstance(value, Mapping):
        for_masks = entry(value, "torchvision.Mask", 255)
        if for_masks != 255:
            raise ValueError(
                f"{name} has {for_masks!r} for masks, which a recipe cannot hold; leave that entry "
                "out, and give it as mask_fill"
            )
        value = entry_for_picture(value, picture, None)
    if value is None:
        return []
    values = [number(name, item) for item in one_or_more(name, value)]
    if picture.has_integers and not all(item.is_integer() for item in values):
        picture.assumes_bytes = picture.dtype is None
        values = [float(int(item)) for item in values]
    return [] if values == [0] else values


def entry(by_type: Mapping[Any, Any], package_and_class: str, default: Any) -> Any:
    """From an argument that torchvision takes as a dict from the input's type."""
    for key, value in by_type.items():
        if isinstance(key, type):
            if f"{key.__module__.split('.')[0]}.{key.__name__}" == package_and_class:
                return value
        elif key != "others":
            raise TypeError(f'the keys of a dict must be types or "others", not {key!r}')
    return default


def entry_for_picture(by_type: Mapping[Any, Any], picture: Picture, default: Any) -> Any:
    return entry(by_type, _HOLDERS[picture.holder], by_type.get("others", default))
