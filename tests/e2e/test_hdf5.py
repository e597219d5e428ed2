"""What is particular to HDF5: links, filters, the index of chunks, and the helper program."""

import os
import shutil
import signal
import subprocess
import zlib
from pathlib import Path

import h5py
import numpy as np
import pytest

from restride.v1 import service_pb2 as pb
from tests.e2e.test_npz_and_nifti import X, noise, read, unreadable
from tests.support import stock, volumes
from tests.support.processes import BIN, MIB, Server, environment


def listed(stub, path):
    entries = stub.ListTensors(pb.ListTensorsRequest(path=path)).entries
    return {entry.name: entry for entry in entries}


def helpers_of(server):
    threads = Path(f"/proc/{server.process.pid}/task").iterdir()
    return [int(pid) for thread in threads for pid in (thread / "children").read_text().split()]


def test_names_links_and_pages(stub, data_root):
    with h5py.File(data_root / "many.h5", "w") as file:
        for i in range(600):
            file[f"group{i % 3}/{i}"] = i
        file["group0/again"] = file["group0"]
        file["soft"] = h5py.SoftLink("/group1")
        file["nowhere"] = h5py.SoftLink("/missing/too")
        file["circle"] = h5py.SoftLink("/circle")
    request, names = pb.ListTensorsRequest(path="many.h5", page_size=280), []
    while request.page_token or not names:
        page = stub.ListTensors(request)
        names += [entry.name for entry in page.entries]
        request.page_token = page.next_page_token
    assert names == sorted(f"group{i % 3}/{i}" for i in range(600))
    for name in ["soft/4", "/group1/4"]:
        assert read(stub, "many.h5", name) == 4
    for name in ["nowhere", "circle", "group0", "group0/0/deeper", "no/such", "", "group1/4\0"]:
        with stock.refused("NOT_FOUND", "among its 600"):
            read(stub, "many.h5", name)
    with stock.refused("INVALID_ARGUMENT", "600 tensors"):
        read(stub, "many.h5")


def test_nothing_leads_to_another_file(stub, data_root, tmp_path):
    with h5py.File(tmp_path / "secret.h5", "w") as file:
        file["x"] = X
    X.tofile(tmp_path / "secret.bin")
    with h5py.File(data_root / "doors.h5", "w") as file:
        file["x"] = -X
        file["link"] = h5py.ExternalLink(tmp_path / "secret.h5", "x")
        file["folder"] = h5py.ExternalLink(tmp_path / "secret.h5", "/")
        file["soft"] = h5py.SoftLink("/folder/x")
        file.create_dataset("storage", X.shape, X.dtype, external=tmp_path / "secret.bin")
        layout = h5py.VirtualLayout(X.shape, X.dtype)
        layout[:] = h5py.VirtualSource(str(tmp_path / "secret.h5"), "x", X.shape)
        file.create_virtual_dataset("virtual", layout)
    doors = dict.fromkeys(["link", "folder/x", "soft"], "external link")
    for name, words in {**doors, "storage": "external storage", "virtual": "virtual"}.items():
        with h5py.File(data_root / "doors.h5") as file:
            stock.assert_same(file[name][...], X)
        with unreadable(name, words, "outside the data root"):
            read(stub, "doors.h5", name)
    assert [name for name, entry in listed(stub, "doors.h5").items() if entry.dtype] == ["x"]
    stock.assert_same(read(stub, "doors.h5", "x"), -X)


def test_what_cannot_be_read_hides_nothing_beside_it(stub, data_root):
    with h5py.File(data_root / "mixed.h5", "w") as file:
        file["x"] = X
        file["text"] = ["a", "bc"]
        file["compound"] = np.zeros(2, "i4,f4")
        file["floats"] = np.zeros(2, np.longdouble)
        file["references"] = np.array([file["x"].ref], h5py.ref_dtype)
        file["null"] = h5py.Empty("f4")
        file.create_dataset("scaleoffset", data=X, scaleoffset=0)
        file.create_dataset("enum", data=X, dtype=h5py.enum_dtype({"a": 0}, "i4"))
    entries = listed(stub, "mixed.h5")
    assert len(entries) == 8
    for name in ["x", "enum"]:
        assert entries.pop(name).dtype
        stock.assert_same(read(stub, "mixed.h5", name), X)
    for name, entry in entries.items():
        assert name in entry.foreign_dtype
        with unreadable(entry.foreign_dtype, "h5py"):
            read(stub, "mixed.h5", name)


