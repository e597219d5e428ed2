import os
import shutil
import threading
from pathlib import Path

import grpc
import ml_dtypes
import numpy as np
import pytest
import safetensors
import safetensors.numpy

from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.processes import MIB, Server, cli

SAMPLES = os.environ.get("RESTRIDE_SAMPLE_FILES")
X = np.arange(24, dtype=np.int32).reshape(2, 3, 4)


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    top = tmp_path_factory.mktemp("tree")
    (top / "root/sub").mkdir(parents=True)
    np.save(top / "secret.npy", X + 100)
    np.save(top / "root/x.npy", X)
    return top


@pytest.fixture(scope="module")
def stub(storage, tree):
    with storage.server(tree / "root") as server:
        yield stock.connect(server.address)


def read(stub, path, **fields):
    return stock.to_array(stock.transform(stub, {"path": path, **fields}))


def as_numpy_reads_it(path):
    x = np.load(path)
    return x.astype(x.dtype.newbyteorder("<"))


@pytest.mark.skipif(not SAMPLES, reason="RESTRIDE_SAMPLE_FILES names no folder")
@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_public_sample_files(tmp_path):
    checked = 0
    with Server("--data-root", SAMPLES) as server:
        stub = stock.connect(server.address)
        for path in Path(SAMPLES).glob("*.npy"):
            expected = as_numpy_reads_it(path)
            if expected.dtype.kind not in "biufc":
                with stock.refused("FAILED_PRECONDITION", "not numeric"):
                    read(stub, path.name)
                continue
            stock.assert_same(read(stub, path.name), expected)
            cli("transform", path, "-o", tmp_path / "uploaded.npy", "--server", server.address)
            stock.assert_same(np.load(tmp_path / "uploaded.npy"), expected)
            checked += 1
        for path in Path(SAMPLES).glob("*.safetensors"):
            for name, tensor in safetensors.deserialize(path.read_bytes()):
                actual = read(stub, path.name, tensor=name)
                assert (list(actual.shape), actual.tobytes()) == (tensor["shape"], tensor["data"])
                assert safetensors_name(actual) == tensor["dtype"]
                checked += 1
    assert checked > 100


def safetensors_name(x):
    return safetensors.deserialize(safetensors.numpy.save({"x": np.zeros(1, x.dtype)}))[0][1][
        "dtype"
    ]


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize(
    "x",
    [X, X.T, X.astype(">c16").T, X.astype(">f2"), np.array(2.5), np.zeros((0, 3), ">i8"), X > 5],
    ids=lambda x: f"{x.dtype.str}{x.shape}",
)
def test_npy_as_numpy_writes_it(stub, tree, x, version):
    with open(tree / "root/any.npy", "wb") as file:
        np.lib.format.write_array(file, x, version)
    stock.assert_same(read(stub, "any.npy"), as_numpy_reads_it(tree / "root/any.npy"))


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_npy_from_python_2_with_unaligned_data(stub, tree):
    header = b"{'descr': '<i4', 'fortran_order': False, 'shape': (2L, 12L), }\n"
    preamble = b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little")
    (tree / "root/old.npy").write_bytes(preamble + header + X.tobytes())
    assert len(preamble + header) % 4
    stock.assert_same(read(stub, "old.npy"), np.load(tree / "root/old.npy"))


@pytest.mark.parametrize("name", ["bfloat16", "float8_e4m3fn", "float8_e5m2"])
def test_a_nameless_npy_dtype_has_to_be_given(stub, tree, name):
    x = X.astype(getattr(ml_dtypes, name))
    np.save(tree / "root/nameless.npy", x)
    with stock.refused("FAILED_PRECONDITION", name):
        read(stub, "nameless.npy")
    stock.assert_same(read(stub, "nameless.npy", dtype=stock.NUMBERS[x.dtype]), x)


def test_safetensors_with_empty_and_unaligned_tensors(stub, tree):
    header = b"""{"byte": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]},
        "empty": {"dtype": "F32", "shape": [0, 2], "data_offsets": [1, 1]},
        "odd": {"dtype": "I32", "shape": [2, 12], "data_offsets": [1, 97]}}"""
    content = len(header).to_bytes(8, "little") + header + b"\7" + X.tobytes()
    (tree / "root/odd").write_bytes(content)
    for name, expected in safetensors.numpy.load(content).items():
        stock.assert_same(read(stub, "odd", tensor=name), expected)
    with stock.refused("INVALID_ARGUMENT", "3 tensors", "byte"):
        read(stub, "odd")
    with stock.refused("NOT_FOUND", "even", reason="TENSOR_NOT_FOUND"):
        read(stub, "odd", tensor="even")


