"""Whole recipes against Pillow, through their traces. RESTRIDE_MAP_SEEDS runs more samples."""

import io
import json
import os

import numpy as np
import pytest
from PIL import Image

from restride import transforms as T
from restride.v1 import operations_pb2
from tests.support import pictures, stock, traces
from tests.support.processes import REPOSITORY
from tests.support.stock import assert_same

SEEDS = range(int(os.environ.get("RESTRIDE_MAP_SEEDS", 48)))
NORMALISE = [T.ToTensor(), T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])]


def photo(path, size):
    encoded = io.BytesIO()
    Image.open(path).resize(size).save(encoded, "JPEG", quality=90)
    return encoded.getvalue()


ORIGINALS = sorted(REPOSITORY.glob("docs/photos/*.jpg"))
PHOTOS = [photo(path, size) for path in ORIGINALS for size in [(167, 125), (90, 141)]]
SOURCES = [PHOTOS[seed % len(PHOTOS)] for seed in SEEDS]


@pytest.fixture(scope="module")
def stub(server):
    return stock.connect(server.address)


def rand_augment():
    """Like timm's rand-m9-mstd0.5-inc1, but with twice the draws, and each always applied."""

    def level(most, **fields):
        normal = {"mean": 0.9 * most, "stddev": 0.05 * abs(most)}
        return {"normal": normal, "min": min(0, most), "max": max(0, most), **fields}

    moves = {"degrees": 30, "shift_x": 0.45, "shift_y": 0.45, "shear_x": 0.3, "shear_y": 0.3}
    common = {
        "method": "RESIZE_METHOD_CUBIC",
        "fill": [124, 116, 104],
        "shift_unit": "SHIFT_UNIT_SIDE",
    }
    steps = [
        *({name: {}} for name in ("autocontrast", "equalize", "invert")),
        *(
            {name: level(0.9, either_sign=True, offset=1)}
            for name in ("brightness", "contrast", "saturation", "sharpness")
        ),
        *(
            {"affine": {name: level(most, either_sign=True), **common}}
            for name, most in moves.items()
        ),
        {"posterize": level(-4, whole=True, offset=4)},
        {"solarize": level(-256, whole=True, offset=256)},
        {"solarize_add": level(110)},
    ]
    return T.from_json(json.dumps({"steps": [{"group": {"steps": steps, "draws": 4}}]}))