def test_structures_of_a_newer_library_hide_nothing_beside_them(stub, data_root):
    with h5py.File(data_root / "latest.h5", "w", libver="latest") as file:
        file["x"] = X
        file["bools"] = X > 0
        file.create_dataset("packed", data=X, compression="gzip")
        file.create_dataset("flagged", data=X).attrs["valid"] = True
    entries = listed(stub, "latest.h5")
    assert entries.pop("x").dtype
    stock.assert_same(read(stub, "latest.h5", "x"), X)
    assert len(entries) == 3
    for name, entry in entries.items():
        assert "newer" in entry.foreign_dtype
        with unreadable(name, "libver"):
            read(stub, "latest.h5", name)


def test_lzf_with_long_copies_and_chunks_that_did_not_shrink(stub, data_root):
    rng = np.random.default_rng(0)
    rows = [np.resize(rng.integers(0, 256, n, np.uint8), 40_000) for n in (1, 3, 300, 8000, 40_000)]
    x = np.stack([*rows, rng.integers(0, 3, 40_000, np.uint8)])
    with h5py.File(data_root / "lzf.h5", "w") as file:
        packed = file.create_dataset("x", data=x, chunks=(1, 40_000), compression="lzf")
        assert [packed.id.get_chunk_info(i).filter_mask for i in (0, 4)] == [0, 1]
    stock.assert_same(read(stub, "lzf.h5"), x)


@pytest.mark.parametrize(
    ("chunk", "words"),
    [
        (b"\x05abc", "lzf data is damaged"),
        (b"\x00a\x20\x01", "lzf data is damaged"),
        (b"\x00a\xe0\x00", "lzf data is damaged"),
        (b"\x00a\xe0\xff\x00", "more than the declared size"),
        (b"\x00a\x20\x00", "decodes to 4 bytes"),
    ],
)
def test_damaged_lzf_is_named(stub, data_root, chunk, words):
    with h5py.File(data_root / "bad-lzf.h5", "w") as file:
        file.create_dataset("x", (16,), "u1", compression="lzf").id.write_direct_chunk((0,), chunk)
    with unreadable(words):
        read(stub, "bad-lzf.h5")


@pytest.mark.parametrize("dtype", ["<c8", "<c16", ">c8"])
def test_complex_numbers_as_matlab_stores_them(stub, data_root, dtype):
    x = (X - 0.5j * X[::-1]).astype(dtype)
    part = x.real.dtype
    with h5py.File(data_root / "complex.mat", "w", userblock_size=512) as file:
        file["plain"] = x.view([("real", part), ("imag", part)])
        file.create_dataset("packed", data=file["plain"], compression="gzip")
        file["swapped"] = x.view([("imag", part), ("real", part)])
    for name in ["plain", "packed"]:
        stock.assert_same(read(stub, "complex.mat", name), volumes.native(x))
    with unreadable("compound"):
        read(stub, "complex.mat", "swapped")


@pytest.mark.parametrize("size", [512, 4096])
@pytest.mark.parametrize(
    "text",
    [
        b'{"creator": "a camera"}',
        b'{"weight_map": {"x": "x.safetensors"}}',
        b'<?xml version="1.0"?><notes/>',
        b"<!DOCTYPE html><html></html>",
        b"MATLAB 7.3 MAT-file",
    ],
)
def test_a_user_block_may_hold_any_text(stub, data_root, text, size):
    with h5py.File(data_root / "block.h5", "w", userblock_size=size) as file:
        file["x"] = X
    with (data_root / "block.h5").open("r+b") as file:
        file.write(text)
    stock.assert_same(read(stub, "block.h5"), X)


