"""`map` with bad samples, with calls that are cut, and with a server that breaks the contract."""

import os
import pickle

import grpc
import numpy as np
import pytest

import restride
from restride import _maps
from restride import transforms as T
from restride._connection import Call
from restride.v1 import service_pb2 as pb
from restride.v1 import service_pb2_grpc
from tests.conformance.retry_cases import serving
from tests.support import pictures, stock
from tests.support.processes import MIB
from tests.support.stock import assert_same

RNG = np.random.default_rng(0)
GOOD = pictures.jpeg(RNG, 40, 56)
MASK = pictures.mask(RNG.integers(1, 20, (40, 56)))
PNG = pictures.png(RNG.integers(0, 256, (40, 56, 3)), 2)
RECIPE = T.Compose(
    [T.RandomCrop(32), T.RandomHorizontalFlip(), T.ToTensor(), T.Normalize([0.5], [0.2])]
)


def damaged(data):
    middle = len(data) // 2
    return data[:middle] + b"\xff\xc4" * 8 + data[middle + 16 :]


# A picture and its mask, of which None is a missing file; which is at fault; and the error.
BAD = {
    "missing": (None, MASK, "picture", restride.NotFoundError),
    "empty": (b"", MASK, "picture", restride.FailedPreconditionError),
    "text": (b"not a picture\n" * 9, MASK, "picture", restride.FailedPreconditionError),
    "header only": (GOOD[:100], MASK, "picture", restride.FailedPreconditionError),
    "truncated": (GOOD[:-400], MASK, "picture", restride.FailedPreconditionError),
    "damaged JPEG": (damaged(GOOD), MASK, "picture", restride.FailedPreconditionError),
    "damaged PNG": (damaged(PNG), MASK, "picture", restride.FailedPreconditionError),
    "too small": (
        pictures.jpeg(RNG, 31, 56),
        pictures.mask(np.ones((31, 56), int)),
        "picture",
        restride.InvalidArgumentError,
    ),
    "turned": (
        pictures.jpeg(RNG, 40, 56, exif=pictures.exif(3)),
        MASK,
        "picture",
        restride.InvalidArgumentError,
    ),
    "missing mask": (GOOD, None, "mask", restride.NotFoundError),
    "truncated mask": (GOOD, MASK[: len(MASK) - 900], "mask", restride.FailedPreconditionError),
    "other size": (
        GOOD,
        pictures.mask(np.ones((56, 40), int)),
        "mask",
        restride.InvalidArgumentError,
    ),
    "coloured mask": (GOOD, PNG, "mask", restride.InvalidArgumentError),
}


@pytest.fixture(scope="session", autouse=True)
def files(data_root):
    (data_root / "bad").mkdir()
    for name, (picture, mask, *_) in {**BAD, "good": (GOOD, MASK)}.items():
        for role, data in [("picture", picture), ("mask", mask)]:
            if data is not None:
                (data_root / "bad" / f"{name}.{role}").write_bytes(data)


def paths(names):
    return {
        "sources": [f"bad/{n}.picture" for n in names],
        "masks": [f"bad/{n}.mask" for n in names],
    }


def described(errors):
    return {i: (type(error), error.reason, error.path, str(error)) for i, error in errors.items()}


