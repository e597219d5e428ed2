"""Gathers, joins and many tensors on the command line, against NumPy and safetensors."""

import json
import shlex

import numpy as np
import pytest
import safetensors.numpy

from tests.e2e.test_checkpoints import SHARD_OF, TENSORS, save_sharded
from tests.support import stock
from tests.support.processes import Server, cli, contents

X = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
Y = -X[:2]
IDS = np.array([[3, 0, -1], [1, 1, 2]], ">i2")
MASK = X[..., 0] % 3 == 0
MIXED = {
    "a": np.arange(3, dtype="u1"),
    "b": np.arange(6, dtype="f8").reshape(3, 2),
    "c": np.zeros(0, "f4"),
    "d": np.arange(5, dtype="i2"),
}


@pytest.fixture(autouse=True)
def files(shared_folder):
    arrays = {"x": X, "y": Y, "ids": np.asfortranarray(IDS), "a:b": IDS, "mask": MASK}
    arrays |= {"one": np.uint8(2), "flips": [True, False, True], "huge": np.uint64([2**64 - 1])}
    for name, array in arrays.items():
        np.save(f"{name}.npy", array)
    safetensors.numpy.save_file(MIXED, "mixed.safetensors")


CHAINS = {
    "--take 2,0,-1:0": X[[2, 0, -1]],
    "--take '[-1, 1] : -1'": X[..., [-1, 1]],
    "--take '[]:1'": X[:, []],
    "--take '[[0, 1], [2, 2]]:0'": X[np.array([[0, 1], [2, 2]])],
    "--take True,false,true:0": X[::2],
    "--take ids.npy:1": X.take(IDS, 1),
    "--take a:b.npy:2": X.take(IDS, 2),
    "--take one.npy:1": X[:, 2],
    "--take mask.npy:0": X[MASK],
    "--windows 1,0:2": np.stack([X[1:], X[:2]]),
    "--windows 1,2:2x2": X[None, 1:, 2:],
    "--windows '(0, 1), (2, 3):2,2:axes=1,2'": np.stack([X[:, :2, 1:3], X[:, 2:, 3:]]),
    "--windows -1:2:fill=-7:axes=2": np.insert(X[..., :1], 0, -7, 2)[None],
    "--reverse-where 0,1,0:1,2": np.stack([X[0], np.flip(X[1]), X[2]]),
    "--reverse-where flips.npy:-1": np.stack([X[0, :, ::-1], X[1], X[2, :, ::-1]]),
    "--clip 7:20.5": X.clip(7, 20.5),
    "--clip :9 --rescale -1 --clip -4:": (X.clip(None, 9) * -1 + 0).clip(-4, None),
    "--clip 'None: 9'": X.clip(None, 9),
    "--rescale 1/255:-0.5": X * np.float32(1 / 255) - np.float32(0.5),
    "--stack -1": X[..., None],
    "@y.npy --concatenate 0": np.concatenate([X, Y]),
    "y.npy --slice :2 --stack 1 --slice :1": np.stack([X[:2], Y], 1)[:1],
    "--slice 0 @y.npy --concatenate -1 x.npy --reverse 1": np.hstack([X[0], Y[0], X[0]])[:, ::-1],
}


@pytest.mark.parametrize("flags", CHAINS)
def test_against_numpy(run_each_way, flags):
    run_each_way(f"transform @x.npy {flags} -o out.npy")
    stock.assert_same(np.load("out.npy"), CHAINS[flags])


def test_explain(run_each_way):
    answer = json.loads(run_each_way("explain @x.npy y.npy --slice 0 --stack 2 --json").stdout)
    assert (answer["shape"], answer["byte_count"]) == ([4, 5, 2], 160)
    answer = json.loads(run_each_way("explain @mixed.safetensors --all-tensors --json").stdout)
    assert {t["name"]: tuple(t["shape"]) for t in answer["tensors"]} == {
        name: x.shape for name, x in MIXED.items()
    }
    assert (
        "b  float64[3, 2]"
        in run_each_way("explain @mixed.safetensors --tensor b --tensor a").stdout
    )


def test_thousands_of_inputs_need_few_descriptors(run_each_way):
    rows = np.random.default_rng(0).integers(256, size=(3000, 30, 20), dtype="u1")
    for i, row in enumerate(rows):
        np.save(f"{i}.npy", np.asfortranarray(row) if i % 2 else row)
    paths = " ".join(f"@{i}.npy" for i in range(len(rows)))
    run_each_way(f"transform {paths} --stack 0 -o out.npy", limit="--nofile=100")
    stock.assert_same(np.load("out.npy"), rows)


def assert_holds(path, expected):
    actual = safetensors.numpy.load_file(path)
    assert actual.keys() == expected.keys()
    for name, x in expected.items():
        stock.assert_same(actual[name], x)


