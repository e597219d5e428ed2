"""What calls on chunks, pictures and streams read and compute, against what their outputs need.

Bounds on the CPU compare the server's own clock within one run, and leave room for a busy machine.
They are for cliffs, and not for speed.
"""

import gzip
import io
import os
import random
import re

import h5py
import numpy as np
import pytest
import zarr
from PIL import Image

from restride.v1 import service_pb2 as pb
from tests.e2e.test_npz_and_nifti import nifti, noise
from tests.support import chains, oracle, pictures, stock
from tests.support.processes import MIB, Server

CHAINS = int(os.environ.get("RESTRIDE_COST_CHAINS", 100))
# Arrays of 256 MiB in a budget of that size, and by default an eighth of both.
SIZES = pytest.mark.parametrize("side", [256, pytest.param(512, marks=pytest.mark.large)])


def budget_for(side):
    return 2 * side**3


class Meter:
    """A server, and what it has spent on the last call."""

    def __init__(self, server):
        self.server, self.stub = server, stock.connect(server.address)

    def run(self, sources, parts, results=()):
        cpu = self.server.cpu_seconds()
        replies = stock.transform_batch(self.stub, sources, parts, results)
        arrays = stock.to_arrays(replies)
        self.cpu = self.server.cpu_seconds() - cpu
        self.read = self.server.call(dict(replies.trailing_metadata())["x-request-id"])["read"]
        return arrays

    def least_cpu(self, *batch):
        return min((self.run(*batch), self.cpu)[1] for _ in range(3))

    def times(self, sources, parts, results=()):
        """How often `Explain` says that a block is decoded at most."""
        batch = {"sources": [{"file": s} for s in sources], "parts": parts, "results": results}
        plan = self.stub.Explain(pb.ExplainRequest(batch=batch)).plan
        counts = re.findall(r"^decode (about)?.* each (?:once|up to \D*(\d+) times)", plan, re.M)
        # What it has reckoned from the start of a long result is no bound.
        return sum(int(count or 1) * (2 if about else 1) for about, count in counts)


def serve(root, budget, threads=2):
    return Server("--data-root", root, "--memory-budget", budget, "--threads", threads)


def chain(*operations):
    return [{"source": 0, "operations": operations}]


def take(axis, indices):
    return {"gather": {"arrays": [{"axis": axis, "indices": indices}]}}


def stored_bytes(path):
    return sum(file.stat().st_size for file in path.rglob("*") if file.is_file())


CUBE = noise((128, 128, 128))
PAD = {"pad": {"widths": [{"before": 2, "after": 3}] * 3, "mode": "PAD_MODE_REFLECT"}}
RESIZE = {"resize": {"size": [120, 136, 130]}}
BEFORE_TAKE = {
    "resize": chain(RESIZE),
    "pad": chain(PAD),
    "gather": chain(take(0, np.random.default_rng(0).permutation(128))),
    "window": chain({"windows": {"begins": [-2] * 3 + [5] * 3, "size": [126] * 3, "fill": {}}}),
    "join": [{"source": 0}, {"source": 0}, {"concatenate": {"parts": [0, 1], "axis": 1}}],
}


@pytest.fixture(scope="module")
def cubes(tmp_path_factory):
    root = tmp_path_factory.mktemp("cubes")
    np.save(root / "x.npy", CUBE)
    zarr.create_array(root / "x.zarr", data=CUBE, chunks=(32,) * 3)
    with h5py.File(root / "x.h5", "w") as file:
        file.create_dataset("x", data=CUBE, chunks=(32,) * 3, compression="gzip")
    np.save(root / "small.npy", CUBE[:32, :64, :64])
    zarr.create_array(root / "small.zarr", data=CUBE[:32, :64, :64], chunks=(16,) * 3)
    with serve(root, "256MiB") as server:
        yield Meter(server)


