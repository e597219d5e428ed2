"""Joins, and many tensors in one call."""

import json
import pickle
import re

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from test_retries import serving

import restride
from restride.v1 import service_pb2_grpc
from tests.support.processes import MIB, Server, wait_until
from tests.support.stock import assert_same

X = np.arange(1000 * 6, dtype=np.int32).reshape(1000, 2, 3)
PATHS = [f"rows/{i}.npy" for i in range(len(X))]


@pytest.fixture(scope="session")
def files(client, data_root):
    (data_root / "rows").mkdir()
    for path, row in zip(PATHS, X, strict=True):
        np.save(data_root / path, row)
    return client.open_files(PATHS)


def methods_called(server, action):
    """The RPCs that `action(client)` makes, and what it returns."""

    def methods():
        """By request id. Those count up as calls end, while their log lines come in any order."""
        numbered = (c for c in server.events("call") if re.fullmatch("[0-9a-f]{16}", c["id"]))
        return {int(call["id"], 16): call["method"] for call in numbered}

    def marks():
        return [number for number, method in methods().items() if method == "InferFormat"]

    def mark(client):
        seen = len(marks())
        client.infer_format(())
        wait_until(lambda: len(marks()) > seen)
        return max(marks())

    with restride.Client(server.address) as client:
        start = mark(client)
        result = action(client)
        between = range(start + 1, mark(client))
    wait_until(lambda: methods().keys() >= set(between))
    logged = methods()
    return [logged[number] for number in between], result


def batch_sent(make):
    """The message for the tensor that `make(client)` gives."""

    class Records(service_pb2_grpc.TensorTransformServiceServicer):
        def TransformBatch(self, request, context):
            batches.append(request.batch)
            yield from ()

    batches = []
    with serving(Records()) as address, pytest.raises(restride.DataLossError):
        make(restride.Client(address)).numpy()
    return batches[0]


@settings(max_examples=150)
@given(st.data())
def test_joins_of_files_chains_arrays_and_joins(client, files, data):
    pool = [(files[0], X[0]), (files[1], X[1]), (client.tensor(X[2]), X[2])]
    for _ in range(data.draw(st.integers(1, 5))):
        t, x = data.draw(st.sampled_from(pool[::-1]))
        name = data.draw(st.sampled_from(["stack", "concatenate"] if x.ndim else ["stack"]))
        axis = data.draw(st.integers(-x.ndim, x.ndim - 1)) if x.ndim else 0
        alike = [pair for pair in pool if pair[1].shape == x.shape]
        alike += [(-x, -x), (t.reverse(None), np.flip(x))]
        if name == "concatenate":
            alike.append((t.take([], axis), x.take([], axis)))
        pairs = data.draw(st.lists(st.sampled_from(alike), max_size=3))
        pairs.insert(data.draw(st.integers(0, len(pairs))), (t, x))
        tensors, arrays = zip(*pairs, strict=True)
        t, x = getattr(restride, name)(tensors, axis), getattr(np, name)(arrays, axis)
        pool.append((t, x))
        index = data.draw(npst.basic_indices(x.shape, allow_newaxis=True))
        pool.append((t[index], np.asarray(x[index])))
    tensors, arrays = zip(*pool, strict=True)
    assert_same(tensors[-1].numpy(), arrays[-1])
    for actual, expected in zip(client.fetch(tensors), arrays, strict=True):
        assert_same(actual, expected)


