"""Go, Node and Java against servers that do what the real one cannot be made to do."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import grpc
import pytest

from restride.v1 import service_pb2 as pb
from restride.v1 import service_pb2_grpc
from tests.conformance import retry_cases
from tests.conformance.cases import Case, Status, name_of
from tests.conformance.drivers import Driver
from tests.conformance.messages import chain, file, has_data, tensor, upload
from tests.conformance.retry_cases import RETRY_CASES, serving
from tests.support.processes import MIB, wait_until

Servicer = service_pb2_grpc.TensorTransformServiceServicer


@pytest.mark.parametrize("case", RETRY_CASES, ids=name_of)
def test_the_retry_rules(driver: Driver, case: Case) -> None:
    def fetch(address: str, connect_timeout: float | None = None, **options: float) -> Any:
        driver.connect(address, **({"connectTimeout": connect_timeout} if connect_timeout else {}))
        outcome = driver.call("TransformBatch", chain(tensor(retry_cases.INPUT)), **options)
        if isinstance(outcome, Status):
            assert not outcome.reason or "scripted" in outcome.message
            return f"{outcome.code} {outcome.reason}".strip()
        return outcome.data

    retry_cases.check(case, fetch)


def header(*shape: int, **changes: Any) -> dict[str, Any]:
    spec = {"dtype": "DTYPE_UINT8", "shape": shape}
    return {"results": [spec], "byte_count": 4, "source_versions": ["1"], **changes}


class Scripted(Servicer):
    """Each attempt gets the next header and data, and all but the last then break."""

    def __init__(self, *attempts: tuple[dict[str, Any], bytes]) -> None:
        self.attempts, self.requests, self.headers = list(attempts), [], []

    def TransformBatch(self, request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        self.requests.append(request)
        self.headers.append(dict(context.invocation_metadata()))
        first, data = self.attempts.pop(0)
        yield pb.TransformBatchResponse(header=first, data=data)
        if self.attempts:
            context.abort(grpc.StatusCode.UNAVAILABLE, "scripted")


MISFIT = "does not fit the request"
FAULTS = {
    "short": ([(header(4), b"abc")], "sent 3 of the 4 bytes"),
    "long": ([(header(4), b"abcde")], "more than the 4 bytes"),
    # The low 32 bits are right.
    "2^32 short": ([(header(2**32 + 4, byte_count=2**32 + 4), b"abcd")], "4 of the 4294967300"),
    "a count that is not the shape's": ([(header(5), b"abcd")], MISFIT),
    "negative extents": ([(header(-2, -2), b"abcd")], MISFIT),
    "a size that wraps": ([(header(2**62 + 1, 4), b"abcd")], MISFIT),
    "an unknown dtype": ([(header(results=[{"dtype": 99, "shape": [4]}]), b"abcd")], MISFIT),
    "two results": ([(header(results=header(2)["results"] * 2), b"abcd")], MISFIT),
    "no version": ([(header(4, source_versions=[]), b"abcd")], MISFIT),
    "resumed from the start": ([(header(4), b"ab"), (header(4), b"abcd")], MISFIT),
    "resumed in another shape": ([(header(4), b"ab"), (header(2, 2, byte_count=2), b"cd")], MISFIT),
    "resumed in another version": (
        [(header(4), b"ab"), (header(4, byte_count=2, source_versions=["2"]), b"cd")],
        MISFIT,
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_reply_that_makes_no_sense(driver: Driver, fault: str) -> None:
    attempts, message = FAULTS[fault]
    with serving(Scripted(*attempts)) as address:
        outcome = driver.connect(address).call("Stream", chain(file("x")))
    assert outcome == Status("DATA_LOSS")
    assert message in outcome.message


def test_a_retry_names_the_version_and_repeats_the_headers(driver: Driver) -> None:
    service = Scripted((header(4), b"a"), (header(4, byte_count=3), b"bcd"))
    with serving(service) as address:
        driver.connect(address, token="t", headers={"team": "vision", "stage": "client"})
        assert has_data(driver.call("Stream", chain(file("x")), headers={"stage": "call"}), b"abcd")
    asked = [(r.batch.sources[0].file.version, r.range.offset) for r in service.requests]
    assert asked == [("", 0), ("1", 1)]
    sent = [(h["authorization"], h["team"], h["stage"]) for h in service.headers]
    assert sent == [("Bearer t", "vision", "call")] * 2


def test_a_header_over_4_mib(driver: Driver) -> None:
    with serving(Scripted((header(4, source_versions=["v" * 5 * MIB]), b"abcd"))) as address:
        response = driver.connect(address).call("Stream", chain(file("x")))
    assert has_data(response, b"abcd")
    assert len(response.header.source_versions[0]) == 5 * MIB


class Busy(Servicer):
    def __init__(self, refusals: float) -> None:
        self.refusals, self.times = refusals, []

    def PromoteShapes(self, _: Any, context: grpc.ServicerContext) -> Any:
        self.times.append(time.monotonic())
        if len(self.times) <= self.refusals:
            context.set_trailing_metadata([("restride-reason", "BUSY")])
            context.abort(grpc.StatusCode.UNAVAILABLE, "no room")
        return pb.PromoteShapesResponse(shape=[7])


def test_a_unary_call_is_retried_after_growing_pauses(driver: Driver) -> None:
    service = Busy(4)
    with serving(service) as address:
        assert driver.connect(address).call("PromoteShapes", {}).shape == [7]
    assert service.times[-1] - service.times[0] >= (20 + 40 + 80 + 160) / 2 / 1000


@pytest.mark.parametrize(
    ("option", "code"), [("timeout", "DEADLINE_EXCEEDED"), ("cancelAfter", "CANCELLED")]
)
def test_retries_are_stopped(driver: Driver, option: str, code: str) -> None:
    with serving(Busy(float("inf"))) as address:
        assert driver.connect(address).call("PromoteShapes", {}, **{option: 0.2}) == Status(code)


def test_an_address_that_failed_is_passed_over_for_a_second(driver: Driver) -> None:
    busy, idle = Busy(float("inf")), Busy(0)
    with serving(busy) as first, serving(idle) as second:
        driver.connect(f"{first},{second}")
        wait_until(lambda: driver.call("PromoteShapes", {}).shape == [7] and len(busy.times) == 2)
    assert busy.times[1] - busy.times[0] >= 1


class Slow(Servicer):
    """Measures how much a client has read before it is admitted, and before it is read from."""

    def __init__(self, driver: Driver) -> None:
        self.driver, self.start, self.taken = driver, 0, []

    def pause(self) -> None:
        time.sleep(0.4)
        self.taken.append(self.driver.bytes_read() - self.start)

    def TransformBatchUpload(self, requests: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        next(requests)
        self.start = self.driver.bytes_read()
        self.pause()
        context.send_initial_metadata([])
        self.pause()
        size = sum(len(request.data) for request in requests)
        yield pb.TransformBatchUploadResponse(header=header(0, size, byte_count=0))


def test_an_upload_waits_for_admission_and_flow_control(driver: Driver, tmp_path: Path) -> None:
    (tmp_path / "x").write_bytes(bytes(64 * MIB))
    service = Slow(driver)
    # Without probing, the flow-control window stays small.
    with serving(service, [("grpc.http2.bdp_probe", 0)]) as address:
        driver.connect(address)
        response = driver.call("Stream", chain(upload(64 * MIB)), uploads=[tmp_path / "x"])
    assert response.header.results[0].shape == [0, 64 * MIB]
    before_admission, before_reading = service.taken
    assert before_admission < MIB // 4
    assert before_reading < 16 * MIB