def test_a_file_cut_anywhere_is_refused(stub, tree):
    for content in [(tree / "root/x.npy").read_bytes(), safetensors.numpy.save({"x": X})]:
        for size in range(len(content)):
            (tree / "root/cut").write_bytes(content[:size])
            with stock.refused("FAILED_PRECONDITION", "cut", "truncated"):
                read(stub, "cut")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"1,2,3\n4,5,6\n", "not a .npy or .safetensors"),
        (b"PK\3\4" + bytes(30), ".npz"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"\x93NUMPY\2\0\xff\xff\xff\x7f{", "limit"),
        ((2**40).to_bytes(8, "little") + b"{}", "limit"),
    ],
)
def test_other_files_are_told_apart(stub, tree, content, words):
    (tree / "root/other.npy").write_bytes(content)
    with stock.refused("FAILED_PRECONDITION", words, reason="FILE_UNREADABLE"):
        read(stub, "other.npy")


def test_the_choice_must_suit_the_file(stub):
    raw = {"dtype": "DTYPE_INT32", "raw": {"shape": [2, 2], "offset": 132}}
    assert read(stub, "x.npy", **raw).tolist() == [[1, 2], [3, 4]]
    for code, words, fields in [
        ("INVALID_ARGUMENT", "holds int32", {"dtype": "DTYPE_FLOAT32"}),
        ("INVALID_ARGUMENT", "only .safetensors", {"tensor": "x"}),
        ("INVALID_ARGUMENT", "dtype is missing", {"raw": {}}),
        ("INVALID_ARGUMENT", "offset is -1", {**raw, "raw": {"offset": -1}}),
        ("FAILED_PRECONDITION", "truncated", {**raw, "raw": {"offset": 2**63 - 1}}),
    ]:
        with stock.refused(code, words):
            read(stub, "x.npy", **fields)


@pytest.mark.folder_only("links")
def test_nothing_outside_the_root_is_reachable(stub, tree):
    (tree / "root/up").symlink_to("..")
    (tree / "root/relative").symlink_to("../secret.npy")
    (tree / "root/absolute").symlink_to(tree / "secret.npy")
    ways = ["../secret.npy", "sub/../../secret.npy", "../missing", "up/secret.npy", "relative"]
    for path in [*ways, "absolute", str(tree / "secret.npy")]:
        for call in [read, lambda stub, path: stub.ListTensors(pb.ListTensorsRequest(path=path))]:
            with stock.refused("PERMISSION_DENIED", reason="OUTSIDE_DATA_ROOT"):
                call(stub, path)
    listed = {entry.name for entry in stub.ListTensors(pb.ListTensorsRequest()).entries}
    assert "x.npy" in listed
    assert not listed & {"up", "relative", "absolute"}


@pytest.mark.parametrize("absolute", [False, True])
@pytest.mark.folder_only("links")
def test_nor_while_the_tree_changes(stub, tree, absolute):
    link, spare = tree / f"root/flicker{absolute}", tree / "root/spare"
    link.symlink_to("x.npy")
    stop = threading.Event()

    def flicker():
        while not stop.is_set():
            for target in ["../secret.npy", "x.npy"]:
                spare.symlink_to(tree / "root" / target if absolute else target)
                spare.replace(link)

    thread = threading.Thread(target=flicker)
    thread.start()
    outcomes = set()
    try:
        for _ in range(400):
            try:
                outcomes.add(int(read(stub, link.name).max()))
            except grpc.RpcError as error:
                outcomes.add(error.code().name)
    finally:
        stop.set()
        thread.join()
    assert "PERMISSION_DENIED" in outcomes
    assert outcomes <= {23, "PERMISSION_DENIED", "FAILED_PRECONDITION", "NOT_FOUND"}


@pytest.mark.folder_only("links")
def test_links_that_stay_inside_work(stub, tree):
    (tree / "root/sub/model.npy").symlink_to("../x.npy")
    for path in ["sub/model.npy", "./sub/../x.npy"]:
        stock.assert_same(read(stub, path), X)


