"""Resize and centre crop, against Pillow and PyTorch."""

import random

import numpy as np
import pytest
from PIL import Image

from restride.v1 import service_pb2 as pb
from tests.support import chains, pictures, stock
from tests.support.processes import MIB

FILTERS = {"linear": Image.BILINEAR, "cubic": Image.BICUBIC, "lanczos": Image.LANCZOS}


def resize(size, method="linear", **fields):
    return {"resize": {"size": size, "method": f"RESIZE_METHOD_{method.upper()}", **fields}}


def random_case(rng, dtype):
    """An array, some of its axes, and new extents for those."""
    extents = [1, 1, 2, 3, 4, 7, 16, 33, 100]
    shape = [rng.choice(extents) for _ in range(rng.randint(1, 3))]
    if dtype.kind == "f":
        x = np.random.default_rng(rng.getrandbits(32)).normal(0, 100, shape).astype(dtype)
    else:
        x = np.random.default_rng(rng.getrandbits(32)).integers(0, 1 << 16, shape).astype(dtype)
    axes = rng.sample(range(x.ndim), rng.randint(1, x.ndim))
    return x, axes, [rng.choice(extents) for _ in axes]


def by_axes(x, axes, size, resize_rows):
    """The reference: a library is called once for each axis, the last first, on a matrix."""
    for axis, extent in sorted(zip(axes, size, strict=True), reverse=True):
        moved = np.moveaxis(x, axis, -1)
        rows = resize_rows(np.ascontiguousarray(moved.reshape(-1, moved.shape[-1])), extent)
        x = np.moveaxis(rows.reshape(*moved.shape[:-1], extent), -1, axis)
    return x


def by_pillow(x, axes, size, method):
    def resize_rows(rows, extent):
        return np.asarray(Image.fromarray(rows).resize((extent, len(rows)), FILTERS[method]))

    return by_axes(x, axes, size, resize_rows)


def assert_close(actual, expected, x, method):
    assert (actual.dtype, actual.shape) == (x.dtype, expected.shape)
    bound = 1e-5 * np.abs(x).max() if x.dtype.kind == "f" else 2 if method == "cubic" else 1
    assert np.abs(actual.astype(float) - expected).max() <= bound


@pytest.mark.parametrize("method", FILTERS)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_antialiased_resizes_agree_with_pillow(stub, method, dtype):
    rng = random.Random(method + dtype)
    for _ in range(150):
        x, axes, size = random_case(rng, np.dtype(dtype))
        actual = stock.to_array(stock.transform(stub, x, resize(size, method, axes=axes)))
        expected = by_pillow(x, axes, size, method)
        assert_close(actual, expected, x, method)
        assert dtype != "uint8" or np.array_equal(actual, expected)


def test_lanczos_has_pillow_s_bits_for_pictures_of_common_sizes(stub):
    rng = np.random.default_rng(0)
    for _ in range(40):
        x = rng.integers(0, 256, (3, rng.integers(8, 4000), 3), np.uint8)
        width = int(rng.choice([96, 224, 384, rng.integers(30, 1000)]))
        actual = stock.to_array(stock.transform(stub, x, resize([3, width], "lanczos")))
        stock.assert_same(actual, np.asarray(Image.fromarray(x).resize((width, 3), Image.LANCZOS)))


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float64"])
def test_lanczos_of_other_dtypes_is_that_of_pillow_s_floats(stub, dtype):
    rng = random.Random(dtype)
    for _ in range(50):
        x, axes, size = random_case(rng, np.dtype(dtype))
        expected = by_pillow(x.astype("float32"), axes[:1], size[:1], "lanczos")
        if dtype != "float64":
            expected = expected.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
        operation = resize(size[:1], "lanczos", axes=axes[:1])
        assert_close(stock.to_array(stock.transform(stub, x, operation)), expected, x, "lanczos")


def test_lanczos_without_antialiasing_is_not_widened(stub):
    x = np.random.default_rng(0).integers(0, 256, 30, np.uint8)
    for size, expected in [(77, by_pillow(x, [0], [77], "lanczos")), (10, x[1::3])]:
        operation = resize([size], "lanczos", antialias=False)
        stock.assert_same(stock.to_array(stock.transform(stub, x, operation)), expected)


