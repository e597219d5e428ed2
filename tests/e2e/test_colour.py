"""Tables, grey, blends and hue, against Pillow. All of them must agree exactly."""

import io
import math
import os
import random

import numpy as np
import pytest
from PIL import Image, ImageEnhance, ImageOps

from restride.v1 import service_pb2 as pb
from tests.support import pictures, stock, zarr_stores
from tests.support.processes import MIB

TRIALS = int(os.environ.get("RESTRIDE_COLOUR_TRIALS", "60"))
ENHANCERS = {
    "black": ImageEnhance.Brightness,
    "mean": ImageEnhance.Contrast,
    "grey": ImageEnhance.Color,
    "smooth": ImageEnhance.Sharpness,
}


def by_pillow(function):
    def on_array(x):
        image = Image.fromarray(np.ascontiguousarray(x[..., 0] if x.shape[2] == 1 else x))
        return np.atleast_3d(function(image))

    return on_array


# Each of these gives an operation, and what it does to an array.


def lookup(table):
    """`table` has a row for each channel, or one for all."""
    return {"lookup": {"table": table.tobytes()}}, by_pillow(
        lambda image: image.point(np.resize(table, len(image.getbands()) * 256).tolist())
    )


def grey(channels):
    return {"grey": {"channels": channels}}, by_pillow(
        lambda image: image.convert("L").convert("RGB" if channels == 3 else "L")
    )


def blend(base, factor):
    return {"blend": {"base": f"BLEND_BASE_{base.upper()}", "factor": factor}}, by_pillow(
        lambda image: ENHANCERS[base](image).enhance(factor)
    )


def shift_hue(shift):
    def turn(image):
        hue, *rest = image.convert("HSV").split()
        hue = hue.point(lambda value: (value + int(shift * 255)) % 256)
        return Image.merge("HSV", [hue, *rest]).convert("RGB")

    return {"shift_hue": {"shift": shift}}, by_pillow(
        lambda image: image if image.mode == "L" else turn(image)
    )


def noise(rng, shape):
    return np.frombuffer(rng.randbytes(math.prod(shape)), np.uint8).reshape(shape)


def some_factor(rng):
    return rng.choice([0, 1, 0.1, 0.5, 1.9, -1, 254.5, -300, 1e6, *[rng.uniform(-1, 3)] * 9])


MAKERS = {
    "lookup": lambda rng, x: lookup(noise(rng, [rng.choice([1, x.shape[2]]), 256])),
    "autocontrast": lambda rng, x: ({"autocontrast": {}}, by_pillow(ImageOps.autocontrast)),
    "equalize": lambda rng, x: ({"equalize": {}}, by_pillow(ImageOps.equalize)),
    "grey": lambda rng, x: grey(rng.choice([0, 1, 3])),
    "brightness": lambda rng, x: blend("black", some_factor(rng)),
    "contrast": lambda rng, x: blend("mean", some_factor(rng)),
    "saturation": lambda rng, x: blend("grey", some_factor(rng)),
    "sharpness": lambda rng, x: blend("smooth", some_factor(rng)),
    "hue": lambda rng, x: shift_hue(rng.choice([0, 0.5, -0.5, *[rng.uniform(-0.5, 0.5)] * 5])),
}
every_kind = pytest.mark.parametrize("kind", MAKERS)


def some_move(rng, x):
    """A crop, flip or transpose, or a choice of channels."""
    spans = [sorted(rng.sample(range(extent + 1), 2)) for extent in x.shape[:2]]
    box = [slice(*span, rng.choice([1, 1, 1, 2, 7])) for span in spans]
    ranges = [{"begin": side.start, "end": side.stop, "step": side.step} for side in box]
    axis = rng.randrange(3)
    return rng.choice(
        [
            *[({"slice": {"bounds": {"ranges": ranges}}}, lambda x: x[tuple(box)])] * 2,
            ({"reverse": {"axes": [axis]}}, lambda x: np.flip(x, axis)),
            ({"swap_axes": {"first": 0, "second": 1}}, lambda x: x.swapaxes(0, 1)),
            ({"slice": {"expression": "..., -1:"}}, lambda x: x[..., -1:]),
        ]
    )