def test_many_tensors(run_each_way, shared_folder):
    run_each_way("transform @mixed.safetensors --all-tensors --reverse 0 -o out.safetensors")
    assert_holds("out.safetensors", {name: x[::-1] for name, x in MIXED.items()})
    data = (shared_folder / "out.safetensors").read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    for name, entry in json.loads(data[8:start]).items():
        assert (start + entry["data_offsets"][0]) % MIXED[name].itemsize == 0

    run_each_way("slice @mixed.safetensors 1: --tensor d --tensor b -o two.safetensors")
    assert_holds("two.safetensors", {name: MIXED[name][1:] for name in "db"})
    line = "transform @mixed.safetensors out.safetensors --all-tensors --concatenate 0"
    run_each_way(f"{line} -o both.safetensors")
    assert_holds("both.safetensors", {k: np.concatenate([x, x[::-1]]) for k, x in MIXED.items()})
    run_each_way("transform @x.npy --all-tensors -o one.safetensors")
    assert_holds("one.safetensors", {"tensor": X})


@pytest.mark.parametrize("prefix", ["", "remote:"])
def test_a_sharded_checkpoint_takes_one_call(shared_folder, prefix):
    save_sharded(shared_folder / "model")
    with Server("--data-root", shared_folder) as own:
        flags = ["--all-tensors", "--cast", "fp16", "--server", own.address]
        cli("transform", f"{prefix}model", *flags, "-o", "out.safetensors")
        methods = [call["method"] for call in own.calls(1 + bool(prefix))]
    assert [method for method in methods if method != "ListTensors"] == ["TransformBatch"]
    assert_holds("out.safetensors", {name: x.astype("f2") for name, x in TENSORS.items()})


def test_no_tensor_of_any_input_is_lost(run_each_way, shared_folder):
    save_sharded(shared_folder / "model")
    safetensors.numpy.save_file({"a": MIXED["a"]}, "a.safetensors")
    (shared_folder / "link.safetensors").symlink_to("mixed.safetensors")
    shard = SHARD_OF["layer.0.weight"]
    before = contents(shared_folder)
    for line in [
        "@a.safetensors @mixed.safetensors --tensor a --stack 0 -o mixed.safetensors",
        "a.safetensors @mixed.safetensors @a.safetensors --tensor a --stack 0 -o link.safetensors",
        "@mixed.safetensors --tensor a --tensor b --tensor d -o mixed.safetensors",
        f"@model --tensor layer.0.weight --tensor layer.1.weight -o model/{shard}",
    ]:
        assert "would be lost" in run_each_way(f"transform {line}", status=1).stderr
    assert contents(shared_folder) == before
    run_each_way("transform @mixed.safetensors --all-tensors --cast f32 -o mixed.safetensors")
    floats = {name: x.astype("f4") for name, x in MIXED.items() if x.dtype.kind == "f"}
    assert_holds("mixed.safetensors", MIXED | floats)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("@x.npy @y.npy --stack 0", ["x.npy", "y.npy", "float32[2, 4, 5]"]),
        ("@x.npy @y.npy --take 2:0 --stack 0", ["y.npy", "is 2, out of range"]),
        ("@x.npy @y.npy --concatenate 0 --take 5:0", ["the join", "is 5, out of range"]),
        ("@x.npy @gone.npy @x.npy --stack 0", ["gone.npy"]),
        ("@x.npy --take flips.npy:1", ["mask", "[3]"]),
        ("@mixed.safetensors --all-tensors --reverse 1", ['"a" of', "mixed.safetensors"]),
        ("@mixed.safetensors --tensor a --tensor z", ['"z"']),
        ("@mixed.safetensors @x.npy --all-tensors --stack 0", ["only one of", '"d"']),
    ],
)
def test_a_failure_names_the_input(run_each_way, shared_folder, flags, words):
    before = contents(shared_folder)
    message = run_each_way(f"transform {flags} -o out.safetensors", status=1).stderr
    assert all(word in message for word in words), message
    assert contents(shared_folder) == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("y.npy", "--stack AXIS or --concatenate AXIS"),
        ("--reverse 1 2", "quotes"),
        ("y.npy --stack 0 --concatenate 1", "only once"),
        ("--stack y.npy", '--stack AXIS: "y.npy" is not'),
        ("remote:y.npy --stack 0", "--server"),
        ("y.npy --stack 0 --source-version 1", "single input"),
        ("--all-tensors", ".safetensors"),
        ("--tensor a --tensor b", ".safetensors"),
        ("--tensor a --tensor a", "twice"),
        ("--tensor a --all-tensors", "excludes"),
        ("--all-tensors --output-tensor b", "single tensor"),
        ("--take 1,2", "INDICES:AXIS"),
        ("--take y.npy:0", "integers or bools"),
        ("--take huge.npy:0", "18446744073709551615"),
        ("--take 1,true:0", "mixes"),
        ("--take '[[1], [1, 2]]:0'", "differ in length"),
        ("--take '[[[1]]]:0'", ".npy file"),
        ("--windows 0,0,1,1:2,2", "a row of 2"),
        ("--windows ids.npy:2,2", "[2, 3]"),
        ("--windows 0:2:1", "axes=AXES or fill=VALUE"),
        ("--reverse-where 0,2,1:1", "true and false"),
        ("--clip 0,1", "MIN:MAX"),
        ("--rescale 1/0", "not a number"),
    ],
)
def test_bad_usage_names_the_cause(flags, words):
    assert words in cli("transform", "x.npy", *shlex.split(flags), "-o", "out.npy", status=2).stderr