@pytest.mark.parametrize(
    ("name", "form"),
    [
        (name, form)
        for name in BAD
        for form in ("paths", "bytes")
        if form == "paths" or "missing" not in name
    ],
)
def test_a_bad_sample(client, name, form):
    picture, mask, at_fault, kind = BAD[name]
    given = {"sources": [picture, GOOD, picture], "masks": [mask, MASK, mask]}
    given, path = (
        (paths([name, "good", name]), f"bad/{name}.{at_fault}")
        if form == "paths"
        else (given, None)
    )
    recipes = [RECIPE, T.CenterCrop(8)]
    good = client.map(recipes, [GOOD], [1], [MASK])

    result = client.map(recipes, seeds=range(3), on_error="zero", trace=True, **given)
    assert {i: (type(e), e.path) for i, e in result.errors.items()} == dict.fromkeys(
        [0, 2], (kind, path)
    )
    for actual, [expected] in zip(
        result.values + result.masks, good.values + good.masks, strict=True
    ):
        assert_same(actual, np.stack([np.zeros_like(expected), expected, np.zeros_like(expected)]))
    assert [bool(operations) for operations in result.operations[0]] == [False, True, False]
    assert result.matrices[0].any(axis=(1, 2)).tolist() == [False, True, False]

    with pytest.raises(kind, match="2 of 3 samples failed") as caught:
        client.map(recipes, seeds=range(3), **given)
    error = pickle.loads(pickle.dumps(caught.value))
    assert described(error.errors) == described(result.errors)
    assert (error.path, error.reason) == (path, result.errors[0].reason)
    assert error.reason and error.request_id and (path or "sample 2") in str(error)


@pytest.mark.parametrize("names", [["missing"], ["missing", "text"], ["truncated", "too small"]])
def test_no_good_sample(client, names):
    result = client.map(RECIPE, on_error="zero", **paths(names))
    assert_same(result.values, np.zeros((len(names), 3, 32, 32), np.float32))
    assert_same(result.masks, np.zeros((len(names), 32, 32), np.uint8))
    assert [error.path for error in result.errors.values()] == paths(names)["sources"]


def test_no_good_sample_to_give_the_shape(client):
    names = ["bad/none", "bad/text.picture"]
    result = client.map(T.Identity(), names, on_error="zero")
    assert result.values.shape == (2, 0, 0, 3)
    with pytest.raises(restride.NotFoundError) as caught:
        client.map(T.Identity(), names)
    for errors in (result.errors, caught.value.errors):
        assert [error.path for error in errors.values()] == names


def test_a_request_without_a_good_sample_does_not_decide_the_shape(client, monkeypatch):
    monkeypatch.setattr(restride._batch, "MAX_SOURCES", 1)
    plan = _maps.Plan(T.Identity(), "zero")
    sources, good = ["bad/none", GOOD, "bad/none", GOOD], pictures.expected(GOOD)
    result = _maps.run(Call(client._connection), plan, sources, allocate=np.ones)
    assert_same(result.values, np.stack([0 * good, good] * 2))
    assert list(result.errors) == [0, 2]


def test_an_error_names_a_few_samples_and_holds_all(client):
    with pytest.raises(restride.NotFoundError, match="and 95 more") as caught:
        client.map(RECIPE, [GOOD] + [f"bad/{i}" for i in range(100)])
    assert list(caught.value.errors) == list(range(1, 101))
    assert len(str(caught.value).splitlines()) == 7


def test_bytes_are_named_by_their_place_in_the_caller_s_list(client):
    result = client.map(
        RECIPE, [GOOD, GOOD[:-400], GOOD], masks=[MASK, MASK, MASK[:-900]], on_error="zero"
    )
    messages = ["sources[1]: the JPEG is truncated", "masks[2]: the PNG is truncated"]
    assert list(map(str, result.errors.values())) == messages


def test_a_damaged_lazy_tensor(client):
    names = ["bad/good.picture", "bad/truncated.picture"]
    sources = [tensor[2:] for tensor in client.open_files(names)]
    result = client.map(RECIPE, sources, on_error="zero")
    assert {i: error.path for i, error in result.errors.items()} == {1: names[1]}
    assert result.values.any(axis=(1, 2, 3)).tolist() == [True, False]


