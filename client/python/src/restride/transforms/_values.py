"""Transforms that change the layout, the dtype or the scale of values."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from restride import _dtypes
from restride._dtypes import Dtype, DtypeLike
from restride.transforms import _arguments as arguments
from restride.transforms._base import Picture, Transform
from restride.v1.operations_pb2 import CastOp, RescaleOp
from restride.v1.recipe_pb2 import NormalizeStep, PlainStep, Step

_UINT8, _FLOAT32, _FLOAT64 = np.dtype("uint8"), np.dtype("float32"), np.dtype("float64")
_HALVES = (np.dtype("float16"), np.dtype(ml_dtypes.bfloat16))
_FLOATS = (*_HALVES, _FLOAT32, _FLOAT64)


def _cast(dtype: Dtype, picture: Picture) -> list[Step]:
    if picture.dtype is not None and picture.dtype == dtype:
        return []
    picture.dtype = dtype
    return [Step(cast=CastOp(dtype=_dtypes.to_wire(dtype)))]


def _channels_first(picture: Picture) -> list[Step]:
    if picture.holder != "pillow":
        return []
    picture.holder = "tensor"
    return [Step(channels_first=PlainStep())]


def _scaled(dtype: Dtype, picture: Picture, divide: bool) -> list[Step]:
    """A cast between the whole range of an integer dtype and 0 to 1.

    torchvision divides in some places and multiplies in others, which differ in the last bit.
    """
    picture.assumes_bytes = picture.dtype is None
    source = _UINT8 if picture.dtype is None else picture.dtype
    if source == dtype:
        return []
    if source in _FLOATS and dtype in _FLOATS:
        return _cast(dtype, picture)
    if source.kind in "iu" and dtype in _FLOATS:
        top = np.iinfo(source).max
        divided = Step(normalize=NormalizeStep(mean=[0], stddev=[top]))
        scaling = divided if divide else Step(rescale=RescaleOp(scale=1 / top))
        working = _FLOAT32 if dtype in _HALVES else dtype
        return [*_cast(working, picture), scaling, *_cast(dtype, picture)]
    if source in (_FLOAT32, _FLOAT64) and dtype.kind in "iu" and dtype.itemsize <= 2:
        just_below = np.iinfo(dtype).max + 1 - 1e-3
        return [Step(rescale=RescaleOp(scale=just_below)), *_cast(dtype, picture)]
    raise ValueError(f"scaling from {source} to dtype {dtype} is not supported")


@dataclass(eq=False, repr=False)
class PILToTensor(Transform):
    """Puts the channels first, and keeps the values."""

    def _steps(self, picture: Picture) -> list[Step]:
        return _channels_first(picture)


@dataclass(eq=False, repr=False)
class ToImage(Transform):
    """Puts the channels first, and keeps the values."""

    def _steps(self, picture: Picture) -> list[Step]:
        steps = _channels_first(picture)
        picture.holder = "image"
        return steps


@dataclass(eq=False, repr=False)
class ToPureTensor(Transform):
    """Changes only which entry of a dict from types later steps take."""

    def _steps(self, picture: Picture) -> list[Step]:
        if picture.holder == "image":
            picture.holder = "tensor"
        return []


@dataclass(eq=False, repr=False)
class ToTensor(Transform):
    """Puts the channels first, and turns bytes into float32 from 0 to 1."""

    def _steps(self, picture: Picture) -> list[Step]:
        steps = _channels_first(picture)
        if steps and (picture.dtype is None or picture.dtype == _UINT8):
            steps += _scaled(_FLOAT32, picture, divide=True)
        return steps


@dataclass(eq=False, repr=False)
class ToDtype(Transform):
    """Casts to a dtype of PyTorch or NumPy. With `scale`, 255 becomes 1.0, and back."""

    dtype: DtypeLike | Mapping[Any, DtypeLike]
    scale: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.dtype, Mapping):
            self.dtype = _dtypes.canonical(self.dtype)  # so that it unpickles without PyTorch

    def _steps(self, picture: Picture) -> list[Step]:
        chosen: Any = self.dtype
        if isinstance(chosen, Mapping):
            for_masks = arguments.entry(chosen, "torchvision.Mask", None)
            if for_masks is not None:
                raise ValueError(
                    f"dtype has {for_masks} for masks, which keep the dtype of their files; leave "
                    "that entry out, and cast the batch of masks"
                )
            chosen = arguments.entry_for_picture(chosen, picture, ...)
            if chosen is ... and not picture.trial:
                raise ValueError('dtype has no entry for the picture\'s type, and no "others"')
            if chosen is None or chosen is ...:
                return []
        if chosen is None:
            raise ValueError("dtype must be a dtype or a dict, not None")
        dtype = _dtypes.canonical(chosen)
        if self.scale and not picture.trial:
            return _scaled(dtype, picture, divide=False)
        return _cast(dtype, picture)


@dataclass(eq=False, repr=False)
class ConvertImageDtype(Transform):
    """That of torchvision's first version, which divides."""

    dtype: Dtype

    def _steps(self, picture: Picture) -> list[Step]:
        return [] if picture.trial else _scaled(self.dtype, picture, divide=True)


@dataclass(eq=False, repr=False)
class Normalize(Transform):
    """(x - mean) / std in each channel, for floats. `inplace` makes no difference."""

    mean: Sequence[float]
    std: Sequence[float]
    inplace: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        self.mean, self.std = _numbers("mean", self.mean), _numbers("std", self.std)

    def _steps(self, picture: Picture) -> list[Step]:
        mean, std = _numbers("mean", self.mean), _numbers("std", self.std)
        half = picture.dtype
        if half is None or half not in _HALVES:
            return [Step(normalize=NormalizeStep(mean=mean, stddev=std))]
        # PyTorch rounds the arguments, the difference and the quotient to the short dtype.
        mean, std = (np.array(values).astype(half).astype(float).tolist() for values in (mean, std))
        steps = []
        for part in NormalizeStep(mean=mean, stddev=[1]), NormalizeStep(mean=[0], stddev=std):
            steps += [*_cast(_FLOAT32, picture), Step(normalize=part), *_cast(half, picture)]
        return steps


def _numbers(name: str, values: Any) -> list[float]:
    return [arguments.number(name, item) for item in arguments.one_or_more(name, values)]
