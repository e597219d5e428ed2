import contextlib
import json
import socket
import subprocess
import sys
import threading
import time

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from restride.v1 import service_pb2 as pb
from restride.v1 import service_pb2_grpc
from tests.support import stock
from tests.support.processes import BIN, MIB, Server, cli, failed_start, wait_until

LONG = np.ones(1, np.uint8), {"broadcast": {"shape": [200 * MIB]}}


def test_sigterm_reports_not_serving_and_lets_running_calls_finish():
    with Server("--shutdown-delay", "1s", "--shutdown-grace", "10m") as server:
        channel = grpc.insecure_channel(server.address)
        watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
        assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
        replies = stock.transform(stock.connect(server.address), *LONG)
        received = len(next(replies).data)

        server.process.terminate()
        assert next(watch).status == health_pb2.HealthCheckResponse.NOT_SERVING
        new_call = ["promote", "--shape", 1, "--server", server.address, "--deadline", "100ms"]
        wait_until(lambda: cli(*new_call, status=None).returncode == 1)
        assert received + sum(len(reply.data) for reply in replies) == 200 * MIB
        # The watch is still open, and must not hold the server for the ten minutes.
        assert server.process.wait(60) == 0


@contextlib.contextmanager
def slow_link(address):
    """Carries one connection, with replies so slow that they queue in the server's socket."""

    def relay(source, target, pause):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                target.sendall(data)
                time.sleep(pause)

    def link():
        host, port = address.split(":")
        with proxy.accept()[0] as near, socket.socket() as far:
            far.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 16)
            far.connect((host, int(port)))
            threading.Thread(target=relay, args=(near, far, 0), daemon=True).start()
            relay(far, near, 0.01)
            near.shutdown(socket.SHUT_WR)
            finished.wait()

    finished = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        threading.Thread(target=link, daemon=True).start()
        yield f"127.0.0.1:{proxy.getsockname()[1]}"
        finished.set()


@pytest.mark.parametrize("cause", ["sigterm", "age"])
def test_a_reply_on_a_slow_link_outlives_its_connection(cause):
    age = "200ms" if cause == "age" else "0"
    with Server("--max-connection-age", age) as server, slow_link(server.address) as link:
        replies = stock.transform(
            stock.connect(link), LONG[0], {"broadcast": {"shape": [20 * MIB]}}
        )
        first = next(replies)
        if cause == "sigterm":
            server.process.terminate()
        assert stock.to_array([first, *replies]).all()
        server.process.terminate()
        assert server.process.wait(60) == 0


def test_a_call_that_outlasts_the_grace_period_is_ended():
    with Server("--shutdown-grace", "100ms", "--stall-timeout", "10m") as server:
        replies = stock.transform(stock.connect(server.address), *LONG)
        next(replies)
        server.process.terminate()
        assert server.process.wait(60) == 0
        with pytest.raises(grpc.RpcError):
            list(replies)


def test_old_connections_are_replaced_without_cutting_a_transfer():
    with Server("--max-connection-age", "200ms") as server:
        stub = stock.connect(server.address)
        replies = stock.transform(stub, *LONG)
        received = len(next(replies).data)

        def reconnected():
            stub.PromoteShapes(pb.PromoteShapesRequest())
            return len({call["peer"] for call in server.events("call")}) > 2

        wait_until(reconnected)
        assert received + sum(len(reply.data) for reply in replies) == 200 * MIB


@pytest.mark.large
def test_an_idle_connection_may_ping_every_10_seconds():
    options = {
        "grpc.keepalive_time_ms": 10_000,
        "grpc.keepalive_permit_without_calls": 1,
        "grpc.http2.max_pings_without_data": 0,
    }
    with Server() as server:
        channel = grpc.insecure_channel(server.address, list(options.items()))
        stub = service_pb2_grpc.TensorTransformServiceStub(channel)
        stub.PromoteShapes(pb.PromoteShapesRequest())
        time.sleep(65)  # by default, gRPC hangs up at the third ping too many
        stub.PromoteShapes(pb.PromoteShapesRequest())
        first, second = server.calls(2)
        assert first["peer"] == second["peer"]


def test_an_address_in_use_stops_the_start(server, tmp_path):
    assert "in use" in failed_start("--listen", server.address)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "in use" in failed_start("--metrics-listen", f"127.0.0.1:{taken.getsockname()[1]}")
    with Server(listen=f"unix:{tmp_path}/socket") as first:
        assert "in use" in failed_start("--listen", first.address)
        cli("health", "--server", first.address)
    with Server(listen=f"unix:{tmp_path}/socket") as after_a_crash:
        cli("health", "--server", after_a_crash.address)


