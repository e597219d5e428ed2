"""`chunks` and `attrs`, through chains, joins and long replies."""

import pickle
import random

import h5py
import numpy as np
import pytest
import safetensors.numpy
from test_batches import methods_called
from translation import apply

import restride
from restride.v1.operations_pb2 import Operation
from tests.support import chains
from tests.support.stock import assert_same

SHAPE, CHUNKS = (16, 23, 30), (4, 5, 7)
# Each element is the number of its chunk.
NUMBERS = np.ravel_multi_index(
    [i // n for i, n in zip(np.indices(SHAPE), CHUNKS, strict=True)], SHAPE
)


@pytest.fixture(scope="session")
def numbered(client, data_root):
    with h5py.File(data_root / "numbered.h5", "w") as file:
        file.create_dataset("x", data=NUMBERS, chunks=CHUNKS).attrs["units"] = "m"
    return client.open("numbered.h5")


def random_views(tensor, count):
    """Each with NumPy's result."""
    makers = [chains.slice_by_index, chains.slice_by_bounds, chains.slice_by_size, chains.reverse]
    makers += [chains.transpose, chains.swap_axes, chains.squeeze, chains.expand_dims]
    for seed in range(count):
        rng, view = random.Random(seed), tensor
        operations, x = chains.random_chain(rng, NUMBERS, rng.randint(1, 4), makers)
        for fields in operations:
            [kind] = fields
            view = apply(view, kind, getattr(Operation(**fields), kind))
        yield view, x


def test_chunks_follow_their_axes(numbered):
    assert numbered.chunks == CHUNKS
    assert numbered[3:, None, ::-2, 5].T.chunks == (3, 1, 4)
    assert numbered.astype("f4").clip(0, 9).rescale(2).normalize(0, 1).chunks == CHUNKS
    assert numbered[0, 0, 0].chunks == ()
    for scattered in (numbered.reshape(-1), numbered[[1, 0]], numbered.pad(1)):
        assert scattered.chunks is None and scattered[:1].chunks is None


def test_no_chunk_reaches_further_than_chunks_says(numbered):
    for view, x in random_views(numbered, 300):
        for axis, extent in zip(range(x.ndim), view.chunks, strict=True):
            along = np.moveaxis(x, axis, 0)
            assert (along[extent:] != along[:-extent]).all()


def test_a_join_has_chunks_if_those_of_its_parts_line_up(client, numbered):
    assert restride.stack([numbered[:3], numbered[:3]], 1).chunks == (4, 1, 5, 7)
    assert restride.concatenate([numbered, numbered[4:], numbered[:3]]).chunks == CHUNKS
    for parts in [(numbered[:3], numbered), (numbered, numbered[1:]), (numbered, NUMBERS)]:
        assert restride.concatenate(parts).chunks is None
    assert restride.stack([numbered[:, 1:], numbered[:, :-1]]).chunks is None
    doubled = numbered
    for _ in range(28):
        doubled = restride.stack([doubled, doubled])
    assert doubled.chunks == (1,) * 28 + CHUNKS


def test_attrs_stay_with_a_chain_and_its_pickle(client, numbered):
    numbered.attrs.clear()
    for tensor in (numbered, client.open("numbered.h5", any_version=True)):
        copy = pickle.loads(pickle.dumps(tensor[2:].astype("f4")))
        assert (copy.attrs, copy.chunks) == ({"units": "m"}, CHUNKS)
        assert_same(copy.numpy(), NUMBERS[2:].astype("f4"))
    assert restride.stack([numbered]).attrs == {}
    assert (client.tensor(NUMBERS).attrs, client.tensor(NUMBERS).chunks) == ({}, None)


def test_open_files_asks_again_for_attributes_that_do_not_fit_one_reply(server, data_root):
    paths = [f"wordy{i}.safetensors" for i in range(40)]
    expected = [{"text": str(i) * 100_000} if 3 <= i < 12 else {} for i in range(len(paths))]
    for i, (path, metadata) in enumerate(zip(paths, expected, strict=True)):
        safetensors.numpy.save_file({"x": np.arange(i)}, data_root / path, metadata or None)
    methods, tensors = methods_called(server, lambda client: client.open_files(paths * 2))
    assert [t.attrs for t in tensors] == expected * 2
    assert [len(t) for t in tensors] == [*range(40)] * 2
    assert 1 < len(methods) <= 4


def test_the_tensors_of_a_file_share_its_metadata_on_every_page(client, data_root):
    metadata = {"format": "pt", "config": "c" * 50_000}
    weights = {f"{i:05}": np.zeros(1, np.int8) for i in range(10_500)}
    safetensors.numpy.save_file(weights, data_root / "paged.safetensors", metadata)
    store = client.open_tensors("paged.safetensors")
    for name in ("00000", "00001", "10000", "10499"):
        assert (store[name].attrs, store[name].chunks) == (metadata, None)
    assert len(pickle.dumps(store)) < 300 * len(weights)
