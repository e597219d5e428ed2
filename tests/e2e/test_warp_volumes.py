"""Warp, blur and noise on volumes and on wider dtypes, against SciPy and PyTorch."""

import math
import os
import random

import ml_dtypes
import numpy as np
import pytest
from scipy import ndimage, stats
from scipy.spatial.transform import Rotation

from restride.v1 import service_pb2 as pb
from tests.support import stock, zarr_stores
from tests.support.processes import MIB, Server

TRIALS = int(os.environ.get("RESTRIDE_VOLUME_TRIALS", "25"))
FLOATS = [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, np.float32, np.float64]
DTYPES = [np.dtype(dtype) for dtype in [np.uint8, np.int16, np.uint16, *FLOATS]]
IDENTITY = np.eye(3, 4)


def warp(matrix, method="linear", fill=(), **fields):
    fields |= {"method": f"RESIZE_METHOD_{method.upper()}"}
    fill = [{"int_value": value} for value in fill]
    return {"warp": {"matrix": np.ravel(matrix).tolist(), "fill": fill, **fields}}


def blur(*sigma, **fields):
    return {"blur": {"sigma": sigma, **fields}}


def add_noise(stddev, seed=0):
    return {"add_noise": {"stddev": stddev, "seed": seed}}


def result(stub, source, *operations):
    return stock.to_array(stock.transform(stub, source, *operations))


def values(shape, dtype):
    """Over the whole range of an integer dtype."""
    dtype, rng = np.dtype(dtype), np.random.default_rng(0)
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return rng.uniform(-100, 100, shape).astype(dtype)


def turned(degrees, scale, shape, size):
    """The matrix that takes the middle of the result to the middle of the input."""
    count = len(size)
    turn = Rotation.from_euler("zyx"[: len(degrees)], [degrees], degrees=True).as_matrix()[0]
    linear = turn[:count, :count] * scale
    return np.c_[linear, (np.array(shape) - linear @ size) / 2]


def by_scipy(x, matrix, size, axes, order, fill):
    """In float64. `fill` has one value, or one for each index of the last other axis."""
    front = range(len(axes))
    x = np.moveaxis(x.astype(float), axes, front)
    at = np.tensordot(matrix, [*(np.indices(size) + 0.5), np.ones(size)], 1)
    inside = np.all([(at[i] >= 0) & (at[i] < x.shape[i]) for i in front], axis=0)
    out = np.empty((*size, *x.shape[len(axes) :]))
    for other in np.ndindex(x.shape[len(axes) :]):
        part = (..., *other)
        out[part] = ndimage.map_coordinates(x[part], at - 0.5, order=order, mode="nearest")
    out[~inside] = fill
    return np.moveaxis(out, front, axes)


def assert_rounded_once(actual, exact, x):
    """Beside the rounding, there is the error of the reals that it was computed in."""
    assert (actual.dtype, actual.shape) == (x.dtype, exact.shape)
    slack = np.abs(x.astype(float)).max() * (1e-12 if x.dtype == np.float64 else 1e-6)
    if x.dtype.kind in "iu":
        rounding = 0.5
    else:
        info = ml_dtypes.finfo(x.dtype)
        rounding = np.maximum(np.abs(exact), float(info.smallest_normal)) * float(info.eps) / 2
    assert (np.abs(actual.astype(float) - exact) - rounding).max() <= slack


