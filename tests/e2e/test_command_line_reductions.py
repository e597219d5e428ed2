"""--reduce, --histogram and --unpack, against NumPy and xarray."""

import json
import shlex

import numpy as np
import pytest
import safetensors.numpy
import xarray

from tests.support import stock
from tests.support.processes import cli

X = np.random.default_rng(0).normal(5, 2, (4, 5, 6))
GAPS = np.where(X > 8, np.nan, X)


@pytest.fixture(autouse=True)
def files(shared_folder):
    np.save("x.npy", X)
    np.save("gaps.npy", GAPS)


def result_of(line):
    cli("transform", *shlex.split(line), "-o", "y.npy")
    return np.load("y.npy")


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-12, strict=True)


@pytest.mark.parametrize("prefix", ["", "nan"])
@pytest.mark.parametrize("name", ["sum", "mean", "var", "std", "min", "max"])
def test_each_statistic(prefix, name):
    expected = getattr(np, prefix + name)(GAPS, axis=1)
    assert_close(result_of(f"gaps.npy --reduce {prefix}{name}:1"), expected)


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ("", {}),
        (":all:keepdims", {"keepdims": True}),
        (":-1,0", {"axis": (-1, 0)}),
        (":axes=2:ddof=1", {"axis": 2, "ddof": 1}),
        (":KeepDims:ddof=0.5:[0]", {"axis": 0, "ddof": 0.5, "keepdims": True}),
        (":[]", {"axis": ()}),
    ],
)
def test_the_options(text, arguments):
    assert_close(result_of(f"x.npy --reduce STD{text}"), X.std(**arguments))


def test_reductions_take_their_place_in_a_chain(run_each_way):
    line = "@x.npy @x.npy --reduce max:0 --stack 0 --slice ':, 1:' --histogram 7:-1:9.5"
    run_each_way(f"transform {line} -o y.npy")
    expected, _ = np.histogram(np.stack([X.max(0)] * 2)[:, 1:], 7, (-1, 9.5))
    stock.assert_same(np.load("y.npy"), expected)


def test_a_scalar_is_shown_without_statistics_of_itself(run_each_way):
    printed = run_each_way("show @x.npy --cast f32 --reduce max").stdout
    assert printed == f"shape: []\ndtype: float32\n{X.astype('f4').max()!s}\n"
    shown = json.loads(run_each_way("show @x.npy --reduce min --json").stdout)
    assert (shown["values"], shown["statistics"]["mean"]) == (str(X.min()), X.min())


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--reduce median", '"median" is not one of sum, mean, var, std, min, max, nansum'),
        ("--reduce mean:ddof=1", "ddof is only for var, std"),
        ("--reduce std:ddof=one", '"one"'),
        ("--reduce sum:keep", '"keep" is not a list of axes, all, ddof=N or keepdims'),
        ("--reduce sum:", '"" is not a list of axes'),
        ("--reduce sum:0:1", "gives AXES twice"),
        ("--reduce sum:all:0", "gives AXES twice"),
        ("--histogram 10", "too few parts"),
        ("--unpack real", '"real"'),
    ],
)
def test_bad_usage(flag, message):
    assert message in cli("show", "x.npy", *flag.split(), status=2).stderr


def test_what_the_tensor_rules_out_is_a_failure():
    assert "reduce" in cli("show", "x.npy", "--reduce", "sum:3", status=1).stderr
    assert "reduce" in cli("show", "x.npy", "--slice", ":0", "--reduce", "min", status=1).stderr


def test_the_mean_of_integers_is_not_spared_a_cast():
    safetensors.numpy.save_file({"ids": np.array([1, 2]), "x": X}, "m.safetensors")
    line = "show m.safetensors --all-tensors --reduce mean --cast f32 --rescale 2 --json"
    ids, _ = json.loads(cli(*line.split()).stdout)["tensors"]
    assert (ids["dtype"], ids["values"]) == ("float32", "3.0")


@pytest.mark.filterwarnings("ignore")
def test_unpack(server, shared_folder):
    packing = {"dtype": "i2", "scale_factor": 0.25, "add_offset": 5.0, "_FillValue": -9}
    xarray.Dataset({"t": (("a", "b", "c"), GAPS)}).to_netcdf("t.nc", encoding={"t": packing})
    flags = "--tensor t --unpack float64 --reduce nanmean:0"
    for source in ["t.nc", f"remote:{shared_folder.name}/t.nc --server {server.address}"]:
        assert_close(result_of(f"{source} {flags}"), xarray.load_dataset("t.nc").t.mean("a").values)
    uploaded = cli("show", "t.nc", *flags.split(), "--server", server.address, status=1)
    assert '--unpack needs the attributes of "t.nc", which an upload lacks' in uploaded.stderr
