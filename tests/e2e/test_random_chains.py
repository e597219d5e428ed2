"""Seeded random requests against NumPy and SciPy. RESTRIDE_CHAINS sets how many chains to try."""

import os
import random

import h5py
import numpy as np
import pytest
import xarray

from restride.v1 import service_pb2 as pb
from tests.support import chains, computations, oracle, simd_targets, stock

CHAINS = int(os.environ.get("RESTRIDE_CHAINS", 3000))
COMPUTING = {"cast", "normalize", "clip", "rescale", "reduce", "unary", "binary", "warp", "blur"}
COMPUTING |= {"add_noise", "unpack"}


def save_somehow(rng, x, directory, name="chain"):
    """Writes x in one of the ways that files come, and returns the FileSource."""
    if oracle.is_small_float(x.dtype) or rng.random() < 0.25:
        offset = rng.randint(0, 9)
        (directory / f"{name}.bin").write_bytes(bytes(offset) + x.tobytes())
        raw = {"shape": x.shape, "offset": offset}
        return {"path": f"{name}.bin", "dtype": stock.NUMBERS[x.dtype], "raw": raw}
    if rng.random() < 0.3:
        x = x.byteswap().view(x.dtype.newbyteorder(">"))
    kind = rng.random()
    if kind < 0.3 and x.size > 1 and x.ndim <= 8 and x.dtype.kind != "c":
        with h5py.File(directory / f"{name}.h5", "w") as file:
            chunks = tuple(rng.randint((extent + 3) // 4, extent) for extent in x.shape)
            file.create_dataset("x", data=x, chunks=chunks)
        return {"path": f"{name}.h5"}
    if kind < 0.5:
        np.savez_compressed(directory / f"{name}.npz", np.array(x, order=rng.choice("CCF")))
        return {"path": f"{name}.npz"}
    np.save(directory / f"{name}.npy", np.array(x, order=rng.choice("CCF")))
    return {"path": f"{name}.npy"}


def comparison_for(operations):
    computes = any(op.keys() & COMPUTING for op in operations)
    return oracle.without_nan_payloads if computes else np.asarray


def check_batch(seed, makers, stub, directory):
    rng = random.Random(seed)
    x = chains.random_array(rng)
    if rng.random() < 0.5:
        arrays, parts, values = chains.random_batch(rng, x, makers.everything)
    else:
        arrays, parts, values = makers.random_expression(rng, x)
    results = rng.choices(list(values), k=rng.randint(2, 3)) if rng.random() < 0.3 else []
    expected = [values[part] for part in results or [len(parts) - 1]]
    comparable = comparison_for([op for part in parts for op in part.get("operations", [])])
    files = [save_somehow(rng, x, directory, f"part{i}") for i, x in enumerate(arrays)]
    mixed = [
        rng.choice([stock.inline(x), {"file": file}, *[{"upload": stock.spec(x)}] * 4])
        for x, file in zip(arrays, files, strict=True)
    ]
    data = b"".join(x.tobytes() for x, s in zip(arrays, mixed, strict=True) if "upload" in s)
    batch = {"sources": mixed, "parts": parts, "results": results}
    chunk = rng.randint(len(data) // 4 + 1, len(data) + 1)
    calls = [
        lambda **fields: stock.transform_batch(stub, arrays, parts, results, **fields),
        lambda **fields: stock.transform_batch(stub, files, parts, results, **fields),
        lambda **fields: stock.batch_upload(
            stub, batch, data, chunk, overlap=rng.random() < 0.5, **fields
        ),
    ]
    try:
        for call in calls:
            actual = stock.to_arrays(call())
            for one, wanted in zip(actual, expected, strict=True):
                assert (one.dtype, one.shape) == (wanted.dtype, wanted.shape)
                stock.assert_same(comparable(one), comparable(wanted))
            whole = b"".join(one.tobytes() for one in actual)
            begin, end = sorted(rng.randint(0, len(whole)) for _ in range(2))
            _, part = stock.collect(call(range={"offset": begin, "length": end - begin}))
            assert part == whole[begin:end]
    except Exception as error:
        shapes = [x.shape for x in arrays]
        raise AssertionError(f"{[x.dtype for x in arrays]} {shapes} {parts}") from error


def check_chain(seed, makers, stub, directory):
    rng = random.Random(seed)
    x = chains.random_array(rng)
    operations, expected = chains.random_chain(rng, x, rng.randint(1, 8), makers.everything)
    file = save_somehow(rng, x, directory)
    chunk = rng.randint(x.nbytes // 4 + 1, x.nbytes + 1)
    calls = [
        lambda **fields: stock.transform(stub, x, *operations, **fields),
        lambda **fields: stock.transform(stub, file, *operations, **fields),
        lambda **fields: stock.upload(
            stub, x, *operations, chunk=chunk, overlap=rng.random() < 0.5, **fields
        ),
    ]
    comparable = comparison_for(operations)
    try:
        for call in calls:
            actual = stock.to_array(call())
            assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
            stock.assert_same(comparable(actual), comparable(expected))
            begin, end = sorted(rng.randint(0, expected.nbytes) for _ in range(2))
            header, part = stock.collect(call(range={"offset": begin, "length": end - begin}))
            assert tuple(header.shape) == expected.shape
            assert part == actual.tobytes()[begin:end]
    except Exception as error:
        raise AssertionError(f"{x.dtype}{x.shape} {operations}") from error


def check_seed(seed, makers, stub, directory):
    try:
        (check_batch if seed % 3 == 2 else check_chain)(seed, makers, stub, directory)
    except Exception as error:
        raise AssertionError(f"seed {seed} on {simd_targets.instruction_set(stub)}") from error


def test_chains_agree_with_numpy_whole_and_in_ranges_from_every_source(stub, data_root):
    makers = computations.Makers(stub)
    for seed in range(CHAINS // 2):
        check_seed(seed, makers, stub, data_root)


def test_chains_agree_with_numpy_on_every_simd_target_and_have_the_same_bits(tmp_path):
    with simd_targets.stubs_by_target(tmp_path, "--data-root", tmp_path) as stubs:
        best, *others = stubs.values()
        assert others
        makers = computations.Makers(best)
        makers.everything += makers.computing * 2
        for seed in range(CHAINS // 4):
            check_seed(CHAINS + seed, makers, others[seed // 3 % len(others)], tmp_path)


def random_packing(rng, x):
    real = rng.choice([np.float32, np.float64])
    attributes = {
        "scale_factor": real(rng.choice([0.25, rng.uniform(-1, 1)])),
        "add_offset": real(rng.uniform(-300, 300)),
    }
    if rng.random() < 0.2:
        attributes = {}
    attributes[rng.choice(["_FillValue", "missing_value"])] = rng.choice(x.reshape(-1))
    if x.dtype.kind == "i" and "_FillValue" in attributes and rng.random() < 0.3:
        attributes["_Unsigned"] = "true"
    return attributes


def test_chains_on_packed_variables_agree_with_xarray(stub, data_root):
    makers = computations.Makers(stub)
    movements = [*chains.SLICES, chains.reverse, chains.transpose, chains.reshape, chains.take]
    for seed in range(CHAINS // 30):
        rng = random.Random(seed)
        shape = [rng.randint(1, 30) for _ in range(rng.randint(1, 3))]
        x = chains.random_array(rng, np.dtype(rng.choice(["i1", "u1", "i2", "u2"])), shape)
        attributes = random_packing(rng, x)
        with h5py.File(data_root / "packed.h5", "w") as file:
            chunks = tuple(rng.randint((extent + 3) // 4, extent) for extent in shape)
            file.create_dataset("x", data=x, chunks=chunks).attrs.update(attributes)
        packed = xarray.Dataset({"x": (list("abc"[: x.ndim]), x, attributes)})
        values = xarray.decode_cf(packed).x.values.astype(np.float32)
        before, values = chains.random_chain(rng, values, rng.randint(0, 2), movements)
        after, expected = chains.random_chain(rng, values, rng.randint(0, 3), makers.everything)
        operations = [*before, {"unpack": {}}, *after]
        try:
            actual = stock.to_array(stock.transform(stub, {"path": "packed.h5"}, *operations))
            assert actual.shape == expected.shape
            stock.assert_same(*map(oracle.without_nan_payloads, (actual, expected)))
        except Exception as error:
            raise AssertionError(
                f"seed {seed}: {x.dtype}{shape} {attributes} {operations}"
            ) from error


@pytest.mark.parametrize("dtype", stock.DTYPES.values(), ids=str)
def test_the_single_operation_rpcs_agree_with_numpy(stub, dtype):
    rng = random.Random(dtype.name)
    methods = {
        "slice": (stub.Slice, pb.SliceRequest),
        "reverse": (stub.Reverse, pb.ReverseRequest),
        "reverse_sequence": (stub.ReverseSequence, pb.ReverseSequenceRequest),
    }
    makers = [*chains.SLICES, chains.reverse, chains.reverse_sequence]
    for _ in range(120):
        x = chains.random_array(rng, dtype)
        [operation], expected = chains.random_chain(rng, x, 1, makers)
        method, request = methods[next(iter(operation))]
        stock.assert_same(
            stock.to_array(method(request(source=stock.inline(x), **operation))), expected
        )


def test_most_chains_of_movements_take_one_pass(stub):
    rng = random.Random(0)
    stages = []
    while len(stages) < 2000:
        x = chains.random_array(rng)
        operations, result = chains.random_chain(rng, x, rng.randint(2, 6), chains.MOVEMENTS)
        if result.size > 0:  # an empty one would flatter the figure
            request = pb.ExplainRequest(spec=stock.spec(x), operations=operations)
            stages.append(stub.Explain(request).stage_count)
    print(f"fused: {stages.count(1) / len(stages):.1%}")
    assert stages.count(1) >= 0.8 * len(stages)
    assert max(stages) > 1


def test_overlapped_uploads_of_many_slabs_agree_with_numpy(stub, monkeypatch):
    monkeypatch.setattr(chains, "MAX_ELEMENTS", 3_000_000)
    makers = [
        chains.slice_by_index,
        chains.slice_by_size,
        chains.reverse,
        chains.pad,
        chains.swap_axes,
        chains.take,
        chains.reverse_where,
    ]
    for seed in range(40):
        rng = random.Random(seed)
        x = chains.random_array(rng, np.dtype("int32"), [rng.randint(300, 700), 37, 29])
        operations, expected = chains.random_chain(rng, x, rng.randint(1, 2), makers)
        chunk = rng.randint(10_000, 2_000_000)
        stock.assert_same(
            stock.to_array(stock.upload(stub, x, *operations, chunk=chunk, overlap=True)), expected
        )