@pytest.mark.parametrize("method", ["nearest", "linear"])
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_warps_agree_with_scipy(stub, dtype, method):
    rng = random.Random(f"{dtype}{method}")
    for _ in range(TRIALS):
        count = 3 if dtype == np.uint8 else rng.choice([2, 3, 3])
        shape = [rng.choice([1, 2, 3, 5, 17]) for _ in range(count + rng.randint(0, 1))]
        axes = rng.sample(range(len(shape)), count)
        size = [rng.choice([1, 4, 11, 19]) for _ in axes]
        size[rng.randrange(count)] = rng.choice([7, 70, 270])
        scale = [rng.uniform(0.1, 1.5) * rng.choice([1, 1, -1]) * min(1, 9 / n) for n in size]
        degrees = [rng.uniform(0, 360) for _ in range(3 if count == 3 else 1)]
        matrix = turned(degrees, scale, [shape[axis] for axis in axes], size)
        matrix[:, -1] += [rng.uniform(-0.5, 0.5) for _ in axes]
        channels = math.prod(shape) // math.prod(shape[axis] for axis in axes)
        fill = [rng.randint(0, 16) for _ in range(rng.choice([1, channels]))]
        x = values(shape, dtype)
        actual = result(stub, x, warp(matrix, method, fill, size=size, axes=axes))
        exact = by_scipy(x, matrix, size, axes, int(method == "linear"), fill)
        assert_rounded_once(actual, exact, x)


@pytest.mark.torch
@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_warps_agree_with_grid_sample(stub, dtype):
    import torch
    from torch.nn.functional import affine_grid, grid_sample

    x, size = values((2, 30, 41, 52), dtype), (20, 23, 26)
    theta = torch.tensor(turned([25, -14, 9], 0.4, (0, 0, 0), (0, 0, 0)))
    grid = affine_grid(theta[None], [1, 2, *size], align_corners=False)
    # PyTorch's coordinates go from -1 to 1, and name the last axis first.
    linear = theta.numpy()[::-1, 2::-1] * np.array(x.shape[1:])[:, None] / size
    matrix = np.c_[linear, (x.shape[1:] - linear @ size) / 2]
    for method, mode in [("linear", "bilinear"), ("nearest", "nearest")]:
        exact = grid_sample(torch.tensor(x[None], dtype=torch.float64), grid, mode, "border", False)
        actual = result(stub, x, warp(matrix, method, size=size, axes=[1, 2, 3]))
        assert_rounded_once(actual, exact[0].numpy(), x)


@pytest.mark.parametrize("dtype", ["int16", "uint16", "float16", "float64"])
def test_a_cubic_warp_is_that_of_float32_and_saturates(stub, dtype):
    x = values((20, 30, 2), dtype)
    operation = warp(turned([20], 0.8, (20, 30), (20, 30)), "cubic")
    wide = result(stub, x.astype("float32"), operation)
    actual = result(stub, x, operation)
    if dtype == "float64":
        np.testing.assert_allclose(actual, wide, atol=1e-4)
    else:
        limits = np.iinfo(dtype) if x.dtype.kind in "iu" else None
        assert not limits or wide.max() > limits.max
        expected = wide.round().clip(limits.min, limits.max) if limits else wide
        stock.assert_same(actual, expected.astype(dtype))


def test_halves_go_to_even_and_truncation_towards_zero(stub):
    x, halfway = np.int16([[[-4, -1, 2, 3]]]), np.c_[np.eye(3), [0, 0, 0.5]]
    assert result(stub, x, warp(halfway, size=[1, 1, 3])).tolist() == [[[-2, 0, 2]]]
    x = np.int16([[[-4, -3, 6, 9]]])
    assert result(stub, x, warp(halfway, size=[1, 1, 3])).tolist() == [[[-4, 2, 8]]]
    assert result(stub, x, warp(halfway, size=[1, 1, 3], truncate=True)).tolist() == [[[-3, 1, 7]]]


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64"])
def test_values_that_are_not_finite_reach_only_those_that_weigh_them(stub, dtype):
    most = np.finfo(dtype).max
    x = values((6, 7, 8), dtype)
    x.flat[::5] = np.resize([np.nan, np.inf, -np.inf, most, -most], x.flat[::5].shape)
    stock.assert_same(result(stub, x, warp(IDENTITY)), x)
    stock.assert_same(result(stub, x, warp(np.eye(2, 3), "cubic", axes=[0, 2])), x)
    quarter = turned([90, 0, 0], 1, x.shape, (7, 6, 8))
    stock.assert_same(result(stub, x, warp(quarter, size=[7, 6, 8])), np.rot90(x, -1))

    row = np.array([[[1, np.inf, np.inf, -np.inf, 2, np.nan, most, -most]]], dtype)
    between = result(stub, row, warp(np.c_[np.eye(3), [0.25, 0, 0.5]], size=[1, 1, 7]))
    np.testing.assert_array_equal(
        between[0, 0], [np.inf, np.inf, np.nan, -np.inf, np.nan, np.nan, 0]
    )

    x = values((20, 21, 22), dtype)
    x[3, 4, 5], x[15, 15, 15], x[15, 15, 19] = np.nan, np.inf, -np.inf
    exact = ndimage.gaussian_filter(x.astype(float), 0.7, mode="mirror")
    np.testing.assert_allclose(result(stub, x, blur(0.7)), exact, atol=0.05)