def test_long_attributes_do_not_hide_short_ones(stub, data_root):
    with h5py.File(data_root / "notes.h5", "w") as file:
        notes = {f"history{i}": "a" * 60_000 for i in range(8)}
        file.create_dataset("x", data=X).attrs.update(notes, scale_factor=0.5)
    attributes = listed(stub, "notes.h5")["x"].stored.attributes
    assert [each.name for each in attributes] == [*list(notes)[:4], "scale_factor"]


def test_damaged_chunks_are_named_and_others_still_read(stub, data_root):
    x = np.arange(64, dtype=np.int32).reshape(4, 16)
    with h5py.File(data_root / "chunks.h5", "w") as file:
        packed = file.create_dataset("packed", data=x, chunks=(1, 16), compression="gzip")
        packed.id.write_direct_chunk((0, 0), x[0].tobytes(), filter_mask=1)
        packed.id.write_direct_chunk((1, 0), b"not zlib")
        packed.id.write_direct_chunk((2, 0), zlib.compress(bytes(4096)))
        summed = file.create_dataset("summed", data=x, chunks=(1, 16), fletcher32=True)
        summed.id.write_direct_chunk((1, 0), x[1].tobytes() + b"1234")
    stock.assert_same(read(stub, "chunks.h5", "packed", "::3"), x[::3])
    for name, row, words in [
        ("packed", 1, "damaged"),
        ("packed", 2, "more than the declared size"),
        ("summed", 1, "fletcher32 checksum"),
    ]:
        with unreadable("chunks.h5", name, f"[{row}, 0]", words):
            read(stub, "chunks.h5", name, str(row))


@pytest.mark.parametrize(
    ("version", "limits", "signature"),
    [
        ("earliest", None, b"TREE\1"),
        ("v110", None, b"FAHD"),
        ("v110", (None, 4), b"EAHD"),
        ("v110", (None, None), b"BTHD"),
    ],
)
def test_a_damaged_index_is_not_taken_for_unwritten_chunks(
    stub, data_root, version, limits, signature
):
    path = data_root / "index.h5"
    with h5py.File(path, "w", libver=(version, "v110")) as file:
        file.create_dataset("x", data=X[0], chunks=(1, 2), maxshape=limits)
    path.write_bytes(path.read_bytes().replace(signature, b"?" * len(signature)))
    with unreadable("index.h5", "damaged"):
        read(stub, "index.h5")


@pytest.mark.parametrize("version", ["earliest", "v110"])
def test_a_window_reads_little_of_a_large_index(storage, server, stub, data_root, version):
    x = noise((512, 512))
    with h5py.File(data_root / "fine.h5", "w", libver=(version, "v110")) as file:
        file.create_dataset("x", data=x, chunks=(2, 2))
    before = server.file_bytes_read()
    stock.assert_same(read(stub, "fine.h5", "x", "500:504, 500:504"), x[500:504, 500:504])
    assert server.file_bytes_read() - before < MIB // 16 + storage.opening_bytes
    stock.assert_same(read(stub, "fine.h5", "x", ":64"), x[:64])


@pytest.mark.folder_only("its own server")
def test_helpers_are_confined_and_replaced(data_root):
    with h5py.File(data_root / "plain.h5", "w") as file:
        file["x"] = X
    with Server("--data-root", data_root) as server:
        stub = stock.connect(server.address)
        assert helpers_of(server) == []
        for _ in range(6):
            stock.assert_same(read(stub, "plain.h5"), X)
            [helper] = helpers_of(server)
            limits = Path(f"/proc/{helper}/limits").read_text()
            assert "Max open files 0 0" in " ".join(limits.split())
            os.kill(helper, signal.SIGSEGV)


def test_a_program_without_its_helper_says_so(tmp_path):
    with h5py.File(tmp_path / "x.h5", "w") as file:
        file["x"] = X
    command = [shutil.copy(BIN / "restride", tmp_path), "transform", "x.h5", "-o", "x.npy"]
    options = {"cwd": tmp_path, "env": environment(), "capture_output": True, "text": True}
    assert "restride-hdf5, which is not beside" in subprocess.run(command, **options).stderr
    shutil.copy(BIN / "restride-hdf5", tmp_path)
    subprocess.run(command, check=True, **options)
    stock.assert_same(np.load(tmp_path / "x.npy"), X)
