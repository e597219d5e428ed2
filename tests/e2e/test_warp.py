"""Warp and blur, against Pillow, NumPy and torchvision."""

import math
import random

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from PIL import Image

from restride.v1 import service_pb2 as pb
from tests.support import chains, pictures, stock, zarr_stores
from tests.support.processes import MIB

FILTERS = {"nearest": Image.NEAREST, "linear": Image.BILINEAR, "cubic": Image.BICUBIC}
IDENTITY = [1, 0, 0, 0, 1, 0]


def warp(matrix, method="linear", fill=(), **fields):
    fields |= {"method": f"RESIZE_METHOD_{method.upper()}", "truncate": True}
    fill = [{"int_value": value} for value in fill]
    return {"warp": {"matrix": np.ravel(matrix).tolist(), "fill": fill, **fields}}


def result(stub, source, *operations):
    return stock.to_array(stock.transform(stub, source, *operations))


def noise(shape, dtype=np.uint8):
    return np.random.default_rng(0).uniform(0, 256, shape).astype(dtype)


def centred(linear, shape, size):
    """The matrix that takes the middle of the result to the middle of the input."""
    return np.c_[linear, (np.array(shape[:2]) - np.dot(linear, size)) / 2]


def rotation(degrees):
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    return np.array([[cos, -sin], [sin, cos]])


def by_pillow(x, matrix, size, method, fill):
    """A channel at a time, since Pillow would multiply two or four by the last."""
    (a, b, c), (d, e, f) = np.reshape(matrix, (2, 3))
    planes = [
        Image.fromarray(plane).transform(
            tuple(size[::-1]), Image.AFFINE, (e, d, f, b, a, c), FILTERS[method], fillcolor=value
        )
        for plane, value in zip(np.moveaxis(x, -1, 0), fill, strict=True)
    ]
    return np.stack(planes, -1)


def by_numpy(x, sigmas):
    """The rule of SciPy's gaussian_filter with mode="mirror"."""
    for axis, sigma in enumerate(sigmas):
        if radius := int(4 * sigma + 0.5):
            weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
            widths = [(radius, radius) if other == axis else (0, 0) for other in range(x.ndim)]
            windows = sliding_window_view(np.pad(x, widths, "reflect"), len(weights), axis)
            x = np.einsum("...k,k", windows, weights / weights.sum())
    return x


def strays(actual, expected, tolerance):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    return (np.abs(actual.astype(float) - expected) > tolerance).any(axis=-1).mean()


@pytest.mark.parametrize("method", FILTERS)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_warps_agree_with_pillow(stub, method, dtype):
    rng = random.Random(method + dtype)
    for _ in range(40):
        x = noise([rng.randint(1, 230), rng.randint(1, 230), rng.randint(1, 4)], dtype)
        size = [rng.randint(150, 230), rng.randint(150, 300)]
        scaling = np.diag([rng.uniform(0.3, 2), rng.uniform(-2, 2)])
        shear = [[1, 0], [rng.uniform(-1, 1), 1]]
        turn = rotation(rng.uniform(0, 360))
        matrix = centred(
            rng.choice([np.eye(2), scaling, shear, turn, turn @ scaling]), x.shape, size
        )
        matrix[:, 2] += [rng.uniform(-9, 9), rng.uniform(-9, 9)]
        fill = [rng.randint(0, 255) for _ in range(x.shape[2])]
        actual = result(stub, x, warp(matrix, method, fill, size=size))
        expected = by_pillow(x, matrix, size, method, fill)
        blends_bytes = dtype == "uint8" and method != "nearest"
        assert strays(actual, expected, 1 if blends_bytes else 1e-3) == 0
        assert np.mean(np.abs(actual.astype(float) - expected) > 0.5) < 0.02


@pytest.mark.parametrize("degrees", [-135, 7, 20, 30, 45])
@pytest.mark.parametrize("method", FILTERS)
def test_a_turned_picture_is_pillow_s(stub, method, degrees):
    x = np.asarray(Image.fromarray(noise((28, 28, 3))).resize((224, 224), Image.BICUBIC))
    matrix = centred(rotation(degrees), x.shape, (224, 224))
    expected = Image.fromarray(x).rotate(-degrees, FILTERS[method], fillcolor=(1, 2, 3))
    actual = result(stub, x, warp(matrix, method, [1, 2, 3]))
    assert strays(actual, np.asarray(expected), 1) <= 0.001


