"""Reductions and the histogram through stock stubs: their values, and what they read and hold."""

import gzip
import itertools
import math
import zipfile
from fractions import Fraction

import grpc
import numpy as np
import pytest
import zarr

from restride.v1 import service_pb2 as pb
from tests.e2e.test_arithmetic import binary, number
from tests.e2e.test_block_costs import Meter, serve, stored_bytes
from tests.e2e.test_npz_and_nifti import nifti, npy
from tests.support import stock
from tests.support.long_calls import QUICK
from tests.support.processes import MIB, Server, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

STATISTICS = ["sum", "mean", "var", "std", "min", "max"]
REAL = [dtype for dtype in stock.DTYPES.values() if dtype.kind != "c"]
NUMPYS = [dtype for dtype in REAL if dtype.isbuiltin == 1]
AXES = [None, 0, 1, 2, (0, 1), (0, 2), (1, 2)]


def reduce(name, axis=None, **fields):
    axes = {"all_axes": True} if axis is None else {"axes": np.atleast_1d(axis).tolist()}
    statistic = f"STATISTIC_{name.removeprefix('nan').upper()}"
    return {"reduce": {"statistic": statistic, "skip_nan": "nan" in name, **axes, **fields}}


def histogram(bins, low, high):
    return {"histogram": {"bins": bins, "low": low, "high": high}}


def result(stub, source, *operations):
    return stock.to_array(stock.transform(stub, source, *operations))


def sample(dtype, shape):
    rng = np.random.default_rng(0)
    if dtype.kind in "biu":
        return rng.integers(0, 256, (*shape, dtype.itemsize), np.uint8).view(dtype)[..., 0]
    return rng.normal(0, 2, shape).astype(dtype)


@pytest.mark.parametrize("dtype", REAL, ids=str)
def test_every_dtype_gives_numpys_dtype_and_value(stub, dtype):
    x = sample(dtype, (3, 70, 5))
    is_float = dtype.kind not in "biu"
    if is_float:
        x[0, 3, 1] = x[1, :, 2] = np.nan
    for name, prefix, axis in itertools.product(STATISTICS, ["", "nan"], [None, 1, (0, -1), ()]):
        actual = result(stub, x, reduce(prefix + name, axis, keep_dims=axis == 1))
        function = getattr(np, prefix + name)
        wide = x.astype(float) if is_float else x != 0 if dtype.kind == "b" else x
        expected = np.asarray(function(wide, axis, keepdims=axis == 1))
        expected = expected.astype(dtype) if is_float else expected
        assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
        if expected.dtype == float:
            np.testing.assert_allclose(actual, expected, 1e-12)
        else:
            np.testing.assert_array_equal(
                *(a.astype(wide.dtype if is_float else a.dtype) for a in (actual, expected))
            )


@pytest.mark.parametrize("ddof", [1, 0.5, -2, 4, 9])
@pytest.mark.parametrize("name", ["var", "nanstd"])
def test_ddof_is_numpys(stub, name, ddof):
    for x in np.array([[1, 2, 4, 8], [3, 3, 3, 3], [1, np.nan, 2, 5]]), np.int8([[1, 2, 4, 8]]):
        expected = getattr(np, name)(x, 1, ddof=ddof)
        np.testing.assert_allclose(result(stub, x, reduce(name, 1, ddof=ddof)), expected, 1e-15)


@pytest.mark.parametrize("name", ["var", "std", "nanvar"])
@pytest.mark.parametrize("length", [2, 40, 5000])
def test_a_variance_is_infinite_by_overflow_and_nan_by_an_infinite_value(stub, name, length):
    huge = [(1e308, -1e308), (-1e308, 1e308), (0, 1e308), (1e200, 3)]
    special = [(1, np.inf), (-np.inf, 1), (np.inf, -np.inf), (1, np.nan), (2, 4)]
    for dtype, ends in ("float64", huge + special), ("float32", special):
        x = np.zeros((len(ends), length), dtype)
        x[:, [0, -1]] = ends
        expected = getattr(np, name)(x.astype(float), 1)
        assert np.isinf(expected).sum() == len(ends) - len(special)
        np.testing.assert_allclose(result(stub, x, reduce(name, 1)), expected, 1e-6)
        np.testing.assert_allclose(result(stub, x.T.copy(), reduce(name, 0)), expected, 1e-6)


