"""Storage on which each open and read takes 10 ms. What counts is how many wait for one another."""

import gzip
import io
import random

import h5py
import numpy as np
import pytest
import zarr
from PIL import Image

from restride.v1 import service_pb2 as pb
from tests.e2e.test_npz_and_nifti import nifti
from tests.support import chains, pictures, stock
from tests.support.processes import MIB, Server, cli
from tests.support.slow_storage import SlowStorage

COUNT = 256
X = np.random.default_rng(0).integers(0, 1000, (4 * COUNT, 4096), np.int16)
ROWS = np.random.default_rng(1).permutation(COUNT) * 4
JPEG = pictures.jpeg(np.random.default_rng(2), 300, 400, quality=95)
PIXELS = np.asarray(Image.open(io.BytesIO(JPEG)))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("slow")
    np.save(root / "rows.npy", X)
    np.savez(root / "rows.npz", X)
    # Each row has a stretch of the file to itself.
    np.lib.format.open_memmap(root / "far.npy", "w+", X.dtype, (len(X), 1 << 16))[:, :4096] = X
    sparse = {"shape": X.shape, "dtype": X.dtype, "chunks": (4, 4096)}
    zarr.create_array(root / "chunks.zarr", **sparse)[...] = X
    zarr.create_array(root / "shards.zarr", shards=(64, 4096), **sparse)[...] = X
    with h5py.File(root / "chunks.h5", "w") as file:
        file.create_dataset("x", data=X, shuffle=True, **sparse)
    for version in ["earliest", "v110"]:
        # Each chunk that is wanted has a part of the index to itself.
        with h5py.File(root / f"{version}.h5", "w", libver=(version, "v110")) as file:
            file.create_dataset("x", data=X, chunks=(1, 128), maxshape=(None, None))
    (root / "photos").mkdir()
    for i in range(COUNT):
        (root / f"photos/{i}.jpg").write_bytes(JPEG)
    return root


@pytest.fixture(scope="module")
def storage(root):
    return SlowStorage(root)


@pytest.fixture(scope="module")
def slow_server(root, storage):
    flags = ["--data-root", root, "--memory-budget", "1GiB", "--threads", 2]
    with Server(*flags, env=storage.env) as server:
        yield server


@pytest.fixture
def slow(slow_server, storage):
    storage.reset()
    return stock.connect(slow_server.address)


def gather(indices):
    return {"gather": {"arrays": [{"axis": 0, "indices": indices}]}}


def index(expression):
    return {"slice": {"expression": expression}}


CALLS = {
    "rows": ([index(":, :4096"), gather(ROWS)], X[ROWS]),
    "window": ([index("::4, 100:300")], X[::4, 100:300]),
    "cast": (
        [index(":, :4096"), gather(ROWS), {"cast": {"dtype": "DTYPE_FLOAT32"}}],
        X[ROWS].astype(np.float32),
    ),
}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("path", ["far.npy", "chunks.zarr"])
def test_scattered_reads_are_in_flight_together(slow, storage, path, call):
    operations, expected = CALLS[call]
    stock.assert_same(stock.to_array(stock.transform(slow, {"path": path}, *operations)), expected)
    assert storage.reads >= COUNT
    assert storage.read_turns <= COUNT // 10
    assert storage.turns <= COUNT // 5


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("path", ["rows.npy", "rows.npz", "shards.zarr", "chunks.h5"])
def test_neighbours_share_a_read(slow, storage, path, call):
    operations, expected = CALLS[call]
    stock.assert_same(stock.to_array(stock.transform(slow, {"path": path}, *operations)), expected)
    assert storage.reads <= COUNT // 4
    assert storage.read_turns <= COUNT // 10


@pytest.mark.parametrize("path", ["earliest.h5", "v110.h5"])
def test_searches_of_an_hdf5_index_are_in_flight_together(slow, storage, path):
    result = stock.to_array(stock.transform(slow, {"path": path}, index("::4, :128")))
    stock.assert_same(result, X[::4, :128])
    assert storage.reads > 1.9 * COUNT
    assert storage.read_turns <= storage.reads // 10


