"""Statistics, arithmetic and volumes through both clients, against NumPy."""

import asyncio
import io
import itertools
import operator
import pickle
import random

import h5py
import numpy as np
import pytest
from PIL import Image
from test_math_interface import needs_numpy_2
from translation import apply, apply_binary

import restride
from restride import transforms as T
from restride.data import Computed, Loader
from restride.v1.operations_pb2 import Operation
from tests.support import chains, oracle, stock
from tests.support.processes import Server
from tests.support.stock import assert_same

X = np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8)


@pytest.fixture
def file(client, data_root):
    with h5py.File(data_root / "math.h5", "w") as stored:
        stored.create_dataset("x", data=X, chunks=(2, 4, 3))
    return client.open("math.h5")


@needs_numpy_2
@pytest.mark.parametrize("seeds", [range(100), range(100, 200)], ids=str)
def test_random_expressions(client, server, seeds):
    pytest.importorskip("scipy")
    from tests.support import computations

    makers = computations.Makers(stock.connect(server.address))
    makers.everything += makers.computing * 3
    for seed in seeds:
        rng = random.Random(seed)
        arrays, parts, values = makers.random_expression(rng, chains.random_array(rng))
        tensors = []
        for part in parts:
            t = tensors[part["part"]] if "part" in part else client.tensor(arrays[part["source"]])
            for fields in part["operations"]:
                [kind] = fields
                op = getattr(Operation(**fields), kind)
                t = apply_binary(t, op, tensors) if kind == "binary" else apply(t, kind, op)
            tensors.append(t)
        fetched = [*client.fetch(tensors), pickle.loads(pickle.dumps(tensors[-1])).numpy()]
        for actual, expected in zip(
            fetched, [*values.values(), values[len(parts) - 1]], strict=True
        ):
            assert actual.shape == expected.shape, seed
            assert_same(*map(oracle.without_nan_payloads, (actual, expected)))


def test_numpy_still_fetches_and_gives_its_own_values(client):
    x = np.random.default_rng(0).random((300, 4), np.float32)
    functions = [np.sum, np.mean, np.var, np.std, np.min, np.max, np.nanmean, np.nanmax, np.ptp]
    functions += [np.sqrt, np.exp, np.abs, np.negative, np.average, lambda x: np.histogram(x)[0]]
    functions += [
        lambda x: np.sum(x, axis=0),
        lambda x: np.mean(x, 1, np.float64, keepdims=True),
        lambda x: np.std(x, ddof=1, where=np.arange(4) > 0),
        lambda x: np.max(x, 0, np.empty(4, np.float32), initial=0.999),
        lambda x: np.minimum(x, 0.5),
    ]
    # On NumPy 1.24, `x ** np.array(2.0)` and ours differ in the last bit.
    two = [np.array(2.0)] if np.lib.NumpyVersion(np.__version__) >= "2.0.0" else []
    for other, function in itertools.product(
        [x[0], *two, np.array(2.5), np.float32(3), np.float64(3), np.int64(3)],
        [operator.add, operator.sub, operator.mul, operator.truediv, operator.pow],
    ):
        functions += [
            lambda x, f=function, y=other: f(x, y),
            lambda x, f=function, y=other: f(y, x),
        ]
    for function in functions:
        actual, expected = function(client.tensor(x)), function(x)
        assert type(actual) is type(expected)
        assert_same(np.asarray(actual), np.asarray(expected))


def test_dask_and_xarray_still_give_arrays(file):
    da, xarray = pytest.importorskip("dask.array"), pytest.importorskip("xarray")
    for blocks in da.from_array(file, chunks=4), file.to_dask():
        for function in lambda x: x + 1, lambda x: x.mean(0), lambda x: abs(x / 2 - x.max()):
            result = function(blocks).compute()
            assert type(result) is np.ndarray
            assert_same(result, function(X))
    labelled = xarray.DataArray(file)
    assert type((labelled + 1).data) is np.ndarray
    assert_same(labelled.mean("dim_0").data, X.mean(0))
    assert_same((labelled * file).data, X * X)


def test_operands_of_every_kind(client, file):
    picture = io.BytesIO()
    Image.fromarray(X).save(picture, "PNG")
    mapped = client.map(T.Identity(), [file + file]).values[0]
    large = np.ones((10_000, *X.shape), np.uint8)  # too large to travel in the request
    joined = restride.concatenate([file[:2], X[2:]])
    total = client.tensor(large).max(0) + client.decode(picture.getvalue()) * joined
    assert_same((total - client.tensor(mapped)).numpy(), 1 + X * X - (X + X))
    assert_same(restride.maximum(X[::-1], file).numpy(), np.maximum(X[::-1], X))


def test_bools_are_numbers(client):
    flags = np.array([True, False])
    for x, number in itertools.product([flags, X, X / 2], [True, False]):
        assert_same((client.tensor(x) + number).numpy(), x + number)
        assert_same((number * client.tensor(x)).numpy(), number * x)


def test_a_map_takes_samples_that_are_computed(client, file):
    centred = file.astype("float32") - file.min(axis=(0, 1))
    values = client.map(T.Identity(), [centred, centred * centred]).values
    expected = X.astype(np.float32) - X.min(axis=(0, 1))
    assert_same(values, np.stack([expected, expected**2]))