@pytest.mark.parametrize("dtype", ["int16", "float32", "float64"])
def test_huge_and_tiny_entries_are_positions_like_any_other(stub, dtype):
    x = values((4, 5, 6), dtype)
    for huge in [1e10, -1e19, 1e300, -np.finfo(float).max]:
        for place in np.ndindex(3, 4):
            matrix = IDENTITY.copy()
            matrix[place] = huge
            stock.assert_same(result(stub, x, warp(matrix, fill=[7])), np.full_like(x, 7))
    tiny = np.c_[np.full((3, 3), 5e-324), [1.5, 2.5, 3.5]]
    stock.assert_same(result(stub, x, warp(tiny)), np.full_like(x, x[1, 2, 3]))


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_blurs_agree_with_scipy(stub, dtype):
    rng = random.Random(str(dtype))
    for _ in range(TRIALS):
        rank = rng.randint(1, 5)
        x = values([rng.choice([1, 2, 3, 7, 20 if rank > 3 else 45]) for _ in range(rank)], dtype)
        axes = rng.sample(range(rank), rng.choice([rank, rng.randint(1, rank)]))
        sigma = [rng.choice([0, 0.1, 0.375, 1, 1, 2.6, 32]) for _ in axes]
        by_axis = [sigma[axes.index(axis)] if axis in axes else 0 for axis in range(rank)]
        exact = ndimage.gaussian_filter(x.astype(float), by_axis, mode="mirror")
        assert_rounded_once(result(stub, x, blur(*sigma, axes=axes)), exact, x)


@pytest.mark.parametrize(
    ("shape", "sigma", "meant"),
    [
        ((), [1], 1),
        ((9,), [1], 1),
        ((9, 8, 7), [1], 1),
        ((5, 6, 7, 3), [1], 1),
        ((9, 8, 3), [1], (1, 1, 0)),
        ((9, 8, 3), [1, 2], (1, 2, 0)),
        ((9, 8, 3), [1, 2, 3], (1, 2, 3)),
        ((9, 8, 7, 2), [1, 2, 3], (1, 2, 3, 0)),
    ],
)
def test_a_blur_without_axes_takes_all_but_a_picture_s_channels(stub, shape, sigma, meant):
    x = values(shape, "float64")
    exact = ndimage.gaussian_filter(x, meant, mode="mirror")
    assert_rounded_once(result(stub, x, blur(*sigma)), exact, x)


