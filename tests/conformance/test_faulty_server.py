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
    """Each attempt gets the next header and data, and all but the last then break.

    Further items of an attempt are the fields of further messages.
    """

    def __init__(self, *attempts: tuple[Any, ...]) -> None:
        self.attempts, self.requests, self.headers = list(attempts), [], []

    def TransformBatch(self, request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
        self.requests.append(request)
        self.headers.append(dict(context.invocation_metadata()))
        first, data, *more = self.attempts.pop(0)
        yield pb.TransformBatchResponse(header=first, data=data)
        yield from (pb.TransformBatchResponse(**fields) for fields in more)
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


ERROR = {"code": 5, "reason": "FILE_NOT_FOUND", "message": "gone"}
TRACE = {"matrix": [1, 0, 0, 0, 1, 0]}
ZERO, TRACED = {"zero_bad_samples": True}, {"trace": True}


def two_samples(*messages: bytes | dict[str, Any], left: int = 4) -> tuple[Any, ...]:
    """An attempt at two samples of two bytes, with data and reports."""
    fields = [{"data": m} if isinstance(m, bytes) else {"reports": [m]} for m in messages]
    return (header(2, 2, byte_count=left), b"", *fields)


def bad(sample: int, **changes: Any) -> dict[str, Any]:
    return {"sample": sample, "error": ERROR | changes}


def good(sample: int, *traces: dict[str, Any]) -> dict[str, Any]:
    return {"sample": sample, "traces": traces or [TRACE]}


def map_of_two(settings: dict[str, Any], **byte_range: int) -> pb.TransformBatchRequest:
    samples = [{"picture": {"source": 0}}] * 2
    batch = {"sources": [file("x")], "map": {"recipes": [{}], "samples": samples, **settings}}
    return pb.TransformBatchRequest(batch=batch, range=byte_range)


UNFIT, MISPLACED = "report of sample 0 does not fit", "is out of place"
# The map's settings, the attempts, and the message.
MAP_FAULTS = {
    "another number of samples": (ZERO, [(header(4, 1), b"abcd")], MISFIT),
    "no axis of samples": (ZERO, [(header(byte_count=1), b"a")], MISFIT),
    "masks that were not asked for": (
        ZERO,
        [(header(results=header(2, 1)["results"] * 2), b"abcd")],
        MISFIT,
    ),
    "a sample past the last": (ZERO, [two_samples(bad(2), b"abcd")], "sample 2 does not fit"),
    "a negative sample": (ZERO, [two_samples(bad(-1), b"abcd")], "sample -1 does not fit"),
    "zeros that were not asked for": (TRACED, [two_samples(bad(0), good(1), b"abcd")], UNFIT),
    "a trace that was not asked for": (ZERO, [two_samples(good(0), b"abcd")], UNFIT),
    "an empty report": (ZERO, [two_samples({}, b"abcd")], UNFIT),
    "an error that is OK": (ZERO, [two_samples(bad(0, code=0), b"abcd")], UNFIT),
    "an unknown code": (ZERO, [two_samples(bad(0, code=17), b"abcd")], UNFIT),
    "no reason": (ZERO, [two_samples(bad(0, reason=""), b"abcd")], UNFIT),
    "no message": (ZERO, [two_samples(bad(0, message=""), b"abcd")], UNFIT),
    "an error of no mask": (ZERO, [two_samples(bad(0, of_mask=True), b"abcd")], UNFIT),
    "an error with a trace": (ZERO | TRACED, [two_samples(good(0) | bad(0), b"abcd")], UNFIT),
    "two traces for one recipe": (TRACED, [two_samples(good(0, TRACE, TRACE), b"abcd")], UNFIT),
    "a short matrix": (TRACED, [two_samples(good(0, {"matrix": [1]}), b"abcd")], UNFIT),
    "twice": (ZERO, [two_samples(bad(1), bad(1), b"abcd")], MISPLACED),
    "backwards": (ZERO, [two_samples(bad(1), bad(0), b"abcd")], MISPLACED),
    "after the first byte": (ZERO, [two_samples(b"abc", bad(1), b"d")], MISPLACED),
    "a skipped trace": (TRACED, [two_samples(good(1), b"abcd")], MISPLACED),
    "a missing trace": (TRACED, [two_samples(good(0), b"abcd")], "no report of sample 1"),
    "beside data": (
        ZERO,
        [(header(2, 2), b"", {"reports": [bad(0)], "data": b"abcd"})],
        "reports and data in one message",
    ),
    "bad only when resumed": (
        ZERO,
        [two_samples(b"a"), two_samples(bad(0), b"bcd", left=3)],
        MISPLACED,
    ),
    "good only when resumed": (
        ZERO,
        [two_samples(bad(0), b"a"), two_samples(b"bcd", left=3)],
        "no report of sample 0",
    ),
    "resumed with another error": (
        ZERO,
        [two_samples(bad(0), b"a"), two_samples(bad(0, code=3), b"bcd", left=3)],
        "sample 0 differs from the last attempt's",
    ),
}


@pytest.mark.parametrize("fault", MAP_FAULTS)
def test_a_reply_to_a_map_that_makes_no_sense(driver: Driver, fault: str) -> None:
    settings, attempts, message = MAP_FAULTS[fault]
    with serving(Scripted(*attempts)) as address:
        outcome = driver.connect(address).call("TransformBatch", map_of_two(settings))
    assert outcome == Status("DATA_LOSS")
    assert message in outcome.message


@pytest.mark.parametrize(
    "request_",
    [map_of_two(ZERO, length=2), map_of_two(ZERO, offset=2), chain(file("x"), length=2)],
    ids=["after the range", "before the range", "no map"],
)
def test_a_report_that_was_not_asked_for(driver: Driver, request_: Any) -> None:
    sample = 0 if request_.range.offset else 1
    with serving(Scripted(two_samples(bad(sample), b"ab", left=2))) as address:
        outcome = driver.connect(address).call("Stream", request_)
    assert outcome == Status("DATA_LOSS")
    assert f"report of sample {sample}" in outcome.message


def test_reports_that_came_ahead_are_not_given_twice(driver: Driver) -> None:
    attempts = [
        two_samples(bad(0), good(1)),
        two_samples(bad(0), b"a"),
        two_samples(bad(0), b"b", left=3),
        two_samples(good(1), b"cd", left=2),
    ]
    with serving(Scripted(*attempts)) as address:
        response = driver.connect(address).call("Stream", map_of_two(ZERO | TRACED))
    assert has_data(response, b"abcd")
    assert response.reports == pb.TransformBatchResponse(reports=[bad(0), good(1)]).reports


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
