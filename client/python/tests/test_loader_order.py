"""Orders, ranks, epochs and resuming. RESTRIDE_LOADER_EXAMPLES sets the number of random cases."""

import collections
import itertools
import json
import os
import pickle

import numpy as np
import pytest
from class_folders import AUGMENT, by_index, indices_of, write_classes
from hypothesis import given, settings
from hypothesis import strategies as st

import restride
from restride.data import Computed, ImageFolder, Loader, Samples
from restride.data._order import Order

EXAMPLES = int(os.environ.get("RESTRIDE_LOADER_EXAMPLES", 60))


def draw(index, rng):
    return {"draw": rng.integers(1 << 62)}


def numbers(client, count, batch_size=4, **options):
    return Loader(Computed(client, count, draw), None, batch_size, **{"shuffle": True, **options})


def flat(batches):
    return [index for batch in indices_of(batches) for index in batch]


def on_ranks(make, world_size, steps=None, state=None):
    """The batches of all ranks, step by step, and the state after them."""
    runs, states = [], []
    for rank in range(world_size):
        loader = make(rank=rank, world_size=world_size)
        if state:
            loader.load_state_dict(json.loads(json.dumps(state)))
            loader.set_epoch(state["epoch"])
        runs.append(list(itertools.islice(loader, steps)))
        states.append(loader.state_dict())
        assert state or steps is not None or len(runs[-1]) == len(loader)
    assert states == states[:1] * world_size
    return [batch for step in zip(*runs, strict=True) for batch in step], states[0]


@pytest.fixture(scope="session")
def folder(client, data_root):
    write_classes(data_root / "ordered", 30)
    return ImageFolder(client, "ordered")


@settings(max_examples=EXAMPLES)
@given(st.integers(0, 40), st.integers(1, 6), st.integers(1, 5), st.booleans(), st.booleans())
def test_ranks_share_one_order(client, extra, batch_size, world_size, shuffle, drop_last):
    step = batch_size * world_size
    count = (step if drop_last else world_size) + extra
    whole = list(numbers(client, count, count, shuffle=shuffle))
    assert sorted(flat(whole)) == list(range(count))
    assert shuffle or flat(whole) == list(range(count))

    def make(**ranks):
        return numbers(client, count, batch_size, shuffle=shuffle, drop_last=drop_last, **ranks)

    batches, _ = on_ranks(make, world_size)
    assert flat(batches) == flat(whole)[: count - count % step if drop_last else count]
    assert by_index(batches, "draw").items() <= by_index(whole, "draw").items()
    sizes = np.reshape([len(batch["index"]) for batch in batches], (-1, world_size))
    assert (sizes[: None if drop_last else -2] == batch_size).all()
    assert sizes.min() >= 1 and np.ptp(sizes, axis=1).max() <= 1
    assert sizes[:-1].max(initial=0) <= batch_size and sizes.max() <= max(2, batch_size)