def some_picture(rng, shape=None):
    """Each channel has a range of its own, which may be one value, and leans to its low end."""
    extents = [1, 2, 3, 4, 17, 23, 64, 67, 150]
    shape = shape or (rng.choice(extents), rng.choice(extents), rng.choice([1, 3, 3]))
    spans = np.array([rng.choice([1, 2, 30, 200, 256]) for _ in range(shape[2])], np.uint16)
    lows = [rng.randint(0, 256 - int(span)) for span in spans]
    leaning = np.minimum(noise(rng, shape), noise(rng, shape))
    return (leaning * spans // 256 + lows).astype(np.uint8)


def chain(rng, x, makers):
    """The operations, and their result."""
    operations = []
    for maker in makers:
        operation, function = maker(rng, x)
        operations.append(operation)
        x = function(x)
    return operations, x


def run(stub, x, *operations):
    return stock.to_array(stock.transform(stub, x, *operations))


@every_kind
def test_each_agrees_with_pillow(stub, kind):
    rng = random.Random(kind)
    for _ in range(TRIALS):
        x = some_picture(rng)
        operations, expected = chain(rng, x, [MAKERS[kind]])
        stock.assert_same(run(stub, x, *operations), expected)


def test_chains_with_moves_agree_with_pillow(stub):
    rng = random.Random(0)
    for _ in range(5 * TRIALS):
        x = some_picture(rng)
        makers = rng.choices([*MAKERS.values(), *[some_move] * 4], k=rng.randint(2, 6))
        operations, expected = chain(rng, x, makers)
        stock.assert_same(run(stub, x, *operations), expected)


def test_every_colour_agrees_with_pillow(stub, data_root):
    colours = np.arange(1 << 24, dtype="<u4").view(np.uint8).reshape(4096, 4096, 4)[..., :3]
    np.save(data_root / "colours.npy", colours)
    for operation, function in [shift_hue(-0.09), grey(1), blend("grey", 1.3)]:
        stock.assert_same(run(stub, {"path": "colours.npy"}, operation), function(colours))


@pytest.mark.torch
def test_a_shift_of_hue_is_torchvision_s(stub):
    from torchvision.transforms.v2.functional import adjust_hue

    x = noise(random.Random(0), [40, 40, 3])
    for shift in [-0.5, -0.1, -0.003, 0, 0.003, 0.004, 0.2, 0.5]:
        expected = np.asarray(adjust_hue(Image.fromarray(x), shift))
        stock.assert_same(run(stub, x, {"shift_hue": {"shift": shift}}), expected)


def test_autocontrast_rounds_as_pillow_for_every_range(stub):
    rng = random.Random(0)
    for spans in np.arange(1, 256).reshape(-1, 3):
        lows = [rng.randint(0, 255 - span) for span in spans]
        x = (np.minimum.outer(np.arange(256), spans) + lows).astype(np.uint8)[None]
        stock.assert_same(run(stub, x, {"autocontrast": {}}), by_pillow(ImageOps.autocontrast)(x))


def test_a_mean_halfway_between_two_levels_is_rounded_up(stub):
    operation, function = blend("mean", 0)
    x = np.array([[[10], [11]]], np.uint8)
    assert run(stub, x, operation).tolist() == function(x).tolist() == [[[11], [11]]]


@pytest.fixture(scope="session")
def large(data_root):
    """A picture of several tiles, in a plain file, in chunks and as a PNG."""
    x = some_picture(random.Random(3), (700, 1100, 3))
    x[:200] //= 2  # so that no tile has the histogram of the whole
    np.save(data_root / "colour.npy", x)
    zarr_stores.create(data_root / "colour.zarr", x, chunks=(128, 300, 2))
    Image.fromarray(x).save(data_root / "colour.png", compress_level=0)
    return x


@every_kind
def test_large_pictures_have_the_same_bits_by_any_way_and_any_range(stub, large, kind):
    rng = random.Random(kind)
    for makers in [[MAKERS[kind]], [some_move, MAKERS[kind]], [MAKERS[kind], some_move]]:
        operations, expected = chain(rng, large, makers)
        begin, end = sorted(rng.randint(0, expected.nbytes) for _ in range(2))
        for fields, wanted in [
            ({}, expected.tobytes()),
            ({"range": {"offset": begin, "length": end - begin}}, expected.tobytes()[begin:end]),
        ]:
            for path in ["colour.npy", "colour.zarr", "colour.png"]:
                replies = stock.transform(stub, {"path": path}, *operations, **fields)
                same = stock.collect(replies)[1] == wanted
                assert same, (path, operations, fields)
            replies = stock.upload(stub, large, *operations, overlap=True, **fields)
            same = stock.collect(replies)[1] == wanted
            assert same, (operations, fields)


@every_kind
def test_a_crop_of_the_result_of_a_jpeg_is_that_of_the_whole(stub, data_root, kind):
    data = pictures.jpeg(np.random.default_rng(0), 90, 120, exif=pictures.exif(6))
    (data_root / "colour.jpg").write_bytes(data)
    x = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    operations, expected = chain(random.Random(0), x, [MAKERS[kind]])
    crop = {"slice": {"expression": "32:48, 16:64"}}
    stock.assert_same(run(stub, {"path": "colour.jpg"}, *operations, crop), expected[32:48, 16:64])


@pytest.mark.parametrize(
    "shape", [(), (1,), (300,), (5, 2), (70, 4), (2, 30, 40, 3), (3, 700), (0, 3), (3, 0)], ids=str
)
def test_a_lookup_takes_any_shape(stub, shape):
    rng = random.Random(0)
    x, channels = noise(rng, shape), shape[-1] if shape else 1
    one, each = noise(rng, [256]), noise(rng, [channels, 256])
    stock.assert_same(run(stub, x, {"lookup": {"table": one.tobytes()}}), one[x])
    expected = each[np.arange(channels), one[x]].reshape(shape)
    both = [{"lookup": {"table": table.tobytes()}} for table in (one, each)]
    stock.assert_same(run(stub, x, *both), expected)
    if shape:
        stock.assert_same(
            run(stub, x, *both, {"slice": {"expression": "..., 1:"}}), expected[..., 1:]
        )


@every_kind
@pytest.mark.parametrize("shape", [(0, 5, 3), (5, 0, 1), (0, 0, 3)], ids=str)
def test_an_empty_picture_stays_empty(stub, kind, shape):
    x = np.empty(shape, np.uint8)
    operation, _ = MAKERS[kind](random.Random(0), x)
    channels = (operation["grey"]["channels"] or 1) if kind == "grey" else shape[2]
    assert run(stub, x, operation).shape == (*shape[:2], channels)


def test_a_factor_beyond_float32_saturates(stub):
    x = np.array([[[0], [1], [2]]], np.uint8)
    assert run(stub, x, blend("mean", 1e300)[0]).ravel().tolist() == [0, 1, 255]


@every_kind
def test_memory_follows_the_tile(stub, kind):
    operation, _ = MAKERS[kind](random.Random(0), np.empty((1, 1, 3)))
    for shape in [[50_000, 50_000, 3], [3, 1 << 30, 3]]:
        spec = {"dtype": "DTYPE_UINT8", "shape": [1, 1, 3]}
        operations = [{"broadcast": {"shape": shape}}, operation]
        request = pb.ExplainRequest(spec=spec, operations=operations)
        assert stub.Explain(request).memory_bytes < 64 * MIB


@pytest.mark.parametrize("kind", [kind for kind in MAKERS if kind != "lookup"])
def test_what_is_no_picture_is_refused_with_advice(stub, kind):
    operation, _ = MAKERS[kind](random.Random(0), None)
    for shape, dtype, words in [
        ((8, 8, 3), "float32", ["float32", "before the cast"]),
        ((8, 8), "uint8", ["[8, 8]", "a last axis"]),
        ((3, 8, 8), "uint8", ["[3, 8, 8]", "transpose"]),
        ((2, 8, 8, 3), "uint8", ["each picture"]),
        ((8, 8, 4), "uint8", ["[8, 8, 4]"]),
        ((), "uint8", []),
    ]:
        with stock.refused("INVALID_ARGUMENT", *operation, "uint8", "1 or 3 channels", *words):
            run(stub, np.zeros(shape, dtype), operation)


@pytest.mark.parametrize(
    ("operation", "words"),
    [
        ({"lookup": {}}, "table has 0 entries"),
        ({"lookup": {"table": bytes(512)}}, "256 for each of its 3 channels"),
        ({"lookup": {"table": bytes(769)}}, "table has 769 entries"),
        ({"grey": {"channels": 2}}, "channels is 2; it must be 1 or 3"),
        ({"grey": {"channels": -1}}, "channels is -1"),
        ({"blend": {"factor": 1}}, "black, mean, grey or smooth"),
        ({"blend": {"base": 257, "factor": 1}}, "257"),
        (blend("grey", math.inf)[0], "factor is inf; it must be finite"),
        (blend("black", math.nan)[0], "factor is nan"),
        (shift_hue(-0.6)[0], "shift is -0.6; it must be from -0.5 to 0.5"),
        (shift_hue(math.nan)[0], "shift is nan"),
    ],
)
def test_bad_arguments_are_named(stub, operation, words):
    with stock.refused("INVALID_ARGUMENT", words):
        run(stub, np.zeros((4, 4, 3), np.uint8), operation)


def test_a_lookup_needs_bytes(stub):
    with stock.refused("INVALID_ARGUMENT", "lookup", "needs uint8", "int8"):
        run(stub, np.zeros(4, np.int8), {"lookup": {"table": bytes(256)}})
