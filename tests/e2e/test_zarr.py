"""Zarr against the libraries that write it. RESTRIDE_CHAINS sets how many chains to try."""

import json
import random

import numcodecs
import numpy as np
import pytest
import zarr

from restride.v1 import service_pb2 as pb
from tests.e2e.test_npz_and_nifti import noise, read, unreadable
from tests.e2e.test_random_chains import CHAINS
from tests.e2e.test_volumes import check_chains, source
from tests.support import chains, stock, zarr_stores
from tests.support.processes import MIB
from tests.support.zarr_stores import create, edit, named

X = np.arange(5 * 6, dtype=np.int32).reshape(5, 6)
METADATA = {2: ".zarray", 3: "zarr.json"}

each_version = pytest.mark.parametrize("version", METADATA)


@pytest.fixture
def store(data_root, tmp_path):
    """A folder that does not exist yet, whose name is its path for the server."""
    return data_root / f"{tmp_path.name}.zarr"


def listed(stub, store, **fields):
    request = pb.ListTensorsRequest(path=store.name, tensors=True, **fields)
    entries = {}
    while True:
        page = stub.ListTensors(request)
        assert not entries.keys() & {entry.name for entry in page.entries}
        entries |= {entry.name: entry for entry in page.entries}
        if not page.next_page_token:
            return entries
        request.page_token = page.next_page_token