@pytest.mark.torch
@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("method", ["linear", "cubic"])
@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int16", "float32", "float64"])
def test_resizes_agree_with_pytorch(stub, method, dtype, antialias):
    import torch

    def resize_rows(rows, extent):
        picture = torch.from_numpy(rows.astype(float))[None, None]
        size, mode = (len(rows), extent), f"bi{method}"
        rows = torch.nn.functional.interpolate(picture, size, mode=mode, antialias=antialias)
        rows = rows[0, 0].numpy()
        limits = None if dtype.startswith("float") else np.iinfo(dtype)
        return rows.round().clip(limits.min, limits.max) if limits else rows

    rng = random.Random(method + dtype)
    for _ in range(100):
        x, axes, size = random_case(rng, np.dtype(dtype))
        operation = resize(size, method, axes=axes, antialias=antialias)
        actual = stock.to_array(stock.transform(stub, x, operation))
        assert_close(actual, by_axes(x, axes, size, resize_rows), x, method)


@pytest.mark.parametrize("dtype", stock.DTYPES.values(), ids=str)
def test_nearest_takes_every_dtype(stub, dtype):
    x = chains.random_array(random.Random(0), dtype, [7, 30, 3])
    actual = stock.to_array(stock.transform(stub, x, resize([20, 4], "nearest")))
    stock.assert_same(actual, pictures.nearest(x, [20, 4]))


@pytest.mark.parametrize(
    ("shape", "size"),
    [((3_000_000,), [700_001]), ((900, 1100, 3), [1000, 333]), ((30, 400, 500), [41, 200, 510])],
    ids=["sound", "picture", "volume"],
)
def test_large_inputs_have_the_same_bits_by_any_way_and_any_range(stub, data_root, shape, size):
    rng = random.Random(0)
    x = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    np.save(data_root / "large.npy", x)
    operation = resize(size, "cubic")
    expected = by_pillow(x, range(len(size)), size, "cubic")
    whole = stock.to_array(stock.transform(stub, x, operation))
    assert_close(whole, expected, x, "cubic")
    for call in [
        lambda **fields: stock.transform(stub, {"path": "large.npy"}, operation, **fields),
        lambda **fields: stock.upload(stub, x, operation, overlap=True, **fields),
    ]:
        stock.assert_same(stock.to_array(call()), whole)
        for _ in range(3):
            begin, end = sorted(rng.randint(0, whole.nbytes) for _ in range(2))
            _, part = stock.collect(call(range={"offset": begin, "length": end - begin}))
            assert part == whole.tobytes()[begin:end]


@pytest.mark.parametrize("method", ["nearest", "cubic"])
@pytest.mark.parametrize(("shape", "size"), [([2**32], [2**31]), ([4096, 512, 512], [3000] * 3)])
def test_memory_follows_the_tile(stub, shape, size, method):
    spec = {"dtype": "DTYPE_INT16", "shape": shape}
    request = pb.ExplainRequest(spec=spec, operations=[resize(size, method)], overlap=True)
    assert stub.Explain(request).memory_bytes < 64 * MIB


