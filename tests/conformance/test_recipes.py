"""Recipes in Go, Node and Java, against what the Python package gets from the same server."""

import codecs
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
import numpy as np
import pytest
from numpy.typing import NDArray

from restride.v1 import service_pb2 as pb
from restride.v1 import service_pb2_grpc
from tests.conformance.cases import Status
from tests.conformance.drivers import Driver
from tests.conformance.messages import Fields, file, has_data, picture, tensor
from tests.conformance.retry_cases import serving
from tests.support import pictures, stock
from tests.support.processes import MIB, REPOSITORY, Server, environment

INVALID = Status("INVALID_ARGUMENT", "INVALID_REQUEST")
SEEDS = [0, 2**53 + 1, 7, 2**64 - 1, 2**63, 3, 4]
MISSING, DAMAGED, WITHOUT_MASK = 2, 4, 6
GOOD = [0, 1, 3, 5]
PATHS = [f"recipes/{place}.jpg" for place in range(len(SEEDS))]
MASK_PATHS = [f"recipes/{place}.png" for place in range(len(SEEDS))]
REPORTING = {"zero_bad_samples": True, "trace": True, "mask_fill": {"int_value": 99}}
MIRROR = '{"steps": [{"flip": {}}]}'


@dataclass
class Reference:
    recipes: list[Path]
    results: list[NDArray[Any]]  # the pictures of each recipe, and then the masks
    matrices: NDArray[Any]  # by recipe and sample

    def by_sample(self) -> bytes:
        return b"".join(x.tobytes() for sample in zip(*self.results, strict=True) for x in sample)

    def check(self, reports: Sequence[Any], samples: range = range(len(SEEDS))) -> None:
        errors = {
            MISSING: (grpc.StatusCode.NOT_FOUND, "FILE_NOT_FOUND", False),
            DAMAGED: (grpc.StatusCode.FAILED_PRECONDITION, "FILE_UNREADABLE", False),
            WITHOUT_MASK: (grpc.StatusCode.NOT_FOUND, "FILE_NOT_FOUND", True),
        }
        assert [report.sample for report in reports] == list(samples)
        for report in reports:
            if report.sample in GOOD:
                assert all(trace.operations for trace in report.traces)
                matrices = np.reshape([trace.matrix for trace in report.traces], (-1, 2, 3))
                np.testing.assert_array_equal(matrices, self.matrices[:, report.sample])
            else:
                code, *rest = errors[report.sample]
                error = report.error
                assert (error.code, error.reason, error.of_mask) == (code.value[0], *rest)


@pytest.fixture(scope="session")
def reference(server: Server, data_root: Path) -> Reference:
    folder, rng = data_root / "recipes", np.random.default_rng(0)
    folder.mkdir(exist_ok=True)
    for place, (path, mask_path) in enumerate(zip(PATHS, MASK_PATHS, strict=True)):
        size = 40 + 9 * place, 90 - 5 * place
        encoded = pictures.jpeg(rng, *size)
        if place != MISSING:
            (data_root / path).write_bytes(encoded[: -500 if place == DAMAGED else None])
        if place != WITHOUT_MASK:
            (data_root / mask_path).write_bytes(pictures.mask(rng.integers(21, size=size)))
    job = {"sources": PATHS, "seeds": SEEDS, "masks": MASK_PATHS, "mask_fill": 99}
    (folder / "job.json").write_text(json.dumps(job))
    program = Path(__file__).with_name("python_reference.py")
    env = environment(PYTHONPATH=str(REPOSITORY / "client/python/src"))
    subprocess.run([sys.executable, program, server.address, folder], env=env, check=True)
    with np.load(folder / "results.npz") as saved:
        results = list(saved.values())
    assert all(
        result[place].any() == (place in GOOD) for result in results[:2] for place in range(7)
    )
    return Reference(sorted(folder.glob("recipe-*")), results, np.load(folder / "matrices.npy"))


def run(
    driver: Driver,
    recipes: list[Path],
    sources: list[Fields],
    seeds: Sequence[int] = (0,),
    masks: Sequence[Fields] = (),
    method: str = "TransformBatch",
    byte_range: dict[str, int] | None = None,
    **settings: Any,
) -> Any:
    samples = [{"seed": seed} for seed in seeds]
    batch = {"sources": [*sources, *masks], "map": {"samples": samples, **settings}}
    request = pb.TransformBatchRequest(batch=batch, range=byte_range)
    return driver.call(method, request, recipes=recipes, pictures=len(sources))


