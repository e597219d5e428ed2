"""All load goes to loopback. The `large` forms are the long ones."""

import contextlib
import hashlib
import os
import random
import threading
import time

import grpc
import numpy as np
import pytest

from restride.v1 import service_pb2 as pb
from tests.support import load, stock
from tests.support.prober import probing
from tests.support.processes import MIB, Server, cli, wait_until


def test_a_call_that_does_not_fit_now_waits_and_is_then_told_to_retry():
    x = load.rows(20)
    with Server("--memory-budget", "64MiB", "--queue-timeout", "1s") as server:
        stub = stock.connect(server.address)
        holder = load.SilentUpload(server.address, load.header_for(50))
        holder.call.initial_metadata()
        with stock.refused("UNAVAILABLE", reason="BUSY"):
            list(stock.upload(stub, x))
        stock.assert_same(stock.to_array(stock.transform(stub, x[0])), x[0])

        waiting = stock.upload(stub, x)
        wait_until(lambda: server.metric("waiting_bytes") > x.nbytes)
        holder.close()
        stock.assert_same(stock.to_array(waiting), x)


def test_too_many_calls_are_told_to_retry_and_our_client_does():
    with Server("--max-calls", 1) as server:
        holder = load.SilentUpload(server.address, load.header_for(1))
        holder.call.initial_metadata()
        with stock.refused("UNAVAILABLE", "--max-calls"):
            stock.connect(server.address).PromoteShapes(pb.PromoteShapesRequest())
        promote = ["promote", "--shape", 1, "--server", server.address]
        assert "DEADLINE_EXCEEDED" in cli(*promote, "--deadline", "200ms", status=1).stderr
        cli("health", "--server", server.address)

        refused = len(server.events("call"))

        def release():
            server.calls(refused + 6)
            holder.close()

        threading.Thread(target=release).start()
        cli(*promote)


def test_peers_that_stall_are_evicted():
    with Server("--stall-timeout", "500ms") as server:
        silent = load.SilentUpload(server.address)
        writer = load.SilentUpload(server.address, load.header_for(100))
        endless = {"broadcast": {"shape": [2**36]}}
        reader = stock.transform(stock.connect(server.address), np.ones(1, np.uint8), endless)
        assert len(server.calls(3)) == 3
        assert all("evicted" in call["message"] for call in server.events("call"))
        assert server.metric("reserved_bytes") == 0
        for call in [silent.call, writer.call, reader]:
            with pytest.raises(grpc.RpcError) as caught:
                list(call)
            assert (caught.value.code().name, stock.reason_of(caught.value)) == ("CANCELLED", None)
        silent.close()
        writer.close()


def test_peers_that_never_send_do_not_keep_others_out():
    with Server("--memory-budget", "512MiB") as server, contextlib.ExitStack() as stack:
        for _ in range(12):
            stack.callback(load.SilentUpload(server.address).close)
        wait_until(lambda: server.metric("calls_in_flight") == 12)
        request = pb.PromoteShapesRequest(shapes=[{"extents": [3]}])
        assert stock.connect(server.address).PromoteShapes(request).shape == [3]


def our_uploads(server, folder, count, mebibytes):
    x = load.rows(mebibytes)
    np.save(folder / "x.npy", x)
    expected = hashlib.sha256(x[::-1].tobytes()).digest()

    def job(number):
        result = folder / f"{number}.bin"
        cli("reverse", folder / "x.npy", "--axes", 0, "-o", result, "--server", server.address)
        with result.open("rb") as file:
            assert hashlib.file_digest(file, "sha256").digest() == expected
        result.unlink()

    load.at_once(count, job)


def stock_uploads(server, _folder, count, mebibytes):
    x = load.rows(mebibytes)
    messages = [message.SerializeToString() for message in stock.upload_messages(x, load.FLIP)]
    expected = x[::-1].tobytes()
    load.at_once(
        count, lambda _: load.stock_flip(server.address, "TransformUpload", messages, expected)
    )


def inline_requests(server, _folder, count, mebibytes):
    x = load.rows(mebibytes)
    request = pb.ReverseRequest(source=stock.inline(x), **load.FLIP).SerializeToString()
    expected = x[::-1].tobytes()
    load.at_once(count, lambda _: load.stock_flip(server.address, "Reverse", request, expected))


