"""One client beside others that want everything. The `large` forms are long enough to time."""

import contextlib
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

from restride.v1 import service_pb2 as pb
from restride.v1.service_pb2_grpc import TensorTransformServiceStub
from tests.support import load, stock
from tests.support.prober import probing
from tests.support.processes import Server, wait_until
from tests.support.slow_storage import SlowStorage

lasting = pytest.mark.parametrize("seconds", [1, pytest.param(10, marks=pytest.mark.large)])
ENDLESS = np.ones(1, np.uint8), {"broadcast": {"shape": [2**36]}}


@contextlib.contextmanager
def repeating(count, job):
    """Runs `job(number)` again and again on each of `count` threads, past any BUSY."""
    done, finished = threading.Event(), [0] * count

    def repeat(number):
        while not done.is_set():
            try:
                job(number)
                finished[number] += 1
            except grpc.RpcError as error:
                if stock.reason_of(error) != "BUSY":
                    raise
                done.wait(0.05)

    with ThreadPoolExecutor(count) as pool:
        results = pool.map(repeat, range(count))
        try:
            yield finished
        finally:
            done.set()
        list(results)


def probe_for(seconds, server, **options):
    with probing(server.address, **options) as timings:
        time.sleep(seconds)
    print(timings)
    return timings


@lasting
@pytest.mark.parametrize("budget", ["4GiB", "256MiB"])
def test_a_client_with_400_unread_streams_leaves_room(seconds, budget):
    with Server("--memory-budget", budget) as server:
        stub = stock.connect(server.address)
        streams = [stock.transform(stub, *ENDLESS) for _ in range(400)]
        wait_until(lambda: server.metric('errors_total{reason="BUSY"}') >= 160)
        assert server.metric("calls_in_flight") == 240
        probe_for(seconds, server)
        for stream in streams:
            stream.cancel()


@lasting
def test_a_client_that_reads_on_300_threads_leaves_room(tmp_path, seconds):
    np.save(tmp_path / "x.npy", load.rows(4))
    with Server("--data-root", tmp_path) as server:
        stub = stock.connect(server.address)
        with repeating(300, lambda _: list(stock.transform(stub, {"path": "x.npy"}, load.FLIP))):
            probe_for(seconds, server)


@pytest.mark.parametrize(
    ("seconds", "files"), [(1, 10_000), pytest.param(10, 200_000, marks=pytest.mark.large)]
)
def test_eight_clients_that_list_a_huge_folder_leave_room(tmp_path, seconds, files):
    for i in range(files):
        (tmp_path / f"sample-{i}.npy").touch()
    with Server("--data-root", tmp_path, "--memory-budget", "256MiB") as server:
        stubs = [TensorTransformServiceStub(load.own_connection(server.address)) for _ in range(8)]
        with repeating(8, lambda i: stubs[i].ListTensors(pb.ListTensorsRequest())) as listed:
            probe_for(seconds, server)
        assert all(listed)


def test_a_call_that_waits_for_storage_holds_no_reading_slot(tmp_path):
    np.save(tmp_path / "stuck.npy", np.zeros(8))
    storage = SlowStorage(tmp_path)
    storage.stall(from_offset=0)
    sources = [{"path": "stuck.npy"}]
    flags = ["--data-root", tmp_path, "--memory-budget", "64MiB", "--queue-timeout", "1s"]
    with Server(*flags, env=storage.env) as server:
        stubs = [TensorTransformServiceStub(load.own_connection(server.address)) for _ in range(4)]
        calls = [stock.transform_batch(stub, sources, [{"source": 0}]) for stub in stubs]
        wait_until(lambda: storage.stalled == 4)
        probe_for(0, server)
        assert not any(call.done() for call in calls)


@lasting
def test_a_large_upload_that_waits_holds_up_no_others_and_gets_its_turn(seconds):
    small, large = load.rows(8), load.rows(220)
    with Server("--memory-budget", "256MiB", "--queue-timeout", "60s") as server:
        probe_for(seconds, server, size=small.nbytes, pause=0)
        with (
            load.own_connection(server.address) as slow,
            load.own_connection(server.address) as big,
        ):
            download = stock.upload(TensorTransformServiceStub(slow), load.rows(64), load.FLIP)
            next(download)
            upload = stock.upload(TensorTransformServiceStub(big), large, load.FLIP)
            wait_until(lambda: server.metric("waiting_bytes") > large.nbytes)
            probe_for(seconds, server, size=small.nbytes, pause=0)

            stub = stock.connect(server.address)
            with repeating(4, lambda _: list(stock.transform(stub, small))) as finished:
                wait_until(lambda: all(finished))
                list(download)
                stock.assert_same(stock.to_array(upload), large[::-1])


def fill(stub, **options):
    """Takes all the calls that one client may, of a limit of 16."""
    request = pb.TransformRequest(source=stock.inline(ENDLESS[0]), operations=ENDLESS[1:])
    streams = [stub.Transform(request, **options) for _ in range(15)]
    assert all(next(stream) for stream in streams)
    return streams


def test_a_client_is_the_name_of_its_token_on_any_connection(tmp_path):
    (tmp_path / "tokens").write_text("a1 alpha\na2 alpha\nb beta")
    bearing = {
        word: {"metadata": [("authorization", f"Bearer {word}")]} for word in ("a1", "a2", "b")
    }
    with Server("--max-calls", 16, "--token-file", tmp_path / "tokens") as server:
        first, second = (
            TensorTransformServiceStub(load.own_connection(server.address)) for _ in "12"
        )
        streams = fill(first, **bearing["a1"])
        with stock.refused("UNAVAILABLE", "its share", reason="BUSY"):
            second.PromoteShapes(pb.PromoteShapesRequest(), **bearing["a2"])
        first.PromoteShapes(pb.PromoteShapesRequest(), **bearing["b"])
        assert not any(stream.done() for stream in streams)


@pytest.mark.parametrize("listen", ["127.0.0.1:0", "unix:{}/socket"])
def test_otherwise_it_is_its_connection(tmp_path, listen):
    with Server("--max-calls", 16, listen=listen.format(tmp_path)) as server:
        first, second = (
            TensorTransformServiceStub(load.own_connection(server.address)) for _ in "12"
        )
        streams = fill(first)
        with stock.refused("UNAVAILABLE", "its share", reason="BUSY"):
            first.PromoteShapes(pb.PromoteShapesRequest())
        second.PromoteShapes(pb.PromoteShapesRequest())
        assert not any(stream.done() for stream in streams)