@pytest.mark.parametrize("method", FILTERS)
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_right_angles_and_whole_shifts_are_exact(stub, method, dtype):
    x = noise((37, 300, 3), dtype)
    for turns in range(4):
        expected = np.rot90(x, -turns)
        size = expected.shape[:2]
        matrix = centred(rotation(90 * turns), x.shape, size)
        stock.assert_same(result(stub, x, warp(matrix, method, size=size)), expected)
    shifted = result(stub, x, warp([1, 0, 5, 0, 1, -7], method))
    stock.assert_same(shifted, np.pad(x[5:, :-7], [(0, 5), (7, 0), (0, 0)]))


@pytest.mark.parametrize("dtype", stock.DTYPES.values(), ids=str)
def test_nearest_takes_every_dtype(stub, dtype):
    for shape in [[8, 30], [8, 30, 3]]:
        x = chains.random_array(random.Random(0), dtype, shape)
        actual = result(stub, x, warp([0.5, 0, 0, 0, 3, 0], "nearest", size=[16, 10]))
        stock.assert_same(actual, pictures.nearest(x, [16, 10]))


def test_nearest_drifts_only_to_follow_pillow(stub):
    x = np.arange(30000, dtype=np.int32)[None]
    operation = warp([1, 1e-9, 0, 0, 1 - 2**-18, -0.49], "nearest")
    assert result(stub, x, operation)[0, -1] == 29999
    operation["warp"]["truncate"] = False
    assert result(stub, x, operation)[0, -1] == 29998


def test_integers_are_rounded_unless_truncated(stub):
    x, halfway = np.uint8([[0, 7]]), {"matrix": [1, 0, 0, 0, 1, 0.25]}
    assert result(stub, x, {"warp": halfway}).tolist() == [[2, 7]]
    assert result(stub, x, {"warp": {**halfway, "truncate": True}}).tolist() == [[1, 7]]


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_blurs_agree_with_numpy(stub, dtype):
    rng = random.Random(dtype)
    for _ in range(80):
        x = noise([rng.choice([1, 2, 3, 7, 33, 90]) for _ in range(rng.randint(1, 3))], dtype)
        axes = rng.sample(range(x.ndim), rng.randint(1, min(x.ndim, 2)))
        sigma = [rng.choice([0, 0.1, 0.375, 1, 2.6, 32]) for _ in axes]
        by_axis = [sigma[axes.index(axis)] if axis in axes else 0 for axis in range(x.ndim)]
        expected = by_numpy(x.astype(float), by_axis)
        actual = result(stub, x, {"blur": {"sigma": sigma, "axes": axes}})
        assert actual.dtype == x.dtype
        assert np.abs(actual - expected).max() < (0.501 if dtype == "uint8" else 1e-3)


@pytest.mark.torch
@pytest.mark.parametrize("dtype", ["uint8", "float32"])
def test_blurs_agree_with_torchvision(stub, dtype):
    import torch
    from torchvision.transforms.v2.functional import gaussian_blur

    x = noise((96, 120, 3), dtype)
    for sigma, radius in [([0.1, 0.1], [4, 4]), ([2, 2], [4, 4]), ([0.6, 5], [11, 2])]:
        taps = [2 * r + 1 for r in radius]
        expected = gaussian_blur(torch.from_numpy(x).permute(2, 0, 1), taps[::-1], sigma[::-1])
        actual = result(stub, x, {"blur": {"sigma": sigma, "radius": radius}})
        tolerance = 1 if dtype == "uint8" else 1e-3
        assert strays(actual, expected.permute(1, 2, 0).numpy(), tolerance) == 0


LARGE = (900, 1100, 3)
TURN = centred(rotation(25) * 1.1, LARGE, (800, 1000))
SPATIAL = {
    "warp": lambda **fields: warp(TURN, "cubic", [9, 8, 7], size=[800, 1000], **fields),
    "blur": lambda **fields: {"blur": {"sigma": [3, 1], **fields}},
}


