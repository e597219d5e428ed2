"""Arithmetic through stock stubs, against NumPy. The random chains mix it with everything else."""

import itertools

import grpc
import numpy as np
import pytest
import zarr

from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.processes import MIB, Server, wait_until

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BINARY = ["add", "subtract", "multiply", "divide", "power", "minimum", "maximum"]
UNARY = ["negative", "abs", "sqrt", "exp", "log"]
DTYPES = [dtype for dtype in stock.DTYPES.values() if dtype.kind in "biuf" and dtype.isbuiltin == 1]


def binary(name, operand_first=False, **operand):
    function = f"BINARY_FUNCTION_{name.upper()}"
    return {"binary": {"function": function, "operand_first": operand_first, **operand}}


def unary(name):
    return {"unary": {"function": f"UNARY_FUNCTION_{name.upper()}"}}


def number(value):
    return {"number": {"float_value" if isinstance(value, float) else "int_value": value}}


def reduced(statistic):
    return {"reduce": {"statistic": f"STATISTIC_{statistic.upper()}", "all_axes": True}}


def parts_of(count, *operations):
    """The operations on source 0, with source n + 1 as part n."""
    return [*({"source": i} for i in range(1, count)), {"source": 0, "operations": operations}]


def computed(stub, sources, *operations):
    parts = parts_of(len(sources), *operations)
    return stock.to_arrays(stock.transform_batch(stub, sources, parts))[0]