@pytest.mark.parametrize("write", zarr_stores.WRITERS)
def test_random_arrays_under_random_chains(stub, data_root, write):
    for seed in range(CHAINS // 60):
        rng = random.Random(seed)
        # Each has its own, since SeaweedFS takes no object where there has been a folder.
        store = data_root / f"{write.__name__}-{seed}.zarr"
        name, x = write(rng, store)
        try:
            check_chains(rng, stub, source(store.name, name), x, 2)
        except Exception as error:
            [metadata] = [*(store / name).glob(".zarray"), *(store / name).glob("zarr.json")]
            raise AssertionError(f"seed {seed}: {json.loads(metadata.read_text())}") from error


def test_random_joins_of_arrays(stub, data_root):
    for seed in range(CHAINS // 150):
        rng = random.Random(seed)
        first = chains.random_array(rng, np.dtype("int16"))
        arrays, parts, values = chains.random_batch(rng, first, chains.MOVEMENTS + chains.GATHERS)
        files = [{"path": f"joined{seed}-{i}.zarr"} for i in range(len(arrays))]
        for x, file in zip(arrays, files, strict=True):
            create(data_root / file["path"], x, chunks=zarr_stores.some_chunks(rng, x.shape))
        [actual] = stock.to_arrays(stock.transform_batch(stub, files, parts))
        stock.assert_same(actual, values[len(parts) - 1])


@each_version
def test_groups_list_their_arrays_in_pages(stub, store, version):
    group = zarr.create_group(store, zarr_format=version)
    # "a-b" and "a.b" sort between "a" and "a/b".
    names = ["a-b", "a.b", "a/b", "a/c/d", "a0", "with space/größe"]
    for i, name in enumerate(names):
        group.create_array(name, data=X + i, chunks=(2, 4), attributes={"place": i})
    group.create_group("empty")
    (store / ".DS_Store").touch()
    for page_size in (0, 1, 2):
        entries = listed(stub, store, page_size=page_size)
        assert list(entries) == names
    for i, (name, entry) in enumerate(entries.items()):
        assert (entry.shape, entry.byte_count) == ([5, 6], X.nbytes)
        assert entry.stored.chunks.extents == [2, 4]
        assert [(a.name, a.values[0].int_value) for a in entry.stored.attributes] == [("place", i)]
        file = {"path": store.name, "tensor": name, "version": entry.source_version}
        stock.assert_same(stock.to_array(stock.transform(stub, file)), X + i)
        stock.assert_same(read(stub, f"{store.name}/{name}"), X + i)
    stock.assert_same(read(stub, f"{store.name}/a", "c/d"), X + 3)
    stock.assert_same(read(stub, f"{store.name}/with space/"), X + 5)
    files = stub.ListTensors(pb.ListTensorsRequest(path=store.name)).entries
    assert {"a", "empty"} < {entry.name for entry in files}
    for name in ["a", "empty", "absent", "a/b/c", "a/b\0"]:
        with stock.refused("NOT_FOUND", reason="TENSOR_NOT_FOUND"):
            read(stub, store.name, name)
    with stock.refused("INVALID_ARGUMENT", "6 tensors"):
        read(stub, store.name)


def shuffled(value, rng):
    if isinstance(value, dict):
        return {key: shuffled(value[key], rng) for key in rng.sample(list(value), len(value))}
    return [shuffled(item, rng) for item in value] if isinstance(value, list) else value


@each_version
def test_metadata_may_be_spaced_and_ordered_in_any_way(stub, store, version):
    shards = (4, 8) if version == 3 else None
    create(store, X, zarr_format=version, chunks=(2, 4), shards=shards)
    path, rng = store / METADATA[version], random.Random(0)
    metadata = json.loads(path.read_text())
    for spell in [
        lambda value: json.dumps(value, separators=(",", ":")),
        lambda value: json.dumps(value, indent="\t").replace("\n", "\r\n") + "\r\n",
        lambda value: "\n" * 5000 + json.dumps(value, indent=8, separators=(" , ", " : ")),
        lambda value: "\ufeff" + json.dumps(value),
        lambda value: json.dumps(value).replace("shape", r"\u0073hape").replace("/", r"\/"),
    ]:
        path.write_bytes(spell(shuffled(metadata, rng)).encode())
        stock.assert_same(read(stub, store.name), X)


EXTENSIONS = [
    (2, {"dimension_separator": None, "filters": []}),
    (2, {"_nczarr_array": {"dimrefs": ["/y", "/x"], "storage": "chunked"}}),
    (2, {"compressor": {"id": "zstd", "level": 22, "checksum": False}}),
    (3, {"dimension_names": ["y", None], "storage_transformers": []}),
    (3, {"attributes": {"nested": {"shape": [1]}, "odd": float("nan"), "long": "x" * MIB}}),
    (3, {"vendor": {"name": "vendor", "must_understand": False}}),
    (3, {"chunk_key_encoding": {"name": "default"}}),
    (3, {"chunk_key_encoding": "default"}),
    (3, {"codecs": [named("bytes", endian="little"), "zstd"]}),
]


@pytest.mark.parametrize(("version", "fields"), EXTENSIONS)
def test_what_other_writers_add_changes_nothing(stub, store, version, fields):
    create(store, X, zarr_format=version, chunks=(2, 4))
    edit(store / METADATA[version], lambda metadata: metadata.update(fields))
    stock.assert_same(read(stub, store.name), X)


@pytest.mark.parametrize(
    ("dtype", "spelling", "value"),
    [
        ("float32", "0x7fc00001", np.uint32(0x7FC00001).view(np.float32)),
        ("float16", "0x3c00", 1),
        ("float64", 3, 3),
        ("float64", float("nan"), np.nan),  # as Python's json writes it
        ("float32", float("-inf"), -np.inf),
        ("complex64", ["0x3f800000", "-Infinity"], complex(1, -np.inf)),
        ("uint64", 2**64 - 1, 2**64 - 1),
        ("int16", 5.0, 5),
        ("int16", "0", 0),
        ("uint64", str(2**64 - 1), 2**64 - 1),
        ("float32", "nan", np.nan),
        ("float32", "-9999.0", -9999),
    ],
)
def test_spellings_of_a_fill_value(stub, store, dtype, spelling, value):
    create(store, np.zeros(3, dtype))
    edit(store / "zarr.json", lambda metadata: metadata.update(fill_value=spelling))
    stock.assert_same(read(stub, store.name), np.full(3, value, dtype))


@pytest.mark.parametrize("name", ["/a/b", "a/b/"])
def test_a_name_may_have_a_slash_at_either_end(stub, store, name):
    x = np.arange(6)
    zarr.create_group(store).create_array("a/b", data=x)
    stock.assert_same(read(stub, store.name, name), x)


@pytest.mark.parametrize(
    ("version", "fields", "word"),
    [
        (2, {"compressor": numcodecs.BZ2().get_config()}, "bz2"),
        (2, {"filters": [numcodecs.Quantize(2, "f4").get_config()]}, "quantize"),
        (2, {"dtype": "<U1"}, "<U1"),
        (2, {"dtype": "<M8[ns]"}, "<M8[ns]"),
        (2, {"dtype": [["a", "<i4"]]}, "structured"),
        (3, {"codecs": [named("bytes", endian="little"), named("numcodecs.lzma")]}, "lzma"),
        (3, {"data_type": "string", "fill_value": ""}, "string"),
        (3, {"data_type": named("numpy.datetime64", unit="s", scale_factor=1)}, "datetime64"),
        (3, {"chunk_grid": named("rectilinear", chunk_shapes=[[2, 3], [6]])}, "rectilinear"),
        (3, {"chunk_key_encoding": named("fanout")}, "fanout"),
        (3, {"storage_transformers": [named("manifest")]}, "transformer"),
        (3, {"vendor": {"name": "vendor"}}, "vendor"),
    ],
)
def test_what_cannot_be_read_is_named_and_hides_nothing(stub, store, version, fields, word):
    group = zarr.create_group(store, zarr_format=version)
    for name in ("odd", "plain"):
        group.create_array(name, data=X)
    edit(store / "odd" / METADATA[version], lambda metadata: metadata.update(fields))
    odd, plain = listed(stub, store).values()
    assert word in odd.foreign_dtype and not odd.dtype and plain.dtype
    with unreadable("odd", word):
        read(stub, store.name, "odd")
    stock.assert_same(read(stub, store.name, "plain"), X)


@pytest.mark.parametrize("options", [{"zarr_format": 2}, {}, {"shards": (4, 8)}], ids=str)
def test_a_store_that_changes_is_read_as_it_now_is(stub, store, options):
    array = create(store, X, chunks=(2, 4), **options)
    [entry] = listed(stub, store).values()
    stock.assert_same(read(stub, store.name), X)
    for value in (0, 7):  # removes chunks, and brings them back
        array[:2] = value
        stock.assert_same(read(stub, store.name), array[...])
    array.append(X)
    stock.assert_same(read(stub, store.name), array[...])
    with stock.refused("FAILED_PRECONDITION", reason="SOURCE_CHANGED"):
        list(stock.transform(stub, {"path": store.name, "version": entry.source_version}))


@pytest.mark.parametrize("shards", [None, (256, 256, 64)])
def test_only_the_chunks_that_are_needed_are_read_and_each_once(server, stub, store, shards):
    x = noise((256, 256, 64))
    create(store, x, chunks=(64, 64, 64), shards=shards, compressors=None)
    chunk_bytes = x.nbytes // 16
    for index, chunks in [
        ("70:80, 70:80", 1),
        ("60:70, ::-1", 8),
        ("::255, ::255", 4),
        ("...", 16),
    ]:
        before = server.file_bytes_read()
        stock.assert_same(read(stub, store.name, None, index), eval(f"x[{index}]", {"x": x}))
        assert (server.file_bytes_read() - before) // chunk_bytes == chunks


@pytest.mark.parametrize("shards", [None, (256, 256, 256)])
def test_a_window_of_a_sparse_tebibyte_needs_little_memory(storage, data_root, store, shards):
    options = {"chunks": (32, 32, 32), "shards": shards, "fill_value": -1}
    array = zarr.create_array(store, shape=(8192,) * 3, dtype="int16", **options)
    array[8000:8040, 4090:4100, :40] = noise((40, 10, 40))
    with storage.server(data_root, "--memory-budget", "16MiB") as server:
        actual = read(stock.connect(server.address), store.name, None, "7990:8050, 4080:4110, :50")
        stock.assert_same(actual, array[7990:8050, 4080:4110, :50])
