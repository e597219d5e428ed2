"""Zarr stores that are damaged, or that point outside the data root."""

import os
import shutil
import struct

import numcodecs
import numpy as np
import pytest
import zarr

from restride.v1 import service_pb2 as pb
from tests.e2e.test_npz_and_nifti import read, unreadable
from tests.e2e.test_zarr import METADATA, each_version, listed
from tests.e2e.test_zarr import store as store
from tests.support import stock
from tests.support.zarr_stores import create, edit, named

X = np.arange(1, 4 * 64 + 1, dtype=np.int32).reshape(4, 64)
COMPRESSORS = [
    numcodecs.Blosc(),
    numcodecs.Zstd(),
    numcodecs.GZip(),
    numcodecs.Zlib(),
    numcodecs.LZ4(),
]
NO_CHUNK = 2**64 - 1


def rows(store, **options):
    """A chunk for each row of X, in an array with a name."""
    create(store, X, name="scan", chunks=(1, 64), **options)
    return store / "scan"


def assert_only_row_2_fails(stub, store, *words):
    with unreadable(store.name, "scan", "[2, 0]", *words):
        read(stub, store.name, "scan")
    stock.assert_same(read(stub, store.name, "scan", "::3"), X[::3])


def outside():
    return stock.refused("PERMISSION_DENIED", reason="OUTSIDE_DATA_ROOT")


@pytest.mark.parametrize("codec", [None, *COMPRESSORS], ids=lambda c: c and c.codec_id)
def test_a_damaged_chunk_is_named(stub, store, codec):
    chunk = rows(store, zarr_format=2, compressors=codec) / "2.0"
    good = chunk.read_bytes()
    encode = codec.encode if codec else bytes
    for content in [b"", good[:3], good[:-1], b"?" * 100, encode(X[2, :-1]), encode(X[:2])]:
        chunk.write_bytes(content)
        assert_only_row_2_fails(stub, store)


@pytest.mark.parametrize("codec", COMPRESSORS, ids=lambda codec: codec.codec_id)
def test_a_chunk_may_not_inflate_past_its_size(stub, store, codec):
    chunk = rows(store, zarr_format=2, compressors=codec) / "2.0"
    for size in (X[2].nbytes + 1, 20_000):
        chunk.write_bytes(codec.encode(bytes(size)))
        assert_only_row_2_fails(stub, store, "more than the declared size")


@pytest.mark.folder_only("a sparse file")
def test_a_huge_chunk_file_is_not_read(server, stub, store):
    os.truncate(rows(store) / "c/2/0", 1 << 40)
    before = server.file_bytes_read()
    assert_only_row_2_fails(stub, store)
    assert server.file_bytes_read() - before < 1 << 20


def flip(path, at):
    content = bytearray(path.read_bytes())
    content[at] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("codec", "at"),
    [({"name": "crc32c"}, 9), (named("zstd", checksum=True), -1), (named("gzip"), -5)],
    ids=["crc32c", "zstd", "gzip"],
)
def test_a_failed_checksum_is_named(stub, store, codec, at):
    flip(rows(store, compressors=codec) / "c/2/0", at)
    assert_only_row_2_fails(stub, store, codec["name"])


def without_permission(path):
    if os.geteuid() == 0:
        pytest.skip("root may read anything")
    path.touch(0)


def file_for_a_folder(path):
    path.parent.rmdir()
    path.parent.touch()


def dangling_folder(path):
    path.parent.rmdir()
    path.parent.symlink_to("absent")


OBSTACLES = {
    "folder": os.mkdir,
    "pipe": os.mkfifo,
    "circle": lambda path: path.symlink_to(path.name),
    "dangling": lambda path: path.symlink_to("absent"),  # as git-annex leaves what it has not got
    "dangling_folder": dangling_folder,
    "file_for_a_folder": file_for_a_folder,
    "without_permission": without_permission,
}


@pytest.mark.parametrize("shards", [None, (1, 64)])
@pytest.mark.parametrize("obstacle", OBSTACLES)
@pytest.mark.folder_only("special files")
def test_a_file_that_cannot_be_read_is_no_missing_chunk(stub, store, obstacle, shards):
    chunk = rows(store, shards=shards) / "c/2/0"
    chunk.unlink()
    assert not read(stub, store.name, "scan", "2").any()
    OBSTACLES[obstacle](chunk)
    assert_only_row_2_fails(stub, store)


@pytest.mark.parametrize("place", ["start", "end"])
def test_a_damaged_shard_is_named(stub, store, place):
    shard = rows(store, shards={"shape": (1, 64), "index_location": place}) / "c/2/0"
    good = shard.read_bytes()
    flip(shard, 0 if place == "start" else -20)
    assert_only_row_2_fails(stub, store, "crc32c")
    for size in (0, 19, len(good) - 1):
        shard.write_bytes(good[:size])
        assert_only_row_2_fails(stub, store)