@pytest.mark.folder_only("links")
def test_absolute_links_work_if_they_lead_into_the_root_by_any_name(stub, tree):
    root, subset = tree / "root", tree / "root/subset"
    subset.mkdir()
    (tree / "alias").symlink_to(root)
    (tree / "root2").mkdir()
    np.save(tree / "root2/x.npy", X)
    inside = {"file": root / "x.npy", "aliased": tree / "alias/x.npy", "twice": subset / "file"}
    outside = {
        "beside": tree / "root2/x.npy",
        "through": root / "../secret.npy",
        "probing": tree / "root2/../root/x.npy",
        "absent": tree / "nowhere/x.npy",
    }
    others = {"top": root, "dangling": root / "nothing", "circle": subset / "circle"}
    for name, target in (inside | outside | others).items():
        (subset / name).symlink_to(target)
    for name in [*inside, "top/x.npy", "top/subset/top/sub/../x.npy"]:
        stock.assert_same(read(stub, f"subset/{name}"), X)
    for name in [*outside, "top/../secret.npy"]:
        with stock.refused("PERMISSION_DENIED", reason="OUTSIDE_DATA_ROOT"):
            read(stub, f"subset/{name}")
    with stock.refused("NOT_FOUND"):
        read(stub, "subset/dangling")
    with stock.refused("FAILED_PRECONDITION", "symbolic links"):
        read(stub, "subset/circle")
    page = stub.ListTensors(pb.ListTensorsRequest(path="subset"))
    assert ({entry.name for entry in page.entries}, page.outside_links) == ({*inside, "top"}, 4)

    (root / ".hidden").write_bytes(b"secret")
    (subset / "raw").symlink_to(root / ".hidden")
    with stock.refused("PERMISSION_DENIED", "hidden"):
        read(stub, "subset/raw", dtype="DTYPE_UINT8", raw={"shape": [6]})


@pytest.mark.parametrize("page_size", [1, 3, 1000])
@pytest.mark.folder_only("links")
def test_a_listing_of_all_levels_is_that_of_a_walk(stub, tree, page_size):
    top = tree / f"root/levels{page_size}"
    for name in ["a/b/c/1", "a/b.2", "a/b0/3", "a.4", "z/.5", "z/é"]:
        (top / name).parent.mkdir(parents=True, exist_ok=True)
        (top / name).write_text(name)
    (top / "empty").mkdir()
    (top / "linked").symlink_to(top / "a/b")
    found = [(Path(at), names) for at, *lists in os.walk(top, followlinks=True) for names in lists]
    expected = sorted((at / name).relative_to(top) for at, names in found for name in names)
    (top / "a/b/circle").symlink_to(".")
    (top / "a/out").symlink_to(tree)
    for without_sizes in (False, True):
        request = pb.ListTensorsRequest(path=top.name, all_levels=True, page_size=page_size)
        request.without_sizes = without_sizes
        pages = [stub.ListTensors(request)]
        while pages[-1].next_page_token:
            request.page_token = pages[-1].next_page_token
            pages.append(stub.ListTensors(request))
        assert [(e.name, e.kind, e.byte_count) for page in pages for e in page.entries] == [
            (str(path), pb.ENTRY_KIND_DIRECTORY, 0)
            if (top / path).is_dir()
            else (
                str(path),
                pb.ENTRY_KIND_FILE,
                0 if without_sizes else (top / path).stat().st_size,
            )
            for path in expected
        ]
        assert sum(page.outside_links for page in pages) == 1


@pytest.mark.folder_only("pipes and links")
def test_only_regular_files_open_and_errors_show_no_path_above_the_root(stub, tree):
    os.mkfifo(tree / "root/pipe")
    (tree / "root/loop").symlink_to("loop")
    for path, code in [
        ("pipe", "FAILED_PRECONDITION"),
        ("sub", "FAILED_PRECONDITION"),
        ("loop", "FAILED_PRECONDITION"),
        ("n" * 5000, "FAILED_PRECONDITION"),
        ("missing.npy", "NOT_FOUND"),
        ("x.npy/y", "NOT_FOUND"),
        ("x.npy\0.txt", "INVALID_ARGUMENT"),
        ("", "INVALID_ARGUMENT"),
    ]:
        with pytest.raises(grpc.RpcError) as caught:
            read(stub, path)
        assert caught.value.code().name == code
        assert tree.name not in caught.value.details()


def test_without_a_data_root():
    with (
        Server() as server,
        stock.refused("FAILED_PRECONDITION", "--data-root", reason="NO_DATA_ROOT"),
    ):
        read(stock.connect(server.address), "x.npy")


def replace(path):
    shutil.copy2(path, path.with_suffix(".new"))
    path.with_suffix(".new").replace(path)


def overwrite_and_restore_the_time(path):
    before = path.stat()
    with open(path, "r+b") as file:
        file.seek(-1, os.SEEK_END)
        file.write(b"\1")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize(
    "change",
    [replace, overwrite_and_restore_the_time, Path.unlink, lambda path: os.truncate(path, MIB)],
)
@pytest.mark.folder_only("an open file")
def test_a_file_that_changes_during_a_call_fails_it(stub, tree, change):
    path = tree / "root/changing.npy"
    np.lib.format.open_memmap(path, "w+", np.uint8, (200 * MIB,))
    replies = stock.transform(stub, {"path": path.name})
    next(replies)
    change(path)
    with stock.refused("FAILED_PRECONDITION", path.name, reason="SOURCE_CHANGED"):
        for _ in replies:
            pass


