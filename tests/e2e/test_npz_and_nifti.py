"""Archives and NIfTI, and the streams in them that can only be read from their start."""

import gzip
import io
import struct
import zipfile

import nibabel
import numpy as np
import pytest

from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.processes import MIB, cli

X = np.arange(24, dtype=np.int32).reshape(2, 3, 4)


def read(stub, path, tensor=None, index="..."):
    file = {"path": path, "tensor": tensor}
    return stock.to_array(stock.transform(stub, file, {"slice": {"expression": index}}))


def noise(shape):
    return np.random.default_rng(0).integers(0, 16, shape, np.int16)


def nifti(x, **fields):
    image = nibabel.Nifti1Image(x, np.eye(4))
    content = image.to_bytes()
    header = nibabel.Nifti1Header(content[:348])
    for name, value in fields.items():
        header[name] = value
    return header.binaryblock + content[348:]


def npy(x):
    np.save(file := io.BytesIO(), x)
    return file.getvalue()


def unreadable(*words):
    return stock.refused("FAILED_PRECONDITION", *words, reason="FILE_UNREADABLE")


def test_a_stored_member_is_read_in_place(storage, server, stub, data_root):
    x = noise((2048, 1024))
    np.savez(data_root / "stored.npz", a=X, x=x)
    before = server.file_bytes_read()
    stock.assert_same(read(stub, "stored.npz", "x", "2000:2002"), x[2000:2002])
    assert server.file_bytes_read() - before < MIB // 4 + storage.opening_bytes


def test_a_stored_member_is_checked_in_the_one_pass_that_reads_it(server, stub, data_root):
    x = noise((4096, 1024))
    np.savez(data_root / "once.npz", x=x)
    for index in ["...", "::-1"]:
        before = server.file_bytes_read()
        stock.assert_same(read(stub, "once.npz", "x", index), eval(f"x[{index}]", {"x": x}))
        assert server.file_bytes_read() - before < 1.1 * x.nbytes


ROWS = np.random.default_rng(1).permutation(1024)
WHOLE_READS = {
    "plain": ([], lambda x: x),
    "reversed": ([{"slice": {"expression": "::-1, ::-1"}}], lambda x: x[::-1, ::-1]),
    "transposed": ([{"transpose": {}}], np.transpose),
    "cast": ([{"cast": {"dtype": "DTYPE_FLOAT32"}}], lambda x: x.astype(np.float32)),
    "shuffled": ([{"gather": {"arrays": [{"axis": 0, "indices": ROWS}]}}], lambda x: x[ROWS]),
    "twice": (
        [{"gather": {"arrays": [{"axis": 0, "indices": np.repeat(ROWS, 2)}]}}],
        lambda x: x[np.repeat(ROWS, 2)],
    ),
}