def test_orient_says_how_a_mask_was_drawn(client, data_root):
    turned, labels = (
        pictures.jpeg(RNG, 8, 12, exif=pictures.exif(6)),
        RNG.integers(0, 9, (8, 12), np.uint8),
    )
    (data_root / "bad/sideways").write_bytes(turned)

    def sources(**options):
        return [client.open("bad/sideways", **options), client.decode(turned, **options)]

    for orient, drawn, given, options in [
        (False, labels, sources(orient=False), {}),
        (True, labels.T, sources(orient=True), {}),
        (False, labels, ["bad/sideways", turned], {"orient": False}),
        (True, labels.T, ["bad/sideways", turned], {"orient": True}),
        (True, labels.T, sources(), {"orient": True}),
        (False, labels, sources(orient=False), {"orient": True}),
    ]:
        result = client.map(T.Identity(), given, masks=[pictures.mask(drawn)] * 2, **options)
        assert_same(result.values, np.stack([pictures.expected(turned, orient=orient)] * 2))
        assert_same(result.masks, np.stack([drawn] * 2))
    unsaid = [*sources(), *sources(mode="L"), turned]
    result = client.map(T.Identity(), unsaid, masks=[pictures.mask(labels.T)] * 5, on_error="zero")
    assert ["orient" in str(error) for error in result.errors.values()] == [True] * 5


@pytest.mark.parametrize(
    ("recipe", "options", "words"),
    [
        (T.Identity(), {}, "stack"),
        ([T.CenterCrop(4)] * 33, {}, "32"),
        (T.Pad(1), {"masks": [MASK, MASK], "mask_fill": 256}, "mask_fill"),
    ],
)
def test_a_fault_of_the_recipe_is_no_sample_s(client, recipe, options, words):
    with pytest.raises(restride.Error, match=words) as caught:
        client.map(recipe, [GOOD, pictures.jpeg(RNG, 9, 9)], on_error="zero", **options)
    assert (caught.value.errors, caught.value.path) == ({}, None)


class Cutter(service_pb2_grpc.TensorTransformServiceServicer):
    """Passes attempts to replicas in turn, and cuts them after these numbers of bytes."""

    def __init__(self, addresses, cuts, after_a_cut=lambda: None):
        self.stubs = [stock.connect(address) for address in addresses]
        self.cuts, self.after_a_cut, self.attempts = cuts, after_a_cut, 0

    def TransformBatch(self, request, context):
        return self.forward("TransformBatch", request, context)

    def TransformBatchUpload(self, requests, context):
        context.send_initial_metadata(())
        return self.forward("TransformBatchUpload", requests, context)

    def forward(self, method, request, context):
        attempt, self.attempts = self.attempts, self.attempts + 1
        left = self.cuts[attempt] if attempt < len(self.cuts) else 1 << 60
        try:
            for reply in getattr(self.stubs[attempt % len(self.stubs)], method)(request):
                reply.data = reply.data[:left]
                left -= len(reply.data)
                yield reply
                if left == 0:
                    self.after_a_cut()
                    context.abort(grpc.StatusCode.UNAVAILABLE, "cut")
        except grpc.RpcError as error:
            context.set_trailing_metadata(error.trailing_metadata())
            context.abort(error.code(), error.details())


@pytest.fixture(scope="module")
def replica(storage, data_root):
    with storage.server(data_root) as running:
        yield running


def assert_same_result(actual, expected):
    for name in ("values", "masks", "matrices"):
        for pair in zip(getattr(actual, name), getattr(expected, name), strict=True):
            assert_same(*pair)
    assert actual.operations == expected.operations
    assert described(actual.errors) == described(expected.errors)


