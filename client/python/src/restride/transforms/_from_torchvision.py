"""torchvision's transforms of both versions, and the presets of its weights."""

import dataclasses
from typing import Any

from restride import _dtypes
from restride.transforms import _colour, _geometry, _policies, _structure, _values
from restride.transforms._arguments import interpolation_name
from restride.transforms._base import Transform
from restride.transforms._learnt_policies import sub_policies

# Both versions keep each argument as an attribute of its name.
_ALIKE: dict[str, type[Transform]] = {
    kind.__name__: kind
    for module in (_colour, _geometry, _policies, _structure, _values)
    for kind in vars(module).values()
    if isinstance(kind, type) and issubclass(kind, Transform) and dataclasses.is_dataclass(kind)
    if not kind.__name__.startswith("_")
}


class RandAugmentV1(_policies.RandAugment):
    _thresholds_from = 255


class TrivialAugmentWideV1(_policies.TrivialAugmentWide):
    _thresholds_from = 255


class AutoAugmentV1(_policies.AutoAugment):
    _thresholds_from = 255


_FIRST_VERSION: dict[str, type[Transform]] = _ALIKE | {
    "RandAugment": RandAugmentV1,
    "TrivialAugmentWide": TrivialAugmentWideV1,
    "AutoAugment": AutoAugmentV1,
}


def convert(x: Any) -> Transform | None:
    """None if its class is not supported."""
    module, name = type(x).__module__, type(x).__name__
    if module.startswith("torchvision.transforms.v2."):
        return _second_version(x, name)
    if module in ("torchvision.transforms.transforms", "torchvision.transforms.autoaugment"):
        return _first_version(x, name)
    if module == "torchvision.transforms._presets":
        return _preset(x, name)
    if module.startswith("torch.nn.") and name in ("Sequential", "Identity"):
        return _composed(list(x.children()) if name == "Identity" else list(x))
    return None


def _composed(parts: list[Any]) -> Transform:
    return _structure.Compose(parts) if parts else _structure.Identity()


def _alike(x: Any, kind: Any, **changed: Any) -> Transform | None:
    if kind is None:
        return None
    given = {field.name: getattr(x, field.name) for field in dataclasses.fields(kind)} | changed
    # Neither library's enums stay, so that the recipe unpickles without it.
    if "interpolation" in given:
        given["interpolation"] = interpolation_name(given["interpolation"])
    if "policy" in given:
        given["policy"] = _policies.AutoAugmentPolicy(x.policy.value)
        table = x.policies if hasattr(x, "policies") else x._policies
        if [tuple(pair) for pair in table] != sub_policies(x.policy.value):
            raise ValueError("AutoAugment: its policies have been changed, which is not supported")
    recipe: Transform = kind(**given)
    return recipe


def _first_version(x: Any, name: str) -> Transform | None:
    if name == "Compose":
        return _composed(list(x.transforms))
    if name == "ConvertImageDtype":
        return _values.ConvertImageDtype(_dtypes.canonical(x.dtype))
    if name == "RandomCrop" and x.padding and x.pad_if_needed and x.padding_mode != "constant":
        # It pads twice, so the second reflection is of the first.
        pad = _geometry.Pad(x.padding, x.fill, x.padding_mode)
        return _composed([pad, _alike(x, _geometry.RandomCrop, padding=None)])
    return _alike(x, _FIRST_VERSION.get(name))


def _second_version(x: Any, name: str) -> Transform | None:
    if name == "ConvertImageDtype":
        return _values.ToDtype(x.dtype, scale=True)
    if name == "RandomCrop" and x.padding:
        left, right, top, bottom = x.padding
        return _alike(x, _geometry.RandomCrop, padding=(left, top, right, bottom))
    if name == "RandomErasing" and x.value is None:
        return _alike(x, _colour.RandomErasing, value="random")
    return _alike(x, _ALIKE.get(name))


def _preset(x: Any, name: str) -> Transform | None:
    if name == "ObjectDetection":
        return _values.ToTensor()
    if name not in ("ImageClassification", "SemanticSegmentation"):
        return None
    parts: list[Transform] = []
    if x.resize_size is not None:
        method = interpolation_name(x.interpolation)
        parts.append(_geometry.Resize(x.resize_size, method, antialias=x.antialias))
    if name == "ImageClassification":
        parts.append(_geometry.CenterCrop(x.crop_size))
    return _composed([*parts, _values.ToTensor(), _values.Normalize(x.mean, x.std)])