def test_a_shard_index_reaches_only_its_own_file(stub, store):
    folder = rows(store, shards=(4, 64), compressors=None)
    edit(folder / "zarr.json", lambda m: m["codecs"][0]["configuration"]["index_codecs"].pop())

    def point_row_2_at(*place):
        index = [(256 * row, 256) if row != 2 else place for row in range(4)]
        content = X.tobytes() + b"".join(struct.pack("<QQ", *entry) for entry in index)
        (folder / "c/0/0").write_bytes(content)

    point_row_2_at(0, 256)
    stock.assert_same(read(stub, store.name, "scan"), X[[0, 1, 0, 3]])
    point_row_2_at(NO_CHUNK, NO_CHUNK)
    assert not read(stub, store.name, "scan", "2").any()
    for offset in (X.nbytes, 1 << 40, 2**63 - 1, 2**63, 2**64 - 256, NO_CHUNK):
        point_row_2_at(offset, 256)
        assert_only_row_2_fails(stub, store)
    for size in (0, 1 << 40, 2**63, NO_CHUNK):
        point_row_2_at(512, size)
        assert_only_row_2_fails(stub, store)


BAD_FIELDS = [
    (2, {"chunks": [0, 64]}),
    (2, {"chunks": [1]}),
    (2, {"chunks": [1 << 40, 1 << 40]}),
    (2, {"shape": [-4, 64]}),
    (2, {"shape": [1 << 62, 1 << 62]}),
    (2, {"shape": "4, 64"}),
    (2, {"order": "K"}),
    (2, {"fill_value": "many"}),
    (2, {"fill_value": 1 << 40}),
    (2, {"filters": [{"id": "shuffle", "elementsize": -1}]}),
    (2, {"dimension_separator": "/../"}),
    (3, {"zarr_format": 4}),
    (3, {"codecs": []}),
    (3, {"codecs": [named("bytes", endian="middle")]}),
    (3, {"codecs": [named("transpose", order=[0, 0]), named("bytes", endian="little")]}),
    (3, {"chunk_grid": named("regular", chunk_shape=[1, 48])}),  # not whole chunks of the shard
    (3, {"chunk_grid": named("regular", chunk_shape=[1 << 30, 1 << 30])}),
    (3, {"chunk_key_encoding": named("default", separator="/../")}),
]


@pytest.mark.parametrize(("version", "fields"), BAD_FIELDS)
def test_metadata_that_makes_no_sense_is_refused(stub, store, version, fields):
    folder = rows(store, zarr_format=version, shards=(2, 64) if version == 3 else None)
    edit(folder / METADATA[version], lambda metadata: metadata.update(fields))
    with unreadable("scan"):
        read(stub, store.name, "scan")


@each_version
def test_metadata_that_is_no_json_hides_nothing_beside_it(stub, store, version):
    path = rows(store, zarr_format=version) / METADATA[version]
    create(store, X, name="plain", zarr_format=version)
    for content in [b"", path.read_bytes()[:-9], b"[]", b"\xff\xfe", b"[" * 100_000]:
        path.write_bytes(content)
        with unreadable("scan", path.name):
            read(stub, store.name, "scan")
        assert listed(stub, store)["plain"].dtype


@pytest.mark.parametrize("shards", [None, (1, 64)])
@pytest.mark.parametrize("part", ["scan", "scan/zarr.json", "scan/c", "scan/c/2", "scan/c/2/0"])
@pytest.mark.folder_only("links")
def test_a_link_is_followed_only_within_the_data_root(stub, store, tmp_path, part, shards):
    rows(store, shards=shards)
    link, inside = store / part, store.with_suffix(".moved")
    link.rename(inside)
    link.symlink_to(os.path.relpath(inside, link.parent))
    stock.assert_same(read(stub, store.name, "scan"), X)
    secret = shutil.move(inside, tmp_path / "secret")
    for target in (secret, os.path.relpath(secret, link.parent)):
        link.unlink()
        link.symlink_to(target)
        stock.assert_same(zarr.open_array(store / "scan")[...], X)
        with outside():
            read(stub, store.name, "scan")


@pytest.mark.folder_only("links")
def test_attributes_and_listings_stay_within_the_data_root(stub, store, tmp_path):
    folder = rows(store, zarr_format=2)
    create(tmp_path / "secret", X, zarr_format=2, attributes={"password": "swordfish"})
    (store / "linked").symlink_to(tmp_path / "secret")
    (store / "circle").symlink_to(".")
    assert [name for name, entry in listed(stub, store).items() if entry.dtype] == ["scan"]
    (folder / ".zattrs").unlink()
    (folder / ".zattrs").symlink_to(tmp_path / "secret/.zattrs")
    assert "swordfish" not in str(listed(stub, store))
    with outside():
        stub.Explain(pb.ExplainRequest(source={"file": {"path": store.name, "tensor": "scan"}}))


@each_version
def test_a_name_stays_within_its_store(stub, store, tmp_path, version):
    rows(store, zarr_format=version)
    secret = tmp_path / "secret"
    create(secret, X, zarr_format=version)
    way_out = os.path.relpath(secret, store)
    for name in [way_out, f"scan/../{way_out}", str(secret), f"../{store.name}/scan"]:
        with stock.refused("NOT_FOUND", reason="TENSOR_NOT_FOUND"):
            read(stub, store.name, name)