@pytest.mark.parametrize("count", [3, 20, 120])
@pytest.mark.parametrize("name", BEFORE_TAKE)
@pytest.mark.parametrize("path", ["x.zarr", "x.h5"])
def test_a_take_on_the_last_axis_adds_little_to_any_chain(cubes, path, name, count):
    indices = np.random.default_rng(0).permutation(126)[:count]
    *parts, last = BEFORE_TAKE[name]
    taking = [*parts, {**last, "operations": [*last.get("operations", []), take(-1, indices)]}]
    [whole] = cubes.run([{"path": "x.npy"}], BEFORE_TAKE[name])
    stock.assert_same(cubes.run([{"path": path}], taking)[0], whole[..., indices])
    without = cubes.least_cpu([{"path": path}], BEFORE_TAKE[name])
    ratio = cubes.least_cpu([{"path": path}], taking) / without
    print(f"{path} {name} {count}: {ratio:.2f} times {without * 1e3:.1f} ms")
    assert ratio <= 5


def test_explaining_a_chain_on_chunks_costs_about_what_it_does_on_a_plain_file(cubes):
    operations = [PAD, PAD, RESIZE, take(-1, np.random.default_rng(0).permutation(130))]

    def cpu(path):
        request = pb.ExplainRequest(source={"file": {"path": path}}, operations=operations)
        before = cubes.server.cpu_seconds()
        cubes.stub.Explain(request)
        return cubes.server.cpu_seconds() - before

    chunked, plain = (min(cpu(path) for _ in range(5)) for path in ["small.zarr", "small.npy"])
    print(f"Explain: {chunked * 1e3:.2f} ms on chunks, {plain * 1e3:.2f} ms on a plain file")
    assert chunked <= 5 * plain


@SIZES
def test_scattered_points_read_each_chunk_once(tmp_path, side):
    x = noise((side,) * 3)
    zarr.create_array(tmp_path / "x", data=x, chunks=(64,) * 3)
    points = np.random.default_rng(0).integers(0, side, (3, 400_000 * side**3 // 512**3))
    arrays = [{"axis": axis, "indices": points[axis]} for axis in range(3)]
    batch = [{"path": "x"}], chain({"gather": {"arrays": arrays}})
    with serve(tmp_path, budget_for(side)) as server:
        meter = Meter(server)
        stock.assert_same(meter.run(*batch)[0], x[tuple(points)])
        print(f"read {meter.read / stored_bytes(tmp_path):.2f} times, {meter.cpu:.2f} s of CPU")
        assert meter.read < 1.001 * stored_bytes(tmp_path)  # the start of zarr.json comes twice
        assert meter.times(*batch) == 1


@SIZES
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 1, 0)], ids=["as stored", "transposed"])
def test_chunks_that_lie_across_the_result_are_read_a_few_times(tmp_path, side, axes):
    x = noise((side,) * 3)
    chunks = [side if axis == axes[0] else 32 for axis in range(3)]
    zarr.create_array(tmp_path / "x", data=x, chunks=chunks)
    batch = [{"path": "x"}], chain({"transpose": {"axes": axes}})
    with serve(tmp_path, budget_for(side)) as server:
        meter = Meter(server)
        stock.assert_same(meter.run(*batch)[0], x.transpose(axes))
        print(f"read {meter.read / stored_bytes(tmp_path):.2f} times, {meter.cpu:.2f} s of CPU")
        assert meter.read / stored_bytes(tmp_path) <= meter.times(*batch) <= 4


