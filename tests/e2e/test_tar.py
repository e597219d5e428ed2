"""Tar files from Python's tarfile and from GNU tar, through stock stubs."""

import bz2
import gzip
import io
import json
import lzma
import os
import subprocess
import tarfile
import time

import h5py
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from restride.v1 import service_pb2 as pb
from tests.e2e.test_maps import batch_of, crop, damaged_below, encoded, photo, run
from tests.e2e.test_npz_and_nifti import nifti
from tests.support import stock
from tests.support.processes import MIB, Server, cli
from tests.support.slow_storage import SlowStorage

X = np.arange(24, dtype=np.int16).reshape(2, 3, 4)
JPEG = encoded(photo(0))
PIXELS = np.asarray(Image.open(io.BytesIO(JPEG)))
FORMATS = {"ustar": tarfile.USTAR_FORMAT, "gnu": tarfile.GNU_FORMAT, "pax": tarfile.PAX_FORMAT}


def written(write, *arguments, **keywords):
    file = io.BytesIO()
    write(file, *arguments, **keywords)
    return file.getvalue()


def tar_of(members, format=tarfile.PAX_FORMAT):
    """A member is a name and either its bytes or the fields of a TarInfo."""
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w", format=format, pax_headers={"comment": "a"}) as tar:
        for name, content in members:
            info = tarfile.TarInfo(name)
            if isinstance(content, bytes):
                info.size = len(content)
                tar.addfile(info, io.BytesIO(content))
            else:
                for field, value in content.items():
                    setattr(info, field, value)
                tar.addfile(info)
    return file.getvalue()


@pytest.fixture
def save(shared_folder):
    def write(data, name="a.tar"):
        (shared_folder / name).write_bytes(data)
        return f"{shared_folder.name}/{name}"

    return write


def listing(stub, path, page_size=0):
    request, entries = pb.ListTensorsRequest(path=path, page_size=page_size), []
    while True:
        page = stub.ListTensors(request)
        entries += page.entries
        if not page.next_page_token:
            return entries
        request.page_token = page.next_page_token


def placed(path, entry, **fields):
    member = {"name": entry.name, "offset": entry.offset, "byte_count": entry.byte_count}
    return {"path": path, "version": entry.source_version, "member": member, **fields}


def as_bytes(count, offset=0):
    return {"dtype": "DTYPE_UINT8", "raw": {"shape": [count], "offset": offset}}


def read(stub, source, *operations):
    return stock.to_array(stock.transform(stub, source, *operations))


def assert_agrees_with_tarfile(stub, path, file):
    entries = listing(stub, path, page_size=2)
    with tarfile.open(file) as tar:
        named = [info for info in tar if info.isreg() or info.islnk()]
        files = [tar.getmember(info.linkname) if info.islnk() else info for info in named]
        assert [(e.name, e.offset, e.byte_count) for e in entries] == [
            (info.name, file.offset_data, file.size)
            for info, file in zip(named, files, strict=True)
        ]
        for entry, info in zip(entries, files, strict=True):
            content = tar.extractfile(info).read()
            assert entry.content == (content if len(content) <= 32 else b"")
            assert read(stub, placed(path, entry, **as_bytes(info.size))).tobytes() == content
    assert {entry.kind for entry in entries} == {pb.ENTRY_KIND_FILE}
    assert len({entry.source_version for entry in entries}) == 1


@pytest.mark.parametrize("format", FORMATS)
def test_what_python_writes(stub, save, shared_folder, format):
    long = "d" * 120 + "/" + "é" * (40 if format == "ustar" else 400) + ".jpg"
    members = [
        ("GIF89a", b""),
        ("folder", {"type": tarfile.DIRTYPE}),
        ("./twice.npy", written(np.save, X)),
        ("._0.jpg", b"\0\5\x16\7\0\2\0\0" + bytes(504)),
        (long, JPEG),
        ("soft", {"type": tarfile.SYMTYPE, "linkname": "x" * (9 if format == "ustar" else 300)}),
        ("hard", {"type": tarfile.LNKTYPE, "linkname": "GIF89a"}),
        ("twice.npy", written(np.save, -X)),
        *((f"{size}.bin", os.urandom(size)) for size in (1, 32, 33, 511, 512, 513)),
    ]
    path = save(tar_of(members, FORMATS[format]))
    assert_agrees_with_tarfile(stub, path, shared_folder / "a.tar")
    stock.assert_same(read(stub, {"path": path, "tensor": long}), PIXELS)
    for name in ("twice.npy", "./twice.npy"):
        stock.assert_same(read(stub, {"path": path, "tensor": name}), -X)
    for name, cause in [("soft", "symbolic link"), ("._0.jpg", "macOS")]:
        with stock.refused("FAILED_PRECONDITION", path, name, cause):
            read(stub, {"path": path, "tensor": name})
    with stock.refused("NOT_FOUND", path, "no member", "absent", reason="TENSOR_NOT_FOUND"):
        read(stub, {"path": path, "tensor": "absent"})
    with stock.refused("INVALID_ARGUMENT", path, "name one", "GIF89a"):
        read(stub, {"path": path})