def test_the_shorter_side_and_the_centre_are_torchvision_s(stub):
    for height, width in [(37, 53), (53, 37), (20, 20), (9, 100), (30, 31), (32, 33)]:
        x = np.random.default_rng(0).integers(1, 256, (height, width, 3), np.uint8)
        short, long = sorted([height, width])
        size = [25, int(25 * long / short)][:: 1 if height <= width else -1]
        actual = stock.to_array(stock.transform(stub, x, {"resize": {"shorter": 25}}))
        stock.assert_same(actual, by_pillow(x, [0, 1], size, "linear"))

        missing = [max(30 - n, 0) for n in (height, width)]
        padded = np.pad(x, [*((n // 2, n - n // 2) for n in missing), (0, 0)])
        top, left = (round((n - 30) / 2) for n in padded.shape[:2])
        actual = stock.to_array(stock.transform(stub, x, {"center_crop": {"size": [30, 30]}}))
        stock.assert_same(actual, padded[top : top + 30, left : left + 30])


@pytest.mark.parametrize(
    ("shape", "size", "axes"),
    [
        ((3, 32, 32), [16, 16], "[1, 2]"),
        ((32, 32, 5), [16, 16], "[1, 2]"),
        ((2, 480), [160], "[1]"),
        ((1, 8, 8, 8), [4, 4, 4], "[1, 2, 3]"),
    ],
)
def test_axes_are_required_unless_the_last_looks_like_channels(stub, shape, size, axes):
    x = np.ones(shape, np.uint8)
    for kind in ["resize", "center_crop"]:
        with stock.refused("INVALID_ARGUMENT", kind, "channels", f"axes={axes}"):
            list(stock.transform(stub, x, {kind: {"size": size}}))
        named = {kind: {"size": size, "axes": range(len(size))}}
        assert stock.to_array(stock.transform(stub, x, named)).shape == (*size, shape[-1])
    if len(size) == 2:
        with stock.refused("INVALID_ARGUMENT", "channels"):
            list(stock.transform(stub, x, {"resize": {"shorter": 16}}))


@pytest.mark.parametrize(
    ("shape", "size"), [((3, 32, 4), [16, 16]), ((32, 32), [16, 16]), ((100, 80), [50])]
)
def test_pictures_and_frames_of_features_need_no_axes(stub, shape, size):
    result = stock.to_array(stock.transform(stub, np.ones(shape, np.uint8), resize(size)))
    assert result.shape == (*size, *shape[len(size) :])


@pytest.mark.parametrize(("method", "least", "most"), [("linear", 1, 1), ("cubic", 5, 25)])
def test_pillow_starts_a_tall_picture_with_its_height(stub, method, least, most):
    x = np.random.default_rng(0).integers(0, 256, (600, 200, 3), np.uint8)
    pillow = np.asarray(Image.fromarray(x).resize((224, 224), FILTERS[method]))
    at_once = stock.to_array(stock.transform(stub, x, resize([224, 224], method)))
    stock.assert_same(at_once, by_pillow(x, [0, 1], [224, 224], method))
    assert least <= np.abs(at_once.astype(int) - pillow).max() <= most
    in_turn = [resize([224], method, axes=[axis]) for axis in (0, 1)]
    stock.assert_same(stock.to_array(stock.transform(stub, x, *in_turn)), pillow)


def test_a_tie_in_nearest_goes_to_the_later_element(stub):
    x = np.arange(8, dtype=np.uint8)
    assert stock.to_array(stock.transform(stub, x, resize([4], "nearest"))).tolist() == [1, 3, 5, 7]


def test_alpha_is_not_premultiplied(stub):
    x = np.array([[[200, 0, 0, 0], [0, 0, 200, 255]]], np.uint8)  # unseen red, and blue
    assert stock.to_array(stock.transform(stub, x, resize([1, 1]))).tolist() == [
        [[100, 0, 100, 128]]
    ]
    assert Image.fromarray(x).resize((1, 1), Image.BILINEAR).getpixel((0, 0))[0] == 0


def test_a_cubic_of_integers_is_saturated_between_its_axes(stub):
    x = np.random.default_rng(0).integers(0, 256, (60, 60), np.uint8)
    operation = resize([100, 100], "cubic", antialias=False)
    integers = stock.to_array(stock.transform(stub, x, operation))

    def in_floats(x, *operations):
        floats = stock.to_array(stock.transform(stub, x.astype(float), *operations))
        return floats.round().clip(0, 255)

    assert 10 < np.abs(integers - in_floats(x, operation)).max() < 40
    across, down = (resize([100], "cubic", antialias=False, axes=[axis]) for axis in (1, 0))
    assert np.abs(integers - in_floats(in_floats(x, across), down)).max() <= 2


@pytest.mark.parametrize(
    ("operation", "words"),
    [
        (resize([2, 2]), ["resize", "axes=[1, 2]"]),
        ({"center_crop": {"size": [2, 2]}}, ["center_crop", "axes=[1, 2]"]),
        (resize([2, 0], axes=[1, 2]), ["[2, 0]", "1 or more"]),
        (resize([2], axes=[1, 2]), ["axes has 2 items"]),
        (resize([2], axes=[0]), ["axis 0", "empty"]),
        (resize([2], axes=[1]), ["int32"]),
        (resize([2], shorter=2), ["either size or shorter"]),
        (resize([], shorter=0, axes=[1, 2]), ["shorter is 0"]),
    ],
)
def test_bad_resizes(stub, operation, words):
    with stock.refused("INVALID_ARGUMENT", *words):
        list(stock.transform(stub, np.ones((0, 4, 4, 3), np.int32), operation))