@pytest.mark.parametrize("upload", [False, True])
def test_a_call_that_is_cut_resumes_with_the_same_bytes_and_errors(client, server, replica, upload):
    given = paths([each for name in BAD for each in (name, "good")])
    given["sources"][-1] = GOOD + bytes(2 * MIB * upload)
    given |= {
        "recipe": [RECIPE, T.CenterCrop(8)],
        "seeds": range(2 * len(BAD)),
        "on_error": "zero",
        "trace": True,
    }
    expected = client.map(**given)
    assert len(expected.errors) == len(BAD)
    sample = sum(array[0].nbytes for array in expected.values + expected.masks)
    whole = 2 * len(BAD) * sample
    for cuts in [[0, 1, sample - 1, sample], [sample * 3 // 2 + 1] * 16, [whole - 1, 1]]:
        cutter = Cutter([server.address, replica.address], cuts)
        with serving(cutter) as address, restride.Client(address) as through:
            assert_same_result(through.map(**given), expected)
        assert cutter.attempts == len(cuts) + 1


def test_another_replica_finishes_the_map_of_one_that_is_killed(storage, client, data_root):
    def kill_the_busy_one(shape, dtype):
        for each in (a, b):
            if each.process.poll() is None and each.metric("reserved_bytes"):
                each.process.kill()
                each.process.wait()
        return np.empty(shape, dtype)

    recipes = [T.Compose([T.RandomResizedCrop(600), T.ToTensor()])]
    given = {**paths(["truncated", "good", "missing", "good"] * 3), "seeds": range(12)}
    with storage.server(data_root) as a, storage.server(data_root) as b:
        with restride.Client([a.address, b.address]) as both:
            plan = _maps.Plan(recipes, "zero", trace=True)
            result = _maps.run(Call(both._connection), plan, **given, allocate=kill_the_busy_one)
        assert {a.process.poll(), b.process.poll()} == {None, -9}
    assert_same_result(result, client.map(recipes, **given, on_error="zero", trace=True))


@pytest.mark.parametrize("change", ["replaced", "removed"])
def test_a_file_that_changes_between_attempts_fails_the_call(server, data_root, change):
    def change_it():
        (data_root / "bad/new").write_bytes(PNG)
        os.replace(data_root / "bad/new", file) if change == "replaced" else file.unlink()

    (file := data_root / "bad/changing").write_bytes(GOOD)
    with (
        serving(Cutter([server.address], [100], change_it)) as address,
        pytest.raises(restride.Error) as caught,
    ):
        restride.Client(address).map(RECIPE, ["bad/changing"], on_error="zero")
    assert caught.value.reason in ("SOURCE_CHANGED", "FILE_NOT_FOUND") and not caught.value.errors


def test_so_does_a_missing_file_that_appears(server, data_root):
    cutter = Cutter([server.address], [100], lambda: (data_root / "bad/late").write_bytes(GOOD))
    with serving(cutter) as address, pytest.raises(restride.FailedPreconditionError) as caught:
        restride.Client(address).map(RECIPE, ["bad/late", GOOD], on_error="zero")
    assert (caught.value.reason, caught.value.errors) == ("SOURCE_CHANGED", {})


def header(*shapes, rest=None):
    results = [{"dtype": "DTYPE_UINT8", "shape": shape} for shape in shapes]
    count = sum(map(np.prod, shapes)) if rest is None else rest
    return {"header": {"results": results, "byte_count": count, "source_versions": ["", ""]}}


@pytest.mark.parametrize(
    ("attempts", "words"),
    [
        ([[header((3, 4))]], "does not fit"),
        ([[header((2, 4), (2, 4))]], "does not fit"),
        ([[header((2, -1, -4))]], "does not fit"),
        ([[header((2, 1, 4)), {"data": bytes(3)}], [header((2, 4, 1), rest=5)]], "does not fit"),
        ([[{"reports": [{"sample": 0}]}]], "does not start with a header"),
        ([[header((2, 4)), {"data": bytes(7)}]], "less data"),
        ([[header((2, 4)), {"reports": [{"sample": 2}]}, {"data": bytes(8)}]], "sample 2 of 2"),
        ([[header((2, 4)), {"reports": [{"sample": 0}]}, {"data": bytes(8)}]], "no trace"),
    ],
)
def test_a_reply_that_breaks_the_contract(attempts, words):
    class Scripted(service_pb2_grpc.TensorTransformServiceServicer):
        def TransformBatch(self, request, context):
            for fields in script.pop(0):
                yield pb.TransformBatchResponse(**fields)
            if script:
                context.abort(grpc.StatusCode.UNAVAILABLE, "cut")

    script = list(attempts)
    with serving(Scripted()) as address, pytest.raises(restride.DataLossError, match=words):
        restride.Client(address).map(RECIPE, ["a", "b"], trace=True)
