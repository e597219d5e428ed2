"""Cases that other implementations got wrong, and answers that other projects computed."""

import hashlib
import json
import math
import random
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from restride.v1 import format_pb2
from restride.v1 import service_pb2 as pb
from tests.support import chains, oracle, stock
from tests.support.processes import REPOSITORY

MAX, MIN = 2**63 - 1, -(2**63)
ONNX_CASES = Path("/usr/share/libonnx-testdata/data/node")


def counting(*shape):
    return np.arange(math.prod(shape), dtype=np.int32).reshape(shape)


def apply(stub, x, *operations):
    return stock.to_array(stock.transform(stub, x, *operations))


def vectors(name):
    lines = (REPOSITORY / "tests/data" / f"{name}.jsonl").read_text().splitlines()
    assert len(lines) > 50
    return map(json.loads, lines)


@pytest.mark.parametrize(
    ("begin", "end", "step", "expected"),
    [
        (4, 0, -1, [4, 3, 2, 1]),
        (0, 5, -1, []),
        (4, 0, -2, [4, 2]),
        (-1, MAX, -1, []),
        (-1, MIN, -1, [4, 3, 2, 1, 0]),
        (3, MIN, MIN, [3]),
        (0, 9, 1, [0, 1, 2, 3, 4]),
        (-7, 5, 1, [0, 1, 2, 3, 4]),
        (-9, -8, -1, []),
    ],
)
def test_ranges_clamp_in_both_spellings(stub, begin, end, step, expected):
    ranges = [{"begin": begin, "end": end, "step": step}]
    for spelling in [{"expression": f"{begin}:{end}:{step}"}, {"bounds": {"ranges": ranges}}]:
        assert apply(stub, counting(5), {"slice": spelling}).tolist() == expected


@pytest.mark.parametrize(
    ("x", "operation", "expected"),
    [
        (
            counting(3, 4),
            {"slice": {"window": {"begin": [1, 2], "size": [-1, -1]}}},
            [[6, 7], [10, 11]],
        ),
        (counting(2, 3), {"reverse": {"axes": [-1]}}, [[2, 1, 0], [5, 4, 3]]),
        (counting(0, 3), {"reverse": {"axes": [1]}}, []),
        (counting(2), {"reverse": {}}, [0, 1]),
        (
            counting(2, 3) + 1,
            {"reverse_sequence": {"lengths": [0, 2], "batch_axis": 0, "seq_axis": 1}},
            [[1, 2, 3], [5, 4, 6]],
        ),
        (
            counting(3) + 1,
            {"pad": {"widths": [{"before": 3}], "mode": "PAD_MODE_REFLECT"}},
            [2, 3, 2, 1, 2, 3],
        ),
        (
            np.zeros(0, np.int64),
            {"pad": {"widths": [{"after": 1}], "constant": {"int_value": MAX - 1}}},
            [MAX - 1],
        ),
        (
            np.ones(1, np.uint64),
            {"pad": {"widths": [{"after": 1}], "constant": {"uint_value": 2**64 - 1}}},
            [1, 2**64 - 1],
        ),
        (
            np.ones(1, np.float16),
            {"pad": {"widths": [{"before": 1}], "constant": {"float_value": 0.1}}},
            [float(np.float16(0.1)), 1],
        ),
    ],
)
def test_single_operations(stub, x, operation, expected):
    assert apply(stub, x, operation).tolist() == expected


def test_a_view_is_reported_as_a_slice_only_if_it_is_one(stub):
    def explain(offset):
        view = {"slice": {"view": {"shape": [2, 2], "strides": [4, 1], "offset": offset}}}
        request = pb.ExplainRequest(source=stock.inline(counting(4, 2)), operations=[view])
        ranges = stub.Explain(request).equivalent_slice.ranges
        return apply(stub, counting(4, 2), view).tolist(), [
            (r.begin, r.end, r.step) for r in ranges
        ]

    assert explain(1) == ([[1, 2], [5, 6]], [])
    assert explain(2) == ([[2, 3], [6, 7]], [(1, 4, 2), (0, 2, 1)])


def test_empty_axes_promote(stub):
    def promote(*shapes):
        request = pb.PromoteShapesRequest(shapes=[{"extents": shape} for shape in shapes])
        return stub.PromoteShapes(request).shape

    assert promote([2, 0], [2, 1]) == [2, 0]
    with stock.refused("INVALID_ARGUMENT", "[0]", "[2]", "axis -1"):
        promote([0], [2])