@pytest.mark.parametrize("dtype", ["float32", "int16", "bool"])
def test_empty_axes(stub, dtype):
    x = np.zeros((2, 0, 3), dtype)
    for name, axis in itertools.product(STATISTICS, AXES):
        try:
            expected = np.asarray(getattr(np, name)(x, axis))
        except ValueError:
            with stock.refused("INVALID_ARGUMENT", "axis 1", "[2, 0, 3]", name):
                result(stub, x, reduce(name, axis))
        else:
            np.testing.assert_array_equal(
                result(stub, x, reduce(name, axis)), expected, strict=True
            )
    stock.assert_same(result(stub, x, histogram(3, 0, 1)), np.zeros(3, np.int64))


def test_sums_and_variances_are_close_to_exact_arithmetic(stub):
    assert result(stub, np.full(400_000, 0.1), reduce("sum")) == pytest.approx(40_000, rel=1e-14)
    x = np.random.default_rng(0).normal(1e9, 1, 20_000)
    assert result(stub, x, reduce("sum")) == pytest.approx(math.fsum(x), rel=1e-15)
    exact = [Fraction(value) for value in x]
    variance = sum(value**2 for value in exact) / x.size - (sum(exact) / x.size) ** 2
    assert result(stub, x, reduce("var")) == pytest.approx(float(variance), rel=1e-14)


@pytest.mark.parametrize("dtype", NUMPYS, ids=str)
def test_a_histogram_has_numpys_edges(stub, dtype):
    ranges = [(1, 0.0, 1.0), (7, -0.3, 5.1), (10, 0.1, 0.7), (4, 1.0, 1.0), (256, 0.0, 255.0)]
    for bins, low, high in ranges + [(40_000, -3.3, 99.0)] * (dtype.itemsize > 2):
        x = sample(dtype, (500,))
        if dtype.kind == "f":
            edges = np.histogram_bin_edges(x, bins, (low, high))
            near = [edges, np.nextafter(edges, np.inf), np.nextafter(edges, -np.inf)]
            x = np.concatenate([x, *near, np.array([np.nan, np.inf, -np.inf], dtype)])
        else:
            x = np.concatenate([x, np.arange(-5, 300).astype(dtype)])
        expected, _ = np.histogram(x != 0 if dtype.kind == "b" else x, bins, (low, high))
        stock.assert_same(result(stub, x, histogram(bins, low, high)), expected)


# Twice the budget. It compresses well, and its sums change with their order.
BUDGET = 16 * MIB
SHAPE = (128, 250, 260)
STORES = {
    "cubes.zarr": (64, 64, 64),
    "series.zarr": (128, 20, 20),
    "planes.zarr": (1, 250, 260),
    "plain.npy": None,
    "fortran.npy": None,
    "big_endian.npz": None,
    "fortran.nii.gz": None,
}


@pytest.fixture(scope="module")
def field():
    rng = np.random.default_rng(0)
    values = (rng.normal(size=1009) * 10.0 ** rng.integers(-6, 6, 1009)).astype(np.float32)
    return np.resize(values, SHAPE)


@pytest.fixture(scope="module")
def stores(field, tmp_path_factory):
    root = tmp_path_factory.mktemp("reductions")
    for name, chunks in STORES.items():
        if chunks:
            zarr.create_array(root / name, data=field, chunks=chunks)
    np.save(root / "plain.npy", field)
    np.save(root / "fortran.npy", np.asfortranarray(field))
    with zipfile.ZipFile(
        root / "big_endian.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=0
    ) as zipped:
        zipped.writestr("x.npy", npy(field.astype(">f4")))
    (root / "fortran.nii.gz").write_bytes(gzip.compress(nifti(field), 0))
    for name, part in ("early", field[:45]), ("late", field[45:]):
        zarr.create_array(root / f"{name}.zarr", data=part, chunks=(40, 64, 64))
    return root