@pytest.mark.parametrize(("columns", "order"), [(3, "C"), (3000, "C"), (3000, "F")])
@pytest.mark.parametrize("way", WHOLE_READS)
def test_a_flipped_bit_in_a_stored_member_fails_a_whole_read(stub, data_root, way, columns, order):
    x, path = np.array(noise((len(ROWS), columns)), order=order), data_root / "flipped.npz"
    np.savez(path, a=X, x=x)
    operations, expected = WHOLE_READS[way]

    def fetch():
        file = {"path": path.name, "tensor": "x"}
        return stock.to_array(stock.transform(stub, file, *operations))

    stock.assert_same(fetch(), expected(x))
    good = path.read_bytes()
    first = good.index(x.tobytes(order))
    for at in (first, first + x.nbytes // 3, first + x.nbytes - 1):
        path.write_bytes(good[:at] + bytes([good[at] ^ 4]) + good[at + 1 :])
        with np.load(path) as archive, pytest.raises(zipfile.BadZipFile, match="CRC"):
            archive["x"]
        with unreadable(path.name, "array", "fails its checksum"):
            fetch()
    stock.assert_same(read(stub, path.name, "a"), X)


def test_the_checksum_of_a_stored_member_covers_all_of_it(stub, data_root):
    path = data_root / "covered.npz"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.npy", npy(X) + bytes(MIB))
    stock.assert_same(read(stub, path.name), X)
    good = path.read_bytes()
    for old, new in [(b"<i4", b">i4"), (b"(2, 3, 4)", b"(2, 3, 5)")]:
        path.write_bytes(good.replace(old, new))
        with unreadable("fails its checksum"):
            read(stub, path.name)


@pytest.mark.folder_only("a sparse file")
def test_members_past_4_gib(stub, data_root):
    with (data_root / "far.npz").open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("near.npy", npy(X))
        archive.start_dir = file.seek(5 << 30)
        archive.writestr("far.npy", npy(-X))
        archive.writestr("packed.npy", npy(2 * X), zipfile.ZIP_DEFLATED)
    for name in ["near", "far", "packed"]:
        stock.assert_same(read(stub, "far.npz", name), np.load(data_root / "far.npz")[name])


@pytest.fixture(scope="session")
def streams(data_root):
    """By path: the array, and the index of a little of its start."""
    x = noise((256, 256, 192))
    (data_root / "big.nii.gz").write_bytes(gzip.compress(nifti(x), 1))
    with zipfile.ZipFile(data_root / "big.npz", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as file:
        file.writestr("x.npy", npy(x))
    return x


@pytest.mark.parametrize(("path", "start"), [("big.nii.gz", "..., :8"), ("big.npz", ":8")])
def test_a_stream_is_inflated_once_and_as_far_as_needed(
    server, stub, data_root, streams, path, start
):
    size = (data_root / path).stat().st_size
    for index, share in [("...", 1.1), ("::-1, ::-1, ::-1", 1.1), (start, 0.15)]:
        before = server.file_bytes_read()
        stock.assert_same(read(stub, path, None, index), eval(f"x[{index}]", {"x": streams}))
        assert server.file_bytes_read() - before < share * size


def test_parts_that_come_back_to_a_stream_do_not_inflate_it_again(server, stub, data_root):
    x = noise((128, 128, 64))
    paths = [f"many{i}.nii.gz" for i in range(8)]
    content = gzip.compress(nifti(x), 1)
    for path in paths:
        (data_root / path).write_bytes(content)
    cuts = [(i % 8, i // 8) for i in range(32)]
    parts = [
        {"source": i, "operations": [{"slice": {"expression": f"{at}:{at + 64}"}}]}
        for i, at in cuts
    ]
    parts.append({"stack": {"parts": range(32)}})
    before = server.file_bytes_read()
    [batch] = stock.to_arrays(stock.transform_batch(stub, [{"path": p} for p in paths], parts))
    stock.assert_same(batch, np.stack([x[at : at + 64] for _, at in cuts]))
    assert server.file_bytes_read() - before < 1.3 * 8 * len(content)


def test_a_stream_larger_than_the_budget(storage, data_root, streams):
    with storage.server(data_root, "--memory-budget", "16MiB", "--threads", 3) as server:
        stub = stock.connect(server.address)
        stock.assert_same(read(stub, "big.npz"), streams)
        assert server.file_bytes_read() < 1.5 * (data_root / "big.npz").stat().st_size
        stock.assert_same(read(stub, "big.npz", None, "::-16"), streams[::-16])
        stock.assert_same(read(stub, "big.nii.gz", None, "5:7, ::-1"), streams[5:7, ::-1])


def test_streams_that_are_read_side_by_side_share_the_budget(storage, data_root):
    x = noise((128, 128, 256))
    paths = [f"side{i}.npz" for i in range(6)]
    np.savez_compressed(data_root / paths[0], x)
    for path in paths[1:]:
        (data_root / path).hardlink_to(data_root / paths[0])
    sources = [{"path": path} for path in paths]
    parts = [*({"source": i} for i in range(6)), {"stack": {"parts": range(6), "axis": 3}}]
    with storage.server(data_root, "--memory-budget", 8 * x.nbytes) as server:
        stub = stock.connect(server.address)
        [batch] = stock.to_arrays(stock.transform_batch(stub, sources, parts))
        assert server.file_bytes_read() < 1.5 * 6 * (data_root / paths[0]).stat().st_size
    stock.assert_same(batch, np.stack([x] * 6, 3))


def test_the_plan_says_when_a_stream_does_not_fit(data_root, streams):
    for budget, crowded in [("16MiB", True), ("1GiB", False)]:
        plan = cli("explain", data_root / "big.nii.gz", "--memory-budget", budget).stdout
        assert ("decode 1 stream, each up to" if crowded else "decode 1 stream, each once") in plan


def member_with(data_root, content, *, crc=None, size=None):
    """A compressed member of which the directory says what it is told to."""
    with zipfile.ZipFile(data_root / "bad.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("x.npy", content)
        info = archive.getinfo("x.npy")
        info.CRC, info.file_size = crc or info.CRC, size or info.file_size


def test_a_damaged_member_is_named(stub, data_root):
    good = npy(X)
    for words, content, claims in [
        ("fails its checksum", good, {"crc": 1}),
        ("inflates past its declared size of 224", good + bytes(MIB), {"size": 224}),
        ("inflates to 200 bytes, and not 224", good[:200], {"size": 224}),
        ("it has 200 bytes", good[:200], {}),
        ("not a .npy file", b"text", {}),
    ]:
        member_with(data_root, content, **claims)
        with unreadable("bad.npz", "array", words):
            read(stub, "bad.npz")


def test_a_damaged_nifti_file_is_named(stub, data_root):
    x = noise((64, 64, 64))
    good = gzip.compress(nifti(x), 1)
    for words, content in [
        ("fails its checksum", good[:-8] + bytes(4) + good[-4:]),
        ("truncated", good[:-4]),
        ("truncated", good[: len(good) // 2]),
        ("truncated", gzip.compress(nifti(x)[:-1], 1)),
        ("truncated", nifti(x)[:-1]),
        ("fails its checksum", gzip.compress(nifti(x) + bytes(MIB), 1)[:-8] + bytes(8)),
        ("cannot hold", gzip.compress(nifti(X, dim=[3, 9999, 9999, 9999, 1, 1, 1, 1]))),
        ("vox_offset 8", nifti(X, vox_offset=8)),
        ("scl_inter inf", nifti(X, scl_slope=2, scl_inter=np.inf)),
    ]:
        (data_root / "bad.nii.gz").write_bytes(content)
        with unreadable("bad.nii.gz", words):
            read(stub, "bad.nii.gz")
    (data_root / "padded.nii.gz").write_bytes(gzip.compress(nifti(x) + bytes(100)) + bytes(100))
    stock.assert_same(read(stub, "padded.nii.gz"), x)


@pytest.mark.parametrize("extra", [64 << 10, (64 << 10) + 1, 40 * MIB])
def test_what_follows_the_voxels_is_passed_over(storage, data_root, extra):
    path = data_root / "followed.nii.gz"
    path.write_bytes(gzip.compress(nifti(X) + bytes(extra), 1))
    with storage.server(data_root, "--memory-budget", "16MiB") as server:
        actual = read(stock.connect(server.address), path.name)
    stock.assert_same(actual, np.asarray(nibabel.load(path).dataobj))


@pytest.mark.parametrize("slope", [0, np.nan, np.inf])
def test_a_slope_that_is_not_set_scales_nothing(stub, data_root, slope):
    (data_root / "plain.nii").write_bytes(nifti(X, scl_slope=slope, scl_inter=5))
    expected = np.asarray(nibabel.load(data_root / "plain.nii").dataobj)
    stock.assert_same(read(stub, "plain.nii"), expected)


def test_what_cannot_be_read_hides_nothing_beside_it(stub, data_root):
    others = {"text": np.array(["ab"]), "objects": np.array([{}]), "record": np.zeros(2, "i4,f4")}
    np.savez_compressed(data_root / "mixed.npz", x=X, **others)
    with zipfile.ZipFile(data_root / "mixed.npz", "a") as archive:
        archive.writestr("bz.npy", npy(X), zipfile.ZIP_BZIP2)
        archive.writestr("README", "no array")
        archive.writestr("cut.npy", npy(X)[:20])
    entries = stub.ListTensors(pb.ListTensorsRequest(path="mixed.npz")).entries
    assert [entry.name for entry in entries] == ["bz", "cut", "objects", "record", "text", "x"]
    stock.assert_same(read(stub, "mixed.npz", "x"), X)
    assert "cannot be read" in entries.pop(1).foreign_dtype
    for entry, words in zip(entries, ["bzip2", "|O", "structured", "<U2"], strict=False):
        assert words in entry.foreign_dtype
        with unreadable(entry.name, words):
            read(stub, "mixed.npz", entry.name)


def test_a_dtype_that_is_not_utf_8_is_listed(stub, data_root):
    member_with(data_root, npy(X).replace(X.dtype.str.encode(), b"<\xe94"))
    [entry] = stub.ListTensors(pb.ListTensorsRequest(path="bad.npz")).entries
    assert r"<\xe9" in entry.foreign_dtype


def zip_of(name):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr(name, "content")
    return file.getvalue()


@pytest.mark.parametrize(
    ("words", "content"),
    [
        ("torch.save", zip_of("archive/data.pkl")),
        ("torch.save", b"\x80\x02\x8a\x0a" + struct.pack("<QH", 0x6AA8_20F9_469C_FC6C, 0x1950)),
        ("unzip it", zip_of("notes.txt")),
        ("gunzip it", gzip.compress(npy(X))),
        ("NetCDF-3", b"CDF\1" + bytes(28)),
        ("-v7.3", b"MATLAB 5.0 MAT-file, Platform: GLNXA64"),
        ("NIfTI pair", nifti(X, magic=b"ni1")),
        ("(RGB)", nifti(X, datatype=128)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_kinds_are_refused_by_name(stub, data_root, words, content):
    (data_root / "other").write_bytes(content)
    with unreadable(words):
        read(stub, "other")
