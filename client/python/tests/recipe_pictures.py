"""What the tests of transforms share: pictures, comparisons and the other libraries."""

import functools
import io
import random

import numpy as np
from PIL import Image

from restride import transforms as T
from tests.support.processes import REPOSITORY

PHOTOS = sorted((REPOSITORY / "docs/photos").glob("*.jpg"))


@functools.cache
def _photo():
    return Image.open(PHOTOS[0]).copy()


def picture(height=45, width=62):
    """A photograph with noise, so that any shift shows, and with room to stretch its contrast."""
    photo = np.asarray(_photo().resize((width, height)))
    noise = np.random.default_rng(0).integers(10, 70, photo.shape)
    return Image.fromarray((photo * 0.7 + noise).astype(np.uint8))


def png(image):
    file = io.BytesIO()
    image.save(file, "PNG")
    return file.getvalue()


def as_array(result):
    """Pillow's grey pictures gain their axis of channels."""
    array = np.asarray(result)
    return array[..., None] if array.ndim == 2 else array


def assert_near(actual, expected, levels=0, strays=0.0):
    """`strays` is the share of the values that may be further apart than `levels`."""
    expected = as_array(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    apart = np.abs(actual.astype(float) - expected)
    assert (apart > levels).mean() <= strays, f"up to {apart.max()} apart"


def library_names():
    """For cases that are written as text, since PyTorch is absent when most tests are collected."""
    import timm
    import torch
    from torchvision import models, transforms, tv_tensors
    from torchvision.transforms import v2

    torch.set_num_threads(1)  # on tiny pictures, its threads only wait for each other
    modes = transforms.InterpolationMode.__members__
    normal = {"MEAN": (0.485, 0.456, 0.406), "STD": (0.229, 0.224, 0.225)}
    modules = {"timm": timm, "torch": torch, "models": models, "tv_tensors": tv_tensors}
    short = {"v1": transforms, "v2": v2, "T": T, "Image": Image}
    return {**modes, **normal, **modules, **short, "create": timm.data.create_transform}


def seed_libraries(seed):
    import torch

    random.seed(seed)
    np.random.seed(seed)
    torch.manual_seed(seed)