def crops(stub, sources):
    parts = [{"source": i, "operations": [index("10:60, 20:90")]} for i in range(len(sources))]
    parts.append({"stack": {"parts": range(len(sources))}})
    return stock.to_arrays(stock.transform_batch(stub, sources, parts))[0]


PHOTOS = [{"path": f"photos/{i}.jpg"} for i in range(COUNT)]


def test_a_small_picture_is_one_read_and_all_are_in_flight_together(slow, storage):
    assert len(JPEG) > 64 << 10  # more than a header's read, and than a decoder's
    stock.assert_same(crops(slow, PHOTOS), np.stack([PIXELS[10:60, 20:90]] * COUNT))
    # The second open is the look at the end for any change, and a lookup comes before the first.
    assert (storage.reads, storage.opens, storage.lookups) == (COUNT, 2 * COUNT, COUNT)
    assert storage.turns <= COUNT // 8


def test_pictures_that_cannot_be_held_from_their_opening_are_fetched_ahead(root, storage):
    with Server("--data-root", root, "--memory-budget", "64MiB", env=storage.env) as server:
        storage.reset()
        result = crops(stock.connect(server.address), PHOTOS)
    stock.assert_same(result, np.stack([PIXELS[10:60, 20:90]] * COUNT))
    assert COUNT < storage.reads <= 4 * COUNT
    assert storage.turns <= COUNT // 3


def test_storage_that_passes_for_a_local_disk_is_found_out(root, storage):
    with Server("--data-root", root, env=storage.env | {"SLOW_STORAGE_IS_LOCAL": "1"}) as server:
        stub = stock.connect(server.address)
        stub.ListTensors(pb.ListTensorsRequest(path="rows.npy"))
        storage.reset()
        stock.assert_same(crops(stub, PHOTOS), np.stack([PIXELS[10:60, 20:90]] * COUNT))
    assert storage.turns <= COUNT // 6


def test_a_listing_looks_at_its_files_together(slow, storage):
    entries = slow.ListTensors(pb.ListTensorsRequest(path="photos")).entries
    assert [entry.byte_count for entry in entries] == [len(JPEG)] * COUNT
    assert storage.turns <= COUNT // 16


def test_stores_and_streams_open_and_are_fetched_together(slow, root, storage):
    x = np.random.default_rng(3).integers(0, 256, (64, 96, 128), np.int16)
    sources = []
    for i in range(16):
        zarr.create_array(root / f"{i}.zarr", data=x, chunks=(64, 96, 64))
        (root / f"{i}.nii.gz").write_bytes(gzip.compress(nifti(x), 1))
        sources += [{"path": f"{i}.zarr"}, {"path": f"{i}.nii.gz"}]
    stock.assert_same(crops(slow, sources), np.stack([x[10:60, 20:90]] * 32))
    assert storage.turns <= 24


def test_random_chains_on_a_slow_file_agree_with_numpy_in_few_turns(
    slow, root, storage, monkeypatch
):
    monkeypatch.setattr(chains, "MAX_ELEMENTS", 1_500_000)
    x = np.arange(60 * 100 * 250).reshape(60, 100, 250)
    np.save(root / "chain.npy", x)
    for seed in range(40):
        rng = random.Random(seed)
        makers = [*chains.MOVEMENTS, *chains.GATHERS]
        operations, expected = chains.random_chain(rng, x, rng.randint(1, 4), makers)
        storage.reset()
        result = stock.to_array(stock.transform(slow, {"path": "chain.npy"}, *operations))
        stock.assert_same(result, expected)
        assert storage.read_turns <= 8, f"seed {seed}: {str(operations)[:1000]}"


def test_waiting_threads_leave_room_under_a_limit_on_memory(root, storage):
    storage.reset()
    line = ["transform", "chunks.zarr", "--reverse", 1, "-o", "out.npy"]
    cli(*line, cwd=root, env=storage.env, limit=f"--data={512 * MIB}")
    stock.assert_same(np.load(root / "out.npy"), X[:, ::-1])
    assert storage.read_turns <= storage.reads // 2