@pytest.mark.parametrize("format", ["v7", "oldgnu", "gnu", "ustar", "posix"])
def test_what_gnu_tar_writes(stub, shared_folder, format):
    tree = shared_folder / "tree"
    folder = tree / ("f" * (9 if format == "v7" else 97))
    folder.mkdir(parents=True)
    (folder / "a photo.jpg").write_bytes(JPEG)
    (tree / "7.cls").write_bytes(b"7")
    (tree / "link").symlink_to("7.cls")
    os.link(tree / "7.cls", tree / "8.cls")
    if format != "ustar":  # which has no room for so long a target
        os.link(folder / "a photo.jpg", folder / "the same.jpg")
    file = shared_folder / "a.tar"
    subprocess.run(["tar", f"--format={format}", "-cf", file, "-C", tree, "."], check=True)
    path = f"{shared_folder.name}/a.tar"
    assert_agrees_with_tarfile(stub, path, file)
    stock.assert_same(read(stub, {"path": path, "tensor": f"{folder.name}/a photo.jpg"}), PIXELS)


@pytest.mark.parametrize("format", ["gnu", "pax"])
@pytest.mark.parametrize("page_size", [1, 2, 100])
def test_hard_links_lead_back_and_what_is_left_out_is_counted(stub, save, format, page_size):
    def link(target):
        return {"type": tarfile.LNKTYPE, "linkname": target}

    long = "n" * 300
    members = [
        ("too early", link("a")),
        ("./a", b"first"),
        ("b", link("a")),
        ("soft", {"type": tarfile.SYMTYPE, "linkname": "a"}),
        ("a", b"second"),
        ("a", link("a")),
        ("c", link("./b")),
        ("d", link("a")),
        ("\udcff", b"Latin-1"),
        ("e", link("\udcff")),
        (long, JPEG),
        ("f", link(long)),
        ("folder", {"type": tarfile.DIRTYPE}),
        ("to soft", link("soft")),
        ("too long", link("x" * 5000)),
        ("pipe", {"type": tarfile.FIFOTYPE}),
    ]
    path = save(tar_of(members, FORMATS[format]))
    request, entries, left_out = pb.ListTensorsRequest(path=path, page_size=page_size), [], 0
    while not entries or request.page_token:
        page = stub.ListTensors(request)
        entries += page.entries
        left_out += page.unusable_entries
        request.page_token = page.next_page_token
    expected = {"./a": b"first", "b": b"first", "a": b"second", "c": b"first", "d": b"second"}
    expected |= {"e": b"Latin-1", long: JPEG, "f": JPEG}
    assert ([entry.name for entry in entries], left_out) == (list(expected), 6)
    for entry, content in zip(entries, expected.values(), strict=True):
        assert entry.content == (content if len(content) <= 32 else b"")
        assert read(stub, placed(path, entry, **as_bytes(len(content)))).tobytes() == content
    stock.assert_same(read(stub, {"path": path, "tensor": "f"}), PIXELS)
    with stock.refused("FAILED_PRECONDITION", "too early", "hard link to no earlier file"):
        read(stub, {"path": path, "tensor": "too early"})


def test_a_message_escapes_just_the_bytes_that_are_not_utf8(stub, save):
    """Python's decoder says which those are."""
    strays = [b"\xff", b"\x80", b"\xc0\xaf", b"\xe0\x9f\xbf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"]
    strays += [b"\xf0\x8f\xbf\xbf", b"\xf8\x88\x80\x80\x80", b"\xe2\x82z", b"\xf0\x9f\x98"]
    names = ["é€😀\U0010ffff".encode() + stray for stray in strays]
    tars = [tar_of([(os.fsdecode(name), JPEG)], tarfile.GNU_FORMAT)[:1000] for name in names]
    files = [{"file": {"path": save(tar, f"{i}.tar")}} for i, tar in enumerate(tars)]
    reports = run(stub, batch_of(files, [crop(8)], zero_bad_samples=True))[2]
    for name, report in zip(names, reports, strict=True):
        assert f'"{name.decode(errors="backslashreplace")}"' in report.error.message