FULL_LOADS = [
    (our_uploads, 200, 64, 1.6),
    (stock_uploads, 64, 64, 2),
    (inline_requests, 200, 15, 2),
]
SHORT_LOADS = [(our_uploads, 16, 32, 1.6), (stock_uploads, 16, 32, 2), (inline_requests, 32, 15, 2)]


@pytest.mark.parametrize(
    ("budget", "loads"),
    [(256, SHORT_LOADS), pytest.param(512, FULL_LOADS, marks=pytest.mark.large)],
    ids=["short", "full"],
)
def test_memory_stays_bounded_under_three_loads(tmp_path, budget, loads):
    with Server("--memory-budget", f"{budget}MiB") as server:
        for run, count, mebibytes, most in loads:
            with probing(server.address) as timings:
                run(server, tmp_path, count, mebibytes)
            peak = server.peak_resident_bytes() // MIB
            print(f"{run.__name__}: peak so far {peak} MiB; {timings}")
            assert peak < most * budget
        assert server.metric("reserved_bytes") == 0


@pytest.mark.large
@pytest.mark.parametrize("budget", [32, 128])
def test_a_small_budget_keeps_to_the_documented_limit(tmp_path, budget):
    with Server("--memory-budget", f"{budget}MiB") as server:
        for run, count in [(our_uploads, 200), (stock_uploads, 64), (inline_requests, 200)]:
            run(server, tmp_path, count, 15)
        print(f"budget {budget} MiB: peak {server.peak_resident_bytes() // MIB} MiB")
        assert server.peak_resident_bytes() < (2 * budget + 256) * MIB


def misbehave(server, rng, x):
    with load.own_connection(server.address) as channel:
        stub = stock.service_pb2_grpc.TensorTransformServiceStub(channel)
        kind = rng.choice(["good", "file", "cancel", "deadline", "bad"] * 4 + ["stall"])
        if kind in ("good", "file"):
            source = stock.upload if kind == "good" else stock.transform
            replies = lambda: source(stub, x if kind == "good" else {"path": "x.npy"}, load.FLIP)  # noqa: E731
            stock.assert_same(
                load.retrying_only_unavailable(lambda: stock.to_array(replies())), x[::-1]
            )
        elif kind == "cancel":
            call = stock.upload(stub, x, overlap=rng.random() < 0.5)
            time.sleep(rng.random() / 50)
            call.cancel()
        elif kind == "deadline":
            with contextlib.suppress(grpc.RpcError):
                list(stub.TransformUpload(stock.upload_messages(x), timeout=rng.random() / 50))
        elif kind == "stall":
            peer = load.SilentUpload(server.address, *[load.header_for(8)] * rng.randint(0, 1))
            assert peer.call.code().name in ("CANCELLED", "UNAVAILABLE")
            peer.close()
        else:
            with pytest.raises(grpc.RpcError):
                list(stock.transform(stub, {"path": "x.npy"}, {"reverse": {"axes": [9]}}))


@pytest.mark.parametrize("seconds", [8, pytest.param(600, marks=pytest.mark.large)])
def test_soak(tmp_path, seconds):
    x = load.rows(4)
    np.save(tmp_path / "x.npy", x)
    flags = ["--memory-budget", "128MiB", "--stall-timeout", "2s", "--data-root", tmp_path]
    with Server(*flags) as server:

        def descriptors():
            return len(os.listdir(f"/proc/{server.process.pid}/fd"))

        def half(number):
            deadline = time.monotonic() + seconds / 2

            def client(seed):
                rng = random.Random(f"{number} {seed}")
                while time.monotonic() < deadline:
                    misbehave(server, rng, x)

            load.at_once(8, client)
            wait_until(lambda: server.metric("calls_in_flight") == 0 and descriptors() <= idle + 4)
            assert server.metric("reserved_bytes") == server.metric("waiting_bytes") == 0
            return server.proc_field("status", "VmRSS") // 1024, server.proc_field(
                "status", "Threads"
            )

        idle = descriptors()
        (memory, threads), (later_memory, later_threads) = half(0), half(1)
        print(
            f"{len(server.events('call'))} calls; at half time and at the end: {memory} and "
            f"{later_memory} MiB, {threads} and {later_threads} threads; descriptors {idle} before "
            f"and {descriptors()} after"
        )
        # The pool may keep half of the budget, and gRPC some idle threads.
        assert later_memory < memory + 64
        # Those that wait for storage end once they have been idle for some seconds.
        wait_until(lambda: server.proc_field("status", "Threads") <= threads + 8)
