"""The files of RESTRIDE_SAMPLES and of random Zarr stores, cut short and with bytes flipped."""

import random
import shutil

import grpc
import pytest

from restride.v1 import service_pb2 as pb
from tests.e2e.test_stored_samples import samples
from tests.e2e.test_volumes import source
from tests.support import stock, zarr_stores

KINDS = ["hdf5", "jpeg", "netcdf", "nifti", "npz", "png", "safetensors-sharded", "zarr-v?"]
SAMPLES = samples(*(f"{kind}/*" for kind in KINDS))
REFUSALS = {
    "FILE_NOT_FOUND",  # a shard that a damaged index names
    "FILE_UNREADABLE",
    "INVALID_REQUEST",
    "LIMIT_EXCEEDED",
    "OVER_MEMORY_BUDGET",
    "TENSOR_NOT_FOUND",
}


@pytest.fixture(scope="module")
def stub(storage, data_root):
    """Damage can make an array of any size."""
    with storage.server(data_root, "--max-output-size", "4MiB") as server:
        yield stock.connect(server.address)


def damaged(rng, content):
    if rng.random() < 0.25:
        return content[: rng.randrange(len(content))]
    flipped = bytearray(content)
    for _ in range(rng.choice([1, 1, 3])):
        # Most of the structure lies near an end.
        at = rng.randrange(min(len(content), rng.choice([200, 4000, len(content)])))
        flipped[rng.choice([at, at, ~at])] ^= rng.choice([1, 2, 0x80, 0xFF, rng.randint(1, 255)])
    return flipped


def unless_refused(call):
    try:
        return call()
    except grpc.RpcError as error:
        assert stock.reason_of(error) in REFUSALS, error
        return None


def read_everything(stub, path):
    """The bytes of each tensor by name, or None for what is refused."""

    def read(name):
        request = pb.TransformRequest(source={"file": source(path, name)})
        return stock.collect(stub.Transform(request, timeout=60))[1]

    request = pb.ListTensorsRequest(path=path, tensors=True)
    entries = unless_refused(lambda: stub.ListTensors(request, timeout=60).entries) or []
    return {entry.name: unless_refused(lambda e=entry: read(e.name)) for entry in entries}


def parts_to_damage(copy):
    """Each array of a Zarr store, or else the whole; and the metadata of a store's groups."""
    arrays = list(zarr_stores.array_folders(copy).values()) if copy.is_dir() else []
    files = [path for path in [copy, *sorted(copy.rglob("*"))] if path.is_file()]
    parts = {}
    for path in files:
        if path.stat().st_size:
            parts.setdefault(next((a for a in arrays if a in path.parents), copy), []).append(path)
    return parts


def check_damage(stub, data_root, copy, places):
    rng = random.Random(places)
    before = read_everything(stub, copy.name)
    for part, files in parts_to_damage(copy).items():
        metadata = [path for path in files if path.name.endswith((".json", ".zarray"))] or files
        # Every file, if there are places enough, and then the metadata as often as all the rest.
        chosen = rng.sample(files, min(places, len(files)))
        chosen += [rng.choice(rng.choice([files, metadata])) for _ in range(places - len(chosen))]
        for path in chosen:
            content = path.read_bytes()
            path.write_bytes(damaged(rng, content))
            read_everything(stub, str(part.relative_to(data_root)))
            path.write_bytes(content)
    assert read_everything(stub, copy.name) == before


@pytest.mark.parametrize("places", [3, pytest.param(300, marks=pytest.mark.large)])
@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_no_damage_to_a_sample_ends_the_server(stub, data_root, sample, places):
    copy = data_root / f"damaged{places}-{sample.parent.name}-{sample.name}"
    if sample.is_dir():
        shutil.copytree(sample, copy, copy_function=shutil.copyfile)
    else:
        shutil.copyfile(sample, copy)
    check_damage(stub, data_root, copy, places)


@pytest.mark.parametrize("places", [15, pytest.param(300, marks=pytest.mark.large)])
@pytest.mark.parametrize("write", zarr_stores.WRITERS)
def test_no_damage_to_a_random_store_ends_the_server(stub, data_root, write, places):
    for seed in range(4):
        store = data_root / f"damaged{places}-{write.__name__}-{seed}"
        write(random.Random(seed), store)
        check_damage(stub, data_root, store, places)
