"""With several tensors, a cast to a float leaves integers and bools alone."""

import json

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from tests.support import stock

BF16 = np.dtype(ml_dtypes.bfloat16)
MODEL = {
    "ids": np.array([511, 513, 2**40 + 1]),
    "mask": np.array([True, False, True]),
    "packed": np.array([1, 255, 7], np.uint8),
    "weight": np.array([0.1, 511, -2.5], np.float32),
}


@pytest.fixture(autouse=True)
def model(shared_folder):
    safetensors.numpy.save_file(MODEL, "m.safetensors")


def assert_holds(path, expected):
    actual = safetensors.numpy.load_file(path)
    assert actual.keys() == expected.keys()
    for name, x in expected.items():
        stock.assert_same(actual[name], x)


def test_a_checkpoint_that_is_cast_in_place_keeps_its_ids(run_each_way):
    result = run_each_way("transform @m.safetensors --all-tensors --cast bf16 -o m.safetensors")
    assert_holds("m.safetensors", {**MODEL, "weight": MODEL["weight"].astype(BF16)})
    assert 'leaves integers and bools alone: "ids", "mask", "packed"\n' in result.stderr


@pytest.mark.parametrize("flags", ["--cast f16 --stack 0", "--stack 0 --cast f16"])
def test_so_do_named_tensors_around_a_join(run_each_way, flags):
    inputs = "@m.safetensors m.safetensors --tensor weight --tensor ids"
    result = run_each_way(f"transform {inputs} {flags} -o out.safetensors")
    expected = {"ids": MODEL["ids"], "weight": MODEL["weight"].astype("f2")}
    assert_holds("out.safetensors", {name: np.stack([x, x]) for name, x in expected.items()})
    assert 'alone: "ids"\n' in result.stderr


@pytest.mark.parametrize("command", ["explain", "show"])
def test_the_other_commands_agree(run_each_way, command):
    result = run_each_way(f"{command} @m.safetensors --all-tensors --cast complex64 --json")
    dtypes = [tensor["dtype"] for tensor in json.loads(result.stdout)["tensors"]]
    assert dtypes == ["int64", "bool", "uint8", "complex64"]


def test_the_dtype_in_the_file_decides(run_each_way):
    flags = "--tensor ids --tensor weight --cast int32 --cast f32"
    run_each_way(f"transform @m.safetensors {flags} -o out.safetensors")
    expected = {"ids": MODEL["ids"].astype("i4"), "weight": np.trunc(MODEL["weight"])}
    assert_holds("out.safetensors", expected)


def test_one_tensor_is_cast(run_each_way):
    result = run_each_way("transform @m.safetensors --tensor ids --cast f64 -o out.safetensors")
    assert_holds("out.safetensors", {"ids": MODEL["ids"].astype("f8")})
    assert not result.stderr


def test_arithmetic_casts_integers_only_if_there_is_nothing_else(run_each_way):
    chain = "--cast f32 --rescale 0.5 -o out.safetensors"
    result = run_each_way(f"transform @m.safetensors --all-tensors {chain}")
    assert_holds("out.safetensors", {**MODEL, "weight": MODEL["weight"] / 2})
    assert 'alone: "ids", "mask", "packed"\n' in result.stderr
    run_each_way(f"transform @m.safetensors --tensor mask --tensor packed {chain}")
    halves = {name: MODEL[name].astype("f4") / 2 for name in ["mask", "packed"]}
    assert_holds("out.safetensors", halves)


def test_they_are_moved_but_spared_every_later_change_of_value(run_each_way):
    chain = "--cast f32 --concatenate 0 --rescale 2 --reverse 0 --clip -4:100 --cast int8"
    run_each_way(f"transform @m.safetensors m.safetensors --all-tensors {chain} -o out.safetensors")
    expected = {**MODEL, "weight": np.array([0, 100, -4], np.int8)}
    assert_holds("out.safetensors", {name: np.tile(x, 2)[::-1] for name, x in expected.items()})


def test_an_only_tensor_that_is_cast_in_place_keeps_its_name(run_each_way):
    x = MODEL["weight"]
    for name in ["one", "other"]:
        safetensors.numpy.save_file({"w": x}, f"{name}.safetensors")
    run_each_way("transform @one.safetensors --cast bf16 -o one.safetensors")
    assert_holds("one.safetensors", {"w": x.astype(BF16)})
    run_each_way("transform @one.safetensors -o other.safetensors")
    assert_holds("other.safetensors", {"tensor": x.astype(BF16)})
    run_each_way("transform @one.safetensors --output-tensor v -o one.safetensors")
    assert_holds("one.safetensors", {"v": x.astype(BF16)})