@pytest.mark.parametrize("kind", SPATIAL)
def test_large_inputs_have_the_same_bits_by_any_way_and_any_range(stub, data_root, kind):
    rng, x, operation = random.Random(0), noise(LARGE), SPATIAL[kind]()
    np.save(data_root / f"{kind}.npy", x)
    zarr_stores.create(data_root / f"{kind}.zarr", x, chunks=(128, 200, 2))
    whole = result(stub, x, operation)
    if kind == "warp":
        expected = by_pillow(x, TURN, [800, 1000], "cubic", [9, 8, 7])
    else:
        expected = by_numpy(x.astype(float), [3, 1]).round()
    assert strays(whole, np.uint8(expected), 1) == 0
    for call in [
        lambda **fields: stock.transform(stub, {"path": f"{kind}.npy"}, operation, **fields),
        lambda **fields: stock.transform(stub, {"path": f"{kind}.zarr"}, operation, **fields),
        lambda **fields: stock.upload(stub, x, operation, overlap=True, **fields),
    ]:
        stock.assert_same(stock.to_array(call()), whole)
        for _ in range(3):
            begin, end = sorted(rng.randint(0, whole.nbytes) for _ in range(2))
            _, part = stock.collect(call(range={"offset": begin, "length": end - begin}))
            assert part == whole.tobytes()[begin:end]


@pytest.mark.parametrize("kind", SPATIAL)
def test_other_operations_go_before_and_after(stub, data_root, kind):
    x = noise(LARGE)
    np.save(data_root / "around.npy", x)
    source, operation = {"path": "around.npy"}, SPATIAL[kind]()
    whole = result(stub, x, operation)
    for step, numpy in [
        ({"slice": {"expression": "100:700, 33:900"}}, lambda a: a[100:700, 33:900]),
        ({"slice": {"expression": "::-7, 5::90, ::-1"}}, lambda a: a[::-7, 5::90, ::-1]),
        ({"reverse": {"axes": [1]}}, lambda a: a[:, ::-1]),
        ({"swap_axes": {"second": 1}}, lambda a: a.swapaxes(0, 1)),
    ]:
        stock.assert_same(result(stub, source, operation, step), numpy(whole))
        stock.assert_same(result(stub, source, step, operation), result(stub, numpy(x), operation))
    green = {"slice": {"expression": "..., 1"}}
    stock.assert_same(result(stub, source, operation, green), whole[..., 1])
    to_planes = {"transpose": {"axes": [2, 0, 1]}}
    planes = whole.transpose(2, 0, 1)
    stock.assert_same(result(stub, source, operation, to_planes), planes)
    stock.assert_same(result(stub, source, to_planes, SPATIAL[kind](axes=[1, -1])), planes)


@pytest.mark.parametrize(
    "operation", [warp(np.c_[rotation(10), [20, 5]], "cubic"), {"blur": {"sigma": [2]}}]
)
def test_only_the_box_that_is_needed_is_read(stub, tmp_path, data_root, operation):
    x, name = noise((1024, 1024)), f"{tmp_path.name}.zarr"
    zarr_stores.create(data_root / name, x, chunks=(128, 128))
    for chunk in (data_root / name).glob("c/*/*"):
        if chunk.parts[-2:] != ("0", "0"):
            chunk.write_bytes(b"damaged")
    corner = {"slice": {"expression": ":64, :64"}}
    stock.assert_same(
        result(stub, {"path": name}, operation, corner), result(stub, x, operation)[:64, :64]
    )
    with stock.refused("FAILED_PRECONDITION", "damaged"):
        result(stub, {"path": name}, operation)


@pytest.mark.parametrize("shape", [[2**20, 2**20, 3], [2, 2**40], [2**40, 2]])
@pytest.mark.parametrize(
    "operation",
    [
        warp(np.c_[rotation(20), [0, 0]], "cubic"),
        warp([1e9, -1e9, 0, 1e9, -1e9, 0]),
        warp([1e308, -1e308, 0, 0, 0, 1]),
        {"blur": {"sigma": [32]}},
    ],
)
def test_memory_beside_the_input_follows_the_tile(stub, shape, operation):
    spec = {"dtype": "DTYPE_FLOAT32", "shape": shape}
    request = pb.ExplainRequest(spec=spec, operations=[operation])
    assert stub.Explain(request).memory_bytes < 4 * math.prod(shape) + 64 * MIB


