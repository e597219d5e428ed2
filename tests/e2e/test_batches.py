"""Batches through stock stubs: what they refuse, and what they hold while they run."""

import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.processes import MIB, Server

X = np.arange(24, dtype=np.int16).reshape(4, 6)
WHOLE = {"source": 0}


def on_x(**operation):
    return [{"source": 0, "operations": [operation]}]


def gather(*arrays):
    return on_x(gather={"arrays": arrays})


@pytest.fixture(scope="session")
def paths(data_root):
    (data_root / "many").mkdir()
    for i in range(1000):
        np.save(data_root / f"many/{i}.npy", X + i)
    return [{"path": f"many/{i}.npy"} for i in range(1000)]


def stack_of_all(count):
    return [*({"source": i} for i in range(count)), {"stack": {"parts": range(count)}}]


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        (gather({"indices": [0, 3, 4]}), ["parts[0]", "many/0.npy", "indices[2] is 4", "-4 to 3"]),
        (gather({"axis": 1, "indices": [-7]}), ["is -7", "axis 1"]),
        (gather({"mask": {"flags": [True] * 5}}), ["parts[0]", "many/0.npy", "[5]", "needs [4]"]),
        (gather({"mask": {}}), ["[0]", "needs [4]"]),
        (gather({"indices": [0], "mask": {"flags": [True]}}), ["not both"]),
        (gather({"indices": [0], "shape": {"extents": [2]}}), ["1 items", "needs 2"]),
        (gather({"indices": [0, 1]}, {"axis": 1, "indices": [0, 1, 2]}), ["do not broadcast"]),
        (gather({"indices": [0]}, {"axis": -2, "indices": [0]}), ["twice"]),
        (gather(), ["arrays has 0 items"]),
        (on_x(windows={"begins": [0, 3], "size": [2]}), ["box 1 begins at 3", "fill"]),
        (on_x(windows={"begins": [-1], "size": [2]}), ["box 0 begins at -1"]),
        (on_x(windows={"begins": [0, 0, 0], "size": [1, 1]}), ["begins has 3 items"]),
        (on_x(windows={"begins": [0], "size": [-1]}), ["size", "-1"]),
        (on_x(windows={"size": [1], "fill": {"float_value": 0.5}}), ["fill", "0.5"]),
        (on_x(reverse_where={"axes": [1], "where": [True]}), ["1 flags", "needs 4"]),
        (on_x(reverse_where={"axes": [0], "where": [True] * 4}), ["may not hold axis 0"]),
        (on_x(clip={"max": {"int_value": 40000}}), ["clip", "max", "40000", "int16"]),
        (on_x(rescale={"scale": 2}), ["rescale", "cast it"]),
        (
            [WHOLE, {"source": 1, "operations": [{"transpose": {}}]}, {"stack": {"parts": [0, 1]}}],
            ["parts[2]", "parts[1]", "many/1.npy", "int16[6, 4]", "int16[4, 6]"],
        ),
        (
            [*on_x(cast={"dtype": "DTYPE_INT8"}), WHOLE, {"concatenate": {"parts": [0, 1]}}],
            ["int8", "one dtype"],
        ),
        (
            [WHOLE, *on_x(slice={"expression": "0"}), {"concatenate": {"parts": [0, 1]}}],
            ["int16[6]", "only on axis 0"],
        ),
        ([WHOLE, {"stack": {"parts": [0], "axis": 3}}], ["axis 3"]),
        ([WHOLE, {"stack": {}}], ["at least one"]),
        ([WHOLE, {"part": 1}], ["parts[1]", "earlier"]),
        ([{"source": 2}], ["source is 2", "2 sources"]),
        ([{}], ["parts[0]", "empty"]),
        ([], ["parts is empty"]),
    ],
)
def test_a_bad_batch_is_refused_by_part_path_and_value(stub, paths, parts, words):
    with stock.refused("INVALID_ARGUMENT", *words, reason="INVALID_REQUEST"):
        list(stock.transform_batch(stub, paths[:2], parts))


def test_a_file_missing_among_a_thousand_is_named(stub, paths):
    sources = [*paths[:700], {"path": "many/gone.npy"}, *paths[700:]]
    with stock.refused("NOT_FOUND", "sources[700]", "many/gone.npy"):
        list(stock.transform_batch(stub, sources, stack_of_all(len(sources))))