@pytest.mark.folder_only("times of files")
def test_a_version_holds_for_a_copy_but_not_after_a_change(stub, tree):
    path = tree / "root/versioned.npy"
    np.save(path, X)
    header, _ = stock.collect(stock.transform(stub, {"path": path.name}))
    replace(path)
    stock.assert_same(read(stub, path.name, version=header.source_version), X)
    os.utime(path, (0, 0))
    with stock.refused("FAILED_PRECONDITION", reason="SOURCE_CHANGED"):
        read(stub, path.name, version=header.source_version)


def pages(stub, path, page_size):
    request = pb.ListTensorsRequest(path=path, page_size=page_size)
    while True:
        page = stub.ListTensors(request)
        yield [
            (e.name, pb.EntryKind.Name(e.kind)[11:], e.byte_count, e.shape) for e in page.entries
        ]
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def test_listings_come_in_pages(stub, tree):
    folder = tree / "root/listed"
    (folder / "b").mkdir(parents=True)
    for name in ["é", "a", os.fsdecode(b"\xff")]:
        (folder / name).write_bytes(b"123")
    assert list(pages(stub, "listed", 2)) == [
        [("a", "FILE", 3, []), ("b", "DIRECTORY", 0, [])],
        [("é", "FILE", 3, [])],
    ]
    safetensors.numpy.save_file({"w": X, "": X[0]}, folder / "a")
    assert list(pages(stub, "listed/a", 1)) == [
        [("", "TENSOR", 48, [3, 4])],
        [("w", "TENSOR", 96, [2, 3, 4])],
    ]
    assert list(pages(stub, "x.npy", 0)) == [[("", "TENSOR", 96, [2, 3, 4])]]


def test_a_page_stays_under_the_default_message_limit(stub, tree):
    names = [f"{i:04}".ljust(4096, "x") for i in range(1100)]
    safetensors.numpy.save_file(dict.fromkeys(names, X[0, 0]), tree / "root/long")
    assert [entry[0] for page in pages(stub, "long", 0) for entry in page] == names


def test_a_nameless_dtype_is_listed_without_one(stub, tree):
    np.save(tree / "root/brain.npy", X.astype(ml_dtypes.bfloat16))
    [entry] = stub.ListTensors(pb.ListTensorsRequest(path="brain.npy")).entries
    assert (entry.dtype, entry.shape, entry.byte_count) == (0, [2, 3, 4], 48)


def test_a_long_name_is_cut_between_characters(stub):
    with stock.refused("NOT_FOUND", "éé..."):
        read(stub, "a" + "é" * 100)


def test_a_transpose_passes_over_its_file_a_bounded_number_of_times(tmp_path):
    x = np.lib.format.open_memmap(tmp_path / "table.npy", "w+", np.float32, (100_000, 1024))
    x[-2, -1] = 7
    x.flush()
    with Server("--data-root", tmp_path, "--threads", 4) as server:
        replies = stock.transform(
            stock.connect(server.address), {"path": "table.npy"}, {"transpose": {}}
        )
        *_, last = (reply.data[-8:] for reply in replies)
        assert last == np.float32([7, 0]).tobytes()
        assert server.file_bytes_read() < 17 * x.nbytes
        assert server.peak_resident_bytes() < x.nbytes / 4


def test_a_deadline_stops_a_slab_of_very_many_reads(tmp_path):
    with open(tmp_path / "raw", "wb") as file:
        file.truncate(64 * MIB)
    source = {"file": {"path": "raw", "dtype": "DTYPE_UINT8", "raw": {"shape": [64 * MIB]}}}
    view = {"view": {"shape": [2, 2048, 4096], "strides": [1, 5000, 5001]}}
    # Too small a budget to keep the file in memory.
    with Server("--data-root", tmp_path, "--memory-budget", "64MiB") as server:
        with pytest.raises(grpc.RpcError):
            list(
                stock.connect(server.address).Slice(
                    pb.SliceRequest(source=source, slice=view), timeout=0.2
                )
            )
        server.calls(1)
        assert server.proc_field("io", "syscr") < 2048 * 4096 / 2


def test_parsing_a_large_header_counts_against_the_budget(storage, tmp_path):
    safetensors.numpy.save_file({"x": X}, tmp_path / "wordy", {"note": "x" * 10 * MIB})
    with storage.server(tmp_path, "--memory-budget", "32MiB") as server:
        stub = stock.connect(server.address)
        with stock.refused("RESOURCE_EXHAUSTED", "--memory-budget"):
            read(stub, "wordy")