def test_a_member_opens_as_its_file_would(stub, save):
    def hdf5(file):
        with h5py.File(file, "w") as opened:
            opened.create_dataset("g/x", data=X, chunks=(1, 3, 4), compression="gzip")

    members = {
        "0.npy": written(np.save, X),
        "0.safetensors": safetensors.numpy.save({"x": X}),
        "0.nii.gz": gzip.compress(nifti(X)),
        "d/0.npz": written(np.savez_compressed, x=X, y=-X),
        "1.npz": written(np.savez, X),
        "0.h5": written(hdf5),
        "0.raw": b"abc" + X.tobytes(),
        "0.json": b'{"weight_map": {"x": "other.safetensors"}}',
        "zarr.json": b"{}",
        "in.tar": tar_of([("0.npy", written(np.save, X))]),
    }
    path = save(tar_of(members.items()))
    entries = {entry.name: entry for entry in listing(stub, path)}
    for name in ["0.npy", "0.safetensors", "0.nii.gz", "d/0.npz/x", "1.npz", "0.h5/g/x"]:
        header, data = stock.collect(stock.transform(stub, {"path": path, "tensor": name}))
        assert (data, header.source_version) == (X.tobytes(), entries["0.npy"].source_version)
    stock.assert_same(read(stub, placed(path, entries["d/0.npz"], tensor="y")), -X)
    raw = {"dtype": "DTYPE_INT16", "raw": {"shape": [-1, 3, 4], "offset": 3}}
    stock.assert_same(read(stub, {"path": path, "tensor": "0.raw", **raw}), X)
    with stock.refused("FAILED_PRECONDITION", "0.raw", "truncated"):
        read(stub, {"path": path, "tensor": "0.raw", **as_bytes(len(members["0.raw"]) + 1)})
    for name, cause in [("0.json", "JSON text"), ("zarr.json", "unpack"), ("in.tar", "unpack")]:
        with stock.refused("FAILED_PRECONDITION", name, cause):
            read(stub, {"path": path, "tensor": name})
    assert read(stub, {"path": path, **as_bytes(-1)}).tobytes() == tar_of(members.items())


def test_a_size_as_the_shape_gives_bytes_even_of_a_picture_with_as_many_pixels(stub, save):
    picture = encoded(Image.new("L", (28, 28)), "PNG").ljust(28 * 28, b"\0")
    path = save(tar_of([("0.png", picture)]))
    assert read(stub, {"path": path, "tensor": "0.png", **as_bytes(784)}).tobytes() == picture


def test_what_is_no_picture_may_be_asked_for_unchanged_and_not_turned(stub, save):
    path = save(written(np.save, X), "mask.npy")
    picture = {"mode": "PICTURE_MODE_UNCHANGED", "orient": False}
    stock.assert_same(read(stub, {"path": path, "picture": picture}), X)
    with stock.refused("INVALID_ARGUMENT", "orient"):
        read(stub, {"path": path, "picture": {"orient": False}})


@pytest.mark.parametrize("format", ["gnu", "pax"])
@pytest.mark.folder_only("a sparse file")
def test_a_member_past_8_gib(stub, shared_folder, format):
    info = tarfile.TarInfo("huge.bin")
    info.size = (9 << 30) + 512
    with open(shared_folder / "a.tar", "wb") as file:
        file.write(info.tobuf(FORMATS[format]))
        file.seek(info.size - 3, os.SEEK_CUR)
        file.write(b"end" + tar_of([("after.jpg", JPEG)]))
    path = f"{shared_folder.name}/a.tar"
    huge, after = listing(stub, path)
    assert read(stub, placed(path, huge, **as_bytes(-1, info.size - 3))).tobytes() == b"end"
    stock.assert_same(read(stub, placed(path, after)), PIXELS)