def test_limits(stub):
    one = np.zeros(1, np.uint8)
    cube = {"broadcast": {"shape": [2, 2]}}
    crossing = [
        {"axis": axis, "indices": [0] * 9000, "shape": {"extents": shape}}
        for axis, shape in enumerate([[3000, 3, 1], [1, 3, 3000]])
    ]
    for sources, parts, results, words in [
        ([one] * 32769, [WHOLE], [], "32769 sources"),
        ([one], [WHOLE] * 131073, [], "131073 parts"),
        ([one], [WHOLE], [0] * 32769, "32769 results"),
        ([one], [WHOLE, *({"part": i} for i in range(32))], [], "32 deep"),
        (
            [one],
            [{**WHOLE, "operations": [cube, {"gather": {"arrays": crossing}}]}],
            [],
            "27000000",
        ),
    ]:
        with stock.refused("RESOURCE_EXHAUSTED", words, reason="LIMIT_EXCEEDED"):
            list(stock.transform_batch(stub, sources, parts, results))


def test_the_most_sources_and_results_fit_a_stock_channel(stub, paths):
    count = 32768
    sources = [paths[i % 1000] for i in range(count)]
    arrays = stock.to_arrays(
        stock.transform_batch(stub, sources, [{"source": i} for i in range(count)], range(count))
    )
    assert np.array_equal(arrays, X + (np.arange(count) % 1000)[:, None, None])


def test_a_million_indices(stub):
    table = np.arange(5000, dtype=np.int32)
    indices = np.random.default_rng(0).integers(-5000, 5000, 1_000_000)
    take = {"gather": {"arrays": [{"indices": indices.tolist()}]}}
    stock.assert_same(stock.to_array(stock.transform(stub, table, take)), table[indices])


@pytest.mark.parametrize("dtype", ["uint8", "float32", "complex128"])
@pytest.mark.parametrize("columns", [1, 3, 8, 32, 33, 129])
@pytest.mark.parametrize("step", [1, -1, 3])
@pytest.mark.parametrize("stored_axes", [(0, 1, 2), (0, 2, 1)], ids=["rows", "columns"])
def test_small_items_are_gathered_in_any_layout(stub, data_root, dtype, columns, step, stored_axes):
    rng = np.random.default_rng(columns)
    x = rng.integers(0, 256, (3, 200, columns)).astype(dtype)
    stored = np.ascontiguousarray(x.transpose(stored_axes))
    path = f"items-{dtype}-{columns}-{step}-{stored_axes[1]}.npy"
    np.save(data_root / path, stored)
    for count in (5, 1500):
        indices = rng.integers(-200, 200, count)
        operations = [
            {"transpose": {"axes": stored_axes}},
            {"slice": {"expression": f"..., ::{step}"}},
            {"gather": {"arrays": [{"axis": 1, "indices": indices.tolist()}]}},
        ]
        for source in (stored, {"path": path}):
            result = stock.to_array(stock.transform(stub, source, *operations))
            stock.assert_same(result, x[:, indices, ::step])


def test_an_empty_mask_covers_its_axes(stub):
    x = np.zeros((3, 0, 5), np.uint8)
    mask = {"gather": {"arrays": [{"mask": {}, "shape": {"extents": [3, 0]}}]}}
    stock.assert_same(stock.to_array(stock.transform(stub, x, mask)), x[np.zeros((3, 0), bool)])


@pytest.mark.parametrize("scale", [1, 300], ids=["short rows", "rows of several tasks"])
def test_a_thousand_parts_of_unequal_widths_join_side_by_side(stub, scale):
    rng = np.random.default_rng(0)
    arrays = [rng.integers(0, 256, (5, width * scale), np.uint8) for width in range(8)]
    order = rng.integers(0, 8, 1000).tolist()
    parts = [*({"source": i} for i in range(8)), {"concatenate": {"parts": order, "axis": 1}}]
    expected = np.concatenate([arrays[i] for i in order], axis=1)
    for expression, index in [
        ("...", np.s_[...]),
        ("::-2, 3:", np.s_[::-2, 3:]),
        (":0", np.s_[:0]),
    ]:
        parts[-1]["operations"] = [{"slice": {"expression": expression}}]
        [actual] = stock.to_arrays(stock.transform_batch(stub, arrays, parts))
        stock.assert_same(actual, expected[index])


