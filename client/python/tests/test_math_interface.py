"""Statistics, arithmetic and volumes, as far as the client decides them without a call."""

import functools
import itertools
import operator
import pickle
import warnings

import numpy as np
import pytest

import restride
from restride import _batch
from restride.v1 import batch_pb2
from tests.support import oracle, stock

X = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
REAL = [d for d in stock.DTYPES.values() if d.kind != "c" and not oracle.is_small_float(d)]
STATISTICS = [
    nan + name for nan in ("", "nan") for name in ["sum", "mean", "var", "std", "min", "max"]
]
PAIRS = {
    np.add: operator.add,
    np.subtract: operator.sub,
    np.multiply: operator.mul,
    np.divide: operator.truediv,
    np.power: operator.pow,
    np.minimum: restride.minimum,
    np.maximum: restride.maximum,
}

needs_numpy_2 = pytest.mark.skipif(
    np.lib.NumpyVersion(np.__version__) < "2.0.0", reason="an old NumPy promotes by value"
)


@pytest.fixture
def lazy():
    """Makes tensors of a closed client, so that any call would raise."""
    with restride.Client("unix:/nonexistent") as client:
        return client.tensor


def assert_like_numpy(make, function, *arguments, **keywords):
    """In shape and dtype, or in refusing."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = np.asarray(function(*arguments, **keywords))
    except (TypeError, ValueError, OverflowError):
        with pytest.raises(restride.InvalidArgumentError):
            make()
    else:
        tensor = make()
        assert (tensor.shape, tensor.dtype) == (expected.shape, expected.dtype), arguments


def parts_of(*tensors):
    batch = _batch.Batch([tensor._chain for tensor in tensors])
    return batch_pb2.Batch.FromString(batch.encode([])).parts


def outline(part):
    """Where a part starts, and its operations, of which one with a part is that part's place."""
    start = part.WhichOneof("input")
    steps = [
        op.binary.part if op.binary.HasField("part") else op.WhichOneof("kind")
        for op in part.operations
    ]
    return f"{start} {getattr(part, start)}", *steps


@pytest.mark.parametrize("name", STATISTICS)
def test_statistics_have_numpys_shapes_and_dtypes(lazy, name):
    cases = [(np.ones(3, dtype), {}) for dtype in REAL]
    for shape, axis, keepdims in itertools.product(
        [(2, 3), (0, 3), (0, 0), (1, 2, 3)], [None, 0, -1, 2, (), (0, 1), (1, -1)], [False, True]
    ):
        cases.append((np.ones(shape), {"axis": axis, "keepdims": keepdims}))
    for x, keywords in cases:
        make = functools.partial(getattr(lazy(x), name), **keywords)
        assert_like_numpy(make, getattr(np, name), x, **keywords)


@needs_numpy_2
@pytest.mark.parametrize("ufunc", PAIRS, ids=lambda ufunc: ufunc.__name__)
def test_arithmetic_has_numpys_shapes_and_dtypes(lazy, ufunc):
    arrays = [np.ones(2, dtype) for dtype in REAL]
    numbers = [True, 2, -1, 300, 2**63, 2**70, 0.5, 1e300]
    shaped = [np.ones(shape) for shape in [(), (1,), (3,), (0,), (2, 1), (2, 3)]]
    pairs = [*itertools.product(arrays, arrays + numbers), *itertools.product(numbers, arrays)]
    for pair in [*pairs, *itertools.product(shaped, shaped)]:
        operands = [lazy(x) if isinstance(x, np.ndarray) else x for x in pair]
        assert_like_numpy(functools.partial(PAIRS[ufunc], *operands), ufunc, *pair)


def test_functions_of_one_element_have_numpys_dtypes(lazy):
    methods = {np.negative: "__neg__", np.abs: "__abs__", np.sqrt: "sqrt", np.exp: "exp"}
    for (ufunc, name), dtype in itertools.product([*methods.items(), (np.log, "log")], REAL):
        x = np.ones(2, dtype)
        assert_like_numpy(getattr(lazy(x), name), ufunc, x)


def test_small_floats_stay_as_they_are(lazy):
    t = lazy(X).astype("bfloat16")
    for result in t + 1, 0.5 * t, t / t, t.sqrt(), t.var(), t.nansum(0):
        assert result.dtype == t.dtype