@pytest.mark.parametrize("join", ["stack", "concatenate"])
@pytest.mark.parametrize(
    "operate",
    [
        lambda t: t[:, ::-1].astype("f4").rescale(2).clip(0, 99).normalize(1, 2),
        lambda t: t[..., 1:].reverse(None),
        lambda t: t[..., ::-1, :, :] if t.ndim == 3 else t[..., None],
        lambda t: t.reverse(0),
        lambda t: t.reverse(-1).T,
        lambda t: t.transpose(0, *range(t.ndim - 1, 0, -1)),
        lambda t: t.pad([(0, 0)] + [(1, 2)] * (t.ndim - 1), "edge"),
        lambda t: t.pad(1),
        lambda t: t.astype("f4").normalize(np.arange(len(t)), 1, axis=0),
        lambda t: t.reverse(1, where=np.arange(len(t)) % 3 == 0),
        lambda t: t[:, [1, 0]],
        lambda t: t[None],
    ],
)
def test_rows_of_a_join_are_those_of_the_whole(client, files, join, operate):
    t = operate(getattr(restride, join)(files[:5]))
    whole = operate(client.tensor(getattr(np, join)(X[:5]))).numpy()
    indices = [0, -1, np.s_[1:3], np.s_[3:], np.s_[:-1], np.s_[2:2], np.s_[::2], np.s_[0, [1, 0]]]
    for index, rows in zip(indices, client.fetch([t[index] for index in indices]), strict=True):
        assert_same(rows, whole[index])


def test_rows_of_a_join_send_only_their_parts(files):
    joined = restride.concatenate(files)[:, ::-1].astype("f4")
    batch = batch_sent(lambda client: client.tensor(joined)[5:9])
    assert [source.file.path for source in batch.sources] == PATHS[2:5]


def test_a_source_is_sent_once_and_chains_stay_whole(client, files):
    again = client.open(PATHS[0])
    crops = restride.stack([t.T[i].reverse(0) for t in (files[0], again) for i in range(3)])
    batch = batch_sent(lambda client: client.tensor(crops.astype("f4")))
    assert len(batch.sources) == 1
    assert [len(part.operations) for part in batch.parts] == [3, 3, 3, 1]
    assert batch.parts[-1].stack.parts == [0, 1, 2] * 2


def test_a_large_beginning_is_sent_once(client):
    ids = np.arange(10_000) % len(X)

    def make(client):
        rows = client.tensor(X)[ids]
        return restride.stack([rows[i] for i in range(0, len(ids), 10)])

    assert batch_sent(make).ByteSize() < 2 * (ids.nbytes + X.nbytes)
    assert_same(make(client).numpy(), X[ids[::10]])


def test_a_concatenation_may_grow_in_a_loop(files):
    t = files[0]
    for file in files[1:100]:
        t = restride.concatenate([t, file])
    assert repr(t) == "<RemoteTensor int32 (200, 3) from a concatenation of 100>"
    assert_same(t.numpy(), np.concatenate(X[:100]))
    assert_same(restride.concatenate([t[1:4], X[0, 0]], None).numpy(), np.r_[3:12, :3].astype("i4"))


def test_joins_nest_to_the_stated_depth(files):
    t, x = files[0], X[0]
    for _ in range(31):
        t, x = restride.concatenate([t[::-1], files[1]]), np.concatenate([x[::-1], X[1]])
    assert_same(t.numpy(), x)
    with pytest.raises(restride.ResourceExhaustedError, match="the limit is 32"):
        for _ in range(2):
            t = restride.concatenate([t[::-1], files[1]])


def test_each_is_one_call_and_a_lone_chain_is_no_batch(server, files):
    def act(client):
        opened = client.open_files(PATHS)
        client.fetch([opened[0][[1]]])
        return restride.stack(opened).numpy(), client.fetch(dict(enumerate(opened)))

    methods, (stacked, fetched) = methods_called(server, act)
    assert sorted(methods) == ["Explain", "Transform", "TransformBatch", "TransformBatch"]
    assert_same(stacked, X)
    assert list(fetched) == list(range(len(X)))
    assert_same(np.stack(list(fetched.values())), X)


def test_fetch_of_any_shapes_and_dtypes(client, files):
    large, sizes = np.arange(MIB + 1, dtype=np.float32), []
    tensors = [files[3].astype("u1"), files[0][:0], large, files[1][0, 0], files[3].astype("u1")]
    expected = [X[3].astype("u1"), X[0, :0], large, X[1, 0, 0, ...], X[3].astype("u1")]
    results = client.fetch(tensors, progress=sizes.append)
    for result, array in zip(results, expected, strict=True):
        assert_same(result, array)
        assert result.flags.owndata and result.flags.writeable
    assert sum(sizes) == sum(array.nbytes for array in expected)
    assert (client.fetch([]), client.fetch({}), client.open_files([])) == ([], {}, [])
    with pytest.raises(TypeError, match="list or a dict"):
        client.fetch(files[0])
    with pytest.raises(TypeError, match="single path"):
        client.open_files(PATHS[0])