@SIZES
@pytest.mark.parametrize("as_parts", [False, True], ids=["windows", "parts"])
def test_patches_of_a_stream_that_does_not_fit_inflate_it_once(tmp_path, side, as_parts):
    x = noise((side, side, side * 75 // 64))
    (tmp_path / "x.nii.gz").write_bytes(gzip.compress(nifti(x), 1))
    size = [side // 4] * 3
    begins = np.random.default_rng(0).integers(-8, side - side // 8, (16, 3))
    cast = {"cast": {"dtype": "DTYPE_FLOAT32"}}

    def patches(begins):
        return {"windows": {"begins": begins.ravel(), "size": size, "fill": {"int_value": -1}}}

    parts = chain(patches(begins), cast)
    if as_parts:
        parts = [chain(patches(one), cast)[0] for one in begins]
        parts.append({"concatenate": {"parts": range(16)}})
    with serve(tmp_path, budget_for(side)) as server:
        meter = Meter(server)
        [result] = meter.run([{"path": "x.nii.gz"}], parts)
    expected = oracle.windows(x, begins, size, [0, 1, 2], [np.int16(-1)])
    stock.assert_same(result, expected.astype(np.float32))
    print(f"read {meter.read / stored_bytes(tmp_path):.2f} times, {meter.cpu:.2f} s of CPU")
    assert meter.read <= 2 * stored_bytes(tmp_path)


@SIZES
@pytest.mark.parametrize("resized", [False, True], ids=["cut", "resized"])
def test_ten_crops_as_ten_results_decode_each_picture_once(tmp_path, side, resized):
    scale = (side / 512) ** 1.5
    height, width, size = (round(n * scale) for n in (3000, 4000, 224))
    data = pictures.jpeg(np.random.default_rng(0), height, width, quality=30)
    for i in range(16):
        (tmp_path / f"{i}.jpg").write_bytes(data)
    pixels = np.asarray(Image.open(io.BytesIO(data)))
    rng, parts, results, expected = np.random.default_rng(1), [], [], []
    for _ in range(10):
        for i in range(16):
            extent = rng.integers(height // 2, height) if resized else size
            top, left = rng.integers(0, [height - extent, width - extent])
            crop = {"slice": {"expression": f"{top}:{top + extent}, {left}:{left + extent}"}}
            parts.append({"source": i, "operations": [crop, {"resize": {"size": [size] * 2}}]})
            cut = Image.fromarray(pixels[top : top + extent, left : left + extent])
            expected.append(cut.resize((size, size), Image.BILINEAR))
        results.append(len(parts))
        stack = {"parts": range(len(parts) - 16, len(parts))}
        parts.append({"stack": stack, "operations": [{"transpose": {"axes": [0, 3, 1, 2]}}]})
    batch = [{"path": f"{i}.jpg"} for i in range(16)], parts, results
    with serve(tmp_path, budget_for(side)) as server:
        meter = Meter(server)
        crops = np.concatenate(meter.run(*batch))
        assert meter.times(*batch) == 1
    stock.assert_same(crops, np.stack(expected).transpose(0, 3, 1, 2))
    print(f"read {meter.read / stored_bytes(tmp_path):.2f} times, {meter.cpu:.2f} s of CPU")
    assert meter.read < 1.2 * stored_bytes(tmp_path)


def test_a_call_that_is_short_of_memory_uses_fewer_threads(tmp_path):
    data = pictures.jpeg(np.random.default_rng(0), 375, 500)
    for i in range(256):
        (tmp_path / f"{i}.jpg").write_bytes(data)
    steps = [{"resize": {"shorter": 256}}, {"center_crop": {"size": [224, 224]}}]
    after = [{"transpose": {"axes": [0, 3, 1, 2]}}, {"cast": {"dtype": "DTYPE_FLOAT32"}}]
    parts = [{"source": i, "operations": steps} for i in range(256)]
    parts.append({"stack": {"parts": range(256)}, "operations": after})
    with serve(tmp_path, "128MiB", threads=64) as server:
        [batch] = Meter(server).run([{"path": f"{i}.jpg"} for i in range(256)], parts)
        assert server.peak_resident_bytes() < 256 * MIB
    one = np.asarray(Image.open(io.BytesIO(data)).resize((341, 256), Image.BILINEAR))
    stock.assert_same(batch, np.stack([one[16:240, 58:282].transpose(2, 0, 1)] * 256).astype("f4"))


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    """By path: the array, and the bytes that it is stored in."""
    root = tmp_path_factory.mktemp("stored")
    rng, arrays = np.random.default_rng(0), {}
    layouts = [
        ((96, 128, 160), (32, 32, 32)),
        ((96, 128, 160), (96, 8, 8)),
        ((1500, 1300), (1, 1300)),
        ((40, 110, 110, 3), (7, 50, 64, 2)),
    ]
    for number, (shape, chunks) in enumerate(layouts):
        x = arrays[f"{number}.zarr"] = rng.integers(0, 1000, shape, np.int32)
        zarr.create_array(root / f"{number}.zarr", data=x, chunks=chunks, compressors=None)
    x = arrays["x.h5"] = rng.integers(0, 1000, (300, 70, 90), np.int32)
    with h5py.File(root / "x.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=(16, 16, 45), shuffle=True)
    x = arrays["x.nii.gz"] = rng.integers(0, 1000, (100, 120, 160), np.int32)
    (root / "x.nii.gz").write_bytes(gzip.compress(nifti(x), 1))
    (root / "x.jpg").write_bytes(pictures.jpeg(rng, 1300, 1500))
    arrays["x.jpg"] = np.asarray(Image.open(root / "x.jpg"))
    return root, arrays


@pytest.mark.parametrize("budget", [16, 256])
def test_random_chains_cost_no_more_than_a_few_readings(stored, monkeypatch, budget):
    """Nothing is read more often than `Explain` says, and with memory to spare once for a part."""
    monkeypatch.setattr(chains, "MAX_ELEMENTS", 3_000_000)
    root, arrays = stored
    makers = [*chains.MOVEMENTS, *chains.GATHERS]
    with serve(root, budget * MIB) as server:
        meter, whole = Meter(server), {}
        for path in arrays:
            whole[path] = (meter.least_cpu([{"path": path}], chain()), meter.read)
        for seed in range(CHAINS):
            rng = random.Random(seed)
            path, x = rng.choice(list(arrays.items()))
            made = [
                chains.random_chain(rng, x, rng.randint(1, 4), makers)
                for _ in range(rng.randint(1, 3))
            ]
            parts = [{"source": 0, "operations": operations} for operations, _ in made]
            batch = [{"path": path}], parts, range(len(parts))
            context = f"seed {seed}: {path} {str(parts)[:2000]}"
            request = pb.TransformBatchRequest(batch={"parts": parts})
            if request.ByteSize() > budget * MIB / 64:
                continue  # its indices alone would take much of the budget
            for result, (_, expected) in zip(meter.run(*batch), made, strict=True):
                stock.assert_same(result, expected)
            times = meter.times(*batch)
            output = sum(expected.nbytes for _, expected in made) / x.nbytes
            cpu, read = whole[path]
            assert meter.read <= 1.1 * times * read + MIB / 8, context
            assert budget < 256 or meter.read <= 1.1 * len(parts) * read, context
            most = 30 * cpu * (times + output) + request.ByteSize() * 1e-7
            assert meter.cpu <= most or meter.least_cpu(*batch) <= most, context


def random_statistic(rng, v):
    """Parts for a statistic of part 0, which is `v`, or for `v` less that; and their result."""
    name = rng.choice(["sum", "min", "max"])
    axes = chains.some_axes(rng, v.ndim, rng.randint(min(v.ndim, 1), v.ndim))
    fields = {"statistic": f"STATISTIC_{name.upper()}", "axes": axes, "keep_dims": True}
    parts = [{"part": 0, "operations": [{"reduce": fields}]}]
    value = np.asarray(getattr(v, name)(tuple(axes), keepdims=True))
    if rng.random() < 0.5:
        subtract = {"binary": {"function": "BINARY_FUNCTION_SUBTRACT", "part": 1}}
        parts.append({"part": 0, "operations": [subtract]})
        value = np.asarray(v - value)
    after, value = chains.random_chain(rng, value, rng.randint(0, 1), chains.MOVEMENTS)
    parts[-1]["operations"] += after
    return parts, value


@pytest.mark.parametrize("budget", [16, 256])
def test_random_statistics_cost_no_more_than_a_few_readings(stored, monkeypatch, budget):
    """With memory to spare, a tensor is read once for its statistic and for itself."""
    monkeypatch.setattr(chains, "MAX_ELEMENTS", 3_000_000)
    root, arrays = stored
    with serve(root, budget * MIB) as server:
        meter, whole = Meter(server), {}
        for path in arrays:
            whole[path] = (meter.least_cpu([{"path": path}], chain()), meter.read)
        for seed in range(CHAINS // 3):
            rng = random.Random(seed)
            path, x = rng.choice(list(arrays.items()))
            before, v = chains.random_chain(rng, x, rng.randint(0, 2), chains.MOVEMENTS)
            if v.size == 0:
                continue
            after, expected = random_statistic(rng, v)
            batch = [{"path": path}], chain(*before) + after
            context = f"seed {seed}: {path} {str(batch[1])[:2000]}"
            stock.assert_same(meter.run(*batch)[0], expected)
            times, (cpu, read) = meter.times(*batch), whole[path]
            assert meter.read <= 1.1 * times * read + MIB / 8, context
            assert budget < 256 or meter.read <= 1.1 * read, context
            most = 30 * cpu * (times + (v.nbytes + expected.nbytes) / x.nbytes)
            assert meter.cpu <= most or meter.least_cpu(*batch) <= most, context
