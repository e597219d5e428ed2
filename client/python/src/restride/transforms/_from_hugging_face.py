"""Hugging Face's image processors, and their `preprocessor_config.json`."""

import re
from collections.abc import Mapping
from typing import Any

from restride.transforms import _arguments as arguments
from restride.transforms._base import Steps, Transform, named_errors
from restride.transforms._colour import RGB
from restride.transforms._geometry import Resize
from restride.transforms._structure import Compose
from restride.transforms._values import Normalize, PILToTensor, ToDtype
from restride.v1 import recipe_pb2 as pb
from restride.v1.operations_pb2 import RescaleOp

_VIT: dict[str, Any] = {
    "do_convert_rgb": False,
    "do_resize": True,
    "size": 224,
    "default_to_square": True,
    "resample": "bilinear",
    "do_center_crop": False,
    "crop_size": 224,
    "do_rescale": True,
    "rescale_factor": 1 / 255,
    "do_normalize": True,
    "image_mean": 0.5,
    "image_std": 0.5,
}
_CUBIC = _VIT | {"resample": "bicubic"}
_CLIP = _CUBIC | {
    "do_convert_rgb": True,
    "default_to_square": False,
    "do_center_crop": True,
    "image_mean": (0.48145466, 0.4578275, 0.40821073),
    "image_std": (0.26862954, 0.26130258, 0.27577711),
}
# The processors that only resize, crop, rescale and normalise, with their defaults.
_DEFAULTS = {
    "Bit": _CLIP,
    "Blip": _CLIP | {"size": 384, "default_to_square": True, "do_center_crop": False},
    "CLIP": _CLIP,
    "ChineseCLIP": _CLIP,
    "ConvNext": _CUBIC | {"size": 384, "default_to_square": False, "crop_pct": 224 / 256},
    "DeiT": _CUBIC | {"size": 256, "do_center_crop": True},
    "MobileNetV1": _VIT | {"size": 256, "default_to_square": False, "do_center_crop": True},
    "Siglip": _CUBIC | {"do_convert_rgb": True, "size": (224, 224), "default_to_square": False},
    "ViT": _VIT,
}
_TYPE_KEYS = ("image_processor_type", "feature_extractor_type")
# These say who wrote the file, or where and how the processor works, and change no value.
_WITHOUT_EFFECT = {
    *_TYPE_KEYS,
    "processor_class",
    "_processor_class",
    "_valid_processor_keys",
    "device",
    "disable_grouping",
    "image_seq_length",
    "input_data_format",
    "return_tensors",
}
_ONLY_VALUE = {"data_format": "channels_first", "do_pad": False, "use_square_size": False}
_CONVNEXT_SQUASHES_FROM = 384


def convert(x: Any) -> Transform | None:
    """None if it is not an image processor."""
    if "ImageProcessor" not in type(x).__name__ and "FeatureExtractor" not in type(x).__name__:
        return None
    return from_settings(x.to_dict())


def from_settings(given: Mapping[str, Any]) -> Transform:
    named = next((given[key] for key in _TYPE_KEYS if given.get(key)), None)
    if named is None and not {"size", "image_mean"} <= given.keys():
        raise TypeError(
            "a dict must be a preprocessor_config.json, with an image_processor_type; for a "
            "recipe's own JSON, use from_json"
        )
    family = (
        "ViT"
        if named is None
        else re.sub("(ImageProcessor(Fast|Pil)?|FeatureExtractor)$", "", named)
    )
    if family not in _DEFAULTS:
        raise TypeError(f"{named} is not supported; the processors are {', '.join(_DEFAULTS)}")
    with named_errors(named or "preprocessor_config.json"):
        if named is None and given.get("do_center_crop") and arguments.is_number(given["size"]):
            # The oldest files name no type. Those that do not crop are ViT's.
            raise ValueError("size may be a square or a shorter side; add the image_processor_type")
        return Compose(_parts(_settings(given, _DEFAULTS[family])))


def _settings(given: Mapping[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    settings = dict(defaults)
    for key, value in given.items():
        if value is None or key in _WITHOUT_EFFECT:
            continue
        if key in defaults:
            settings[key] = value
        elif key not in _ONLY_VALUE or value != _ONLY_VALUE[key]:
            raise ValueError(f"{key}={value!r} is not supported")
    return settings


def _sides(name: str, value: Any, square: bool) -> list[int]:
    """The height and the width, or the shorter side alone."""
    if arguments.is_number(value):
        sides = [value, value] if square else [value]
    elif not isinstance(value, Mapping):
        sides = arguments.sequence(name, value, 2)
    else:
        keys = sorted(key for key, side in value.items() if side is not None)
        if keys not in (["height", "width"], ["shortest_edge"]):
            raise ValueError(f"{name} must have height and width, or shortest_edge, not {value!r}")
        sides = [value[key] for key in keys]
    return [arguments.integer(name, side, 1) for side in sides]


def _center_crop(sides: list[int]) -> Transform:
    crop = pb.CenterCropStep(size=arguments.size(sides), round_down=True)
    return Steps([pb.Step(center_crop=crop)], f"center crop to {sides}, rounded down")


def _resize(settings: dict[str, Any]) -> list[Transform]:
    sides = _sides("size", settings["size"], settings["default_to_square"])
    method = arguments.interpolation_name(settings["resample"])
    if "crop_pct" not in settings:
        return [Resize(sides, method)]
    if len(sides) != 1:
        raise ValueError(f"size must be a shortest_edge, not {settings['size']!r}")
    if sides[0] >= _CONVNEXT_SQUASHES_FROM:
        return [Resize(sides * 2, method)]
    share = arguments.number("crop_pct", settings["crop_pct"], 0.001)
    return [Resize(int(sides[0] / share), method), _center_crop(sides * 2)]


def _parts(settings: dict[str, Any]) -> list[Transform]:
    parts: list[Transform] = []
    if settings["do_convert_rgb"]:
        parts += [Steps([], "lay on white", on_white=True), RGB()]
    if settings["do_resize"]:
        parts += _resize(settings)
    if settings["do_center_crop"]:
        sides = _sides("crop_size", settings["crop_size"], square=True)
        parts.append(_center_crop(arguments.sequence("crop_size", sides, 2)))
    parts.append(PILToTensor())
    if settings["do_rescale"] or settings["do_normalize"]:
        parts.append(ToDtype("float32"))
    if settings["do_rescale"]:
        factor = arguments.number("rescale_factor", settings["rescale_factor"])
        parts.append(Steps([pb.Step(rescale=RescaleOp(scale=factor))], f"rescale by {factor:.6g}"))
    if settings["do_normalize"]:
        parts.append(Normalize(settings["image_mean"], settings["image_std"]))
    return parts
