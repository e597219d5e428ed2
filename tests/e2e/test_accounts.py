"""What the log, the metrics and the trailers say of a call and its time."""

import time

import numpy as np
import pytest

from restride.v1 import service_pb2 as pb
from tests.support import load, stock
from tests.support.processes import MIB, Server, cli, wait_until
from tests.support.slow_storage import SlowStorage

PHASES = ["queued", "reading", "computing", "peer"]
TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


def logged(server, method):
    return wait_until(lambda: [c for c in server.events("call") if c["method"] == method])[-1]


def longest_phase(call):
    micros = {phase: call[f"{phase}_micros"] for phase in PHASES}
    assert 0 <= call["micros"] - sum(micros.values()) < len(PHASES)
    return max(micros, key=micros.get)


def test_a_slow_reader_is_time_with_the_peer():
    with Server() as server:
        many = {"broadcast": {"shape": [64 * MIB]}}
        replies = stock.transform(stock.connect(server.address), np.ones(1, np.uint8), many)
        next(replies)
        time.sleep(1)
        list(replies)
        assert longest_phase(logged(server, "Transform")) == "peer"


def test_a_slow_disk_is_time_reading(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros((2048, 1024)))
    env = SlowStorage(tmp_path).env
    with Server("--data-root", tmp_path, env=env) as server:
        column = {"slice": {"expression": ":, 0"}}
        list(stock.transform(stock.connect(server.address), {"path": "x.npy"}, column))
        assert longest_phase(logged(server, "Transform")) == "reading"


def test_a_full_queue_is_time_queued():
    with Server("--memory-budget", "64MiB", "--queue-timeout", "1s") as server:
        holder = load.SilentUpload(server.address, load.header_for(50))
        holder.call.initial_metadata()
        with stock.refused("UNAVAILABLE", reason="BUSY"):
            list(stock.upload(stock.connect(server.address), load.rows(20)))
        assert longest_phase(logged(server, "TransformUpload")) == "queued"
        holder.close()


def test_heavy_work_is_time_computing():
    with Server() as server:
        wide = {"broadcast": {"shape": [8192, 8192]}}
        small = {"resize": {"size": [8, 8]}}
        list(stock.transform(stock.connect(server.address), np.ones(1), wide, small))
        assert longest_phase(logged(server, "Transform")) == "computing"


def test_the_line_the_trailer_and_the_metrics_agree(tmp_path):
    paths = [f"{i}.npy" for i in range(5)]
    for path in paths:
        np.save(tmp_path / path, np.zeros(MIB, np.uint8))
    flip = {"reverse": {"axes": [0]}}
    parts = [{"source": i, "operations": [flip]} for i in range(5)]
    parts.append({"stack": {"parts": range(5)}, "operations": [{"cast": {"dtype": "DTYPE_INT8"}}]})
    with Server("--data-root", tmp_path) as server:
        stub = stock.connect(server.address)
        replies = stock.transform_batch(stub, [{"path": path} for path in paths], parts)
        list(replies)
        call = logged(server, "TransformBatch")
        assert call["sources"] == "0.npy, 1.npy, 2.npy and 2 more"
        assert call["operations"] == "reverse,stack,cast"
        assert 5 * MIB < call["read"] < 5 * MIB + 50_000
        assert server.metric("read_bytes_total") == call["read"]
        micros = {phase: call[f"{phase}_micros"] for phase in PHASES}
        timing = ", ".join(f"{phase};dur={count / 1000:.3f}" for phase, count in micros.items())
        assert dict(replies.trailing_metadata())["server-timing"] == timing
        for phase, count in micros.items():
            seconds = server.metric(f'call_phase_seconds_sum{{phase="{phase}"}}')
            assert seconds == pytest.approx(count / 1e6, abs=2e-6)


def test_counters_exist_from_the_start_and_errors_count_by_reason(tmp_path):
    with Server("--data-root", tmp_path) as server:
        before = server.metrics_text().splitlines()
        stub = stock.connect(server.address)
        with stock.refused("NOT_FOUND"):
            list(stock.transform(stub, {"path": "absent\n/" + "x/" * 1000}))
        stub.PromoteShapes(pb.PromoteShapesRequest())
        assert len(server.calls(2)[0]["sources"]) < 210
        assert server.metric('errors_total{reason="FILE_NOT_FOUND"}') == 1
        after = server.metrics_text().splitlines()
        assert [line.split()[0] for line in after] == [line.split()[0] for line in before]


@pytest.mark.parametrize(
    ("header", "trace_id"),
    [
        (f"00-{TRACE}-00f067aa0ba902b7-01", TRACE),
        (f"01-{TRACE}-00f067aa0ba902b7-01-more", TRACE),
        (f"00-{'0' * 32}-00f067aa0ba902b7-01", None),
        (f"00-{TRACE.upper()}-00f067aa0ba902b7-01", None),
        (f"00-{TRACE}", None),
    ],
)
def test_a_traceparent_is_logged_as_its_trace_id(header, trace_id):
    with Server() as server:
        stub = stock.connect(server.address)
        stub.PromoteShapes(pb.PromoteShapesRequest(), metadata=[("traceparent", header)])
        assert server.calls(1)[0].get("trace_id") == trace_id


def test_the_command_line_sends_headers_and_shows_the_id_of_an_error():
    with Server() as server:
        line = ["ls", "--server", server.address]
        error = cli(*line, "remote:absent", status=1).stderr
        assert f'(request "{server.calls(1)[0]["id"]}")' in error
        parent = f"traceparent:00-{TRACE}-00f067aa0ba902b7-01"
        cli(*line, "--header", "X-Request-Id: job 7, a", "--header", parent, "remote:x", status=1)
        call = server.calls(2)[1]
        assert (call["id"], call["trace_id"]) == ("job 7, a", TRACE)
        assert "NAME:VALUE" in cli(*line, "--header", "id", status=2).stderr
        for header in [":a", "a b:c", "grpc-timeout:1S", "a-bin:b", "a:\u00e9"]:
            assert "the header" in cli(*line, "--header", header, status=1).stderr
    assert "request" not in cli("ls", "absent", status=1).stderr
