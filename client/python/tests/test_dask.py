import itertools

import dask
import dask.array as da
import distributed
import numpy as np
import pytest
import zarr
from test_chunks import CHUNKS, NUMBERS, random_views
from test_chunks import numbered as numbered

import restride
from tests.support.processes import MIB, Server, wait_until
from tests.support.stock import assert_same

X = np.arange(64 * 128 * 256, dtype=np.float32).reshape(64, 128, 256)


@pytest.fixture(scope="session")
def volume(client, data_root):
    np.save(data_root / "volume.npy", X)
    return client.open("volume.npy")


@pytest.mark.parametrize("wrap", [da.from_array, restride.RemoteTensor.to_dask])
def test_computations(volume, wrap):
    def compute(x):
        joined = np.concatenate([x[:3] + 1, x[[5, 1, 40]]])
        return [x, joined, x[7, ::-3, None].T, x.max(axis=1), np.where(x > 9, x, 0), x[3, 4, 5]]

    blocks = wrap(volume[:, :10].reverse(2), (20, 7, 256))
    for actual, expected in zip(
        dask.compute(*compute(blocks)), compute(X[:, :10, ::-1]), strict=True
    ):
        assert isinstance(actual, np.ndarray | np.generic)
        assert_same(actual, expected)


def test_a_block_reads_only_its_window(volume, server):
    blocks = da.from_array(volume, chunks=(8, -1, -1))
    before = server.file_bytes_read()
    assert_same(blocks.blocks[5].compute(), X[40:48])
    assert X[40:48].nbytes <= server.file_bytes_read() - before < X[40:49].nbytes


@pytest.mark.parametrize(
    ("limit", "expected"),
    [("1GiB", X.shape), ("1MiB", (8, 128, 256)), ("10KiB", (1, 10, 256)), ("100B", (1, 1, 25))],
)
def test_default_chunks_are_whole_rows(volume, limit, expected):
    with dask.config.set({"array.chunk-size": limit}):
        assert volume.to_dask().chunksize == expected


@pytest.mark.parametrize(
    ("limit", "expected"),
    [
        ("1GiB", ((64,), (128,), (256,))),
        ("3MiB", ((20, 20, 20, 4), (128,), (256,))),
        ("900KiB", ((10,) * 6 + (4,), (50, 50, 28), (256,))),
        ("100B", ((10,) * 6 + (4,), (50, 50, 28), (64,) * 4)),
    ],
)
def test_default_blocks_are_whole_stored_chunks(client, data_root, limit, expected):
    options = {"shape": X.shape, "dtype": X.dtype, "chunks": (10, 50, 64), "overwrite": True}
    zarr.create_array(data_root / "blocks.zarr", **options)[:10] = X[:10]
    tensor = client.open("blocks.zarr")
    with dask.config.set({"array.chunk-size": limit}):
        blocks = tensor.to_dask()
    assert blocks.chunks == expected
    assert_same(blocks[:10].compute(), X[:10])
    assert client.open("blocks.zarr").to_dask(expected).name == blocks.name


def test_no_two_blocks_share_a_chunk_whatever_the_view(numbered):
    limits = itertools.cycle([1, 3 * np.prod(CHUNKS) * NUMBERS.itemsize, 5000])
    for (view, x), limit in zip(random_views(numbered, 150), limits, strict=False):
        with dask.config.set({"array.chunk-size": f"{limit}B"}):
            blocks = view.to_dask()
        parts = [x[index] for index in da.core.slices_from_chunks(blocks.chunks)]
        touched = [len(np.unique(part)) for part in parts]
        assert sum(touched) == len(np.unique(x)), (view.shape, blocks.chunks)
        assert all(p.nbytes <= limit or n == 1 for p, n in zip(parts, touched, strict=True))


def test_tensors_without_elements_or_axes(volume):
    assert_same(volume[:, :0].to_dask().compute(), X[:, :0])
    assert volume[1, 2, 3].to_dask().compute() == X[1, 2, 3]


def test_names_follow_the_chain_and_the_files_version(client, data_root):
    def name(index):
        return client.open("named.npy")[index].to_dask().name

    np.save(data_root / "named.npy", X[0])
    first = name(0)
    assert first == name(0) != name(1)
    np.save(data_root / "named.npy", X[1, :5])
    assert name(0) != first


def test_a_local_array_is_refused(client):
    with pytest.raises(restride.InvalidArgumentError, match="map_blocks"):
        client.tensor(X).to_dask()


def test_a_cluster_reduces_more_than_its_memory_while_a_replica_dies(tmp_path):
    worker_limit = 384 * MIB
    # Sparse, with a different number in every row, so that a lost or repeated block would show.
    file = np.lib.format.open_memmap(tmp_path / "large.npy", "w+", np.int64, (512, MIB // 8))
    rows = np.arange(len(file))
    file[rows, rows * 251] = rows + 1
    file.flush()
    assert file.nbytes > worker_limit

    with (
        Server("--data-root", tmp_path) as doomed,
        Server("--data-root", tmp_path) as survivor,
        restride.Client([doomed.address, survivor.address]) as client,
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            memory_limit=worker_limit,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster) as scheduler,
    ):
        sums = scheduler.compute(client.open("large.npy").to_dask((8, -1)).sum(axis=1))
        wait_until(lambda: doomed.file_bytes_read() > file.nbytes / 8, seconds=120)
        doomed.process.kill()
        assert not sums.done()
        assert_same(sums.result(timeout=120), rows + 1)
        assert survivor.file_bytes_read() > file.nbytes / 2


def test_a_block_of_a_join_needs_only_its_own_files(client, data_root):
    paths = [f"frame{i}.npy" for i in range(12)]
    for path, frame in zip(paths, X, strict=False):
        np.save(data_root / path, frame)
    joined = restride.stack([*client.open_files(paths), X[12]])[:, 5:].astype("f8")
    blocks = joined.to_dask((4, -1, -1))
    assert_same(blocks.compute(), X[:13, 5:].astype("f8"))
    assert joined.to_dask((4, -1, -1)).name == blocks.name
    (data_root / paths[0]).unlink()
    assert_same(blocks[4:].compute(), X[4:13, 5:].astype("f8"))
    with pytest.raises(restride.InvalidArgumentError, match="map_blocks"):
        restride.concatenate([client.tensor(X), X]).to_dask()


def test_two_openings_of_a_changed_file_are_two_arrays(client, data_root):
    np.save(data_root / "changing.npy", np.zeros(4))
    before = client.open("changing.npy", any_version=True).to_dask().persist()
    np.save(data_root / "changing.npy", np.ones(4))
    after = client.open("changing.npy", any_version=True).to_dask()
    assert (after - before).compute().tolist() == [1] * 4