def run_all(driver: Driver, reference: Reference, *sources: Fields, **options: Any) -> Any:
    """The reference's job. `sources` replace the first paths."""
    files, masks = [*sources, *map(file, PATHS[len(sources) :])], [*map(file, MASK_PATHS)]
    return run(driver, reference.recipes, files, SEEDS, masks, **REPORTING, **options)


def padded(path: Path) -> Fields:
    """The same pixels, in a file that is too large to go inline."""
    return picture(path.read_bytes() + bytes(MIB))


def saved(folder: Path, content: str | bytes) -> list[Path]:
    path = folder / "recipe.json"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return [path]


@pytest.mark.parametrize("kind", ["paths", "bytes"])
def test_one_recipe(client: Driver, reference: Reference, data_root: Path, kind: str) -> None:
    paths, seeds = [PATHS[place] for place in GOOD], [SEEDS[place] for place in GOOD]
    sources = [file(p) if kind == "paths" else picture((data_root / p).read_bytes()) for p in paths]
    response = run(client, reference.recipes[:1], sources, seeds)
    assert has_data(response, reference.results[0][GOOD])
    assert not response.reports


def test_recipes_masks_and_bad_samples_are_stacked(client: Driver, reference: Reference) -> None:
    response = run_all(client, reference)
    assert has_data(response, *reference.results)
    specs = [(spec.dtype, tuple(spec.shape)) for spec in response.header.results]
    assert specs == [tuple(stock.spec(result).values()) for result in reference.results]
    reference.check(response.reports)


def test_large_pictures_are_uploaded(
    driver: Driver, reference: Reference, server: Server, data_root: Path, language: str
) -> None:
    name = f"{language}-map"
    driver.connect(server.address, headers={"x-request-id": name})
    response = run_all(driver, reference, *(padded(data_root / path) for path in PATHS[:2]))
    assert has_data(response, *reference.results)
    reference.check(response.reports)
    call = server.call(name)
    assert call["method"] == "TransformBatchUpload"


def test_a_stream_goes_sample_by_sample(client: Driver, reference: Reference) -> None:
    data = reference.by_sample()
    size = len(data) // len(SEEDS)
    for offset, length, samples in [
        (0, len(data), range(len(SEEDS))),
        (2 * size - 1, 2 * size + 2, range(1, 5)),
        (2 * size, size, range(2, 3)),
        (size + 1, 0, range(0)),
    ]:
        byte_range = {"offset": offset, "length": length}
        response = run_all(client, reference, method="Stream", byte_range=byte_range)
        assert has_data(response, data[offset : offset + length])
        reference.check(response.reports, samples)


def test_a_bad_sample_fails_the_call_or_is_reported(client: Driver, reference: Reference) -> None:
    job = reference.recipes[:1], [*map(file, PATHS[:4])], SEEDS[:4]
    outcome = run(client, *job)
    assert outcome == Status("NOT_FOUND", "FILE_NOT_FOUND")
    assert PATHS[MISSING] in outcome.message
    response = run(client, *job, zero_bad_samples=True)
    assert has_data(response, reference.results[0][:4])
    reference.check(response.reports, range(MISSING, MISSING + 1))


def test_bad_samples_are_reported_even_without_bytes(client: Driver, tmp_path: Path) -> None:
    """No picture tells the size of the results."""
    sources = [file("absent.jpg"), picture(b"no picture")]
    response = run(client, saved(tmp_path, MIRROR), sources, [1, 2], zero_bad_samples=True)
    assert has_data(response, b"")
    assert [report.sample for report in response.reports if report.error.reason] == [0, 1]