def test_16384_parts(files):
    t = restride.concatenate(files[:3]).reshape(-1)
    picks = [(i % 1000, i // 1000 % 2, i // 2000) for i in range(16_384)]  # all different
    parts = [files[i][j, :end] for i, j, end in picks]
    expected = [X[i, j, :end] for i, j, end in picks]
    assert_same(
        restride.concatenate([t, *parts]).numpy(), np.concatenate([X[:3].ravel(), *expected])
    )


def test_more_results_than_a_call_takes_are_split(server, files):
    def act(client):
        return client.fetch(client.open_files(PATHS * 33))

    methods, results = methods_called(server, act)
    assert sorted(methods) == ["Explain"] + ["TransformBatch"] * 2  # a path is opened once
    assert_same(np.stack(results), np.tile(X, (33, 1, 1)))


def test_more_indices_than_a_message_takes_are_split(server):
    x = np.arange(256, dtype=np.uint8)
    ids = np.random.default_rng(0).integers(0, 256, (4, 600_000))

    def act(client):
        return client.fetch([client.tensor(x)[each] for each in ids])

    methods, results = methods_called(server, act)
    assert methods == ["TransformBatch"] * 2
    assert_same(np.stack(results), x[ids])


@pytest.mark.parametrize("rows", [1, 3000], ids=["many small", "few large"])
def test_local_parts_need_not_fit_one_message(server, data_root, files, rows):
    x = np.arange(6000 * 1024, dtype=np.int32).reshape(6000, 1024)

    def act(client):
        parts = [x[at : at + rows, ::-1] for at in range(0, len(x), rows)]
        parts.insert(1, client.open(PATHS[0])[:1, :1].broadcast_to((1, 1024)))
        return restride.concatenate([*parts, parts[0]])[:, 5:].numpy()

    methods, result = methods_called(server, act)
    assert methods == ["Explain", "TransformBatchUpload"]
    assert_same(result, np.r_[x[:rows], 0 * x[:1], x[rows:], x[:rows]][:, ::-1][:, 5:])


@pytest.mark.parametrize("source", ["files", "uploads"])
def test_another_replica_finishes_a_batch(tmp_path, source):
    x, sizes = np.arange(16 * MIB, dtype=np.int32).reshape(4, 1024, -1), []
    for i, part in enumerate(x):
        np.save(tmp_path / f"{i}.npy", part)

    def kill_the_busy_one(size):
        if not sizes:
            [busy] = [replica for replica in (a, b) if replica.metric("reserved_bytes")]
            busy.process.kill()
        sizes.append(size)

    with Server("--data-root", tmp_path) as a, Server("--data-root", tmp_path) as b:
        client = restride.Client([a.address, b.address])
        parts = client.open_files(f"{i}.npy" for i in range(4))
        parts = parts if source == "files" else list(map(client.tensor, x))
        tensors = [parts[0][0, :3], restride.stack(parts[:3]).reverse(2), parts[3]]
        results = client.fetch(tensors, progress=kill_the_busy_one)
    for result, expected in zip(results, [x[0, 0, :3], x[:3, :, ::-1], x[3]], strict=True):
        assert_same(result, expected)
    assert sum(sizes) == x.nbytes + 12


def test_explain_pickle_and_out(client, files):
    local = X[2].copy()
    t = restride.stack([files[0], files[1], local], axis=-1)
    explanation = t.explain()
    assert explanation.plan and explanation.memory_bytes > 0
    first, second = (pickle.loads(pickle.dumps(each)) for each in (t, t[..., :1]))
    expected = np.stack(X[[0, 1, 2, 0]], axis=-1)
    out = np.empty_like(expected)
    assert restride.concatenate([first, second], -1).numpy(out=out) is out
    assert_same(out, expected)
    with pytest.raises(restride.InvalidArgumentError, match="overlaps the input"):
        t[..., 0].numpy(out=local)


@pytest.mark.parametrize(
    ("use", "words"),
    [
        (
            lambda files: restride.stack([*files[:700], files[700][:1]]),
            r"stack: part 700, from 'rows/700.npy', is int32 \(1, 3\), but part 0, from "
            r"'rows/0.npy', is int32 \(2, 3\)",
        ),
        (lambda files: restride.concatenate([files[0], files[1].T]), "differ only on axis 0"),
        (lambda files: restride.concatenate([files[0], files[1][0]], 1), r"is int32 \(3,\)"),
        (lambda files: restride.stack([files[0], X[0] / 2]), "a local array, is float64.*astype"),
        (lambda files: restride.stack([files[0], "x"]), "part 1: dtype <U1"),
        (lambda files: restride.stack(files, 3), "axis 3 is out of range"),
        (lambda files: restride.concatenate([files[0][0, 0]]), "axis 0 is out of range"),
        (lambda files: restride.stack([]), "nothing to join"),
        (lambda files: restride.stack(X[:2]), "client.tensor"),
        (lambda files: restride.stack(files)[1000], "index 1000 is out of bounds .* size 1000"),
    ],
)
def test_parts_that_do_not_join_are_named(files, use, words):
    with pytest.raises(restride.InvalidArgumentError, match=words):
        use(files)


def test_tensors_of_different_clients(client, server, files):
    other = restride.Client(server.address, timeout=60).open(PATHS[1])
    for use in (restride.stack, restride.concatenate, client.fetch):
        with pytest.raises(restride.InvalidArgumentError, match=r"part 1, from 'rows/1\.npy'"):
            use([files[0], other])


def test_a_missing_or_changed_file_among_a_thousand(client, data_root, files):
    with pytest.raises(restride.NotFoundError, match=r"617.*rows/odd\.npy"):
        client.open_files([*PATHS[:617], "rows/odd.npy", *PATHS[617:]])
    np.save(data_root / "rows/odd.npy", X[0])
    parts = [*files[:617], client.open("rows/odd.npy"), *files[617:]]
    np.save(data_root / "rows/odd.npy", X[0, :1])
    for fetch in (restride.stack(parts).numpy, lambda: client.fetch(parts)):
        with pytest.raises(restride.FailedPreconditionError, match=r"617.*rows/odd\.npy") as caught:
            fetch()
        assert caught.value.reason == "SOURCE_CHANGED"


@pytest.mark.parametrize("shards", [1, 3])
def test_open_tensors_of_a_checkpoint(server, data_root, shards):
    weights = {f"layer.{i:02}": X[i : 2 * i].astype("f2" if i % 2 else "i8") for i in range(30)}
    folder = data_root / f"checkpoint{shards}"
    folder.mkdir()
    names = (
        [f"model-{i}.safetensors" for i in range(shards)] if shards > 1 else ["model.safetensors"]
    )
    homes = {name: names[i % shards] for i, name in enumerate(weights)}
    for file in names:
        mine = {name: weight for name, weight in weights.items() if homes[name] == file}
        safetensors.numpy.save_file(mine, folder / file)
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": homes}))

    def act(client):
        store = pickle.loads(pickle.dumps(client.open_tensors(folder.name)))
        return store, client.fetch({name: t[..., ::-1] for name, t in store.items()})

    methods, (store, state) = methods_called(server, act)
    assert methods == ["ListTensors", "TransformBatch"]
    assert list(state) == list(weights)
    for name, weight in weights.items():
        assert_same(state[name], weight[..., ::-1])
    assert len(store) == 30 and store.get("absent") is None
    with pytest.raises(TypeError):
        store["layer.00"] = None

    safetensors.numpy.save_file({"layer.00": X}, folder / names[0])
    with pytest.raises(restride.FailedPreconditionError):
        store["layer.00"].numpy()