@settings(max_examples=EXAMPLES // 2)
@given(st.data())
def test_resuming_gives_the_same_pixels_on_any_ranks(folder, data):
    count, seed = data.draw(st.integers(3, 30)), data.draw(st.integers(0, 2**64 - 1))
    dataset = folder.subset(range(count))
    whole = list(Loader(dataset, AUGMENT, count, True, seed))
    batches, state = [], None
    while left := count - len(flat(batches)):
        batch_size = data.draw(st.integers(1, 7))

        def make(batch_size=batch_size, **ranks):
            return Loader(dataset, AUGMENT, batch_size, True, seed, **ranks)

        world_size = data.draw(st.integers(1, min(3, left)))
        more, state = on_ranks(make, world_size, data.draw(st.integers(1, 5)), state)
        batches += more
    assert flat(batches) == flat(whole)
    assert by_index(batches) == by_index(whole)


@pytest.mark.parametrize("count", [1, 2, 15, 16, 17, 1000, 65_537])
def test_an_order_has_each_sample_once(count):
    assert sorted(Order(count, True, 1, 2).indices(range(count))) == list(range(count))


def test_all_orders_of_a_few_samples_are_as_likely():
    seen = collections.Counter(tuple(Order(4, True, 0, e).indices(range(4))) for e in range(600))
    assert len(seen) == 24
    assert sum((n - 25) ** 2 / 25 for n in seen.values()) < 50  # chi-squared, at p = 0.001


def test_a_shuffle_is_full():
    count = 100_000
    first, second = (Order(count, True, 0, epoch).indices(range(count)) for epoch in (0, 1))
    for before, after in [(np.arange(count), first), (first[:-1], first[1:]), (first, second)]:
        for part in (lambda x: x * 20 // count, lambda x: x % 20):
            table = np.bincount(part(before) * 20 + part(after), minlength=400)
            assert 270 < ((table - 250) ** 2 / 250).sum() < 460  # chi-squared, of 361 degrees


def test_each_iter_starts_the_next_epoch(client):
    loader = numbers(client, 20)
    epochs = [list(loader) for _ in range(3)]
    assert len({tuple(flat(epoch)) for epoch in epochs}) == 3
    assert len({draw for epoch in epochs for draw in by_index(epoch, "draw").values()}) == 60
    assert flat(numbers(client, 20, seed=1)) not in map(flat, epochs)
    loader.set_epoch(1)
    assert flat(itertools.islice(loader, 2)) == flat(epochs[1][:2])
    assert flat(loader) == flat(epochs[2])


@pytest.mark.parametrize("count", [3, 20])
def test_a_peek_uses_up_no_epoch(client, count):
    loader, untouched = numbers(client, count), numbers(client, count)
    for _ in range(3):
        iter(loader)
        peeked, expected = next(iter(loader)), list(untouched)
        assert by_index([peeked], "draw") == by_index(expected[:1], "draw")
        assert by_index(loader, "draw") == by_index(expected, "draw")


def test_a_peek_from_within_a_loop_does_not_move_the_state(client):
    loader = numbers(client, 20)
    for _ in loader:
        state = loader.state_dict()
        next(iter(loader))
        assert loader.state_dict() == state


def test_the_place_outlasts_a_peek_and_set_epoch(client):
    loader, resumed = numbers(client, 20, prefetch=5), numbers(client, 20)
    loader.set_epoch(3)
    batches = iter(loader)
    next(batches)
    resumed.load_state_dict(loader.state_dict())
    rest = flat(batches)
    next(iter(resumed))
    resumed.set_epoch(3)
    assert len(resumed) == 5
    assert flat(pickle.loads(pickle.dumps(resumed))) == flat(resumed) == rest
    assert flat(resumed) == flat(loader)


@pytest.mark.parametrize("drop_last", [False, True])
def test_a_state_from_after_the_last_batch(client, drop_last):
    loader, resumed = (numbers(client, 10, drop_last=drop_last) for _ in range(2))
    states = [loader.state_dict() for _ in loader]
    assert states[-1] == loader.state_dict()
    resumed.load_state_dict(states[-1])
    second = flat(loader)
    assert flat(resumed) == second
    resumed.load_state_dict(states[-1])
    resumed.set_epoch(0)
    assert flat(resumed) == []
    assert flat(resumed) == second


def test_a_billion_samples_resume_without_replay(client):
    asked = []
    dataset = Computed(client, 10**9, lambda index, rng: asked.append(index) or {})
    loader = Loader(dataset, batch_size=8, shuffle=True)
    loader.load_state_dict({**loader.state_dict(), "position": 10**9 - 20})
    assert sorted(flat(loader)) == sorted(set(asked)) and len(asked) == 20
    assert len(loader) == 125_000_000


# As the first release wrote it. Never edit it: later releases must go on from the same samples.
FROZEN_STATE = (
    '{"version": 1, "epoch": 2, "position": 120, "seed": 7, '
    '"shuffle": true, "samples": 1000, "fingerprint": 146503716436449}'
)


def test_a_state_of_the_first_release(client):
    loader = numbers(client, 1000, seed=7)
    loader.load_state_dict({**json.loads(FROZEN_STATE), "added_later": 1})
    batch = next(iter(loader))
    assert batch["index"].tolist() == [480, 663, 219, 558]
    assert Order(1000, True, 7, 2).seeds(batch["index"][:2]).tolist() == [
        15388165387152960848,
        5814245948883468026,
    ]
    items = [{"image": "a.png", "label": 1}, {"image": b"\x89", "label": 0}]
    assert (
        Loader(Samples(client, items).subset([1, 0])).state_dict()["fingerprint"] == 95807508015144
    )


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "version 2, and this release reads 1"),
        ({"seed": 5}, "seed=5 and shuffle=True; this one has seed=0"),
        ({"shuffle": False}, "shuffle=False; this one"),
        ({"samples": 9}, "another data set, with 9 samples; this one has 10"),
        ({"position": 11}, "position is 11; it must be at most 10"),
        ({"epoch": -1}, "epoch is -1"),
        ({"epoch": "1"}, "epoch is '1'"),
    ],
)
def test_a_state_that_does_not_fit(client, change, words):
    loader = numbers(client, 10)
    with pytest.raises(restride.InvalidArgumentError, match=words):
        loader.load_state_dict(loader.state_dict() | change)


def test_a_state_of_another_data_set_of_the_same_size(client, folder):
    for one, other in [
        (folder.subset([0, 1]), folder.subset([1, 0])),
        (Samples(client, [{"image": "a"}]), Samples(client, [{"image": "b"}])),
        (folder, Computed(client, len(folder), draw)),
    ]:
        with pytest.raises(restride.InvalidArgumentError, match="another data set"):
            Loader(other).load_state_dict(Loader(one).state_dict())


def test_too_few_samples(client):
    with pytest.raises(ValueError, match="3 samples, which is fewer than the 4 ranks"):
        numbers(client, 3, rank=0, world_size=4)
    with pytest.raises(ValueError, match="is empty"):
        numbers(client, 0)
    with pytest.warns(UserWarning, match="3 samples do not fill one step"):
        assert list(numbers(client, 3, drop_last=True)) == []
    loader = numbers(client, 10, rank=0, world_size=4)
    loader.load_state_dict(loader.state_dict() | {"position": 8})
    with pytest.raises(ValueError, match="leaves 2 samples of its epoch"):
        list(loader)
