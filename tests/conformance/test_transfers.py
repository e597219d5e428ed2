"""Uploads and long replies in Go, Node and Java, against the real server."""

from pathlib import Path
from typing import Any

import numpy as np
import pytest

from tests.conformance.cases import Status
from tests.conformance.drivers import Driver, Failure
from tests.conformance.make_cases import int64s, noise, spec
from tests.support.processes import MIB, Server, wait_until


def upload_header(size: int, *operations: dict[str, Any]) -> dict[str, Any]:
    return {"input": {"dtype": "DTYPE_UINT8", "shape": int64s([size])}, "operations": operations}


def zeros_file(directory: Path, size: int) -> Path:
    path = directory / "zeros.bin"
    path.write_bytes(bytes(size))
    return path


@pytest.mark.parametrize(
    "shape",
    [(2048, 8192), (1001, 777), (1, 1), (0, 3)],
    ids=["64 MiB", "short last chunk", "one element", "empty"],
)
def test_upload(driver: Driver, shape: tuple[int, int], tmp_path: Path) -> None:
    x = noise("float32", *shape)
    source, output = tmp_path / "x.bin", tmp_path / "y.bin"
    x.tofile(source)
    request = {"input": spec(x), "operations": [{"reverse": {"axes": ["0"]}}, {"transpose": {}}]}
    response = driver.call("TransformUpload", request, source, output)
    assert tuple(response.header.shape) == shape[::-1]
    same_bytes = output.read_bytes() == x[::-1].T.tobytes()  # named, or pytest would diff them
    assert same_bytes


@pytest.mark.parametrize(
    ("request_", "reason"),
    [
        (upload_header(32 * MIB, {"reverse": {"axes": ["1"]}}), "INVALID_REQUEST"),
        (upload_header(3 * MIB), "SIZE_MISMATCH"),
        (upload_header(32 * MIB + 1), "SIZE_MISMATCH"),
    ],
    ids=["at the header", "midway", "at the end"],
)
def test_a_refused_upload_gives_the_status(
    driver: Driver, request_: dict[str, Any], reason: str, tmp_path: Path
) -> None:
    outcome = driver.call("TransformUpload", request_, zeros_file(tmp_path, 32 * MIB))
    assert outcome == Status("INVALID_ARGUMENT", reason)


def test_a_failed_input_is_reported(driver: Driver, server: Server, tmp_path: Path) -> None:
    outcome = driver.call("TransformUpload", upload_header(32 * MIB), source=tmp_path)
    assert isinstance(outcome, Failure)
    assert "directory" in outcome.message
    wait_until(lambda: server.metric("reserved_bytes") == 0)


def test_a_failed_output_ends_the_call(driver: Driver, server: Server, tmp_path: Path) -> None:
    # Far more than any flow-control window holds, so the server cannot finish by itself.
    request = upload_header(MIB, {"broadcast": {"shape": int64s([4096, MIB])}})
    outcome = driver.call("TransformUpload", request, zeros_file(tmp_path, MIB), Path("/dev/full"))
    assert isinstance(outcome, Failure)
    assert "space" in outcome.message
    wait_until(lambda: server.metric("reserved_bytes") == 0)


@pytest.mark.large
def test_a_reply_past_4_gib(driver: Driver, tmp_path: Path) -> None:
    row, rows = noise("uint8", MIB + 1), 4097
    source, output = tmp_path / "x.bin", tmp_path / "y.bin"
    row.tofile(source)
    request = upload_header(row.size, {"broadcast": {"shape": int64s([rows, row.size])}})
    response = driver.call("TransformUpload", request, source, output)
    assert response.header.byte_count == output.stat().st_size == rows * row.size
    assert all(np.array_equal(r, row) for r in np.memmap(output, mode="r").reshape(rows, -1))
    output.unlink()
