"""Seeded random requests against NumPy. RESTRIDE_CHAINS sets how many chains to try."""

import os
import random

import h5py
import numpy as np
import pytest

from restride.v1 import service_pb2 as pb
from tests.support import chains, oracle, stock

CHAINS = int(os.environ.get("RESTRIDE_CHAINS", 3000))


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
    if kind < 0.2 and x.size > 1 and x.ndim <= 8 and x.dtype.kind != "c":
        with h5py.File(directory / f"{name}.h5", "w") as file:
            chunks = tuple(rng.randint((extent + 3) // 4, extent) for extent in x.shape)
            file.create_dataset("x", data=x, chunks=chunks)
        return {"path": f"{name}.h5"}
    if kind < 0.4:
        np.savez_compressed(directory / f"{name}.npz", np.array(x, order=rng.choice("CCF")))
        return {"path": f"{name}.npz"}
    np.save(directory / f"{name}.npy", np.array(x, order=rng.choice("CCF")))
    return {"path": f"{name}.npy"}


def comparison_for(operations):
    computes = any(op.keys() & {"cast", "normalize", "clip", "rescale"} for op in operations)
    return oracle.without_nan_payloads if computes else np.asarray


def check_batch(seed, stub, directory):
    rng = random.Random(seed)
    arrays, parts, values = chains.random_batch(rng, chains.random_array(rng), chains.EVERYTHING)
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
        raise AssertionError(f"seed {seed}: {arrays[0].dtype} {shapes} {parts}") from error


def check_chain(seed, stub, directory):
    rng = random.Random(seed)
    x = chains.random_array(rng)
    operations, expected = chains.random_chain(rng, x, rng.randint(1, 8), chains.EVERYTHING)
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
        raise AssertionError(f"seed {seed}: {x.dtype}{x.shape} {operations}") from error


def test_chains_agree_with_numpy_whole_and_in_ranges_from_every_source(stub, data_root):
    for seed in range(CHAINS):
        (check_batch if seed % 3 == 2 else check_chain)(seed, stub, data_root)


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