@pytest.fixture(scope="module")
def small(stores):
    with serve(stores, BUDGET) as server:
        yield Meter(server)


WIDEN = {"cast": {"dtype": "DTYPE_FLOAT64"}}


def assert_read_once(meter, *paths):
    size = sum(stored_bytes(path) if path.is_dir() else path.stat().st_size for path in paths)
    # Each round of a stream fills its buffer afresh.
    slack = 1.15 if paths[0].suffix in (".gz", ".npz") else 1.02
    assert meter.read <= slack * size + (64 << 10)


@pytest.mark.parametrize("axis", AXES, ids=str)
def test_any_storage_is_read_once_and_gives_the_same_bits(small, stores, field, axis):
    parts = [{"source": 0, "operations": [WIDEN, reduce("mean", axis)]}]
    expected = stock.to_array(stock.upload(small.stub, field, *parts[0]["operations"]))
    np.testing.assert_allclose(expected, field.mean(axis, float), 1e-9, 1e-9)
    for name in STORES:
        [actual] = small.run([{"path": name}], parts)
        stock.assert_same(actual, expected)
        # Every line of that stream is begun before any ends, and their lanes do not fit at once.
        # So it is walked twice, and a round that has the end of one walk begins the other too.
        times = 3 if name == "fortran.nii.gz" and axis in (2, (0, 2)) else 1
        assert_read_once(small, *[stores / name] * times)


@pytest.mark.parametrize("axis", [None, 0, 2], ids=str)
def test_chunks_are_found_through_a_join_a_slice_and_arithmetic(small, stores, field, axis):
    cut = {"slice": {"expression": "3:, 7:, :-9"}}
    operations = [cut, binary("multiply", **number(2.0)), reduce("std", axis)]
    parts = [{"source": 0}, {"source": 1}]
    parts.append({"concatenate": {"parts": [0, 1]}, "operations": operations})
    [actual] = small.run([{"path": "early.zarr"}, {"path": "late.zarr"}], parts)
    np.testing.assert_allclose(actual, (2 * field[3:, 7:, :-9]).std(axis, float), 1e-6)
    assert_read_once(small, stores / "early.zarr", stores / "late.zarr")


def test_a_histogram_streams_too(small, stores, field):
    expected, _ = np.histogram(field, 50, (-1.0, 1.0))
    operation = histogram(50, -1, 1)
    [actual] = small.run([{"path": "cubes.zarr"}], [{"source": 0, "operations": [operation]}])
    stock.assert_same(actual, expected)
    assert_read_once(small, stores / "cubes.zarr")
    stock.assert_same(stock.to_array(stock.upload(small.stub, field, operation)), expected)


@pytest.mark.parametrize("name", ["planes.zarr", "plain.npy", "big_endian.npz"])
def test_a_result_that_does_not_fit_comes_range_by_range(small, stores, field, name):
    operations = [{"reshape": {"shape": [128, 250, 130, 2]}}, reduce("max", -1)]
    expected = np.maximum(field[..., ::2], field[..., 1::2])
    [actual] = small.run([{"path": name}], [{"source": 0, "operations": operations}])
    stock.assert_same(actual, expected)
    assert_read_once(small, stores / name)
    turned = result(small.stub, {"path": name}, *operations, {"reverse": {"axes": [0]}})
    stock.assert_same(turned, expected[::-1])
    uploaded = stock.upload(small.stub, field, *operations, overlap=True)
    stock.assert_same(stock.to_array(uploaded), expected)