def test_noise_is_gaussian_and_follows_the_seed_and_the_position(stub):
    zeros = np.zeros((70, 70, 70), np.float32)
    noise = result(stub, zeros, add_noise(1, 5))
    assert stats.kstest(noise.ravel(), "norm").pvalue > 0.01
    others = [np.roll(noise, 1, axis) for axis in range(3)] + [result(stub, zeros, add_noise(1, 6))]
    assert all(abs(np.mean(noise * other)) < 0.007 for other in others)
    erased = {"erase": {"begin": [0], "size": [70], "noise_seed": 5}}
    stock.assert_same(result(stub, zeros, erased), noise)
    for dtype in FLOATS:
        for shape in [(), (0, 3), (1001,), (9, 10, 11)]:
            x = values(shape, dtype)
            exact = x.astype(float) + 2.5 * noise.ravel()[: x.size].reshape(shape).astype(float)
            real = np.asarray(exact, dtype if dtype == np.float64 else np.float32)
            stock.assert_same(result(stub, x, add_noise(2.5, 5)), real.astype(dtype))


def test_noise_leaves_what_is_not_finite_and_none_leaves_all(stub):
    x = np.tile([np.inf, -np.inf, np.nan], 99)
    stock.assert_same(result(stub, x, add_noise(1.7e308)), x)
    stock.assert_same(result(stub, np.float32([-0.0] * 9), add_noise(0)), np.float32([-0.0] * 9))


LARGE, SIZE = (90, 100, 110), (84, 96, 100)
TURN = turned([25, -20, 15], 1.1, LARGE, SIZE)
TO_FLOAT = {"cast": {"dtype": "DTYPE_FLOAT32"}}
ON_VOLUMES = {
    "warp": [warp(TURN, size=SIZE)],
    "warp_of_cast": [TO_FLOAT, warp(TURN, size=SIZE)],
    "blur": [blur(2, 1, 1.5)],
    "noise": [TO_FLOAT, add_noise(3)],
}


@pytest.mark.parametrize("kind", ON_VOLUMES)
def test_large_volumes_have_the_same_bits_by_any_way_and_any_range(stub, data_root, kind):
    rng, x, operations = random.Random(0), values(LARGE, "int16"), ON_VOLUMES[kind]
    name = f"volume_{kind}"
    np.save(data_root / f"{name}.npy", np.asfortranarray(x))
    zarr_stores.create(data_root / f"{name}.zarr", x, chunks=(32, 40, 50))
    whole = result(stub, x, *operations)
    if kind != "noise":
        exact = (
            ndimage.gaussian_filter(x.astype(float), (2, 1, 1.5), mode="mirror")
            if kind == "blur"
            else by_scipy(x, TURN, SIZE, [0, 1, 2], 1, 0)
        )
        assert_rounded_once(whole, exact, x.astype(whole.dtype))
    for call in [
        lambda **fields: stock.transform(stub, {"path": f"{name}.npy"}, *operations, **fields),
        lambda **fields: stock.transform(stub, {"path": f"{name}.zarr"}, *operations, **fields),
        lambda **fields: stock.upload(stub, x, *operations, overlap=True, **fields),
    ]:
        stock.assert_same(stock.to_array(call()), whole)
        begin, end = sorted(rng.randint(0, whole.nbytes) for _ in range(2))
        _, part = stock.collect(call(range={"offset": begin, "length": end - begin}))
        assert part == whole.tobytes()[begin:end]
    sparse = {"slice": {"expression": "::-3, 5:70, 1::7"}}
    actual = result(stub, {"path": f"{name}.zarr"}, *operations, sparse)
    stock.assert_same(actual, whole[::-3, 5:70, 1::7])


def test_a_turned_volume_reads_each_chunk_that_it_needs_once(tmp_path):
    x, size = values((128, 128, 256), "int16"), (100, 100, 100)
    zarr_stores.create(tmp_path / "a.zarr", x, chunks=(32, 32, 32), compressors=None)
    for chunk in tmp_path.glob("a.zarr/c/*/*/[4-7]"):
        chunk.write_bytes(b"damaged")
    operations = [TO_FLOAT, warp(turned([30, 20, 10], 0.7, (128,) * 3, size), size=size)]
    with Server("--data-root", tmp_path) as server:
        stub = stock.connect(server.address)
        before = server.file_bytes_read()
        actual = result(stub, {"path": "a.zarr"}, *operations)
        assert server.file_bytes_read() - before < 1.05 * x.nbytes / 2
        stock.assert_same(actual, result(stub, x[..., :128], *operations))