def test_long_and_deep_expressions(client):
    rows = np.arange(600).reshape(200, 3)
    tensors = [client.tensor(row) for row in rows]
    assert_same(sum(tensors).numpy(), rows.sum(0))
    assert_same(
        restride.stack(list(itertools.accumulate(tensors[:80]))).numpy(), rows[:80].cumsum(0)
    )
    doubled = counted = tensors[1]
    for _ in range(30):
        doubled = doubled + doubled
    for _ in range(200):
        counted = counted + 1
    assert_same(doubled.numpy(), rows[1] << 30)
    assert_same(counted.numpy(), rows[1] + 200)


def test_a_tensor_without_axes_is_a_number(file):
    assert (float(file.mean()), int(file.sum())) == (X.mean(), X.sum())


def test_out_is_filled_unless_it_is_an_operand(client, file):
    out = np.empty_like(X)
    assert (file + file).numpy(out=out) is out
    assert_same(out, X + X)
    with pytest.raises(restride.InvalidArgumentError, match="out overlaps the input"):
        (file + client.tensor(out)).numpy(out=out)


def test_an_operand_that_changed_is_named(client, data_root, file):
    np.save(data_root / "operand.npy", X)
    total = file + client.open("operand.npy")
    np.save(data_root / "operand.npy", X[:1])
    with pytest.raises(restride.FailedPreconditionError, match=r"operand\.npy.* is an operand"):
        total.numpy()


def test_chunks_follow_what_keeps_them(client, file):
    same = [file + 1, -file, file.unpack(), file - file.mean(0), file.sqrt().add_noise(1, 0)]
    assert {t.chunks for t in same} == {(2, 4, 3)}
    assert (file.sum(1).chunks, file.sum(1, keepdims=True).chunks) == ((2, 3), (2, 1, 3))
    others = [file.blur(1), file.histogram(2, (0, 1)), file[:1] + client.tensor(X[:, :1, :1])]
    assert {t.chunks for t in others} == {None}


def test_dask_blocks_of_an_expression(file):
    pytest.importorskip("dask")
    assert_same((file - file.min(0)).to_dask((2, 4, 3)).compute(), X - X.min(0))
    assert_same(file.max(0).to_dask().compute(), X.max(0))


def test_rows_of_a_join_leave_out_its_other_files_only_where_they_can(client, data_root):
    x = np.arange(12.0).reshape(4, 3)
    for i, row in enumerate(x):
        np.save(data_root / f"row{i}.npy", row)
    rows = restride.stack(client.open_files([f"row{i}.npy" for i in range(4)]))
    for other in x[0], x[:1], x[:, :1], x[::-1], x.reshape(4, 1, 3):
        assert_same((rows * client.tensor(other))[1:3].numpy(), (x * other)[1:3])
    assert_same((rows - rows.max(0))[2].numpy(), x[2] - x[3])
    assert_same(rows.add_noise(1, 0)[2].numpy(), rows.add_noise(1, 0).numpy()[2])
    (data_root / "row0.npy").unlink()
    assert_same((abs(rows + 1) * client.tensor(x[0]))[3].numpy(), (x[3] + 1) * x[0])


def test_each_part_of_a_join_is_unpacked_by_its_own_attributes(client, data_root):
    with h5py.File(data_root / "packed.h5", "w") as stored:
        for name, scale in ("a", 0.5), ("b", 2.0):
            attributes = {"scale_factor": scale, "_FillValue": np.int16(3)}
            stored.create_dataset(name, data=np.arange(4, dtype=np.int16)).attrs.update(attributes)
    joined = restride.stack(list(client.open_tensors("packed.h5").values()))
    values = joined.unpack("float64")
    assert_same((values - values.nanmin(0))[1, :3].numpy(), np.array([0, 1.5, 3]))
    assert values.nanmean(1).numpy().tolist() == [0.5, 2]
    with pytest.raises(restride.InvalidArgumentError, match="unpack"):
        (joined + 1).unpack().numpy()


def test_the_loader_stacks_computed_samples(client, file):
    scaled = file / file.max()

    def sample(index, rng):
        return {"row": scaled[index], "total": file[index].sum()}

    [batch] = Loader(Computed(client, len(X), sample), batch_size=len(X))
    assert_same(batch["row"], X / X.max())
    assert_same(batch["total"], X.sum((1, 2)))


def test_another_replica_finishes_an_expression_with_the_same_bits(tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).random((2048, 4096), np.float32))

    def kill_the_busy_one(size):
        if not killed:
            killed.extend(replica for replica in replicas if replica.metric("reserved_bytes"))
            killed[0].process.kill()

    with Server("--data-root", tmp_path) as a, Server("--data-root", tmp_path) as b:
        replicas, killed = [a, b], []
        with restride.Client([a.address, b.address], timeout=60) as client:
            v = client.open("x.npy", any_version=True)
            z = ((v - v.mean(0)) / v.std()).add_noise(0.5, seed=1).astype("float64")
            assert_same(z.numpy(progress=kill_the_busy_one), z.numpy())
        assert len(killed) == 1


def test_asyncio(server):
    async def main():
        async with restride.AsyncClient(server.address) as client:
            t = client.tensor(X)
            for blocking in float, np.mean:
                with pytest.raises(TypeError, match="would block the event loop"):
                    blocking(t.max())
            return await restride.minimum(2 * t - t.min(0), 99).sum(1).numpy()

    assert_same(asyncio.run(main()), np.minimum(2 * X - X.min(0), 99).sum(1))