def test_a_large_result_is_held_band_by_band(field, tmp_path):
    """The result takes a quarter of the budget, which is more than is held at once."""
    x = np.resize(np.int8(field[0] > 0), (2, 33, 512, 512))
    zarr.create_array(tmp_path / "x", data=x, chunks=(1, 33, 128, 128))
    with serve(tmp_path, BUDGET) as server:
        meter = Meter(server)
        [actual] = meter.run([{"path": "x"}], [{"source": 0, "operations": [reduce("sum", 1)]}])
        stock.assert_same(actual, x.sum(1))
        assert_read_once(meter, tmp_path / "x")
        turned = result(meter.stub, {"path": "x"}, reduce("sum", 1), {"transpose": {}})
        stock.assert_same(turned, x.sum(1).T)


def test_many_reductions_share_their_memory(small, field):
    parts = [
        {"source": 0, "operations": [{"slice": {"expression": f"{i}:{i + 20}"}}, reduce("max")]}
        for i in range(40)
    ]
    [actual] = small.run([{"path": "planes.zarr"}], [*parts, {"stack": {"parts": range(40)}}])
    stock.assert_same(actual, np.full(40, field.max()))


@pytest.mark.parametrize("axis", [None, 0], ids=str)
def test_a_reduction_that_feeds_a_larger_result_is_computed_once(small, stores, field, axis):
    parts = [
        {"source": 0, "operations": [reduce("max", axis)]},
        {"source": 0, "operations": [binary("subtract", part=0), reduce("min", 1)]},
    ]
    [actual] = small.run([{"path": "cubes.zarr"}], parts)
    stock.assert_same(actual, (field - field.max(axis)).min(1))
    assert_read_once(small, stores / "cubes.zarr", stores / "cubes.zarr")


def test_a_result_that_is_held_counts_as_one_reading(tmp_path):
    """The budget has no room to keep the two planes as well, which every step of time needs."""
    shape = (8760, 721, 1440)
    store = zarr.create_array(tmp_path / "t.zarr", shape=shape, chunks=(1, *shape[1:]), dtype="i2")
    store.attrs["scale_factor"] = 0.5
    anomaly = [binary("subtract", part=1), binary("divide", part=2), reduce("max", 0)]
    parts = [{"source": 0, "operations": [{"unpack": {}}]}] + [
        {"part": 0, "operations": operations}
        for operations in ([reduce("mean", 0)], [reduce("std", 0)], anomaly)
    ]
    request = pb.TransformBatchRequest(
        batch={"sources": [{"file": {"path": "t.zarr"}}], "parts": parts}
    )
    with Server(
        "--data-root", tmp_path, "--memory-budget", "64MiB", "--threads", 2, *QUICK
    ) as server:
        replies = stock.connect(server.address).TransformBatch(request)
        assert next(replies).HasField("header")
        replies.cancel()


def test_statistics_of_statistics_do_not_count_as_forks(stub):
    x = np.arange(1000)
    parts = [{"source": 0}]
    expected = x
    for last in range(0, 45, 3):
        parts += [{"part": last, "operations": [reduce(name)]} for name in ("min", "max")]
        steps = [binary("subtract", part=last + 1), binary("add", part=last + 2)]
        parts.append({"part": last, "operations": steps})
        expected = expected - expected.min() + expected.max()
    [actual] = stock.to_arrays(stock.transform_batch(stub, [x], parts))
    stock.assert_same(actual, expected)


def test_rows_of_a_small_store_can_lose_their_sums_over_and_over(stub, data_root):
    x = sample(np.dtype("i8"), (40, 40))
    zarr.create_array(data_root / "rows.zarr", data=x, chunks=(5, 5))
    parts = [{"source": 0}]
    for last in range(0, 30, 2):
        parts.append({"part": last, "operations": [reduce("sum", 1, keep_dims=True)]})
        parts.append({"part": last, "operations": [binary("subtract", part=last + 1)]})
        x = x - x.sum(1, keepdims=True)
    batch = {"sources": [{"file": {"path": "rows.zarr"}}], "parts": parts}
    [actual] = stock.to_arrays(stub.TransformBatch(pb.TransformBatchRequest(batch=batch), 5))
    stock.assert_same(actual, x)


