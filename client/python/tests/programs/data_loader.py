"""PyTorch with restride. usage: data_loader.py START_METHOD"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import restride


class Windows(torch.utils.data.Dataset):
    def __init__(self, volume):
        self.volume = volume

    def __len__(self):
        return 400

    def __getitem__(self, _):
        corner = torch.randint(0, 96, (3,))
        return corner, self.volume[tuple(slice(at, at + 32) for at in corner)].numpy()


def check_windows(client, x, method):
    loader = torch.utils.data.DataLoader(
        Windows(client.open("x.npy")), batch_size=8, num_workers=4, multiprocessing_context=method
    )
    seen = 0
    for corners, windows in loader:
        for (i, j, k), window in zip(corners.tolist(), windows, strict=True):
            assert np.array_equal(window.numpy(), x[i : i + 32, j : j + 32, k : k + 32])
            seen += 1
    assert seen == 400


def check_tensors_as_input(client):
    for name in ["bool", "int16", "float32", "complex64", "bfloat16", "float8_e4m3fn"]:
        x = torch.arange(12).reshape(3, 4).to(getattr(torch, name)).T
        result = client.reverse(x, 0)
        assert result.dtype == name
        assert result.tolist() == x.tolist()[::-1]
    assert client.reverse(torch.ones(2, requires_grad=True), 0).tolist() == [1, 1]
    assert client.reverse(torch.tensor([1j, 2]).conj(), 0).tolist() == [2, -1j]


def main(method):
    torch.manual_seed(0)
    x = np.arange(128**3, dtype=np.int32).reshape(128, 128, 128)
    with tempfile.TemporaryDirectory() as root:
        np.save(Path(root, "x.npy"), x)
        with restride.local_server(data_root=root) as address, restride.Client(address) as client:
            check_tensors_as_input(client)
            check_windows(client, x, method)


if __name__ == "__main__":
    main(*sys.argv[1:])
