"""Zarr as netCDF-C, xarray and older libraries write it, where the metadata alone can mislead."""

import itertools
import json

import netCDF4
import numcodecs
import numpy as np
import pytest
import zarr

from tests.e2e.test_npz_and_nifti import read, unreadable
from tests.e2e.test_zarr import METADATA, each_version, listed
from tests.e2e.test_zarr import store as store
from tests.support import stock, zarr_stores
from tests.support.zarr_stores import create, edit, named

# Neighbours differ by enough to carry from one byte into the next.
X = np.random.default_rng(0).integers(1, 30_000, (5, 6))


@pytest.mark.parametrize("dtype", ["i2", "f4", "f8"])
def test_a_shuffle_by_netcdf(stub, store, dtype):
    with netCDF4.Dataset(f"file://{store}#mode=zarr,file", "w") as file:
        axes = [file.createDimension(name, n) for name, n in zip("yx", X.shape, strict=True)]
        options = {"compression": "zlib", "shuffle": True, "chunksizes": (2, 4)}
        file.createVariable("x", dtype, axes, **options)[:] = X
    [shuffle] = json.loads((store / "x/.zarray").read_text())["filters"]
    assert int(shuffle["elementsize"]) == 0
    stock.assert_same(read(stub, store.name, "x"), X.astype(dtype))


@each_version
@pytest.mark.parametrize(
    ("width", "settings"),
    [
        (8, {}),
        (8, {"elementsize": None}),
        (8, {"elementsize": 0}),
        (8, {"elementsize": "0"}),
        (2, {"elementsize": "2"}),
        (1, {"elementsize": 1}),
    ],
    ids=str,
)
def test_a_shuffle_without_a_size_is_of_whole_items(stub, store, version, width, settings):
    if version == 2:
        create(store, X, zarr_format=2, chunks=(2, 4), filters=[numcodecs.Shuffle(width)])
        edit(store / ".zarray", lambda it: it.update(filters=[{"id": "shuffle", **settings}]))
    else:
        create(store, X, chunks=(2, 4), compressors=named("numcodecs.shuffle", elementsize=width))
        edit(store / "zarr.json", lambda it: it["codecs"][-1].update(configuration=settings))
    stock.assert_same(read(stub, store.name), X)


@pytest.mark.parametrize(("array", "values", "differences"), [*itertools.product("<>", repeat=3)])
def test_a_delta_of_zarr_2_in_every_byte_order(stub, store, array, values, differences):
    pairs = [("u2", "u2"), ("i4", "i4"), ("i8", "i8")]
    if array == values:  # or else writing these loses data
        pairs += [("i4", "i2"), ("f4", "f4"), ("f8", "f8")]
    for dtype, astype in pairs:
        delta = numcodecs.Delta(values + dtype, differences + astype)
        create(store, X.astype(array + dtype), zarr_format=2, chunks=(2, 4), filters=[delta])
        stock.assert_same(read(stub, store.name), X.astype(dtype))


def create_with_delta(store, x, endian, **settings):
    filters = [named("numcodecs.delta", **settings)]
    create(store, x, chunks=(2, 4), filters=filters, serializer=named("bytes", endian=endian))
    return (store / "zarr.json").read_text()


@pytest.mark.parametrize("endian", ["little", "big"])
@pytest.mark.parametrize("astype", ["<i4", ">i4", "<i2", ">i2"])
def test_a_little_endian_delta_of_zarr_3(stub, store, astype, endian):
    create_with_delta(store, X.astype("<i4"), endian, dtype="<i4", astype=astype)
    stock.assert_same(read(stub, store.name), X.astype("i4"))


@pytest.mark.parametrize("endian", ["little", "big"])
@pytest.mark.parametrize("settings", [{}, {"astype": ">i4"}, {"astype": "<i4"}], ids=str)
def test_a_big_endian_one_has_two_meanings(stub, store, settings, endian):
    metadata = set()
    for order in "<>":
        metadata.add(
            create_with_delta(store, X.astype(f"{order}i4"), endian, dtype=">i4", **settings)
        )
        with unreadable("big-endian", "change > to <", "byteswap"):
            read(stub, store.name)
        edit(store / "zarr.json", lambda it: it["codecs"][0]["configuration"].update(dtype="<i4"))
        values = read(stub, store.name)
        stock.assert_same(values.byteswap() if order == "<" else values, X.astype("i4"))
    assert len(metadata) == 1


def test_so_has_one_of_floats(stub, store):
    create_with_delta(store, X.astype(">f4"), "little", dtype=">f4")
    with unreadable("big-endian"):
        read(stub, store.name)
    edit(store / "zarr.json", lambda it: it["codecs"][0]["configuration"].update(dtype="<f4"))
    stock.assert_same(read(stub, store.name), X.astype("f4"))


