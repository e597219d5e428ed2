"""Uploads and long replies in Go, Node and Java, against the real server."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from tests.conformance.cases import Status
from tests.conformance.drivers import Driver, Failure
from tests.conformance.make_cases import DTYPES, noise
from tests.conformance.messages import chain, each, file, has_data, repeated, tensor, upload
from tests.support import pictures
from tests.support.processes import MIB, Server, wait_until

TURN = [{"reverse": {"axes": [0]}}, {"transpose": {}}]
MISMATCH = Status("INVALID_ARGUMENT", "SIZE_MISMATCH")
INVALID = Status("INVALID_ARGUMENT", "INVALID_REQUEST")


def saved(directory: Path, *contents: bytes) -> list[Path]:
    paths = [directory / f"{i}.bin" for i in range(len(contents))]
    for path, data in zip(paths, contents, strict=True):
        path.write_bytes(data)
    return paths


@pytest.mark.parametrize(
    "shape",
    [(2048, 8192), (1001, 777), (1, 1), (0, 3)],
    ids=["64 MiB", "short last chunk", "one element", "empty"],
)
def test_a_tensor_from_memory_or_a_stream(
    client: Driver, shape: tuple[int, int], tmp_path: Path
) -> None:
    x = noise("float32", *shape)
    streamed = chain(upload(*shape, dtype="float32"), *TURN)
    for response in [
        client.call("TransformBatch", chain(tensor(x), *TURN)),
        client.call("Stream", streamed, uploads=saved(tmp_path, x.tobytes())),
    ]:
        assert has_data(response, x[::-1].T)
        assert tuple(response.header.results[0].shape) == shape[::-1]


@pytest.mark.parametrize(
    ("sizes", "method"),
    [
        ([MIB], "TransformBatch"),
        ([MIB + 1], "TransformBatchUpload"),
        ([MIB // 2] * 3, "TransformBatchUpload"),
    ],
)
def test_inline_or_upload_is_chosen_by_the_total(
    client: Driver, server: Server, language: str, sizes: list[int], method: str
) -> None:
    name = f"{language}-{sum(sizes)}"
    request = each(*(tensor(noise("uint8", size)) for size in sizes))
    client.call("TransformBatch", request, headers={"x-request-id": name})
    call = server.call(name)
    assert (call["method"], call["status"]) == (method, "OK")


def test_every_dtype_can_be_uploaded(client: Driver) -> None:
    arrays = [noise("uint8", MIB), *(noise(name, 3, 5) for name in DTYPES)]
    assert has_data(client.call("TransformBatch", each(*map(tensor, arrays))), *arrays)


def test_every_kind_of_source_in_one_batch(client: Driver, data_root: Path, tmp_path: Path) -> None:
    small, large, stored = noise("int16", 7), noise("float32", 600, 600), noise("int64", 3, 3)
    np.save(data_root / "stored.npy", stored)
    photo = pictures.jpeg(np.random.default_rng(1), 900, 800, quality=100, subsampling=0)
    assert len(photo) > MIB
    request = each(
        upload(5),
        tensor(large),
        file("stored.npy"),
        {"picture": {"data": photo, "options": {"mode": "PICTURE_MODE_L"}}},
        tensor(small),
        upload(0),
        {"picture": {"upload_bytes": len(photo)}},
    )
    response = client.call("Stream", request, uploads=saved(tmp_path, b"first", b"", photo))
    grey, colour = pictures.expected(photo, "L"), pictures.expected(photo)
    assert has_data(response, b"first", large, stored, grey, small, colour)
    assert [bool(v) for v in response.header.source_versions] == [i == 2 for i in range(7)]


def test_an_upload_overlaps_its_reply(driver: Driver) -> None:
    x = noise("uint8", 96, MIB)
    with Server("--memory-budget", "64MiB", "--max-message-size", "2MiB") as small:
        request = chain(tensor(x), {"reverse": {"axes": [1]}})
        assert has_data(driver.connect(small.address).call("Stream", request), x[:, ::-1])


@pytest.mark.parametrize(
    ("byte_range", "part"),
    [
        ({"offset": 3}, np.s_[3:]),
        ({"offset": 3, "length": 5}, np.s_[3:8]),
        ({"length": 0}, np.s_[:0]),
    ],
)
def test_a_range(client: Driver, byte_range: dict[str, int], part: slice) -> None:
    x = noise("int32", 4)
    assert has_data(client.call("Stream", chain(tensor(x), **byte_range)), x.tobytes()[part])


def test_a_refused_upload_gives_the_servers_status(client: Driver) -> None:
    request = chain(tensor(noise("uint8", 32 * MIB)), {"reverse": {"axes": [1]}})
    outcome = client.call("TransformBatch", request)
    assert outcome == INVALID
    assert "axis" in outcome.message


@pytest.mark.parametrize(
    ("sources", "sizes", "status", "message"),
    [
        ([upload(3 * MIB)], [MIB], MISMATCH, f"sources[0] ends after {MIB} of {3 * MIB} bytes"),
        ([upload(MIB)], [MIB + 1], MISMATCH, f"sources[0] has more than its {MIB} bytes"),
        # The server sees only the sum, which is right.
        ([upload(4), upload(4)], [5, 3], MISMATCH, "sources[0] has more than its 4 bytes"),
        ([upload(4)], [], INVALID, "1 of the sources are uploads, but the data of 0 was given"),
        ([file("x")], [4], INVALID, "0 of the sources are uploads, but the data of 1 was given"),
        ([upload(-1)], [4], INVALID, "sources[0] has no valid dtype and size"),
        ([upload(2**40, 2**40)], [4], INVALID, "sources[0] has no valid dtype and size"),
        (
            [{"tensor": {"dtype": "DTYPE_INT16", "shape": [2 * MIB], "data": bytes(2 * MIB)}}],
            [],
            MISMATCH,
            f"sources[0] has {2 * MIB} bytes; its dtype and shape need {4 * MIB}",
        ),
    ],
)
def test_data_that_does_not_fit_its_source(
    client: Driver, sources: Any, sizes: list[int], status: Status, message: str, tmp_path: Path
) -> None:
    outcome = client.call("Stream", each(*sources), uploads=saved(tmp_path, *map(bytes, sizes)))
    assert outcome == status
    assert message in outcome.message


def test_a_failed_input_is_reported(client: Driver, server: Server, tmp_path: Path) -> None:
    outcome = client.call("Stream", chain(upload(32 * MIB)), uploads=[tmp_path])
    assert isinstance(outcome, Failure)
    assert "directory" in outcome.message
    wait_until(lambda: server.metric("reserved_bytes") == 0)


def test_a_failed_output_ends_the_call(client: Driver, server: Server) -> None:
    # Far more than any flow-control window holds, so the server cannot finish by itself.
    outcome = client.call("Stream", repeated(4096, MIB), Path("/dev/full"))
    assert isinstance(outcome, Failure)
    assert "space" in outcome.message
    wait_until(lambda: server.metric("reserved_bytes") == 0)


def test_results_too_large_for_memory_are_refused(client: Driver, server: Server) -> None:
    outcome = client.call("TransformBatch", repeated(2048, MIB))
    assert outcome == Status("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED")
    assert "2147483648 bytes; stream" in outcome.message
    wait_until(lambda: server.metric("reserved_bytes") == 0)


@pytest.mark.large
def test_a_reply_past_4_gib(client: Driver, tmp_path: Path) -> None:
    row, rows, output = noise("uint8", MIB + 1), 4097, tmp_path / "y.bin"
    request = chain(tensor(row), {"broadcast": {"shape": [rows, row.size]}})
    response = client.call("Stream", request, output)
    assert response.header.byte_count == output.stat().st_size == rows * row.size
    assert all(np.array_equal(r, row) for r in np.memmap(output, mode="r").reshape(rows, -1))
    output.unlink()