def test_bfloat16_rounds_and_keeps_nan(stub):
    x = np.array([np.float32(1 + 3 / 512).view(np.uint32), 0x7F800001], np.uint32).view(np.float32)
    rounded, nan = apply(stub, x, {"cast": {"dtype": "DTYPE_BFLOAT16"}}).astype(np.float32)
    assert rounded == 1.0078125
    assert np.isnan(nan)


def test_a_pad_after_normalize_fills_with_the_plain_value(stub):
    pad = {"pad": {"widths": [{"after": 1}], "constant": {"int_value": 5}}}
    chain = [pad, {"normalize": {"mean": [1], "stddev": [2]}}, pad]
    assert apply(stub, np.float32([3]), *chain).tolist() == [1, 2, 5]


@pytest.mark.parametrize("source", stock.DTYPES.values(), ids=str)
def test_every_pair_of_dtypes_casts_as_numpy_and_ml_dtypes_do(stub, source):
    rng = np.random.default_rng(0)
    if source == np.bool_:
        x = np.array([False, True])
    elif source.itemsize <= 2:
        x = np.arange(256**source.itemsize).astype(f"u{source.itemsize}").view(source)
    else:
        with np.errstate(all="ignore"):
            ordinary = (rng.normal(size=20_000) * 2.0 ** rng.integers(-30, 66, 20_000)).astype(
                source
            )
        x = np.concatenate([np.frombuffer(rng.bytes(20_000 * source.itemsize), source), ordinary])
    for number, target in stock.DTYPES.items():
        if source.kind == "c" and target.kind not in "cb":
            with stock.refused("INVALID_ARGUMENT", "imaginary"):
                apply(stub, x, {"cast": {"dtype": number}})
            continue
        results = apply(stub, x, {"cast": {"dtype": number}}), oracle.cast(x, target)
        stock.assert_same(*map(oracle.without_nan_payloads, results))


def test_float8_overflows_or_saturates(stub):
    x = np.float32([465, -np.inf])
    plain, saturated = (
        apply(stub, x, {"cast": {"dtype": "DTYPE_FLOAT8_E4M3FN", "saturate": saturate}})
        for saturate in (False, True)
    )
    stock.assert_same(plain, x.astype(ml_dtypes.float8_e4m3fn))
    assert saturated.astype(np.float32).tolist() == [448, -448]


def test_promotion_vectors(stub):
    for case in vectors("promotion"):
        request = pb.PromoteShapesRequest(
            dtypes=[f"DTYPE_{name.upper()}" for name in case["dtypes"]],
            rules=f"PROMOTION_RULES_{case['rules'].upper()}",
        )
        if case.get("error"):
            with stock.refused("INVALID_ARGUMENT", "no common type"):
                stub.PromoteShapes(request)
        else:
            assert stock.DTYPES[stub.PromoteShapes(request).dtype].name == case["expect"], case


def infer(stub, case):
    name = "FORMAT_" + case.get("format", case.get("origin_format", "ND"))
    response = stub.InferFormat(
        pb.InferFormatRequest(
            query=f"FORMAT_QUERY_{case['query'].upper()}",
            shape=case.get("shape", case.get("view_shape", case.get("new_shape"))),
            dtype=f"DTYPE_UINT{8 * case.get('item_size', 1)}",
            # The contract has no value for a format that torch_npu does not support.
            format=name if name in dict(format_pb2.Format.items()) else 99,
            base_shape=case.get("base_shape"),
            has_data=case.get("has_data"),
        )
    )
    answers = {}
    for field, value in response.ListFields():
        if field.enum_type:
            value = format_pb2.Format.Name(value).removeprefix("FORMAT_")
        answers[field.name] = list(value.extents) if field.message_type else value
    return answers if len(answers) > 1 else answers.popitem()[1]


def test_format_inference_vectors(stub):
    for case in vectors("format_inference"):
        if case.get("error") or case.get("drops_axes"):
            with stock.refused("INVALID_ARGUMENT"):
                pytest.fail(f"{case} gave {infer(stub, case)}")
        else:
            assert infer(stub, case) == case["expect"], case


@pytest.mark.parametrize(
    ("shape", "requested", "expected"),
    [
        ([2, 35, 7, 7], "NC1HWC0", ("NCHW", "NC1HWC0", [2, 3, 7, 7, 16])),
        ([2, 3, 4, 5], "UNSPECIFIED", ("NCHW", "NCHW", [2, 3, 4, 5])),
        ([40], "FRACTAL_NZ", ("ND", "ND", [40])),
        ([], "NHWC", ("ND", "ND", [])),
        ([2, 3, 4], "NHWC", None),
        ([2, 3, 4, 5], "NDC1HWC0", None),
        ([2, 3, 4, 5], "NC4HW4", None),
    ],
)
def test_a_new_tensor_s_formats(stub, shape, requested, expected):
    case = {"query": "unspecified", "shape": shape, "format": requested}
    if expected:
        assert tuple(infer(stub, case).values()) == expected
    else:
        with stock.refused("INVALID_ARGUMENT", requested):
            infer(stub, case)


