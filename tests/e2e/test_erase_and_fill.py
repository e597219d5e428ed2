"""Erasing, and pads with a constant for each channel, against NumPy."""

import random

import numpy as np
import pytest

from restride.v1 import service_pb2 as pb
from tests.support import chains, stock


def scalars(values):
    return [{"raw_value": value.tobytes()} for value in values]


def pad(widths, **fields):
    return {"pad": {"widths": [{"before": b, "after": a} for b, a in widths], **fields}}


def padded(x, widths, constants):
    shape = [
        before + extent + after for extent, (before, after) in zip(x.shape, widths, strict=True)
    ]
    result = np.broadcast_to(constants, shape).copy()
    result[tuple(slice(b, b + extent) for extent, (b, _) in zip(x.shape, widths, strict=True))] = x
    return result


def check(stub, rng, x, operations, expected):
    stock.assert_same(stock.to_array(stock.transform(stub, x, *operations)), expected)
    begin, end = sorted(rng.randint(0, expected.nbytes) for _ in range(2))
    part = {"offset": begin, "length": end - begin}
    _, data = stock.collect(stock.upload(stub, x, *operations, range=part))
    assert data == expected.tobytes()[begin:end]


def random_tensor(rng, least):
    shape = [rng.choice([least, 1, 2, 3, 5, 19]) for _ in range(rng.randint(0, 3))]
    dtype = rng.choice(list(stock.DTYPES.values()))
    return chains.random_array(rng, dtype, [*shape, rng.randint(1, 5)])


def test_random_boxes_are_filled(stub):
    rng = random.Random(0)
    for _ in range(120):
        x = random_tensor(rng, 1)
        axes = rng.sample(range(x.ndim), rng.randint(1, x.ndim))
        begin = [rng.randrange(x.shape[axis]) for axis in axes]
        size = [rng.randint(0, x.shape[axis] - at) for axis, at in zip(axes, begin, strict=True)]
        channels = max(set(range(x.ndim)) - set(axes), default=None)
        count = rng.choice([0, 1, 1 if channels is None else x.shape[channels]])
        fill = chains.random_array(rng, x.dtype, [count])

        box = [slice(None)] * x.ndim
        for axis, at, extent in zip(axes, begin, size, strict=True):
            box[axis] = slice(at, at + extent)
        expected = x.copy()
        values = fill if count else np.frombuffer(bytes(x.itemsize), x.dtype)
        np.moveaxis(expected[tuple(box)], channels or 0, -1)[...] = values
        named = [axis - rng.choice([0, x.ndim]) for axis in axes]
        erase = {"begin": begin, "size": size, "axes": named, "fill": scalars(fill)}
        check(stub, rng, x, [{"erase": erase}], expected)


def noise(stub, count, seed):
    erase = {"begin": [0], "size": [count], "noise_seed": seed}
    return stock.to_array(stock.transform(stub, np.zeros(count, np.float32), {"erase": erase}))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_noise_depends_on_the_seed_and_the_flat_position_alone(stub, dtype):
    x = np.ones((3, 300, 401), dtype)
    values = noise(stub, x.size, 0).reshape(x.shape)
    assert abs(values.mean()) < 0.007 and abs(values.std() - 1) < 0.005
    assert abs(np.corrcoef(values.ravel(), noise(stub, x.size, 2**64 - 1))[0, 1]) < 0.007
    expected = x.copy()
    expected[:, 7:290, 33:400] = values[:, 7:290, 33:400]
    erase = {"erase": {"begin": [7, 33], "size": [283, 367], "axes": [1, 2], "noise_seed": 0}}
    rng = random.Random(0)
    check(stub, rng, x, [erase], expected)
    after = [{"slice": {"expression": "::-2, 3::5, 1::3"}}, {"transpose": {}}]
    check(stub, rng, x, [erase, *after], expected[::-2, 3::5, 1::3].T)


def test_random_pads_have_a_constant_for_each_channel(stub):
    rng = random.Random(0)
    for _ in range(120):
        x = random_tensor(rng, 0)
        widths = [*([rng.choice([0, 1, 6]) for _ in "ba"] for _ in x.shape[:-1]), [0, 0]]
        constants = chains.random_array(rng, x.dtype, x.shape[-1:])
        operation = pad(widths, channel_constants=scalars(constants))
        check(stub, rng, x, [operation], padded(x, widths, constants))


