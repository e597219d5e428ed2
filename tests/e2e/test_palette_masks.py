"""A resize must not make up classes between a palette's indices."""

import numpy as np
import pytest
from PIL import Image

from restride.v1 import service_pb2 as pb
from tests.support import pictures, stock

CLASSES = np.random.default_rng(0).choice(np.uint8([0, 7, 90, 255]), (48, 64, 1))
MASK = pictures.mask(CLASSES[..., 0])
UNCHANGED = {"mode": "PICTURE_MODE_UNCHANGED"}
FILE = {"path": "mask.png", "picture": UNCHANGED}
SIZE = [20, 30]
RESIZE = {"resize": {"size": SIZE}}
LINEAR = {"resize": {"size": SIZE, "method": "RESIZE_METHOD_LINEAR"}}
CUBIC = {"resize": {"size": SIZE, "method": "RESIZE_METHOD_CUBIC"}}
TO_FLOAT = {"cast": {"dtype": "DTYPE_FLOAT32"}}


@pytest.fixture(autouse=True)
def mask_file(data_root):
    (data_root / "mask.png").write_bytes(MASK)


def result(stub, source, *operations):
    return stock.to_array(stock.transform(stub, source, *operations))


@pytest.mark.parametrize("way", ["file", "inline", "uploaded"])
def test_nearest_is_the_default_and_the_only_method(stub, way):
    def call(operation):
        source = {
            "file": {"file": FILE},
            "inline": {"picture": {"data": MASK, "options": UNCHANGED}},
            "uploaded": {"picture": {"upload_bytes": len(MASK), "options": UNCHANGED}},
        }[way]
        batch = {"sources": [source], "parts": [{"source": 0, "operations": [operation]}]}
        if way == "uploaded":
            return stock.to_arrays(stock.batch_upload(stub, batch, MASK))[0]
        return stock.to_arrays(stub.TransformBatch(pb.TransformBatchRequest(batch=batch)))[0]

    stock.assert_same(call(RESIZE), pictures.nearest(CLASSES, SIZE))
    stock.assert_same(call({"resize": {"shorter": 15}}), pictures.nearest(CLASSES, [15, 20]))
    for operation in [LINEAR, CUBIC]:
        with stock.refused("INVALID_ARGUMENT", "resize", "palette", "nearest"):
            call(operation)


KEEPING = {
    "crop": {"slice": {"expression": "3:40, 5:"}},
    "centre": {"center_crop": {"size": [50, 50]}},
    "flip": {"reverse": {"axes": [1]}},
    "swap": {"swap_axes": {"second": 1}},
    "pad": {"pad": {"widths": [{"before": 3}, {"after": 4}, {}], "mode": "PAD_MODE_CONSTANT"}},
    "gather": {"gather": {"arrays": [{"indices": [5, 1, 1, 40, 9]}]}},
    "resize": {"resize": {"size": [70, 70], "method": "RESIZE_METHOD_NEAREST"}},
    "clip": {"clip": {"max": {"int_value": 90}}},
    "cast": {"cast": {"dtype": "DTYPE_INT16"}},
}


@pytest.mark.parametrize("name", KEEPING)
def test_indices_stay_indices(stub, name):
    expected = pictures.nearest(result(stub, CLASSES, KEEPING[name]), SIZE)
    stock.assert_same(result(stub, FILE, KEEPING[name], RESIZE), expected)
    with stock.refused("INVALID_ARGUMENT", "operations[1], resize", "palette"):
        result(stub, FILE, KEEPING[name], LINEAR)


def test_floats_are_blended_only_on_request(stub):
    floats = CLASSES.astype(np.float32)
    stock.assert_same(result(stub, FILE, TO_FLOAT, RESIZE), pictures.nearest(floats, SIZE))
    stock.assert_same(result(stub, FILE, TO_FLOAT, LINEAR), result(stub, floats, LINEAR))


@pytest.mark.parametrize(
    "change",
    [
        [TO_FLOAT, {"rescale": {"scale": 0.5}}],
        [TO_FLOAT, {"normalize": {"mean": [1], "stddev": [2]}}],
        [{"cast": {"dtype": "DTYPE_BOOL"}}, TO_FLOAT],
        [TO_FLOAT, {"resize": {"size": [9, 9], "method": "RESIZE_METHOD_CUBIC"}}],
    ],
)
def test_changed_values_are_no_indices(stub, change):
    stock.assert_same(result(stub, FILE, *change, RESIZE), result(stub, CLASSES, *change, LINEAR))


def test_a_palette_s_colours_are_blended(stub):
    expected = Image.fromarray(pictures.expected(MASK)).resize(SIZE[::-1], Image.BILINEAR)
    stock.assert_same(result(stub, {"path": "mask.png"}, RESIZE), np.asarray(expected))


@pytest.mark.parametrize("join", [np.stack, np.concatenate])
@pytest.mark.parametrize("other", [FILE, CLASSES], ids=["mask", "array"])
def test_a_join_holds_indices_if_any_part_does(stub, join, other):
    def call(**fields):
        resize = {"resize": {"size": SIZE, "axes": [-3, -2], **fields}}
        parts = [{"source": 0}, {"source": 1}, {join.__name__: {"parts": [0, 1]}}]
        parts.append({"part": 2, "operations": [resize]})
        return stock.to_arrays(stock.transform_batch(stub, [other, FILE], parts))[0]

    stock.assert_same(call(), pictures.nearest(join([CLASSES] * 2), SIZE, [-3, -2]))
    with stock.refused("INVALID_ARGUMENT", "parts[3]", "palette"):
        call(method="RESIZE_METHOD_LINEAR")


@pytest.mark.parametrize("sources", [[FILE, np.uint8([1])], [np.uint8([1]), FILE]])
def test_a_product_holds_indices_if_either_side_does(stub, sources):
    def call(resize):
        multiply = {"binary": {"function": "BINARY_FUNCTION_MULTIPLY", "part": 0}}
        parts = [{"source": 0}, {"source": 1, "operations": [multiply, resize]}]
        return stock.to_arrays(stock.transform_batch(stub, sources, parts))[0]

    stock.assert_same(call(RESIZE), pictures.nearest(CLASSES, SIZE))
    with stock.refused("INVALID_ARGUMENT", "parts[1]", "palette"):
        call(LINEAR)


def test_arithmetic_that_gives_floats_is_like_a_cast(stub):
    halve = {"binary": {"function": "BINARY_FUNCTION_MULTIPLY", "number": {"float_value": 0.5}}}
    stock.assert_same(result(stub, FILE, halve, LINEAR), result(stub, CLASSES * 0.5, LINEAR))


def test_a_chain_that_is_cut_in_two_still_uses_nearest(stub):
    # Only nearest takes int64, and the repeats make the planner compile each half by itself.
    to_int64, repeat = {"cast": {"dtype": "DTYPE_INT64"}}, {"broadcast": {"shape": [999, *SIZE, 1]}}
    expected = pictures.nearest(CLASSES, SIZE).astype(np.int64)
    stock.assert_same(result(stub, FILE, to_int64, RESIZE, repeat), np.stack([expected] * 999))


def test_the_command_line(run_each_way, shared_folder):
    (shared_folder / "mask.png").write_bytes(MASK)
    line = "transform @mask.png --mode unchanged --reverse 1 -o out.npy --resize 20,30"
    run_each_way(line)
    stock.assert_same(np.load("out.npy"), pictures.nearest(CLASSES[:, ::-1], SIZE))
    assert "palette" in run_each_way(f"{line}:linear", status=1).stderr
