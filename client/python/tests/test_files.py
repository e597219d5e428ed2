"""Tensors under the server's data root."""

import json
import pickle
import struct

import ml_dtypes
import numpy as np
import pytest

import restride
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


def test_a_listing_has_every_page(client, data_root):
    (data_root / "many/sub").mkdir(parents=True)
    names = [f"{i:04}.bin" for i in range(1001)]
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
