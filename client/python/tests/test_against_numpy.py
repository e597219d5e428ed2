"""The lazy tensor agrees with NumPy on values, shapes, dtypes, and which arguments are errors."""

import math
import random

import grpc
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from translation import apply, format_name

import restride
from restride.v1 import format_pb2
from restride.v1 import service_pb2 as pb
from restride.v1.operations_pb2 import Operation
from tests.support import chains, oracle, stock
from tests.support.stock import assert_same

shapes = npst.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4)
dtypes = st.sampled_from(list(stock.DTYPES.values()))
small = st.integers(-5, 5)
axis = st.integers(-4, 3)
axes = st.lists(axis, max_size=3).map(tuple)
bound = st.none() | small | st.sampled_from([2**63 - 1, -(2**63), 10**30, -(10**30)])
item = st.one_of(small, small.map(np.int8), st.builds(slice, bound, bound, bound), st.none())
indices = item | st.lists(item | st.just(...), max_size=5).map(tuple)
width = st.integers(-1, 6)
MODES = ["constant", "edge", "reflect", "symmetric", "wrap"]

needs_numpys_pad = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.0.0",
    reason="an old numpy.pad is no oracle: it loses the period of a pad wider than its axis",
)


def numbered(shape, dtype):
    return np.arange(math.prod(shape)).reshape(shape).astype(dtype)


def steps(x):
    """A method, its arguments, and NumPy's function for it. Many arguments are wrong for x."""

    def step(method, function, *arguments):
        return st.tuples(st.just(method), st.just(function), st.tuples(*arguments))

    orders = st.permutations(range(x.ndim)).map(tuple)
    extents = st.lists(st.integers(-1, 4), max_size=4).map(tuple)
    larger = st.tuples(st.integers(0, 3), *(st.just(n) if n != 1 else width for n in x.shape))
    return st.one_of(
        step("__getitem__", lambda x, index: x[index], indices),
        step("__getitem__", lambda x, i: x[i], npst.basic_indices(x.shape, allow_newaxis=True)),
        step("reverse", np.flip, st.none() | axis | axes),
        step("transpose", np.transpose, st.none() | orders | axes),
        step("swapaxes", np.swapaxes, axis, axis),
        step("reshape", np.reshape, extents | st.permutations(x.shape)),
        step("squeeze", np.squeeze, st.none() | axes),
        step("expand_dims", np.expand_dims, axis | axes),
        step("broadcast_to", np.broadcast_to, extents | larger),
    )


def check(tensor, x, method, function, arguments):
    """Returns both results, or both inputs if NumPy refuses the arguments."""
    try:
        expected = np.asarray(function(x, *arguments))
    except (IndexError, ValueError) as error:
        with pytest.raises(restride.InvalidArgumentError) as caught:
            getattr(tensor, method)(*arguments)
        # So that an `except` written for NumPy still catches it.
        assert isinstance(caught.value, IndexError if type(error) is IndexError else ValueError)
        return tensor, x
    tensor = getattr(tensor, method)(*arguments)
    assert (tensor.shape, tensor.dtype) == (expected.shape, expected.dtype)
    return tensor, expected


@settings(max_examples=200)
@given(shapes, dtypes, st.data())
def test_chains_of_movements(client, shape, dtype, data):
    x = numbered(shape, dtype)
    tensor = client.tensor(x)
    for _ in range(3):
        tensor, x = check(tensor, x, *data.draw(steps(x)))
    assert_same(np.asarray(tensor), x)


@settings(max_examples=400)
@given(shapes, indices)
def test_indexing(client, shape, index):
    x = numbered(shape, np.int16)
    tensor, x = check(client.tensor(x), x, "__getitem__", lambda x, i: x[i], [index])
    assert_same(tensor.numpy(), x)


@needs_numpys_pad
@settings(max_examples=200)
@given(
    npst.array_shapes(min_dims=1, max_dims=3, min_side=0, max_side=4),
    width | st.tuples(width, width) | st.lists(st.tuples(width, width), min_size=1, max_size=3),
    st.sampled_from(MODES),
)
def test_pad(client, shape, widths, mode):
    x = numbered(shape, np.float32)
    tensor, x = check(client.tensor(x), x, "pad", np.pad, [widths, mode])
    assert_same(tensor.numpy(), x)


@needs_numpys_pad
@pytest.mark.parametrize("seed", range(4))
def test_chains_of_every_operation(client, seed):
    rng = random.Random(seed)
    for _ in range(60):
        x = chains.random_array(rng)
        operations, expected = chains.random_chain(rng, x, rng.randint(1, 5), chains.EVERYTHING)
        tensor = client.tensor(x)
        for fields in operations:
            [kind] = fields
            tensor = apply(tensor, kind, getattr(Operation(**fields), kind))
        assert (tensor.shape, tensor.dtype) == (expected.shape, expected.dtype)
        assert_same(*map(oracle.without_nan_payloads, (tensor.numpy(), expected)))


def message(**fields):
    return st.fixed_dictionaries(fields)


numbers = st.lists(st.integers(-2, 4), max_size=3)
ranges = message(**dict.fromkeys(["axis", "begin", "end", "step"], st.none() | st.integers(-3, 3)))
means = st.lists(st.just(1.0), max_size=3)
BEYOND_NUMPY = {
    "slice": message(window=message(begin=numbers, size=numbers))
    | message(view=message(shape=numbers, strides=numbers, offset=small))
    | message(bounds=message(ranges=st.lists(ranges, max_size=3))),
    "reverse_sequence": message(lengths=numbers, batch_axis=axis, seq_axis=axis),
    "cast": message(dtype=st.sampled_from(list(stock.DTYPES)), saturate=st.booleans()),
    "normalize": message(mean=means, stddev=means, axis=st.none() | axis),
}


def assert_predicts_server(client, stub, x, kind, fields):
    operation = Operation(**{kind: fields})
    try:
        result = stub.Explain(pb.ExplainRequest(spec=stock.spec(x), operations=[operation])).result
    except grpc.RpcError as error:
        assert error.code() == grpc.StatusCode.INVALID_ARGUMENT
        with pytest.raises(restride.InvalidArgumentError):
            apply(client.tensor(x), kind, getattr(operation, kind))
    else:
        tensor = apply(client.tensor(x), kind, getattr(operation, kind))
        assert (tensor.shape, tensor.dtype) == (tuple(result.shape), stock.DTYPES[result.dtype])


@pytest.fixture(scope="module")
def stub(server):
    return stock.connect(server.address)


@pytest.mark.parametrize("kind", BEYOND_NUMPY)
@settings(max_examples=200)
@given(
    npst.array_shapes(min_dims=0, max_dims=2, min_side=0, max_side=3),
    st.sampled_from(["float32", "float64", "uint8", "complex64"]),
    st.data(),
)
def test_rules_that_numpy_lacks_are_the_servers(client, stub, kind, shape, dtype, data):
    x = np.empty(shape, dtype)
    assert_predicts_server(client, stub, x, kind, data.draw(BEYOND_NUMPY[kind]))


@pytest.mark.parametrize("format", format_pb2.Format.values()[1:], ids=format_name)
def test_format_shapes_are_the_servers(client, stub, format):
    for rank in range(7):
        for dtype, block_size in [("u1", None), ("f2", None), ("f2", 3), ("f2", 0)]:
            x = np.empty((18, 35, 2, 3, 5, 1)[:rank], dtype)
            fields = {"format": format, "block_size": block_size}
            assert_predicts_server(client, stub, x, "to_format", fields)