def test_the_rows_of_a_plain_file_s_boxes_share_reads(tmp_path):
    x = values(LARGE, "float32")
    np.save(tmp_path / "a.npy", x)
    corner = warp(turned([25, -20, 15], 1, LARGE, (24,) * 3), size=[24] * 3)
    with Server("--data-root", tmp_path) as server:
        stub = stock.connect(server.address)
        for operations in [[corner], [{"cast": {"dtype": "DTYPE_FLOAT64"}}, corner]]:
            before = server.proc_field("io", "syscr")
            actual = result(stub, {"path": "a.npy"}, *operations)
            assert server.proc_field("io", "syscr") - before < 300  # the box has 1,400 rows
            stock.assert_same(actual, result(stub, x, *operations))


def test_a_tall_picture_shrinks_from_a_file_in_few_reads(tmp_path):
    x = values((8000, 3, 1), "uint8")
    np.save(tmp_path / "a.npy", x)
    widen = {"resize": {"size": [300], "axes": [1]}}
    shrink = {"resize": {"size": [2, 300]}}
    with Server("--data-root", tmp_path) as server:
        stub = stock.connect(server.address)
        before = server.proc_field("io", "syscr")
        actual = result(stub, {"path": "a.npy"}, shrink)
        assert server.proc_field("io", "syscr") - before < 1000
        stock.assert_same(actual, result(stub, result(stub, x, widen), shrink))


@pytest.mark.parametrize("shape", [[2**13] * 3, [2, 2, 2**37], [2**37, 2, 2]])
@pytest.mark.parametrize(
    "operation",
    [
        warp(turned([30, 20, 10], 1, (0, 0, 0), (0, 0, 0))),
        warp([1e9, -1e9, 0, 0] * 3),
        blur(32, axes=[0, 1, 2]),
        add_noise(1),
    ],
)
def test_memory_beside_the_input_follows_the_tile(stub, shape, operation):
    spec = {"dtype": "DTYPE_FLOAT64", "shape": shape}
    request = pb.ExplainRequest(spec=spec, operations=[operation])
    assert stub.Explain(request).memory_bytes < 8 * math.prod(shape) + 64 * MIB


@pytest.mark.parametrize(
    ("operation", "words"),
    [
        (warp(np.eye(4)), ["matrix has 16", "6", "12"]),
        (warp(np.eye(2, 3), axes=[0, 1, 2]), ["matrix has 6", "[0, 1, 2]", "needs 12"]),
        (warp(IDENTITY, axes=[0, 1]), ["matrix has 12", "[0, 1]", "needs 6"]),
        (warp([*[0] * 10, math.nan, 2]), ["matrix is [0, 0,", "nan, 2]", "finite"]),
        (warp(np.eye(4, 5), axes=[0, 1, 2, 3]), ["axes has 4", "2 or 3"]),
        (warp(IDENTITY, size=[4, 4]), ["size has 2", "3"]),
        (warp(IDENTITY, "cubic"), ["cubic", "nearest or linear"]),
        (blur(1, 1), ["[5, 6, 7]", "axes=[1, 2]"]),
        (blur(1, axes=[0, 1, -3]), ["axes"]),
        (add_noise(-1), ["stddev is -1"]),
        (add_noise(math.inf), ["stddev is inf"]),
        (add_noise(math.nan), ["stddev is nan"]),
    ],
)
def test_bad_fields_are_named(stub, operation, words):
    with stock.refused("INVALID_ARGUMENT", *operation, *words):
        result(stub, values((5, 6, 7), "float32"), operation)


def test_noise_is_not_added_to_integers(stub):
    with stock.refused("INVALID_ARGUMENT", "add_noise", "not int16", "cast first"):
        result(stub, values((5,), "int16"), add_noise(1))
