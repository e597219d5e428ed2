"""`restride show`, against what NumPy itself prints and computes."""

import json
import math
import os
import random
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from tests.support import chains, oracle, stock
from tests.support.processes import MIB, REPOSITORY, Server, cli

pytestmark = [pytest.mark.usefixtures("shared_folder"), pytest.mark.filterwarnings("ignore")]

CASES = int(os.environ.get("RESTRIDE_SHOWN_ARRAYS", 60))
SHAPES = [(), (0,), (3, 0, 2), (1,), (2,), (5,), (40,), (1000,), (1001,), (3, 4), (2, 30), (7, 150)]
SHAPES += [(6, 170), (2, 3, 4), (11, 2, 50), (2, 1, 7, 80), (1,) * 31 + (9,)]
# Where NumPy changes notation, or a sign or a width is special.
EDGES = [0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1, 0.1, 1e-4, 1e-5, 999, 1000, 1e6, 1e8, 1e16]
EDGES += [1e100, 1e-100, 0.999999999, 5e-324]


def remote(path, server):
    return [f"remote:{Path.cwd().name}/{path}", "--server", server.address]


@pytest.fixture(params=["here", "on the server"])
def show(request, server):
    return lambda arrays: show_each(arrays, None if request.param == "here" else server)


def show_each(arrays, server=None):
    """One command for all of them, whose statistics the server computes if there is one."""
    named = {f"{i:06}": x for i, x in enumerate(arrays)}
    if server:
        named["large"] = np.zeros(100_000, arrays[0].dtype)  # or all would be fetched
    if oracle.is_small_float(arrays[0].dtype):
        safetensors.numpy.save_file(named, path := "all.safetensors")
    else:
        np.savez(path := "all.npz", **named)
    source = remote(path, server) if server else [path]
    shown = json.loads(cli("show", *source, "--all-tensors", "--json").stdout)["tensors"]
    assert [tensor["name"] for tensor in shown] == list(named)
    return zip(named.values(), shown, strict=True)


def random_reals(rng, shape):
    scale = 10.0 ** rng.integers(-6, 10)
    x = [
        lambda: rng.normal(0, scale, shape),
        lambda: rng.uniform(1, 9, shape) * scale,
        lambda: np.round(rng.normal(0, 100, shape), rng.integers(4)),
        lambda: 2.0 ** rng.integers(-30, 30, shape),
        lambda: rng.choice(rng.choice(EDGES, 3), shape),
    ][rng.integers(5)]()
    return np.where(rng.random(shape) < rng.choice([0, 0.2]), rng.choice(EDGES[:6], shape), x)


def random_arrays(dtype):
    rng = np.random.default_rng(stock.NUMBERS[dtype])
    for i in range(CASES):
        shape = SHAPES[i % len(SHAPES)]
        if rng.random() < 0.25 or dtype == np.bool_:
            yield chains.random_array(random.Random(i), dtype, shape)
            continue
        x = random_reals(rng, shape).astype(dtype)
        if dtype.kind == "c":
            x.imag = random_reals(rng, shape)
        yield x


def check_statistics(x, found):
    wide = x.astype(np.clongdouble if x.dtype.kind == "c" else np.float64).ravel()
    assert found.pop("nan_count") == np.isnan(wide).sum()
    assert found.pop("inf_count") == (np.isinf(wide) & ~np.isnan(wide)).sum()
    finite = wide[np.isfinite(wide)].astype(np.result_type(wide, np.longdouble))
    if finite.size:
        mean = found.pop("mean")
        if x.dtype.kind == "c":
            mean = complex(*mean)
        else:
            exact = x.ravel()[np.isfinite(wide)].tolist()
            assert (found.pop("min"), found.pop("max")) == (min(exact), max(exact))
        tolerance = 1e-12 * np.abs(finite).max() + 1e-150
        assert abs(mean - finite.mean()) <= tolerance
        assert abs(found.pop("std") - finite.std()) <= tolerance
    assert not found


@pytest.mark.parametrize("dtype", stock.DTYPES.values(), ids=str)
def test_values_and_statistics_are_numpy_s(show, dtype):
    for x, shown in show(list(random_arrays(dtype))):
        assert (shown["shape"], shown["dtype"]) == (list(x.shape), dtype.name)
        assert shown["values"] == str(x)
        check_statistics(x, shown["statistics"])


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "c8", "c16"])
def test_the_edges_of_each_notation(dtype):
    edges = np.array(EDGES, np.finfo(dtype).dtype)
    near = np.concatenate([edges, np.nextafter(edges, np.inf), np.nextafter(edges, 0)])
    arrays = [np.array(value, dtype) for value in [*near, *2.0 ** np.arange(-25, 16)]]
    arrays += [np.array(pair, dtype) for value in near for pair in [[value], [value, 1]]]
    for x, shown in show_each(arrays):
        assert shown["values"] == str(x)


