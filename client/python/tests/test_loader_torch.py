"""The loader with PyTorch's tensors, under torchrun, and under Lightning."""

import json

import ml_dtypes
import numpy as np
import pytest
from class_folders import AUGMENT, write_classes
from interpreters import PROGRAMS
from ranks import torchrun

from restride.data import Computed, ImageFolder, Loader

pytestmark = pytest.mark.torch


@pytest.fixture(scope="session")
def dataset(client, data_root):
    write_classes(data_root / "ranked", 13)
    return ImageFolder(client, "ranked")


def loader_of(dataset, batch_size=3, **options):
    return Loader(dataset, AUGMENT, batch_size, shuffle=True, device="cpu", **options)


def epochs(loader, count):
    from lightning_runs import summary

    return [summary(batch) for _ in range(count) for batch in loader]


def skip_without(device):
    import torch

    if device == "cuda" and not torch.cuda.is_available():
        pytest.skip("there is no GPU")


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_arrays_are_tensors_on_the_device(client, device):
    import torch

    def sample(i, _):
        lazy = client.tensor(np.array([i], ml_dtypes.bfloat16))
        return {"lazy": lazy, "local": torch.tensor([i / 2]), "label": np.int8(i), "text": "a"}

    skip_without(device)
    [batch] = Loader(Computed(client, 2, sample), batch_size=2, device=device)
    assert batch.pop("text") == ["a", "a"]
    assert {name: (x.device.type, x.dtype, x.tolist()) for name, x in batch.items()} == {
        "lazy": (device, torch.bfloat16, [[0], [1]]),
        "local": (device, torch.float32, [[0], [0.5]]),
        "label": (device, torch.int64, [0, 1]),
        "index": (device, torch.int64, [0, 1]),
    }
    with pytest.raises(ValueError, match="device is 'gpu'"):
        Loader(Computed(client, 2, sample), device="gpu")


def test_cuda_without_a_gpu(dataset, monkeypatch):
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    with pytest.raises(RuntimeError, match="device is 'cuda', but PyTorch finds no GPU"):
        list(Loader(dataset, AUGMENT, device="cuda"))


def test_a_random_split_becomes_a_subset(dataset):
    from torch.utils.data import random_split

    part, _ = random_split(dataset, [9, 4])
    with pytest.raises(TypeError, match=r"such as dataset\.subset\(indices\)"):
        Loader(part)
    assert dataset.subset(part.indices).targets.tolist() == [part[i]["label"] for i in range(9)]


def test_a_gpu_that_lags_reads_the_right_batches(client):
    import torch

    from restride.data import _devices

    def sample(i, _):
        return {"x": client.tensor(np.int32(i)).broadcast_to(1 << 20)}

    skip_without("cuda")
    memory = _devices.find(torch.device("cuda")).allocate((9,), np.dtype("uint8"))
    assert torch.from_numpy(memory).is_pinned()
    ranges = []
    for batch in Loader(Computed(client, 60, sample), device="cuda"):
        torch.cuda._sleep(50_000_000)  # cycles, so the batch is dropped long before it is read
        ranges.append(torch.stack(batch["x"].aminmax()))
    assert torch.stack(ranges).tolist() == [[i, i] for i in range(60)]


def test_under_torchrun_and_resumed_on_one_rank(server, dataset, tmp_path):
    from lightning_runs import fit

    torchrun(2, PROGRAMS / "loader_ranks.py", server.address, cwd=tmp_path, seconds=300)
    for rank in range(2):
        expected = epochs(loader_of(dataset, rank=rank, world_size=2), 2)
        assert json.loads((tmp_path / f"rank{rank}.json").read_text()) == [expected, expected]
    resume = tmp_path / "step=4.ckpt"  # after one step of the second epoch
    seen = fit(loader_of(dataset, 6), tmp_path / "alone", resume=resume, max_epochs=2)
    assert seen == epochs(loader_of(dataset, 6), 2)[4:]


@pytest.mark.parametrize("batch_size", [5, 13])
@pytest.mark.parametrize("validates", [False, True])
def test_lightning_resumes_from_each_checkpoint(dataset, tmp_path, batch_size, validates):
    from lightning_runs import fit

    def run(folder, resume=None):
        validation = Loader(dataset, batch_size=7) if validates else None
        return fit(loader_of(dataset, batch_size), folder, validation, resume, max_epochs=3)

    expected = epochs(loader_of(dataset, batch_size), 3)
    assert run(tmp_path) == expected
    steps = len(expected) // 3
    done = {f"step={step}": step for step in range(1, 2 * steps + 1)}
    for name, step in (done | {"epoch=0": steps, "epoch=1": 2 * steps}).items():
        assert run(tmp_path / name, tmp_path / f"{name}.ckpt") == expected[step:], name
