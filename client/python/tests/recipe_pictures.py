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


def encoded(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def png(image):
    return encoded(image, "PNG")


@functools.cache
def transparent_files():
    """Each way in which a file has transparency. The first has every value with every alpha."""
    value, alpha = np.indices((256, 256), np.uint8)
    rgba = Image.fromarray(np.dstack([value, ~value, value ^ alpha, alpha]))
    rgb, grey = rgba.convert("RGB"), Image.fromarray(value)
    palette = rgb.quantize(100)
    frames = {"save_all": True, "append_images": [rgba.rotate(90)], "lossless": True}
    return {
        "PNG": png(rgba),
        "PNG, grey with alpha": png(rgba.convert("LA")),
        "PNG, one colour": encoded(rgb, "PNG", transparency=rgb.getpixel((3, 5))),
        "PNG, one grey": encoded(grey, "PNG", transparency=0),
        "PNG, one bit": encoded(grey.convert("1"), "PNG", transparency=0),
        "PNG, one index": encoded(palette, "PNG", transparency=0),
        "PNG, palette with alpha": encoded(palette, "PNG", transparency=bytes(range(0, 240, 3))),
        "WebP": encoded(rgba, "WEBP"),
        "WebP, lossless": encoded(rgba, "WEBP", lossless=True),
        "WebP, animated": encoded(rgba, "WEBP", **frames),
        "GIF": encoded(palette, "GIF", transparency=7),
        "GIF, grey": encoded(grey, "GIF", transparency=7, optimize=False),
    }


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