class Cutter(service_pb2_grpc.TensorTransformServiceServicer):
    """Relays calls, and breaks each when it reaches the next of some positions in the reply."""

    def __init__(self, address: str, cuts: list[int]) -> None:
        self.stub, self.cuts, self.offsets = stock.connect(address), list(cuts), []

    def TransformBatch(self, request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        return self.relay(self.stub.TransformBatch(request), request.range.offset, context)

    def TransformBatchUpload(self, requests: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        context.send_initial_metadata([])
        requests = list(requests)
        replies = self.stub.TransformBatchUpload(iter(requests))
        return self.relay(replies, requests[0].header.range.offset, context)

    def relay(self, replies: Any, position: int, context: grpc.ServicerContext) -> Iterator[Any]:
        self.offsets.append(position)
        cut = self.cuts.pop(0) if self.cuts else None
        for reply in list(replies):
            if cut is not None:
                reply.data = reply.data[: cut - position]
            yield reply
            position += len(reply.data)
            if position == cut:
                context.abort(grpc.StatusCode.UNAVAILABLE, "cut")


@pytest.mark.parametrize(
    ("method", "uploads"), [("TransformBatch", False), ("Stream", False), ("TransformBatch", True)]
)
def test_a_resumed_call_keeps_bytes_and_reports(
    driver: Driver,
    reference: Reference,
    server: Server,
    data_root: Path,
    method: str,
    uploads: bool,
) -> None:
    data = reference.by_sample()
    size = len(data) // len(SEEDS)
    # In a good sample, between two, in each kind of bad one, and at the end.
    cuts = [5, size, MISSING * size + 1, DAMAGED * size + size // 2, len(data) - 1, len(data)]
    cutter = Cutter(server.address, cuts)
    sources = [padded(data_root / PATHS[0])] if uploads else []
    with serving(cutter) as address:
        response = run_all(driver.connect(address), reference, *sources, method=method)
    assert has_data(response, *([data] if method == "Stream" else reference.results))
    reference.check(response.reports)
    assert cutter.offsets == [0, *cuts]


def test_a_mask_keeps_its_numbers_unless_it_names_a_mode(
    client: Driver, data_root: Path, tmp_path: Path
) -> None:
    pixels = np.random.default_rng(0).integers(256, size=(5, 7, 3), dtype="uint8")
    indices = pixels[..., 0]
    encoded = pictures.mask(indices)
    np.save(data_root / "mask.npy", indices)
    grey = {"picture": {"data": encoded, "options": {"mode": "PICTURE_MODE_L"}}}
    masks = [picture(encoded), tensor(indices), file("mask.npy"), grey]
    response = run(client, saved(tmp_path, MIRROR), [tensor(pixels)] * 4, range(4), masks)
    expected = [indices] * 3 + [pictures.expected(encoded, "L")]
    assert has_data(response, *(x[:, ::-1] for x in [pixels] * 4 + expected))


@pytest.mark.parametrize(
    "content",
    [
        codecs.BOM_UTF8 + MIRROR.encode(),
        codecs.BOM_UTF16_LE + f"{MIRROR}\r\n".encode("utf-16-le"),
        codecs.BOM_UTF16_BE + MIRROR.encode("utf-16-be"),
        json.dumps(json.loads(MIRROR), indent="\t").replace("\n", "\r\n") + "\r\n",
        '{"steps": [{"centerCrop": {"size": {"height": "2", "width": 3.0}}}, {"flip": {}}]}',
    ],
    ids=["UTF-8 with a mark", "UTF-16 LE", "UTF-16 BE", "CRLF", "other spellings"],
)
def test_a_recipe_as_people_save_it(client: Driver, content: str | bytes, tmp_path: Path) -> None:
    pixels = np.arange(18, dtype="uint8").reshape(2, 3, 3)
    assert has_data(run(client, saved(tmp_path, content), [tensor(pixels)]), pixels[:, ::-1])


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ('{"steps": [{"sparkle": {}}]}', "sparkle"),
        ('{"steps": [{"group": {"steps": [{"flip": {"verticle": true}}]}}]}', "verticle"),
        ('{"steps": [{"resize": {"method": "BICUBIC"}}]}', "BICUBIC"),
        ('{"steps": [{"flip": {}, "invert": {}}]}', "invert"),
        ('{"steps": [{"flip": {}}], "steps": []}', "steps"),
        ('{"steps": [{"chance": "half", "flip": {}}]}', "half"),
        ('{"steps": [{"flip": {"vertical": "no"}}]}', "no"),
        ('{"steps": [{"pad": {"top": 1.5}}]}', "1.5"),
        ('{"steps": [{"flip": {}},]}', ""),
        ('[{"flip": {}}]', ""),
        (MIRROR + MIRROR, ""),
        (MIRROR[:-1], ""),
        ("", ""),
        pytest.param('{"steps": [{"group": ' * 200 + "{}" + "}]}" * 200, "", id="too deep"),
    ],
)
def test_a_recipe_that_cannot_be_read(client: Driver, text: str, word: str, tmp_path: Path) -> None:
    outcome = run(client, saved(tmp_path, text), [file("x")])
    assert outcome == INVALID
    assert outcome.message.startswith("the recipe is not valid: ")
    assert word in outcome.message.removeprefix("the recipe is not valid: ")


def test_lists_that_do_not_match(client: Driver, tmp_path: Path) -> None:
    recipes, two = saved(tmp_path, MIRROR), [file("x")] * 2
    for outcome, message in [
        (run(client, recipes, two, [1]), "2 pictures and 1 seeds"),
        (run(client, recipes, two, [1, 2], [file("y")]), "2 pictures and 1 masks"),
        (run(client, recipes, [], []), "samples"),
        (run(client, [], two, [1, 2]), "recipes"),
    ]:
        assert outcome == INVALID
        assert message in outcome.message