BITROUND = named("numcodecs.bitround", keepbits=5)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
@pytest.mark.parametrize(
    "options",
    [
        {"zarr_format": 2, "filters": [numcodecs.BitRound(5)]},
        {"zarr_format": 2, "filters": [numcodecs.BitRound(5), numcodecs.Shuffle(2)]},
        {"filters": [BITROUND]},
        {"filters": [BITROUND], "shards": (4, 8), "serializer": named("bytes", endian="big")},
        {"filters": [named("transpose", order=[1, 0]), BITROUND]},
    ],
    ids=["2", "2 shuffled", "3", "3 in shards", "3 transposed"],
)
def test_bitround(stub, store, options, dtype):
    x = (X / 7).astype(dtype)
    create(store, x, chunks=(2, 4), **options)
    rounded = zarr_stores.read(store)
    assert (rounded != x).any() and np.allclose(rounded, x, rtol=2**-5)
    stock.assert_same(read(stub, store.name), rounded)
    if "zarr_format" not in options:
        path = store / "zarr.json"
        path.write_text(path.read_text().replace("numcodecs.bitround", "bitround"))
        stock.assert_same(read(stub, store.name), rounded)


def sparse(store, **options):
    """Only the last chunk is written. Returns the values."""
    array = zarr.create_array(store, shape=X.shape, dtype=X.dtype, chunks=(2, 2), **options)
    array[4:, 4:] = X[4:, 4:]
    return array[...]


@pytest.mark.parametrize(
    ("written", "declared", "key"), [("/", None, "2/2"), ("/", ".", "2/2"), (".", "/", "2.2")]
)
def test_chunks_of_zarr_2_with_the_other_separator(stub, store, written, declared, key):
    x = sparse(store, zarr_format=2, chunk_key_encoding=named("v2", separator=written))
    stock.assert_same(read(stub, store.name), x)
    edit(store / ".zarray", lambda metadata: metadata.update(dimension_separator=declared))
    for index in ["...", "4, 5"]:
        with unreadable(store.name, key, "dimension_separator"):
            read(stub, store.name, None, index)


ENCODINGS = [named(name, separator=separator) for name in ("default", "v2") for separator in "./"]


@pytest.mark.parametrize("shards", [None, (4, 4)])
@pytest.mark.parametrize("written", ENCODINGS, ids=str)
def test_files_of_zarr_3_in_another_key_encoding(stub, store, written, shards):
    x = sparse(store, chunk_key_encoding=written, shards=shards)
    for declared in ENCODINGS:
        edit(store / "zarr.json", lambda it, keys=declared: it.update(chunk_key_encoding=keys))
        if declared == written:
            stock.assert_same(read(stub, store.name), x)
            continue
        with unreadable(store.name, "chunk_key_encoding"):
            read(stub, store.name)


def test_misnamed_chunks_among_right_ones(stub, store):
    x = sparse(store, zarr_format=2)
    (store / "0").mkdir()  # as moving the chunks out of their folders leaves it
    stock.assert_same(read(stub, store.name), x)
    (store / "0/1").write_bytes((store / "2.2").read_bytes())
    with unreadable("0/1", "dimension_separator"):
        read(stub, store.name)


def test_misnamed_chunks_in_a_folder_of_many(stub, store):
    sparse(store, zarr_format=2)
    for row in range(3, 600):
        (store / f"{row}.2").hardlink_to(store / "2.2")
    edit(store / ".zarray", lambda it: it.update(shape=[1200, 6], dimension_separator="/"))
    with unreadable("599.2", "dimension_separator"):
        read(stub, store.name, None, "-1")


@each_version
def test_half_a_surrogate_pair_in_an_attribute(stub, store, version):
    # Python makes the first of a file name that is not UTF-8.
    texts = {
        "caf\udce9": "caf\ufffd",
        "cut \ud83d": "cut \ufffd",
        "\ud83d\U0001f600\ude00": "\ufffd\U0001f600\ufffd",
        '\\ud83d "NaN" \\': '\\ud83d "NaN" \\',
    }
    create(store, X, zarr_format=version, attributes={"texts": list(texts), "\udc80": 1})
    assert "\\udce9" in (store / {**METADATA, 2: ".zattrs"}[version]).read_text()
    stock.assert_same(read(stub, store.name), X)
    [entry] = listed(stub, store).values()
    attributes = {attribute.name: attribute.values for attribute in entry.stored.attributes}
    assert list(attributes) == ["texts", "\ufffd"]
    assert [value.text_value for value in attributes["texts"]] == list(texts.values())
