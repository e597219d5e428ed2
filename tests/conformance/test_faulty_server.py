"""Go, Node and Java against a server that does what the real one cannot be made to do."""

import os
import select
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import grpc
import pytest

from restride.v1 import service_pb2 as pb
from restride.v1 import service_pb2_grpc
from tests.conformance.cases import Status
from tests.conformance.drivers import Driver, Failure, start_driver
from tests.support.processes import MIB


class FaultyService(service_pb2_grpc.TensorTransformServiceServicer):
    def __init__(self) -> None:
        self.may_read = threading.Event()

    def Slice(self, request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        """The expression names the fault."""
        fault = request.slice.expression
        if fault == "no reply":
            return
        # The low 32 bits of "2^32 short" are right.
        promised = {"short": 5, "long": 3, "2^32 short": 2**32 + 4}.get(fault, 4)
        yield pb.SliceResponse(header={"byte_count": promised}, data=b"ab")
        yield pb.SliceResponse(data=b"cd")
        if fault == "late error":
            context.set_trailing_metadata([("restride-reason", "SOURCE_CHANGED")])
            context.abort(grpc.StatusCode.FAILED_PRECONDITION, fault)
        if fault == "no reason":
            context.abort(grpc.StatusCode.UNAVAILABLE, fault)

    def TransformUpload(self, requests: Iterator[Any], _: grpc.ServicerContext) -> Iterator[Any]:
        """Reads nothing until it may, and then reports the bytes it got as a shape."""
        self.may_read.wait()
        size = sum(len(request.data) for request in requests)
        yield pb.TransformUploadResponse(header={"shape": [size]})


@pytest.fixture(scope="module")
def service() -> FaultyService:
    return FaultyService()


@pytest.fixture(scope="module")
def driver(language: str, service: FaultyService) -> Iterator[Driver]:
    # Without probing, the flow-control window stays small.
    server = grpc.server(ThreadPoolExecutor(2), options=[("grpc.http2.bdp_probe", 0)])
    service_pb2_grpc.add_TensorTransformServiceServicer_to_server(service, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    with start_driver(language, f"127.0.0.1:{port}") as running:
        yield running
    server.stop(None)


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("no reply", "the reply has no header"),
        ("short", "received 4 bytes of 5"),
        ("long", "received 4 bytes of 3"),
        ("2^32 short", "received 4 bytes of 4294967300"),
    ],
)
def test_a_wrong_byte_count_is_noticed(driver: Driver, fault: str, message: str) -> None:
    outcome = driver.call("Slice", {"slice": {"expression": fault}})
    assert isinstance(outcome, Failure)
    assert outcome.message.endswith(message)


@pytest.mark.parametrize(
    ("fault", "status"),
    [
        ("late error", Status("FAILED_PRECONDITION", "SOURCE_CHANGED")),
        ("no reason", Status("UNAVAILABLE", "")),
    ],
)
def test_an_error_after_the_last_byte_counts(driver: Driver, fault: str, status: Status) -> None:
    assert driver.call("Slice", {"slice": {"expression": fault}}) == status


def feed(fifo: Path, size: int, on_stall: Callable[[], None]) -> int:
    """Writes `size` bytes, and returns how many had gone when the reader first stopped reading."""
    written, before_stall = 0, size
    with fifo.open("wb", buffering=0) as file:
        os.set_blocking(file.fileno(), False)
        while written < size:
            if select.select([], [file], [], 1)[1]:
                written += file.write(bytes(min(size - written, 1 << 16))) or 0
            else:
                before_stall = min(before_stall, written)
                on_stall()
    on_stall()
    return before_stall


def test_an_upload_waits_for_the_server(
    driver: Driver, service: FaultyService, tmp_path: Path
) -> None:
    fifo = tmp_path / "input"
    os.mkfifo(fifo)
    service.may_read.clear()
    with ThreadPoolExecutor(1) as pool:
        taken = pool.submit(feed, fifo, 64 * MIB, service.may_read.set)
        response = driver.call("TransformUpload", {}, fifo)
    assert response.header.shape == [64 * MIB]
    assert taken.result() < 32 * MIB