def test_crops_with_flips_and_what_follows_take_one_pass(stub):
    chain = [
        {"windows": {"begins": [7, 1, 2, 3, 0, 9], "size": [1, 112, 112]}},
        {"squeeze": {"axes": [1]}},
        {"reverse_where": {"axes": [2], "where": [True, False]}},
        {"transpose": {"axes": [0, 3, 1, 2]}},
        {"cast": {"dtype": "DTYPE_FLOAT32"}},
        {"normalize": {"mean": [1, 2, 3], "stddev": [2], "axis": 1}},
    ]
    spec = {"dtype": "DTYPE_UINT8", "shape": [20, 128, 128, 3]}
    assert stub.Explain(pb.ExplainRequest(spec=spec, operations=chain)).stage_count == 1


PAD = {"pad": {"widths": [{"before": 1, "after": 1}] * 5, "mode": "PAD_MODE_REFLECT"}}
HALVED = on_x(slice={"expression": ":, ::2"})


@pytest.mark.parametrize(
    "parts",
    [on_x(**PAD) * 5000, [WHOLE, *HALVED, {"concatenate": {"parts": [0, 1] * 150_000, "axis": 1}}]],
    ids=["many pads", "a long join"],
)
def test_a_small_request_cannot_plan_its_way_past_the_budget(parts):
    with Server("--memory-budget", "64MiB") as server:
        with stock.refused("RESOURCE_EXHAUSTED", "--memory-budget"):
            list(stock.transform_batch(stock.connect(server.address), [np.ones([3] * 5)], parts))
        assert server.peak_resident_bytes() < 128 * MIB


def test_an_upload_is_a_source_only_where_its_data_can_follow(stub):
    batch = {"sources": [{"upload": stock.spec(X)}] * 2, "parts": stack_of_all(2)}
    with stock.refused("INVALID_ARGUMENT", "sources[0]", "TransformBatchUpload"):
        list(stub.TransformBatch(pb.TransformBatchRequest(batch=batch)))
    with stock.refused("INVALID_ARGUMENT", "95 bytes", "needs 96", reason="SIZE_MISMATCH"):
        list(stock.batch_upload(stub, batch, bytes(95)))
    assert stub.Explain(pb.ExplainRequest(batch=batch)).batch.results[0].shape == [2, 4, 6]


def test_uploads_end_to_end_pass_through_a_budget_smaller_than_any():
    parts = [np.random.default_rng(i).integers(0, 256, (10, MIB + i), np.uint8) for i in range(3)]
    crop = [{"slice": {"expression": ":, 5:1000000"}}]
    batch = {
        "sources": [{"upload": stock.spec(x)} for x in parts],
        "parts": [
            *({"source": i, "operations": crop} for i in range(3)),
            {"concatenate": {"parts": [0, 1, 2]}, "operations": [{"reverse": {"axes": [1]}}]},
        ],
    }
    data = b"".join(x.tobytes() for x in parts)
    with Server("--memory-budget", "9MiB", "--threads", 1) as server:
        replies = stock.batch_upload(stock.connect(server.address), batch, data, overlap=True)
        expected = np.concatenate([x[:, 5:1000000] for x in parts])[:, ::-1]
        stock.assert_same(stock.to_arrays(replies)[0], expected)


def test_any_file_that_changes_fails_the_whole_call_which_holds_few_descriptors(
    server, stub, data_root, paths
):
    descriptors = Path(f"/proc/{server.process.pid}/fd")
    before = len(os.listdir(descriptors))
    shutil.copy(data_root / "many/0.npy", data_root / "many/changing.npy")
    sources = [{"path": "many/changing.npy"}, *paths]
    parts = stack_of_all(len(sources))
    parts[-1]["operations"] = [{"broadcast": {"shape": [2000, len(sources), 4, 6]}}]
    replies = stock.transform_batch(stub, sources, parts)
    versions = next(replies).header.source_versions
    assert len(os.listdir(descriptors)) < before + 40
    np.save(data_root / "many/changing.npy", X.T)
    with stock.refused("FAILED_PRECONDITION", "changing.npy", reason="SOURCE_CHANGED"):
        list(replies)
    pinned = [{**file, "version": v} for file, v in zip(sources, versions, strict=True)]
    with stock.refused("FAILED_PRECONDITION", "sources[0]", reason="SOURCE_CHANGED"):
        list(stock.transform_batch(stub, pinned, [{"source": 1}]))
    stock.assert_same(stock.to_arrays(stock.transform_batch(stub, pinned[1:], [WHOLE]))[0], X)
