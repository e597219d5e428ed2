"""What a user first does with the installed package. Prints where it is."""

import tempfile
from pathlib import Path

import numpy as np

import restride

x = np.arange(1 << 21, dtype=np.int32).reshape(32, 256, 256)
with tempfile.TemporaryDirectory() as root:
    np.save(Path(root, "x.npy"), x)
    with restride.local_server(data_root=root) as address, restride.Client(address) as client:
        assert np.array_equal(client.slice(x, np.s_[..., ::-1]), x[..., ::-1])
        assert np.array_equal(client.reverse(x[0], axes=[0]), x[0, ::-1])
        rows = client.reverse_sequence([[1, 2, 3], [4, 5, 6]], [0, 2], batch_axis=0, seq_axis=1)
        assert rows.tolist() == [[1, 2, 3], [5, 4, 6]]
        assert client.promote_shapes((8, 1, 6), (7, 1)) == (8, 7, 6)
        info = client.infer_format((2, 35, 7, 7), "float16", "NC1HWC0")
        assert info.storage_shape == (2, 3, 7, 7, 16)
        window = client.open("x.npy")[3, ::2].T.astype("bfloat16")
        assert np.array_equal(window, x[3, ::2].T.astype("float32").astype("bfloat16"))

assert Path(restride.__file__).with_name("py.typed").exists()
print(restride.__file__)
