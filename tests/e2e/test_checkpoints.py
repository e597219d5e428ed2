"""Stores of many tensors: large headers, shards, and a Hugging Face cache."""

import json
import os
import time

import numpy as np
import pytest
import safetensors.numpy

from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.processes import Server, cli

INDEX = "model.safetensors.index.json"
TENSORS = {f"layer.{i}.weight": np.full((2, i), i, np.float32) for i in range(7)}
SHARD_OF = {name: f"model-{i % 3}.safetensors" for i, name in enumerate(TENSORS)}


def read(stub, path, **fields):
    return stock.to_array(stock.transform(stub, {"path": path, **fields}))


def pages(stub, path, **fields):
    request = pb.ListTensorsRequest(path=path, **fields)
    while True:
        page = stub.ListTensors(request)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def save_sharded(folder):
    folder.mkdir(parents=True)
    for shard in set(SHARD_OF.values()):
        held = {name: x for name, x in TENSORS.items() if SHARD_OF[name] == shard}
        safetensors.numpy.save_file(held, folder / shard)
    index = {"metadata": {"total_size": 168, "more": [{"weight_map": 1}]}, "weight_map": SHARD_OF}
    (folder / INDEX).write_text(json.dumps(index, indent=2))


@pytest.fixture(scope="session")
def stores(data_root):
    top = data_root / "stores"
    save_sharded(top / "sharded")
    (top / "whole").mkdir()
    safetensors.numpy.save_file(TENSORS, top / "whole/model.safetensors")
    (top / "hub/snapshots/main").mkdir(parents=True)
    (top / "hub/blobs").mkdir()
    for number, path in enumerate((top / "sharded").iterdir()):
        (top / f"hub/blobs/{number}").write_bytes(path.read_bytes())
        (top / "hub/snapshots/main" / path.name).symlink_to(f"../../blobs/{number}")
    return top


@pytest.mark.parametrize(
    "path", ["whole", "sharded", "sharded/", f"sharded/{INDEX}", "hub/snapshots/main"]
)
def test_a_checkpoint_is_one_store(stub, stores, path):
    path = f"stores/{path}"
    entries = [e for page in pages(stub, path, tensors=True, page_size=3) for e in page.entries]
    assert [entry.name for entry in entries] == sorted(TENSORS)
    for entry in entries:
        expected = TENSORS[entry.name]
        assert (tuple(entry.shape), entry.byte_count) == (expected.shape, expected.nbytes)
        assert entry.source_version
        actual = read(stub, path, tensor=entry.name, version=entry.source_version)
        stock.assert_same(actual, expected)
    with stock.refused("INVALID_ARGUMENT", "7 tensors"):
        read(stub, path)
    with stock.refused("NOT_FOUND", "bias", reason="TENSOR_NOT_FOUND"):
        read(stub, path, tensor="bias")


def test_on_the_command_line(server, stores, tmp_path):
    for arguments in [[stores / "sharded"], ["stores/sharded", "--server", server.address]]:
        for flags, names in [(["--tensors"], TENSORS), ([], os.listdir(stores / "sharded"))]:
            listing = json.loads(cli("ls", *arguments, *flags, "--json").stdout)
            assert [entry["name"] for entry in listing["entries"]] == sorted(names)
    command = ["transform", stores / "sharded", "--tensor", "layer.4.weight"]
    for flags in [[], ["--server", server.address]]:
        cli(*command, *flags, "-o", tmp_path / "y.npy")
        stock.assert_same(np.load(tmp_path / "y.npy"), TENSORS["layer.4.weight"])
    for shard in set(SHARD_OF.values()):
        assert "would be lost" in cli(*command, "-o", stores / "sharded" / shard, status=1).stderr


def test_a_tensor_has_the_version_of_its_shard(storage, stub, data_root):
    save_sharded(data_root / "versioned")
    first, second, *_ = next(pages(stub, "versioned", tensors=True)).entries
    shard = data_root / "versioned" / SHARD_OF[first.name]
    if storage.is_bucket:  # where only the content counts
        safetensors.numpy.save_file(safetensors.numpy.load_file(shard), shard, {"new": ""})
    os.utime(shard, (0, 0))
    with stock.refused("FAILED_PRECONDITION", reason="SOURCE_CHANGED"):
        read(stub, "versioned", tensor=first.name, version=first.source_version)
    actual = read(stub, "versioned", tensor=second.name, version=second.source_version)
    stock.assert_same(actual, TENSORS[second.name])


