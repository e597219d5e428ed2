"""What .npz, NIfTI and HDF5 have in common: the values of their own libraries, and damage.

RESTRIDE_CHAINS sets how many chains to try, and RESTRIDE_DAMAGE how many places to damage.
"""

import os
import random
from pathlib import Path

import grpc
import pytest

from restride.v1 import service_pb2 as pb
from tests.e2e.test_random_chains import CHAINS, comparison_for
from tests.support import chains, computations, stock, volumes

DAMAGE = int(os.environ.get("RESTRIDE_DAMAGE", 8))
SAMPLES = Path(os.environ["RESTRIDE_SAMPLES"]) if "RESTRIDE_SAMPLES" in os.environ else None
SAMPLE_FILES = [
    path
    for folder in (["hdf5", "netcdf", "nifti", "npz"] if SAMPLES else [])
    for path in sorted((SAMPLES / folder).iterdir())
]


def source(path, name):
    return {"path": path, "tensor": name or None}


def check_chains(rng, stub, file, x, count):
    stock.assert_same(
        comparison_for([{"cast": 0}])(stock.to_array(stock.transform(stub, file))),
        comparison_for([{"cast": 0}])(x),
    )
    makers = computations.Makers(stub).everything
    for _ in range(count):
        operations, expected = chains.random_chain(rng, x, rng.randint(1, 3), makers)
        comparable = comparison_for([{"cast": 0}] if file["tensor"] is None else operations)
        actual = stock.to_array(stock.transform(stub, file, *operations))
        stock.assert_same(comparable(actual), comparable(expected))
        begin, end = sorted(rng.randint(0, actual.nbytes) for _ in range(2))
        part = {"offset": begin, "length": end - begin}
        _, data = stock.collect(stock.transform(stub, file, *operations, range=part))
        assert data == actual.tobytes()[begin:end]


@pytest.mark.parametrize("write", volumes.WRITERS)
def test_random_arrays_under_random_chains(stub, data_root, write):
    for seed in range(CHAINS // 30):
        rng = random.Random(seed)
        name, x = write(rng, data_root / "volume")
        try:
            check_chains(rng, stub, source("volume", name), x, 2)
        except Exception as error:
            raise AssertionError(f"seed {seed}: {x.dtype} {x.shape}") from error


@pytest.mark.parametrize("path", SAMPLE_FILES, ids=lambda path: path.name)
def test_samples_read_as_their_libraries_read_them(stub, data_root, path):
    (data_root / "sample").write_bytes(path.read_bytes())
    request = pb.ListTensorsRequest(path="sample")
    if path.read_bytes().startswith(b"CDF"):
        with stock.refused("FAILED_PRECONDITION", "NetCDF-3", "nccopy"):
            stub.ListTensors(request)
        return
    arrays = volumes.read_all(path)
    entries = stub.ListTensors(request).entries
    assert [entry.name for entry in entries] == sorted(arrays)
    for entry in entries:
        file, x = source("sample", entry.name), arrays[entry.name]
        if x is None:
            assert entry.foreign_dtype
            with stock.refused("FAILED_PRECONDITION", entry.name, reason="FILE_UNREADABLE"):
                stock.to_array(stock.transform(stub, file))
            continue
        assert (stock.DTYPES[entry.dtype], tuple(entry.shape)) == (x.dtype, x.shape)
        file["version"] = entry.source_version
        small = x.size <= chains.MAX_ELEMENTS
        check_chains(random.Random(0), stub, file, x, 3 if small else 0)
        if not small:
            part = stock.transform(stub, file, {"slice": {"expression": "3:-2:2, 5:"}})
            stock.assert_same(stock.to_array(part), x[3:-2:2, 5:])


def damaged(rng, content):
    for _ in range(DAMAGE):
        yield content[: rng.randrange(len(content))]
        for _ in range(2):
            flipped = bytearray(content)
            for _ in range(rng.choice([1, 1, 3])):
                # Most of the structure lies near the start.
                at = rng.randrange(min(len(content), rng.choice([2000, 20_000, len(content)])))
                flipped[at] ^= rng.choice([1, 0x80, 0xFF, rng.randint(1, 255)])
            yield flipped


def read_or_refuse(call):
    try:
        return call()
    except grpc.RpcError as error:
        reasons = {"FILE_UNREADABLE", "LIMIT_EXCEEDED", "OVER_MEMORY_BUDGET", "INVALID_REQUEST"}
        assert stock.reason_of(error) in {*reasons, "TENSOR_NOT_FOUND"}, error
        return None


@pytest.fixture(scope="module")
def strict_stub(storage, data_root):
    """Damage can make a dataset of any size."""
    with storage.server(data_root, "--max-output-size", "4MiB") as server:
        yield stock.connect(server.address)


@pytest.mark.parametrize(
    "origin", [*volumes.WRITERS, *SAMPLE_FILES], ids=lambda it: getattr(it, "name", None)
)
def test_no_damage_ends_the_server(strict_stub, data_root, origin):
    rng, path = random.Random(5), data_root / "damaged"
    path.write_bytes(origin.read_bytes()) if isinstance(origin, Path) else origin(rng, path)
    request = pb.ListTensorsRequest(path="damaged")

    def read_everything():
        listing = read_or_refuse(lambda: strict_stub.ListTensors(request, timeout=60))
        return [
            read_or_refuse(
                lambda e=e: list(stock.transform(strict_stub, source("damaged", e.name)))
            )
            for e in (listing.entries if listing else [])
        ]

    content = path.read_bytes()
    before = [reply and stock.collect(reply)[1] for reply in read_everything()]
    for broken in damaged(rng, content):
        path.write_bytes(broken)
        read_everything()
    path.write_bytes(content)
    assert [reply and stock.collect(reply)[1] for reply in read_everything()] == before