GOOD = tar_of([("0.jpg", JPEG), ("1.cls", b"1")], tarfile.USTAR_FORMAT)
SECOND = 512 + -(-len(JPEG) // 512) * 512
BAD = {
    "tar compressed with gzip": gzip.compress(GOOD),
    "compressed with bzip2": bz2.compress(GOOD),
    "compressed with xz": lzma.compress(GOOD),
    "empty, cut short or no tar": GOOD[:500],
    "inside member": GOOD[:1000],
    "before its closing zeros": GOOD[:SECOND],
    f"cut short: it ends after {SECOND + 100} bytes": GOOD[: SECOND + 100],
    f"no header at offset {SECOND}": GOOD[:SECOND] + b"2" + GOOD[SECOND + 1 :],
    "zeros in place of a header": GOOD[:SECOND] + bytes(512) + GOOD[SECOND + 512 :],
    "malformed pax": tar_of([("é", b"")]).replace(b"11 path=", b"99 path="),
    "over 4096": tar_of([("n" * 4097, b"")]),
    "--sparse": tar_of([("s", {"pax_headers": {"GNU.sparse.major": "1"}})]),
}


@pytest.mark.parametrize("cause", BAD)
def test_a_bad_tar_is_named_with_the_cause(stub, save, cause):
    path = save(BAD[cause])
    with stock.refused("FAILED_PRECONDITION", path, cause, reason="FILE_UNREADABLE"):
        listing(stub, path)
    with stock.refused("FAILED_PRECONDITION", path, cause, reason="FILE_UNREADABLE"):
        read(stub, {"path": path, "tensor": "0.jpg"})


def test_a_place_must_be_that_of_a_member(stub, save):
    path = save(GOOD)
    for code, offset, count in [
        *(("INVALID_ARGUMENT", *place) for place in [(0, 1), (-512, 1), (513, 1), (512, -1)]),
        *(("NOT_FOUND", *place) for place in [(1024, 1), (512, len(JPEG) - 1), (512, 2**63 - 1)]),
        ("NOT_FOUND", 2**63 - 512, 1),
    ]:
        with stock.refused(code, path, str(offset)):
            member = {"offset": offset, "byte_count": count}
            read(stub, {"path": path, "member": member, **as_bytes(-1)})


def test_a_hidden_tar_gives_no_raw_data(stub, save):
    path = save(GOOD, ".hidden.tar")
    picture, label = listing(stub, path)
    assert label.content == b""
    stock.assert_same(read(stub, {"path": path, "tensor": "0.jpg"}), PIXELS)
    for source in [
        {"path": path, "tensor": "1.cls", **as_bytes(1)},
        placed(path, label, **as_bytes(1)),
        placed(path, picture),
    ]:
        with stock.refused("PERMISSION_DENIED", "hidden"):
            read(stub, source)
    with stock.refused("PERMISSION_DENIED", "by its name, but not by its offset"):
        read(stub, placed(path, picture))


@pytest.mark.parametrize("by_name", [False, True])
def test_a_bad_member_is_its_samples_error_and_a_changed_tar_is_the_calls(
    stub, save, shared_folder, by_name
):
    members = [("0.jpg", JPEG), ("1.jpg", b"text"), ("2.jpg", damaged_below(photo(0)))]
    path = save(tar_of([*members, ("3.jpg", JPEG)]))
    files = [
        {"path": path, "tensor": e.name, "version": e.source_version}
        if by_name
        else placed(path, e)
        for e in listing(stub, path)
    ]

    def mapped(files, **fields):
        whole = [{"resize": {"size": {"height": 8, "width": 8}}}]
        batch = batch_of([{"file": file} for file in files], whole, zero_bad_samples=True)
        return run(stub, batch, **fields)

    header, data, reports = mapped(files)
    assert [report.sample for report in reports] == [1, 2]
    assert all(f"{r.sample}.jpg" in r.error.message and path in r.error.message for r in reports)
    told = [{**f, "version": v} for f, v in zip(files, header.source_versions, strict=True)]
    for resumed in (files, told):
        assert mapped(resumed, range={"offset": 200})[1:] == (data[200:], reports)

    save(tar_of(members[::-1]))
    os.utime(shared_folder / "a.tar", (1, 1))
    for file in files:
        with stock.refused("FAILED_PRECONDITION", path, "changed", reason="SOURCE_CHANGED"):
            mapped([file])
    (shared_folder / "a.tar").unlink()
    with stock.refused("NOT_FOUND" if by_name else "FAILED_PRECONDITION", path):
        mapped(files)


def test_slow_storage_is_walked_once_in_large_reads_and_a_member_is_one_read(tmp_path):
    content = tar_of([(f"{i}.jpg", JPEG) for i in range(3000)])
    (tmp_path / "a.tar").write_bytes(content)
    storage = SlowStorage(tmp_path)
    time.sleep(0.1)  # what has only just been written is not cached
    with Server("--data-root", tmp_path, "--threads", 2, env=storage.env) as server:
        stub = stock.connect(server.address)
        storage.reset()
        entries = listing(stub, "a.tar", page_size=1000)
        assert len(entries) == 3000
        # Each of the three pages reads the first bytes.
        assert storage.reads <= 3 + -(-len(content) // (8 * MIB)) * 8

        sources = [{"file": placed("a.tar", entry)} for entry in entries[::-15]]
        storage.reset()
        assert not run(stub, batch_of(sources, [crop(8)]))[2]
        assert storage.reads == len(sources)
        assert storage.opens <= 2  # the second looks for a change
        assert storage.read_turns < len(sources) / 4


def test_the_command_line_opens_a_member(run_each_way, save):
    save(GOOD)
    run_each_way("transform @a.tar --tensor 0.jpg -o out.npy")
    stock.assert_same(np.load("out.npy"), PIXELS)
    assert (
        "--tensor"
        in run_each_way("transform @a.tar --all-tensors -o o.safetensors", status=1).stderr
    )


def test_the_command_line_lists_members(save):
    save(GOOD)
    assert json.loads(cli("ls", "a.tar", "--json").stdout)["entries"] == [
        {"name": "0.jpg", "kind": "file", "byte_count": len(JPEG), "offset": 512},
        {"name": "1.cls", "kind": "file", "byte_count": 1, "offset": SECOND + 512},
    ]