TURN = [[0, 1, 0], [1, 0, 0]]


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (lambda t: t + t[..., :3], r"add: shapes \(2, 3, 4\) and \(2, 3, 3\) do not broadcast"),
        (lambda t: t + 2**31, "add: the number 2147483648 does not fit int32"),
        (lambda t: t**-1, "power: int32 has no power of -1"),
        (lambda t: t * 1j, "multiply: the number is 1j"),
        (lambda t: t.astype("c8").sum(), "sum: the input is complex64"),
        (lambda t: -t.astype(bool), "negative: it is not defined for bool"),
        (lambda t: t.astype("bfloat16") - t, "bfloat16 and int32 have no common dtype"),
        (lambda t: restride.minimum(X, 1), "at least one must be a client's tensor"),
        (lambda t: t + restride.Client("unix:/other").tensor(X), "belong to different clients"),
        (lambda t: t[:, :0].nanmin(1), r"nanmin: axis 1 of shape \(2, 0, 4\) is empty"),
        (lambda t: t.mean(3), "mean: axis 3 is out of range"),
        (lambda t: t.std(ddof=np.nan), "std: ddof is nan"),
        (lambda t: t.histogram(0, (0, 1)), "bins is 0"),
        (lambda t: t.histogram(np.arange(3), (0, 1)), "it must be a count"),
        (lambda t: t.histogram("auto", (0, 1)), "it must be a count"),
        (lambda t: t.histogram(2, None), "range is None"),
        (lambda t: t.histogram(2, (1, 0)), r"range is \(1.0, 0.0\)"),
        (lambda t: t.histogram(2, (0, np.inf)), r"range\[1\] is inf"),
        (lambda t: t.warp(np.eye(3)), r"matrix has shape \(3, 3\)"),
        (lambda t: t.warp([[1, 0, 0], [0, np.nan, 0]]), r"matrix\[1, 1\] is nan"),
        (lambda t: t.warp(TURN, size=(1, 2, 3)), "it must be 2 extents"),
        (lambda t: t.warp(TURN, method="cubic"), "use 'nearest' or 'linear'"),
        (lambda t: t.warp(TURN), "the input is int32"),
        (lambda t: t.warp(TURN, method="nearest", fill=[1, 2]), "or 4 for the last axis"),
        (lambda t: t.warp(TURN, method="nearest", fill=0.5), "cannot hold exactly"),
        (lambda t: t.blur(1), "the input is int32"),
        (lambda t: t.astype("f4").blur((1, 1)), r"each of the axes \(0, 1, 2\)"),
        (lambda t: t.astype("f4").blur(-1), "sigma is -1.0"),
        (lambda t: t.add_noise(1, 0), "cast it to float32"),
        (lambda t: t.astype("f4").add_noise(-1, 0), "std is -1.0"),
        (lambda t: t.astype("f4").add_noise(1, -1), "seed is -1"),
        (lambda t: t.unpack("int16"), "dtype is int16"),
    ],
)
def test_bad_arguments_fail_at_once_and_name_the_cause(lazy, use, words):
    with pytest.raises(restride.InvalidArgumentError, match=words):
        use(lazy(X))


@pytest.mark.parametrize(
    "use",
    [lambda t: t - [1], lambda t: "1" * t, lambda t: t.sum(dtype="f8"), float, lambda t: t < 1],
)
def test_wrong_types(lazy, use):
    with pytest.raises(TypeError):
        use(lazy(X))


def test_a_run_of_arithmetic_is_one_part(lazy):
    a, b, c = (lazy(X + i) for i in range(3))
    assert list(map(outline, parts_of(((a - b) * c + 1).sqrt()))) == [
        ("source 1",),
        ("source 2",),
        ("source 0", 0, 1, "binary", "unary"),
    ]


def test_tensors_with_one_beginning_start_from_one_part(lazy):
    v = lazy(X)[1:].astype("float32")
    beginning = ("source 0", "slice", "cast")
    reductions = [beginning, ("part 0", "reduce"), ("part 0", "reduce")]
    z = (v - v.mean()) / v.std()
    assert list(map(outline, parts_of(z))) == [*reductions, ("part 0", 1, 2)]
    assert list(map(outline, parts_of(v.min(), v.max()))) == reductions
    assert list(map(outline, parts_of(z[0], z[:, 0])))[4:] == [("part 3", "slice")] * 2
    # Movements and casts alone are cheaper to fuse.
    assert list(map(outline, parts_of(v[0], v[:, 0]))) == [(*beginning, "slice")] * 2


def test_a_source_is_a_part_of_its_own_if_a_reduction_and_another_chain_read_it(lazy):
    v = lazy(X)
    reduction = [("source 0",), ("part 0", "reduce")]
    assert list(map(outline, parts_of(v - v.mean()))) == [*reduction, ("part 0", 1)]
    assert list(map(outline, parts_of(v.sum(), v.T))) == [*reduction, ("part 0", "transpose")]
    assert list(map(outline, parts_of(v.sum()))) == [("source 0", "reduce")]
    assert list(map(outline, parts_of(v[0] - v[1]))) == [
        ("source 0", "slice"),
        ("source 0", "slice", 0),
    ]


def test_doubling_takes_a_part_each_time(lazy):
    x = lazy(X)
    for _ in range(32):
        x = x + x
    for tensor in x, pickle.loads(pickle.dumps(x)):
        assert [len(part.operations) for part in parts_of(tensor)] == [0] + [1] * 32
    assert len(pickle.dumps(x)) < 10_000
    with pytest.raises(restride.ResourceExhaustedError, match="nested 33 deep; the limit is 32"):
        x + x


def test_long_sums_are_cut_into_parts(lazy):
    rows = list(lazy(np.ones((2100, 2))))
    for total in sum(rows[:2000]), functools.reduce(lambda a, b: b + a, rows[:2000]):
        lengths = [len(part.operations) for part in parts_of(pickle.loads(pickle.dumps(total)))]
        assert max(lengths) == 64 and sum(lengths) <= 4000
    with pytest.raises(restride.ResourceExhaustedError, match=r"use restride\.stack"):
        sum(rows)
    with pytest.raises(restride.ResourceExhaustedError, match="nested more than 32 deep"):
        parts_of(restride.stack([sum(rows[:2000])]))