def test_an_upload_slides_past_several_reductions_at_once(small, field):
    wanted = [("max", 0), ("min", None), ("sum", 2), ("var", (0, 1))]
    parts = [{"source": 0, "operations": [reduce(name, axis)]} for name, axis in wanted]
    batch = {"sources": [{"upload": stock.spec(field)}], "parts": parts, "results": range(4)}
    uploaded = stock.to_arrays(stock.batch_upload(small.stub, batch, field.tobytes()))
    stored = small.run([{"path": "plain.npy"}], parts, range(4))
    for actual, expected in zip(uploaded, stored, strict=True):
        stock.assert_same(actual, expected)


@pytest.mark.parametrize("overlap", [False, True])
def test_an_upload_may_be_needed_again_after_its_reduction(stub, field, overlap):
    x = field[:20]
    parts = [
        {"source": 0, "operations": [op]} for op in (reduce("max"), binary("subtract", part=0))
    ]
    batch = {"sources": [{"upload": stock.spec(x)}], "parts": parts}
    [actual] = stock.to_arrays(stock.batch_upload(stub, batch, x.tobytes(), overlap=overlap))
    stock.assert_same(actual, x - x.max())
    parts[1]["operations"].append(reduce("min"))
    [least] = stock.to_arrays(stock.batch_upload(stub, batch, x.tobytes(), overlap=overlap))
    assert least == x.min() - x.max()


def test_absurd_work_is_refused_and_long_work_stops_at_its_deadline(small):
    def total(count, **options):
        operations = [{"broadcast": {"shape": [count]}}, reduce("sum")]
        request = pb.TransformRequest(source=stock.inline(np.uint8([1])), operations=operations)
        return stock.to_array(small.stub.Transform(request, **options))

    assert total(10**7) == 10**7
    with stock.refused("RESOURCE_EXHAUSTED", str(2**60), reason="LIMIT_EXCEEDED"):
        total(2**60)
    with pytest.raises(grpc.RpcError) as caught:
        total(2**43, timeout=0.2)
    assert caught.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED
    stopped = {"DEADLINE_EXCEEDED", "CANCELLED"}
    wait_until(lambda: stopped & {call["status"] for call in small.server.events("call")})


@pytest.mark.large
@pytest.mark.parametrize("chunks", [(128, 128, 128), (2048, 16, 16), (1, 1024, 1024)], ids=str)
def test_the_mean_of_8_gib_fits_a_budget_of_64_mib(tmp_path, chunks):
    shape = (2048, 1024, 1024)
    chunk = np.resize(np.arange(251, dtype=np.float32), chunks)
    array = zarr.create_array(tmp_path / "x", shape=shape, chunks=chunks, dtype="f4")
    array.blocks[0, 0, 0] = chunk
    encoded = (tmp_path / "x/c/0/0/0").read_bytes()
    counts = [extent // side for extent, side in zip(shape, chunks, strict=True)]
    for position in np.ndindex(*counts):
        path = tmp_path.joinpath("x/c", *map(str, position))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(encoded)
    with serve(tmp_path, "64MiB") as server:
        meter, idle = Meter(server), server.peak_resident_bytes()
        for axis in None, 0, 1, 2:
            [actual] = meter.run(
                [{"path": "x"}], [{"source": 0, "operations": [reduce("mean", axis)]}]
            )
            repeats = [] if axis is None else np.delete(counts, axis)
            np.testing.assert_allclose(actual, np.tile(chunk.mean(axis, float), repeats), 1e-6)
            assert_read_once(meter, tmp_path / "x")
            grown = server.peak_resident_bytes() - idle
            print(f"axis {axis}: {meter.cpu:.1f} s of CPU, {grown // MIB} MiB more than when idle")
            assert grown < 64 * MIB