def dino_crop(size, scale, *last):
    jitter = T.RandomApply([T.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8)
    crop = T.RandomResizedCrop(size, scale, interpolation=T.InterpolationMode.BICUBIC)
    blur = T.RandomApply([T.GaussianBlur(9)])
    return T.Compose([crop, T.RandomHorizontalFlip(), jitter, T.RandomGrayscale(0.2), blur, *last])


def segmentation():
    crop = T.RandomCrop(96, pad_if_needed=True, fill=(1, 2, 3))
    turn = T.RandomApply([T.RandomRotation(20, T.InterpolationMode.BILINEAR)])
    return T.Compose(
        [T.RandomResize(48, 192), T.RandomHorizontalFlip(), turn, crop, T.ColorJitter(0.3)]
    )


# Recipes, and operations that they must be seen to draw.
RECIPES = {
    "RandAugment": (
        lambda: [
            T.Compose(
                [
                    T.RandomResizedCrop(96, interpolation=T.InterpolationMode.BICUBIC),
                    rand_augment(),
                    *NORMALISE,
                ]
            )
        ],
        "slice resize warp lookup autocontrast equalize blend transpose cast normalize",
    ),
    "TrivialAugment": (
        lambda: [
            T.Compose(
                [
                    T.RandomResizedCrop(88),
                    T.RandomHorizontalFlip(),
                    T.TrivialAugmentWide(),
                    *NORMALISE,
                    T.RandomErasing(),
                ]
            )
        ],
        "reverse warp lookup blend erase",
    ),
    "DINO": (
        lambda: [dino_crop(64, (0.32, 1), T.RandomSolarize(128, 0.2)), dino_crop(32, (0.05, 0.32))],
        "reverse blend shift_hue grey blur lookup",
    ),
    "segmentation": (lambda: [segmentation()], "resize reverse warp pad slice"),
}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_agrees_with_pillow_step_by_step(client, stub, name):
    make, kinds = RECIPES[name]
    result, seen = client.map(make(), SOURCES, SEEDS, trace=True), set()
    for values, chains in zip(result.values, result.operations, strict=True):
        for source, value, operations in zip(SOURCES, values, chains, strict=True):
            x = pictures.expected(source)
            assert_same(traces.check_steps(stub, x, operations), value)
            assert_same(stock.to_array(stock.transform(stub, x, *operations)), value)
            seen |= {operation.WhichOneof("kind") for operation in operations}
    assert seen >= set(kinds.split())

    backwards = client.map(make(), SOURCES[::-3], SEEDS[::-3])
    for some, values in zip(backwards.values, result.values, strict=True):
        assert_same(some, values[::-3])


def as_for_a_mask(operation):
    """None for a change of value."""
    kind, changed = operation.WhichOneof("kind"), type(operation)()
    changed.CopyFrom(operation)
    if kind in ("resize", "warp"):
        getattr(changed, kind).method = operations_pb2.RESIZE_METHOD_NEAREST
    if kind in ("pad", "warp"):
        fill = changed.pad.channel_constants if kind == "pad" else changed.warp.fill
        del fill[:]
        fill.add(int_value=255)
    return changed if kind in ("slice", "reverse", "pad", "resize", "warp") else None


def test_a_mask_follows_its_picture(client):
    rng = np.random.default_rng(0)
    labels = [rng.integers(0, 21, pictures.expected(data).shape[:2], np.uint8) for data in SOURCES]
    result = client.map(segmentation(), SOURCES, SEEDS, map(pictures.mask, labels), trace=True)
    assert_same(result.values, client.map(segmentation(), SOURCES, SEEDS).values)
    assert 255 in result.masks
    for x, mask, operations in zip(labels, result.masks, result.operations, strict=True):
        x = x[..., None]
        for operation in filter(None, map(as_for_a_mask, operations)):
            x = traces.by_pillow(x, operation)
        is_warped = any(operation.HasField("warp") for operation in operations)
        assert (x[..., 0] != mask).mean() <= 0.001 * is_warped


BILINEAR = T.InterpolationMode.BILINEAR
GEOMETRY = {
    "resized crop": [
        T.RandomResizedCrop((70, 90), (0.6, 1)),
        T.RandomHorizontalFlip(),
        T.RandomVerticalFlip(),
    ],
    "pad and crop": [
        T.Resize(100),
        T.Pad((3, 9, 0, 4)),
        T.RandomCrop(90, 5),
        T.CenterCrop((99, 81)),
    ],
    "affine": [
        T.RandomAffine(90, (0.1, 0.1), (0.8, 1.3), (-15, 15, -9, 9), BILINEAR),
        T.CenterCrop(100),
    ],
    "expand": [T.RandomRotation(180, BILINEAR, expand=True), T.Resize((128, 128))],
    "channels first": [
        T.ToImage(),
        T.RandomRotation(40, BILINEAR, center=[50, 30]),
        T.RandomCrop(76),
    ],
}


@pytest.mark.parametrize("name", GEOMETRY)
def test_a_matrix_moves_a_point_to_where_it_lands(client, name):
    x, y = 52.3, 36.8
    rows, columns = np.mgrid[:80, :110] + 0.5
    spot = np.uint8(255 * np.exp(-((columns - x) ** 2 + (rows - y) ** 2) / 12)).reshape(80, 110, 1)
    result = client.map(
        T.Compose(GEOMETRY[name]), [client.tensor(spot)] * 16, range(16), trace=True
    )
    for value, matrix in zip(result.values, result.matrices, strict=True):
        weights = value.squeeze()
        rows, columns = np.indices(weights.shape) + 0.5
        landed = [np.average(columns, weights=weights), np.average(rows, weights=weights)]
        assert np.abs(matrix @ [x, y, 1] - landed).max() < 0.15
