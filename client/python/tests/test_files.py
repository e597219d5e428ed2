"""Tensors under the server's data root."""

import json
import pickle
import struct
import warnings

import ml_dtypes
import numpy as np
import pytest

import restride
from tests.support.processes import MIB
from tests.support.stock import assert_same

X = np.arange(60, dtype=np.float32).reshape(3, 4, 5)


def test_npy(client, data_root):
    np.save(data_root / "x.npy", np.asfortranarray(X.astype(">f4")))
    t = client.open("x.npy")
    assert repr(t) == "<RemoteTensor float32 (3, 4, 5) from 'x.npy'>"
    assert_same(np.asarray(t[1:, ::2]), X[1:, ::2])
    assert_same(client.reverse(t[1], 0), X[1, ::-1])
    assert_same(pickle.loads(pickle.dumps(t.T)).numpy(), X.T)


def test_safetensors(client, data_root):
    weights = X.astype(ml_dtypes.bfloat16)
    tensors = {
        "a": {"dtype": "F32", "shape": X.shape, "data_offsets": [0, 240]},
        "b": {"dtype": "BF16", "shape": X.shape, "data_offsets": [240, 360]},
    }
    header = json.dumps(tensors).encode()
    content = struct.pack("<Q", len(header)) + header + X.tobytes() + weights.tobytes()
    (data_root / "m.safetensors").write_bytes(content)
    assert_same(client.open("m.safetensors", tensor="b")[..., :2].numpy(), weights[..., :2])
    assert client.list_tensors("m.safetensors") == [
        restride.Entry(name="a", kind="tensor", nbytes=240, shape=X.shape, dtype=X.dtype),
        restride.Entry(name="b", kind="tensor", nbytes=120, shape=X.shape, dtype=weights.dtype),
    ]
    with pytest.raises(restride.NotFoundError) as caught:
        client.open("m.safetensors", tensor="c")
    assert caught.value.reason == "TENSOR_NOT_FOUND"


def test_raw(client, data_root):
    (data_root / "x.bin").write_bytes(b"abc" + X.tobytes())
    assert_same(client.open("x.bin", dtype="f4", shape=X.shape, offset=3).numpy(), X)
    with pytest.raises(restride.InvalidArgumentError, match="needs its shape"):
        client.open("x.bin", offset=3)


@pytest.mark.parametrize("dtype", [">u2", "<u2", ">i8", ">f4", ">c8", ">u1"])
def test_a_raw_file_has_its_dtypes_byte_order(client, data_root, dtype):
    x = np.array([1, 2, 200], dtype)
    x.tofile(data_root / "order.bin")
    assert client.open("order.bin", dtype=dtype, shape=3).numpy().tolist() == [1, 2, 200]
    for t in client.open_files(["order.bin"] * 2, dtype=x.dtype, shape=-1):
        assert t.numpy().tolist() == [1, 2, 200]


def test_a_npy_file_opened_with_its_own_dtype_and_shape(client, data_root):
    for dtype in ("<f4", ">f4"):
        np.save(data_root / "own.npy", X.astype(dtype))
        assert_same(client.open("own.npy", dtype=dtype, shape=X.shape).numpy(), X)


def test_a_raw_file_gives_one_extent(client, data_root):
    (data_root / "rest.bin").write_bytes(b"abc" + X.tobytes())
    assert_same(client.open("rest.bin", dtype="f4", shape=(-1, 4, 5), offset=3).numpy(), X)
    with pytest.raises(restride.Error, match="-1"):
        client.open("rest.bin", dtype="f4")


def test_any_version_outlives_appends_and_keeps_its_shape(client, data_root):
    X.tofile(data_root / "log.bin")
    np.save(data_root / "log.npy", X)
    pinned = client.open("log.bin", dtype="f4", shape=-1)
    raw = client.open("log.bin", dtype="f4", shape=(-1, 4, 5), any_version=True)
    npy = client.open("log.npy", any_version=True)
    with (data_root / "log.bin").open("ab") as log:
        log.write(bytes(X.nbytes + 1))  # the last element is half written
    np.save(data_root / "log.npy", np.concatenate([X, -X]))
    for t in (raw, npy):
        assert_same(t.numpy(), X)
        assert_same(t[-1].numpy(), X[-1])
    with pytest.raises(restride.FailedPreconditionError):
        pinned.numpy()

    for other in (X[:2], X.astype("i4")):
        np.save(data_root / "log.npy", other)
        with pytest.raises(restride.Error):
            npy[0].astype("f8").numpy()


