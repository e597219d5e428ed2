"""Everything that needs PyTorch, and the recipes that use it."""

import re
import runpy

import numpy as np
import pytest
from interpreters import PROGRAMS, run_on_source

import restride
from tests.support import stock
from tests.support.processes import BIN, REPOSITORY, Server

pytestmark = pytest.mark.torch

X = np.arange(12).reshape(3, 4)


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch", reason="./dev test-torch installs it")


def recipe(title):
    section = (REPOSITORY / "docs/how-tos.md").read_text().split(f"\n## {title}")[1]
    blocks = re.findall(r"^```python\n(.*?)^```", section.split("\n## ")[0], re.M | re.S)
    assert blocks
    return "\n".join(blocks)


@pytest.mark.parametrize("name", [dtype.name for dtype in stock.DTYPES.values()])
def test_every_dtype_every_way(client, torch, name):
    dtype = getattr(torch, name)
    expected = torch.from_numpy(X).to(dtype)
    t = client.tensor(X).astype(dtype)
    assert t.dtype == name
    shared = torch.empty_like(expected).share_memory_()
    strided = torch.empty(4, 3, dtype=dtype).T
    assert t.torch(out=shared) is shared and t.torch(strided) is strided
    for result in [
        t.torch(),
        shared,
        strided,
        torch.from_dlpack(t),
        torch.from_dlpack(t.__dlpack__()),
        torch.as_tensor(t),
        client.fetch({"t": t}, as_torch=True)["t"],
        client.tensor(expected).torch(),
    ]:
        assert (result.dtype, result.tolist()) == (dtype, expected.tolist())
    assert t[1, 2].torch().item() == expected[1, 2].item()
    assert t[:0].torch().shape == (0, 4)


def test_its_dtypes_and_tensors_as_arguments(client, torch, data_root):
    X.astype(np.int16).tofile(data_root / "torch.bin")
    t = client.open("torch.bin", dtype=torch.int16, shape=torch.Size([3, 4]))
    assert client.promote_dtypes(torch.int32, torch.bfloat16) == "bfloat16"
    assert client.infer_format((20, 40), torch.int8, "FRACTAL_NZ").storage_shape[-1] == 32
    ids, flags = torch.tensor([2, 0]), torch.tensor([True, False, True])
    assert t[ids, ids[0]].torch().tolist() == [10, 2]
    assert t[flags, ids[:1]].torch().tolist() == [2, 10]
    assert t.reverse(1, where=flags).windows(ids, 1)[:, 0, 0].torch().tolist() == [11, 3]
    with pytest.raises(restride.InvalidArgumentError, match=r"torch\.complex32 is not supported"):
        t.astype(torch.complex32)


def test_out(client, torch):
    parameter = torch.nn.Parameter(torch.zeros(3, 4))
    assert client.tensor(X).astype("f4").torch(out=parameter).tolist() == X.tolist()
    for out, words in [
        (torch.zeros(3, 4), "out is float32"),
        (torch.zeros(3, 4, device="meta"), "out is on meta"),
        (torch.zeros(3, 4, dtype=torch.complex64).conj(), "conjugated"),
    ]:
        with pytest.raises(restride.InvalidArgumentError, match=words):
            client.tensor(X).astype("c8").torch(out=out)
    with pytest.raises(TypeError, match="must be a PyTorch tensor"):
        client.tensor(X).torch(out=X.copy())


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_data_loader(method):
    run_on_source(PROGRAMS / "data_loader.py", method, seconds=600)


def test_the_training_recipe_outlives_a_replica(tmp_path):
    kill_after_the_first_report = """
import builtins, os, sys
doomed = sys.argv[1:]
def print(*words):
    builtins.print(*words)
    if doomed:
        os.kill(int(doomed.pop()), 9)
"""
    with Server("--data-root", tmp_path) as doomed, Server("--data-root", tmp_path) as survivor:
        program = recipe("Train").replace("localhost:50051", doomed.address)
        program = program.replace("localhost:50052", survivor.address)
        (tmp_path / "train.py").write_text(kill_after_the_first_report + program)
        printed = run_on_source("train.py", doomed.process.pid, cwd=tmp_path, seconds=600)
        assert doomed.process.wait(timeout=20) == -9
        served = [
            sum((call["method"], call["status"]) == ("TransformBatch", "OK") for call in calls)
            for calls in (doomed.events("call"), survivor.events("call"))
        ]
    losses = [float(loss) for loss in re.findall(r"loss (\S+)", printed)]
    assert len(losses) == 8
    assert losses[-1] < 0.1 < losses[0]
    # One call a batch. Each worker's call may have been cut off just before or after its log line.
    assert 0 < served[0] < served[1] and 62 <= sum(served) <= 66


@pytest.mark.download
def test_the_gpt2_recipe(torch, tmp_path, monkeypatch):
    from safetensors.torch import load_file

    monkeypatch.setenv("PATH", str(BIN), prepend=":")
    (tmp_path / "load.py").write_text(recipe("Load a checkpoint"))
    names = runpy.run_path(str(tmp_path / "load.py"))
    weights = load_file(f"{names['snapshot']}/model.safetensors")
    assert len(names["states"]) == 2
    for rank, state in enumerate(names["states"]):
        assert state.keys() == weights.keys()
        for name, weight in weights.items():
            if "c_attn" in name:
                heads = [third.split(64, -1) for third in weight.chunk(3, -1)]
                weight = torch.cat([h for each in heads for h in each[6 * rank : 6 * rank + 6]], -1)
            elif "c_fc" in name:
                weight = weight.chunk(2, -1)[rank]
            elif name.endswith("c_proj.weight"):
                weight = weight.chunk(2)[rank]
            assert state[name].dtype == torch.bfloat16
            assert torch.equal(state[name], weight.bfloat16()), name
