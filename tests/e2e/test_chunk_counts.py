"""How often a call reads each chunk, by the bytes that the server reads, and in what memory."""

import re

import h5py
import numpy as np
import pytest
import zarr

from restride.v1 import service_pb2 as pb
from tests.e2e.test_npz_and_nifti import noise
from tests.support import oracle, stock
from tests.support.processes import MIB, Server

X = noise((128, 256, 256))
CHUNK = (32, 32, 32)
CHUNK_BYTES = 2 * 32**3
NUMBERS = np.arange(4 * 8 * 8).reshape(4, 8, 8).repeat(32, 0).repeat(32, 1).repeat(32, 2)
BEGINS = np.random.default_rng(0).integers(-8, 100, (12, 3))
ROWS = [120, 3, 4, 121, 3]
PATHS = ["counted.h5", "counted.zarr"]


def index(expression):
    return {"slice": {"expression": expression}}


def windows(fill):
    fields = {"begins": BEGINS.ravel(), "size": [40] * 3, "fill": {"int_value": fill}}
    return {"windows": fields}


# The operations, and the same for NumPy. What is no element of the input is -1.
CHAINS = {
    "whole": ([], lambda x: x),
    "window": ([index("30:70, 100:130, 5:6")], lambda x: x[30:70, 100:130, 5:6]),
    "steps": ([index("::-64, 7::96, ::70")], lambda x: x[::-64, 7::96, ::70]),
    "transpose": ([{"transpose": {"axes": [2, 0, 1]}}], lambda x: x.transpose(2, 0, 1)),
    "reshape": (
        [{"reshape": {"shape": [-1, 1024]}}, index("100:200, :16")],
        lambda x: x.reshape(-1, 1024)[100:200, :16],
    ),
    "rows": ([{"gather": {"arrays": [{"axis": 0, "indices": ROWS}]}}], lambda x: x[ROWS]),
    "columns": ([{"gather": {"arrays": [{"axis": 2, "indices": ROWS}]}}], lambda x: x[..., ROWS]),
    "windows": (
        [windows(-1)],
        lambda x: oracle.windows(x, BEGINS, [40] * 3, [0, 1, 2], [x.dtype.type(-1)]),
    ),
}


@pytest.fixture(scope="session", autouse=True)
def arrays(data_root):
    """Not compressed, so that all chunks have one size."""
    with h5py.File(data_root / "counted.h5", "w") as file:
        file.create_dataset("x", data=X, chunks=CHUNK)
    zarr.create_array(data_root / "counted.zarr", data=X, chunks=CHUNK, compressors=None)


def chunks_read(server, call):
    before = server.file_bytes_read()
    result = call()
    return result, (server.file_bytes_read() - before) // CHUNK_BYTES


def spare_chunks(storage, path, needed):
    """Within one object, a bucket reads across small gaps to save requests."""
    is_joined = storage.is_bucket and path.endswith(".h5")
    return needed + storage.opening_bytes // CHUNK_BYTES if is_joined else 0


def explain(stub, path, *operations):
    return stub.Explain(pb.ExplainRequest(source={"file": {"path": path}}, operations=operations))


@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("path", PATHS)
def test_only_the_chunks_of_the_output_are_read_and_each_once(storage, server, stub, path, name):
    operations, function = CHAINS[name]
    needed = np.count_nonzero(np.bincount(function(NUMBERS).ravel() + 1)[1:])
    assert f"decode {needed} chunks, each once" in explain(stub, path, *operations).plan
    result, count = chunks_read(
        server, lambda: stock.to_array(stock.transform(stub, {"path": path}, *operations))
    )
    stock.assert_same(result, function(X))
    spare = spare_chunks(storage, path, needed) + path.endswith(".h5")  # whose index is read too
    assert needed <= count <= needed + spare


@pytest.mark.parametrize("path", PATHS)
def test_parts_of_a_batch_share_their_chunks(storage, server, stub, path):
    starts = [(0, 0), (90, 200), (10, 20), (80, 190), (0, 0)]
    boxes = [np.s_[i : i + 30, j : j + 50, :64] for i, j in starts]
    parts = [
        {"source": 0, "operations": [index(f"{i}:{i + 30}, {j}:{j + 50}, :64")]} for i, j in starts
    ]
    parts.append({"stack": {"parts": range(len(starts)), "axis": 1}})
    [result], count = chunks_read(
        server, lambda: stock.to_arrays(stock.transform_batch(stub, [{"path": path}], parts))
    )
    stock.assert_same(result, np.stack([X[box] for box in boxes], 1))
    needed = len(np.unique([NUMBERS[box] for box in boxes]))
    assert needed <= count <= needed + spare_chunks(storage, path, 0)


@pytest.mark.parametrize("path", PATHS)
def test_explain_says_how_often_a_layer_that_does_not_fit_is_decoded(storage, data_root, path):
    with storage.server(data_root, "--memory-budget", "6MiB", "--threads", 2) as server:
        stub = stock.connect(server.address)
        times = float(re.search(r"each up to (\d+) times", explain(stub, path).plan)[1])
        result, count = chunks_read(
            server, lambda: stock.to_array(stock.transform(stub, {"path": path}))
        )
    stock.assert_same(result, X)
    assert 1 < count / 256 <= times <= 4


@pytest.mark.large
@pytest.mark.parametrize("kind", ["zarr", "shards", "hdf5"])
def test_4_gib_stream_through_a_budget_of_256_mib(tmp_path, kind):
    """One layer of chunks takes exactly half the budget."""
    layout = {"shape": (2048, 1024, 1024), "dtype": np.int16, "chunks": (64, 64, 64)}
    layer = np.tile(noise((64, 64, 64)), (1, 16, 16)) + np.arange(1024, dtype=np.int16) // 64
    if kind == "hdf5":
        with h5py.File(tmp_path / "x", "w") as file:
            array = file.create_dataset("x", compression="gzip", compression_opts=1, **layout)
            array[:64] = layer
            for j, k in np.ndindex(16, 16):
                _, chunk = array.id.read_direct_chunk((0, 64 * j, 64 * k))
                for i in range(64, 2048, 64):
                    array.id.write_direct_chunk((i, 64 * j, 64 * k), chunk)
        stored = (tmp_path / "x").stat().st_size
    else:
        shards = (64, 256, 256) if kind == "shards" else None
        zarr.create_array(tmp_path / "x", shards=shards, **layout)[:64] = layer
        for i in range(1, 32):
            (tmp_path / f"x/c/{i}").symlink_to("0")
        stored = 32 * sum(path.stat().st_size for path in (tmp_path / "x/c/0").glob("*/*"))

    twice = memoryview(layer.tobytes() * 2)
    with Server("--data-root", tmp_path, "--memory-budget", "256MiB") as server:
        stub, received = stock.connect(server.address), 0
        assert "each once" in explain(stub, "x").plan
        for reply in stock.transform(stub, {"path": "x"}):
            data = reply.data
            same = data == bytes(twice[received % layer.nbytes :][: len(data)])
            assert same, received
            received += len(data)
        times, peak = server.file_bytes_read() / stored, server.peak_resident_bytes()
    print(f"{kind}: each chunk read {times:.2f} times; peak memory {peak / MIB:.0f} MiB")
    assert received == 4 << 30
    assert times < 2
    assert peak < 256 * MIB