def test_layout_vectors_there_and_back(stub):
    for case in vectors("layout_conversion"):
        positions = np.arange(math.prod(case["shape"]), dtype=np.uint64)
        x = ((positions * 2654435761 % 2**32) >> 8).astype(case["dtype"])
        x = np.maximum(x, 1).reshape(case["shape"])
        name = f"FORMAT_{case['format']}"
        packed = stock.to_array(stock.upload(stub, x, {"to_format": {"format": name}}))
        assert list(packed.shape) == case["storage_shape"], case
        assert hashlib.sha256(packed.tobytes()).hexdigest() == case["expect_sha256"], case
        back = {"from_format": {"format": name, "shape": case["shape"]}}
        stock.assert_same(stock.to_array(stock.upload(stub, packed, back)), x)


@pytest.mark.parametrize("block", [2, 4, 16, 32])
def test_the_fractal_nz_family_takes_its_block_from_its_name(stub, block):
    x = counting(2, 17, 35)
    packed = apply(stub, x, {"to_format": {"format": f"FORMAT_FRACTAL_NZ_C0_{block}"}})
    stock.assert_same(packed, oracle.to_format(x, "FRACTAL_NZ", block))


def from_onnx(node, x, arguments):
    attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
    first, *rest = [argument.tolist() for argument in arguments] or [None]
    if node.op_type == "Slice":
        rows = zip(first, *rest, strict=True)
        ranges = [dict(zip(["begin", "end", "axis", "step"], row, strict=False)) for row in rows]
        return {"slice": {"bounds": {"ranges": ranges}}}
    if node.op_type == "ReverseSequence":
        axes = {"batch_axis": attributes["batch_axis"], "seq_axis": attributes["time_axis"]}
        return {"reverse_sequence": {"lengths": first, **axes}}
    if node.op_type == "Pad":
        widths = [{"before": first[i], "after": first[x.ndim + i]} for i in range(x.ndim)]
        fields = {"widths": widths, "mode": f"PAD_MODE_{attributes['mode'].decode().upper()}"}
        return {"pad": {**fields, "constant": {"float_value": rest[0]} if rest else None}}
    if node.op_type == "Expand":  # it broadcasts both ways
        return {"broadcast": {"shape": np.broadcast_shapes(x.shape, tuple(first))}}
    return {
        "Transpose": {"transpose": {"axes": attributes.get("perm")}},
        "Reshape": {"reshape": {"shape": first}},
        "Squeeze": {"squeeze": {"axes": first}},
        "Unsqueeze": {"expand_dims": {"axes": attributes.get("axes", first)}},
    }[node.op_type]


@pytest.mark.parametrize(
    "pattern",
    ["slice*", "reversesequence*", "transpose*", "*_pad", "expand*", "reshape*", "*squeeze*"],
)
def test_onnx_s_own_cases(stub, pattern):
    def load(path):
        return numpy_helper.to_array(onnx.load_tensor(str(path)))

    checked = 0
    for folder in ONNX_CASES.glob(f"test_{pattern}"):
        node = onnx.load(folder / "model.onnx").graph.node[0]
        # In these, ONNX reads an extent of 0 as "keep", which NumPy does not.
        if "reshape_zero" in folder.name or (pattern == "*_pad" and node.op_type != "Pad"):
            continue
        x, *arguments = map(load, sorted(folder.glob("test_data_set_0/input_*.pb")))
        actual = apply(stub, x, from_onnx(node, x, arguments))
        stock.assert_same(actual, load(folder / "test_data_set_0/output_0.pb"))
        checked += 1
    assert checked >= 2


def test_movements_at_rank_32(stub):
    rng = random.Random(0)
    x = chains.random_array(rng, np.dtype("int16"), rng.sample([1] * 22 + [2] * 10, 32))
    for maker in [chains.reverse, chains.reverse_sequence, chains.transpose, chains.pad]:
        operations, expected = [], x
        while len(operations) < 3:
            if made := maker(rng, expected):
                operations.append(made[0])
                expected = made[1]
        stock.assert_same(apply(stub, x, *operations), expected)