@pytest.mark.parametrize(
    ("flag", "value", "status"),
    [
        ("--listen", "50051", 1),
        ("--listen", "127.0.0.1:65536", 1),
        ("--data-root", "missing", 1),
        ("--token-file", "missing", 1),
        ("--memory-budget", "512", 2),
        ("--memory-budget", "lots", 2),
        ("--threads", "0", 2),
        ("--max-message-size", "2GiB", 2),
        ("--max-connection-age", "0.1ms", 2),
        ("--stall-timeout", "0", 2),
        ("--log-format", "xml", 2),
    ],
)
def test_a_bad_setting_stops_the_start_as_flag_or_variable(flag, value, status):
    variable = "RESTRIDE_" + flag[2:].upper().replace("-", "_")
    assert flag in failed_start(flag, value, status=status)
    assert flag in failed_start(env={variable: value}, status=status)


def test_flags_win_over_variables():
    env = {"RESTRIDE_MEMORY_BUDGET": "1.5 GiB", "RESTRIDE_THREADS": "5"}
    with Server("--threads", 7, env=env) as server:
        [start] = server.events("listening")
        assert (start["memory_budget"], start["threads"]) == (1536 * MIB, 7)


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_each_call_is_one_log_line_whatever_the_client_sends(log_format):
    with Server("--log-format", log_format) as server:
        stub = stock.connect(server.address)
        secret = np.frombuffer(b"tensor-data", np.uint8)
        request = pb.SliceRequest(source=stock.inline(secret), slice={"expression": '"\n%v{}\x1b'})
        replies = stub.Slice(request, metadata=[("x-request-id", 'job "7" status=OK')])
        with stock.refused("INVALID_ARGUMENT"):
            list(replies)
        assert dict(replies.trailing_metadata())["x-request-id"] == 'job "7" status=OK'
        _, line = server.log().splitlines()
        assert json.dumps('job "7" status=OK') in line
        assert "INVALID_REQUEST" in line
        assert line.isprintable()
        assert "tensor-data" not in line
        if log_format == "json":
            assert json.loads(line)["method"] == "Slice"


def test_metrics_match_the_calls():
    x = np.zeros(3 * MIB, np.uint8)
    with Server("--memory-budget", "100MiB") as server:
        stub = stock.connect(server.address)
        for _ in range(2):
            list(stock.upload(stub, x, {"slice": {"expression": "::3"}}))
        with stock.refused("INVALID_ARGUMENT"):
            list(stock.upload(stub, x, {"slice": {"expression": "client-text"}}))
        with pytest.raises(grpc.RpcError):
            grpc.insecure_channel(server.address).unary_unary("/client-text/client-text")(b"")

        assert len(server.calls(3)) == 3
        method = 'method="TransformUpload"'
        assert server.metric(f'calls_total{{{method},status="OK"}}') == 2
        assert server.metric(f'calls_total{{{method},status="INVALID_ARGUMENT"}}') == 1
        assert server.metric(f"call_duration_seconds_count{{{method}}}") == 3
        assert server.metric(f"received_bytes_total{{{method}}}") == pytest.approx(6 * MIB, abs=500)
        assert server.metric(f"sent_bytes_total{{{method}}}") == pytest.approx(2 * MIB, abs=500)
        assert server.metric("memory_budget_bytes") == 100 * MIB
        assert server.metric(f'build_info{{version="{cli("--version").stdout.strip()}"}}') == 1
        text = server.metrics_text()
        assert "client-text" not in text
        subprocess.run(["promtool", "check", "metrics"], input=text, text=True, check=True)


WITHOUT_OPENAT2 = """
import ctypes, errno, os, struct, sys
# A seccomp filter: load the call's number; if it is openat2's, fail; otherwise allow.
fail, allow = (6, 0, 0, 0x50000 | errno.ENOSYS), (6, 0, 0, 0x7FFF0000)
steps = [(0x20, 0, 0, 0), (0x15, 0, 1, 437), fail, allow]
code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
prctl, NO_NEW_PRIVS, SET_SECCOMP = ctypes.CDLL(None).prctl, 38, 22
assert prctl(NO_NEW_PRIVS, *map(ctypes.c_ulong, [1, 0, 0, 0])) == 0
assert prctl(SET_SECCOMP, ctypes.c_ulong(2), struct.pack("HP", 4, ctypes.addressof(code))) == 0
os.execv(sys.argv[1], sys.argv[1:])
"""


def test_a_sandbox_that_blocks_openat2_is_named(tmp_path):
    server = [BIN / "restride-server", "--listen", "127.0.0.1:0", "--data-root", tmp_path]
    command = [sys.executable, "-c", WITHOUT_OPENAT2, *server]
    result = subprocess.run(command, capture_output=True, text=True, timeout=20)
    assert result.returncode == 1
    assert "openat2" in result.stderr and "DynamicUser" in result.stderr