def test_a_large_picture_is_padded_and_erased_from_any_source(stub, data_root):
    x = np.random.default_rng(0).integers(0, 256, (900, 1100, 3), np.uint8)
    np.save(data_root / "to-fill.npy", x)
    colour, widths = np.array([124, 116, 104], np.uint8), [(700, 3), (5, 40), (0, 0)]
    expected = padded(x, widths, colour)
    expected[600:1500, 2:800] = colour[::-1]
    erase = {"erase": {"begin": [600, 2], "size": [900, 798], "fill": scalars(colour[::-1])}}
    operations = [pad(widths, channel_constants=scalars(colour)), erase]
    for crop, wanted in {
        "...": expected,
        "650:999, ::-7, 1:": expected[650:999, ::-7, 1:],
        ":9, :9": expected[:9, :9],
    }.items():
        chain = [*operations, {"slice": {"expression": crop}}]
        for replies in [
            stock.transform(stub, x, *chain),
            stock.transform(stub, {"path": "to-fill.npy"}, *chain),
            stock.upload(stub, x, *chain, overlap=True),
        ]:
            stock.assert_same(stock.to_array(replies), wanted)


def test_equal_constants_have_the_plan_of_one(stub):
    def explain(**fields):
        operations = [pad([(1, 2), (3, 4), (0, 0)], **fields), {"transpose": {}}]
        spec = {"dtype": "DTYPE_UINT8", "shape": [9, 9, 3]}
        return stub.Explain(pb.ExplainRequest(spec=spec, operations=operations)).plan

    sevens = [{"int_value": 7}, {"float_value": 7}, {"uint_value": 7}]
    assert explain(channel_constants=sevens) == explain(constant=sevens[0])
    assert explain(channel_constants=[{}, *sevens[1:]]) != explain(constant=sevens[0])


BOX = {"begin": [1, 1], "size": [2, 2]}
BORDER = [(1, 1), (1, 1), (0, 0)]


@pytest.mark.parametrize(
    ("operation", "words"),
    [
        ({"erase": {}}, ["size has 0 items", "1 to 3"]),
        ({"erase": {**BOX, "begin": [1]}}, ["begin has 1 items and size has 2"]),
        ({"erase": {**BOX, "axes": [1]}}, ["axes has 1 items and size has 2"]),
        ({"erase": {**BOX, "axes": [1, -2]}}, ["axes"]),
        ({"erase": {**BOX, "begin": [0, -1]}}, ["begin[1] is -1", "0 to 5"]),
        ({"erase": {**BOX, "size": [2**63 - 1, 1]}}, ["size[0]", "0 to 3"]),
        ({"erase": {**BOX, "size": [1, -1]}}, ["size[1] is -1"]),
        ({"erase": {**BOX, "fill": [{}, {}]}}, ["fill has 2 values", "3 channels"]),
        ({"erase": {**BOX, "fill": [{"int_value": 256}]}}, ["fill", "256"]),
        ({"erase": {**BOX, "noise_seed": 0}}, ["noise_seed", "uint8", "float32"]),
        ({"erase": {**BOX, "noise_seed": 0, "fill": [{}]}}, ["fill and noise_seed"]),
        (pad(BORDER, channel_constants=[{}]), ["channel_constants has 1 values", "[4, 5, 3]"]),
        (pad(BORDER, channel_constants=[{}] * 3, constant={}), ["both set"]),
        (pad(BORDER, channel_constants=[{}] * 3, mode="PAD_MODE_EDGE"), ["only constant mode"]),
        (pad(BORDER[::-1], channel_constants=[{}] * 3), ["widths[2] is (1, 1)"]),
        (pad(BORDER, channel_constants=[{}, {}, {"int_value": -1}]), ["channel_constants", "-1"]),
        (pad([(-1, 0), *BORDER[1:]], channel_constants=[{}, {}, {"int_value": 1}]), ["widths[0]"]),
        (
            pad([(2**60, 2**60), (2**60, 0), (0, 0)], channel_constants=[{}, {}, {"int_value": 1}]),
            ["2^60"],
        ),
    ],
)
def test_bad_boxes_and_fills(stub, operation, words):
    with stock.refused("INVALID_ARGUMENT", *words):
        list(stock.transform(stub, np.ones((4, 5, 3), np.uint8), operation))