def odd_values(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind == "f":
        info = np.finfo(dtype)
        values = [0, 1, 0.1, 2.5, 3, 77, info.max, info.smallest_subnormal, np.inf, np.nan]
        return np.concatenate([np.array(values, dtype), -np.array(values, dtype)])
    info = np.iinfo(dtype)
    return np.array([0, 1, 2, 3, 77, info.max, info.max - 1, info.min, info.min // 50], dtype)


def assert_as_numpy(name, actual, expected):
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape), name
    if name in ("power", "exp", "log") and expected.dtype.kind == "f":
        np.testing.assert_array_equal(np.isnan(actual), np.isnan(expected))
        np.testing.assert_array_max_ulp(actual[actual == actual], expected[expected == expected], 4)
        return
    np.testing.assert_array_equal(actual, expected)
    if name not in ("minimum", "maximum"):  # NumPy's choice between two zeros goes by the CPU
        signs = np.signbit(actual) == np.signbit(expected)
        assert signs[expected == expected].all()


@pytest.mark.parametrize("name", BINARY)
def test_every_pair_of_dtypes_gives_numpys_values(stub, name):
    for left, right in itertools.product(DTYPES, repeat=2):
        a, b = odd_values(left)[:, None], odd_values(right)
        if name == "subtract" and left.kind == right.kind == "b":
            continue
        if name == "power" and np.result_type(a, b).kind == "i":
            b = b[b >= 0]
        expected = getattr(np, name)(a, b)
        assert_as_numpy(name, computed(stub, [a, b], binary(name, part=0)), expected)
        assert_as_numpy(name, computed(stub, [b, a], binary(name, True, part=0)), expected)


@pytest.mark.parametrize("name", BINARY)
def test_numbers_are_like_pythons(stub, name):
    for dtype, value, first in itertools.product(DTYPES, [2, -1, 300, 0.5, 0.1], [False, True]):
        x = odd_values(dtype)
        if (name, value, first, dtype) == ("power", 0.5, False, np.float16):
            x = np.abs(x)  # NumPy takes a root for np.power of every float but this
        call = stock.transform(stub, x, binary(name, first, **number(value)))
        try:
            expected = getattr(np, name)(*([value, x] if first else [x, value]))
        except (OverflowError, ValueError) as error:
            cause = "does not fit" if isinstance(error, OverflowError) else "negative power"
            with stock.refused("INVALID_ARGUMENT", cause):
                list(call)
        else:
            assert_as_numpy(name, stock.to_array(call), expected)


@pytest.mark.parametrize("name", UNARY)
def test_functions_of_one_element_give_numpys_values(stub, name):
    for dtype in DTYPES:
        if (name, dtype.kind) != ("negative", "b"):
            x = odd_values(dtype)
            actual = stock.to_array(stock.transform(stub, x, unary(name)))
            assert_as_numpy(name, actual, getattr(np, name)(x))


@pytest.mark.parametrize(
    "shapes",
    [
        [(), ()],
        [(), (70_000,)],
        [(3, 0), (1,)],
        [(1, 1), (0, 5)],
        [(300, 1, 7), (50, 1)],
        [(200, 300, 3), (3,)],
        [(5, 1, 4, 1, 3), (6, 1, 2, 1)],
    ],
    ids=str,
)
def test_shapes_broadcast(stub, shapes):
    rng = np.random.default_rng(0)
    a, b = (np.asarray(rng.integers(-99, 99, shape, np.int16)) for shape in shapes)
    stock.assert_same(computed(stub, [a, b], binary("subtract", part=0)), np.asarray(a - b))


X = np.arange(-3, 9, dtype=np.int32).reshape(3, 4)


@pytest.mark.parametrize(
    ("sources", "operation", "words"),
    [
        ([X, X.T], binary("add", part=0), ["[3, 4]", "[4, 3]"]),
        ([X, X], binary("add", part=1), ["a part is 1", "1 earlier"]),
        ([X, X], binary("add", part=-1), ["a part is -1"]),
        ([X, X], binary("add"), ["number", "part"]),
        ([X, X], binary("unspecified", part=0), ["function is 0"]),
        ([X, X], binary("power", part=0), ["negative power"]),
        ([X > 0, X > 1], binary("subtract", part=0), ["bool"]),
        ([X > 0], unary("negative"), ["bool"]),
        ([X, X * 1j], binary("add", part=0), ["operand", "complex128"]),
        ([X * 1j], unary("abs"), ["complex128"]),
        ([X], binary("add", **number(1 << 31)), ["2147483648", "int32"]),
        ([X.astype("bfloat16"), X], binary("add", part=0), ["bfloat16", "int32"]),
    ],
)
def test_what_numpy_refuses_is_refused_by_name(stub, sources, operation, words):
    with stock.refused("INVALID_ARGUMENT", *words):
        computed(stub, sources, operation)


def test_a_run_of_steps_is_one_pass(stub):
    operations = [
        {"cast": {"dtype": "DTYPE_FLOAT32"}},
        binary("multiply", **number(2)),
        binary("subtract", part=0),
        unary("abs"),
        {"clip": {"max": {"int_value": 9}}},
        binary("divide", True, part=1),
        {"cast": {"dtype": "DTYPE_FLOAT16"}},
    ]
    sources = [X, X[0].astype(np.int8), X[:, :1].astype(np.float32)]
    expected = sources[2] / np.abs(X.astype(np.float32) * 2 - sources[1]).clip(max=9)
    assert_as_numpy("divide", computed(stub, sources, *operations), expected.astype(np.float16))
    batch = {"sources": map(stock.inline, sources), "parts": parts_of(3, *operations)}
    assert stub.Explain(pb.ExplainRequest(batch=batch)).stage_count == 1


@pytest.mark.parametrize("uploaded", [False, True])
def test_parts_that_are_read_twice_at_every_level_take_no_exponential_time(stub, uploaded):
    x = np.arange(5000, dtype=np.uint32)
    parts = [{"source": 0}]
    for _ in range(15):
        last = len(parts) - 1
        parts.append({"part": last, "operations": [{"reverse": {"all_axes": True}}]})
        steps = [binary("add", part=last + 1), binary("multiply", part=last)]
        parts.append({"part": last, "operations": steps})
    batch = {
        "sources": [{"upload": stock.spec(x)} if uploaded else stock.inline(x)],
        "parts": parts,
    }
    if uploaded:
        call = stock.batch_upload(stub, batch, x.tobytes(), overlap=True)
    else:
        call = stub.TransformBatch(pb.TransformBatchRequest(batch=batch))
    for _ in range(15):
        x = (x + x[::-1]) * x
    stock.assert_same(stock.to_arrays(call)[0], x)


def forking(folder, level):
    """Thirty levels, too large to keep, that each read the last twice. Only padding is needed."""
    zarr.create_array(folder / "corner.zarr", shape=(9, 9), dtype="f4")
    padding = [{"pad": {"widths": [{"after": 1 << 15}] * 2}}, {"slice": {"expression": "99:, 99:"}}]
    parts = [{"source": 0, "operations": padding}, *map(level, range(30))]
    batch = {"sources": [{"file": {"path": "corner.zarr"}}], "parts": parts}
    return pb.TransformBatchRequest(batch=batch, range={"length": 64})


def test_operands_that_fork_too_often_are_refused(tmp_path):
    def level(last):
        return {"part": last, "operations": [{"reverse": {"axes": [0]}}, binary("add", part=last)]}

    with Server("--data-root", tmp_path, "--memory-budget", "1GiB") as server:
        call = stock.connect(server.address).TransformBatch(forking(tmp_path, level), 20)
        with stock.refused("RESOURCE_EXHAUSTED", "reads for each element", "--memory-budget"):
            list(call)


def test_a_plan_that_forks_without_end_stops_at_its_deadline(tmp_path):
    def level(last):
        blend = [{"resize": {"size": [1], "axes": [0]}}, {"slice": {"expression": "0"}}]
        return {"stack": {"parts": [last, last]}, "operations": blend}

    with Server("--data-root", tmp_path, "--memory-budget", "1GiB") as server:
        with pytest.raises(grpc.RpcError, match="DEADLINE_EXCEEDED"):
            list(stock.connect(server.address).TransformBatch(forking(tmp_path, level), 0.5))
        wait_until(lambda: server.metric("calls_in_flight") == 0)


def bytes_read_by(server, path, parts):
    before = server.file_bytes_read()
    call = stock.transform_batch(stock.connect(server.address), [{"path": path}], parts)
    return stock.to_arrays(call)[0], server.file_bytes_read() - before


@pytest.mark.parametrize(("budget", "readings"), [("1GiB", 1), ("64MiB", 3)])
def test_a_z_score_computes_each_statistic_once_and_keeps_what_fits(tmp_path, budget, readings):
    v = np.random.default_rng(0).integers(-1000, 1000, (48, 512, 512), np.int16)
    zarr.create_array(tmp_path / "v.zarr", data=v, chunks=(16, 128, 128), compressors=None)
    parts = [
        {"source": 0},
        {"part": 0, "operations": [reduced("mean")]},
        {"part": 0, "operations": [reduced("std")]},
        {"part": 0, "operations": [binary("subtract", part=1), binary("divide", part=2)]},
    ]
    with Server("--data-root", tmp_path, "--memory-budget", budget) as server:
        actual, read = bytes_read_by(server, "v.zarr", parts)
    np.testing.assert_allclose(actual, (v - v.mean()) / v.std(), rtol=1e-13)
    assert readings * v.nbytes <= read < readings * v.nbytes + MIB