@pytest.mark.parametrize(
    ("operation", "words"),
    [
        (warp([1, 0, 0, 1]), ["matrix has 4", "6"]),
        (warp([1, 0, math.nan, 0, 1, 0]), ["matrix is [1, 0, nan, 0, 1, 0]", "finite"]),
        (warp([1, 0, 0, 0, -math.inf, 0]), ["-inf", "finite"]),
        (warp(IDENTITY, size=[4]), ["size has 1", "2"]),
        (warp(IDENTITY, size=[4, 0]), ["size is [4, 0]"]),
        (warp(IDENTITY, axes=[0]), ["axes has 1", "2"]),
        (warp(IDENTITY, axes=[1, -2]), ["axes"]),
        (warp(IDENTITY, "lanczos"), ["lanczos", "nearest, linear or cubic"]),
        (warp(IDENTITY, fill=[1, 2]), ["fill has 2", "3 channels"]),
        (warp(IDENTITY, fill=[256]), ["fill", "256"]),
        ({"blur": {}}, ["sigma has 0"]),
        ({"blur": {"sigma": [1, 1, 1, 1]}}, ["sigma has 4"]),
        ({"blur": {"sigma": [1, -2]}}, ["sigma is -2"]),
        ({"blur": {"sigma": [math.nan]}}, ["sigma is nan"]),
        ({"blur": {"sigma": [1e300]}}, ["sigma is 1e+300", "128"]),
        ({"blur": {"sigma": [1], "radius": [129]}}, ["radius is 129", "128"]),
        ({"blur": {"sigma": [1], "radius": [-1]}}, ["radius is -1"]),
        ({"blur": {"sigma": [1], "radius": [1, 1], "axes": [0]}}, ["radius has 2"]),
        ({"blur": {"sigma": [1], "axes": [0, 1, 2, 3]}}, ["4 axes", "1 to 3"]),
    ],
)
def test_bad_fields_are_named(stub, operation, words):
    with stock.refused("INVALID_ARGUMENT", *operation, *words):
        result(stub, noise((5, 6, 3)), operation)


@pytest.mark.parametrize("operation", [warp(IDENTITY), {"blur": {"sigma": [1, 1]}}])
def test_unfit_tensors_are_refused_and_an_empty_batch_is_not(stub, operation):
    with stock.refused("INVALID_ARGUMENT", "uint8, int16, uint16 and floats", "not int32"):
        result(stub, noise((5, 6), np.int32), operation)
    with stock.refused("INVALID_ARGUMENT", "axes=[1, 2]"):
        result(stub, noise((3, 6, 6)), operation)
    assert result(stub, noise((5, 6, 0)), operation).shape == (5, 6, 0)


def test_a_palette_s_indices_are_never_blended(stub, data_root):
    classes = np.random.default_rng(0).choice(np.uint8([0, 7, 90, 255]), (48, 64, 1))
    (data_root / "classes.png").write_bytes(pictures.mask(classes[..., 0]))
    mask = {"path": "classes.png", "picture": {"mode": "PICTURE_MODE_UNCHANGED"}}
    matrix = centred(rotation(20), classes.shape, classes.shape[:2])
    default, renamed = warp(matrix, "unspecified"), {"lookup": {"table": bytes(range(256))[::-1]}}
    nearest = warp(matrix, "nearest")
    stock.assert_same(result(stub, mask, default), result(stub, classes, nearest))
    stock.assert_same(result(stub, mask, renamed, default), result(stub, 255 - classes, nearest))
    blur = {"blur": {"sigma": [1]}}
    for operation, word in [
        (warp(matrix, "cubic"), "cubic"),
        ({"resize": {"size": [9, 9], "method": "RESIZE_METHOD_LANCZOS"}}, "lanczos"),
        (blur, "RGB"),
        ({"equalize": {}}, "RGB"),
    ]:
        with stock.refused("INVALID_ARGUMENT", "operations[1]", *operation, "palette", word):
            result(stub, mask, default, operation)
    to_float = {"cast": {"dtype": "DTYPE_FLOAT32"}}
    stock.assert_same(
        result(stub, mask, to_float, blur, default),
        result(stub, classes, to_float, blur, warp(matrix)),
    )