def test_a_bad_index_is_refused_by_its_cause(storage, stub, data_root, tmp_path):
    folder = data_root / "bad-index"
    folder.mkdir()
    outside = tmp_path / "outside.safetensors"
    safetensors.numpy.save_file({"w": np.zeros(1)}, outside)
    safetensors.numpy.save_file({"v": np.zeros(1)}, folder / "other")
    (folder / "link").symlink_to(os.path.relpath(outside, folder))
    naming = lambda shard: json.dumps({"weight_map": {"w": shard}})  # noqa: E731
    for text, code, words in [
        (None, "FAILED_PRECONDITION", "directory without model.safetensors"),
        (naming(str(outside)), "PERMISSION_DENIED", "shard"),
        (naming(os.path.relpath(outside, folder)), "PERMISSION_DENIED", "shard"),
        (naming("link"), "PERMISSION_DENIED", 'shard "link"'),
        (naming("missing"), "NOT_FOUND", 'shard "missing"'),
        (naming("other"), "NOT_FOUND", 'shard "other": there is no tensor "w"'),
        (naming(INDEX), "FAILED_PRECONDITION", "not a .safetensors file"),
        (naming(""), "FAILED_PRECONDITION", "not a .safetensors file"),
        (naming(["other"]), "FAILED_PRECONDITION", "must map"),
        (naming("other")[:-1], "FAILED_PRECONDITION", "not valid JSON"),
        ('{"weight_map": {"w": "a", "w": "b"}}', "FAILED_PRECONDITION", "twice"),
        ('{"model_type": "gpt2"}', "FAILED_PRECONDITION", "not a .npy or .safetensors"),
    ]:
        if storage.is_bucket and text == naming("link"):
            continue
        if text:
            (folder / INDEX).write_text(text)
        with stock.refused(code, "bad-index", words):
            read(stub, "bad-index", tensor="w")
        with stock.refused(code, "bad-index", words):
            list(pages(stub, "bad-index", tensors=True))


def test_a_snapshot_as_the_root_says_what_is_wrong(stores):
    with Server("--data-root", stores / "hub/snapshots/main") as server:
        listed = cli("ls", "--server", server.address)
        assert not listed.stdout
        assert "outside the data root" in listed.stderr
        assert "whole hub folder" in listed.stderr
        with stock.refused("PERMISSION_DENIED", "whole hub folder", reason="OUTSIDE_DATA_ROOT"):
            read(stock.connect(server.address), ".", tensor="layer.1.weight")


def test_an_absolute_path_is_told_that_paths_are_relative(stub, stores):
    with stock.refused(
        "PERMISSION_DENIED", "relative to the data root", reason="OUTSIDE_DATA_ROOT"
    ):
        read(stub, str(stores / "whole/model.safetensors"))


@pytest.mark.folder_only("links")
def test_each_link_to_the_outside_is_counted_once(stub, data_root):
    (data_root / "links").mkdir()
    for name in "bdg":
        (data_root / "links" / name).touch()
    for name in "acefh":
        (data_root / "links" / name).symlink_to("../..")
    listed = list(pages(stub, "links", page_size=1))
    assert [entry.name for page in listed for entry in page.entries] == list("bdg")
    assert sum(page.outside_links for page in listed) == 5


def test_a_header_is_read_once_until_its_file_changes(tmp_path):
    path = tmp_path / "many"
    contents = [
        safetensors.numpy.save({f"{prefix}{i}": np.array([i]) for i in range(2000)})
        for prefix in "ab"
    ]
    path.write_bytes(contents[0])
    time.sleep(0.1)  # the header of a file that has only just been written is not kept
    with Server("--data-root", tmp_path) as server:
        stub = stock.connect(server.address)
        read(stub, "many", tensor="a0")
        before = server.file_bytes_read()
        assert [read(stub, "many", tensor=f"a{i}")[0] for i in range(10)] == list(range(10))
        assert len(list(pages(stub, "many", page_size=200))) == 10
        assert server.file_bytes_read() - before < len(contents[0]) / 2

        modified = path.stat().st_mtime_ns
        path.write_bytes(contents[1])
        os.utime(path, ns=(0, modified))
        assert read(stub, "many", tensor="b7")[0] == 7