def test_the_text(run_each_way):
    np.save("x.npy", np.float32([[1, 2.5, np.nan], [-np.inf, 0.1, 4]]))
    assert run_each_way("show @x.npy").stdout == (
        "shape: [2, 3]\ndtype: float32\nmin: 0.1\nmax: 4.0\nmean: 1.9\nstd: 1.4849242\n"
        "nan_count: 1\ninf_count: 1\n[[ 1.   2.5  nan]\n [-inf  0.1  4. ]]\n"
    )


def test_the_manual_has_the_real_output():
    page = (REPOSITORY / "docs/command-line.md").read_text()
    line, text = re.search(r"```sh\nrestride (show .*)\n```\n\n```text\n([^`]*)", page).groups()
    np.save("x.npy", np.arange(3 * 32 * 32 * 3, dtype=np.float32).reshape(3, 32, 32, 3))
    assert cli(*shlex.split(line)).stdout == text


def test_operations_joins_names_and_pictures(run_each_way):
    x = np.random.default_rng(0).integers(256, size=(300, 200, 3), dtype="u1")
    Image.fromarray(x).save("x.png")
    assert run_each_way("show @x.png").stdout.endswith(f"\n{x}\n")
    printed = run_each_way("show @x.png @x.png --slice '0, :2' --stack 1 --cast bool").stdout
    assert printed.endswith(f"\n{np.stack([x[0, :2]] * 2, 1).astype(bool)}\n")
    safetensors.numpy.save_file({"\x1b[2J": x[0, 0], "empty": x[:0]}, "m.safetensors")
    first, second = run_each_way("show @m.safetensors --all-tensors").stdout.split("\n\n")
    assert first.startswith("name: \\033[2J\nshape: [3]\n")
    assert second == "name: empty\nshape: [0, 200, 3]\ndtype: uint8\n[]\n"


def test_statistics_hold_over_many_blocks_and_far_from_zero(show):
    x = np.random.default_rng(0).normal(1e9, 1, 500_000) + np.arange(500_000) / 1e4
    (_, shown), *_ = show([x])
    assert shown["statistics"]["std"] == pytest.approx(x.std(), rel=1e-9)
    check_statistics(x, shown["statistics"])


def test_blocks_that_are_empty_or_overflow(show):
    runs = [np.nan, 1e308, -np.inf, 1.5, -1.7e308, 3]
    for x, shown in show([np.repeat(runs, 140_000), np.full(300_000, 0.1)]):
        check_statistics(x, dict(shown["statistics"]))
        assert (shown["statistics"]["std"] == 0) == (np.ptp(x) == 0)


def test_a_remote_tensor_is_not_fetched():
    x = np.random.default_rng(0).normal(size=(2000, 1000)).astype("f4")
    x[5] = np.nan
    np.save("x.npy", x)
    with Server("--data-root", Path.cwd().parent) as server:
        line = ["show", *remote("x.npy", server), "--slice", "::-1", "--json"]
        shown = json.loads(cli(*line).stdout)
        calls = server.calls(3)
    assert shown["values"] == str(x[::-1])
    check_statistics(x, shown["statistics"])
    assert sum(call["sent"] for call in calls) < 2000
    assert sum(call["read"] for call in calls) < 5.1 * x.nbytes


def test_more_tensors_than_one_call_can_describe(server):
    for x, shown in show_each([np.int16([i, 7]) for i in range(9000)], server):
        assert shown["statistics"]["mean"] == x.mean()


def test_memory_does_not_follow_the_tensor():
    np.save("row.npy", row := np.arange(1 << 10, dtype="c16"))
    shape = (12 << 10, 1 << 10)
    line = ["show", "row.npy", "--broadcast", shape, "--memory-budget", "16MiB"]
    assert math.prod(shape) * row.itemsize == 192 * MIB
    printed = cli(*line, limit=f"--data={192 * MIB}").stdout
    assert printed.endswith(f"\n{np.broadcast_to(row, shape)}\n")


def test_many_short_axes_are_shortened_too(run_each_way):
    np.save("x.npy", x := np.arange(1 << 17, dtype="i4").reshape([2] * 17))
    values = json.loads(run_each_way("show @x.npy --json").stdout)["values"]
    assert values.replace("[", " ").replace("]", " ").split() == [
        *map(str, x[0, 0].ravel()),
        *["..."] * 2,
    ]