@pytest.mark.parametrize("joined", [False, True])
def test_a_resumed_fetch_of_any_version_does_not_mix_two(storage, tmp_path, joined):
    def replace_the_file_and_kill_the_server(_):
        for busy in [r for r in (a, b) if r.process.poll() is None and not killed]:
            if busy.metric("reserved_bytes"):
                busy.process.kill()
                killed.append(busy.process.wait())
                np.ones(64 * MIB + 1, np.uint8).tofile(tmp_path / "x.bin")

    killed = []
    np.zeros(64 * MIB, np.uint8).tofile(tmp_path / "x.bin")
    with storage.server(tmp_path) as a, storage.server(tmp_path) as b:
        client = restride.Client([a.address, b.address])
        t = client.open("x.bin", dtype="u1", shape=-1, any_version=True)
        t = restride.concatenate([t, t[:5]]) if joined else t
        with pytest.raises(restride.FailedPreconditionError) as caught:
            t.numpy(progress=replace_the_file_and_kill_the_server)
        assert killed and caught.value.reason == "SOURCE_CHANGED"
        assert t[-3:].numpy().tolist() == [1, 1, 1]


def test_a_foreign_dtype_is_named_and_opens_as_bytes(client, data_root):
    tensors = {
        "scales": {"dtype": "F8_E8M0", "shape": [4], "data_offsets": [0, 4]},
        "weights": {"dtype": "U8", "shape": [2], "data_offsets": [4, 6]},
    }
    header = json.dumps(tensors).encode()
    (data_root / "mx").write_bytes(struct.pack("<Q", len(header)) + header + bytes(range(6)))
    entries = [(entry.dtype, entry.foreign_dtype) for entry in client.list_tensors("mx")]
    assert entries == [(None, "F8_E8M0"), (np.uint8, None)]
    assert client.open("mx", tensor="scales", dtype="uint8").numpy().tolist() == [0, 1, 2, 3]
    store = client.open_tensors("mx")
    assert "scales" in store and store["weights"].numpy().tolist() == [4, 5]
    with pytest.raises(restride.FailedPreconditionError, match=r"F8_E8M0.*dtype='uint8'"):
        store["scales"]


@pytest.mark.folder_only("links")
def test_a_listing_of_only_outside_links_warns(client, data_root, tmp_path):
    (tmp_path / "blob").touch()
    (data_root / "snapshot").mkdir()
    (data_root / "snapshot/model.safetensors").symlink_to(tmp_path / "blob")
    with pytest.warns(UserWarning, match="1 of its links lead outside.*'hub'") as caught:
        assert client.list_tensors("snapshot") == []
    assert caught[0].filename == __file__
    (data_root / "snapshot/inside").touch()
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert len(client.list_tensors("snapshot")) == 1


@pytest.mark.folder_only("too many objects to upload")
def test_a_listing_has_every_page(client, data_root):
    (data_root / "many/sub").mkdir(parents=True)
    names = [f"{i:05}.bin" for i in range(10_001)]
    for name in names:
        (data_root / "many" / name).write_bytes(b"12")
    entries = [(e.name, e.kind, e.nbytes, e.shape) for e in client.list_tensors("many")]
    assert entries == [*((name, "file", 2, None) for name in names), ("sub", "directory", 0, None)]


def test_a_changed_file_is_not_read(client, data_root):
    np.save(data_root / "changing.npy", X)
    t = client.open("changing.npy")
    np.save(data_root / "changing.npy", X[:2])
    with pytest.raises(restride.FailedPreconditionError) as caught:
        t[0].numpy()
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (type(copy), str(copy)) == (type(caught.value), str(caught.value))
    assert (copy.code, copy.reason) == ("FAILED_PRECONDITION", "SOURCE_CHANGED")
