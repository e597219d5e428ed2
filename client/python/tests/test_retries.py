"""Failures: the shared cases, and real ones."""

import concurrent.futures
import contextlib
import pickle

import grpc
import numpy as np
import pytest

import restride
from restride.v1 import service_pb2 as pb
from restride.v1 import service_pb2_grpc
from tests.conformance import retry_cases
from tests.conformance.retry_cases import serving
from tests.support import stock
from tests.support.processes import MIB, Server, wait_until
from tests.support.stock import assert_same

X = np.arange(10, dtype=np.uint8)


@pytest.mark.parametrize("case", retry_cases.RETRY_CASES, ids=lambda case: case["name"])
def test_the_shared_rules(case):
    def fetch(address, **settings):
        try:
            with restride.Client(address, **settings) as client:
                return client.tensor(retry_cases.INPUT).numpy().tobytes()
        except restride.Error as error:
            assert type(error).code in (error.code, "UNKNOWN")
            assert not error.reason or "scripted" in str(error)
            return f"{error.code} {error.reason or ''}".strip()

    retry_cases.check(case, fetch)


def test_a_header_that_does_not_fit_the_request():
    class Short(service_pb2_grpc.TensorTransformServiceServicer):
        def Transform(self, request, context):
            yield pb.TransformResponse(header={**stock.spec(X), "byte_count": 9}, data=bytes(9))

    with serving(Short()) as address, pytest.raises(restride.DataLossError, match="does not fit"):
        restride.Client(address).tensor(X).numpy()


def test_chunks_wait_for_admission():
    class NeverAdmits(service_pb2_grpc.TensorTransformServiceServicer):
        def TransformUpload(self, requests, context):
            with contextlib.suppress(grpc.RpcError):
                for request in requests:
                    received.append(request)
            yield from ()

    received = []
    with (
        serving(NeverAdmits()) as address,
        restride.Client(address, timeout=1) as client,
        pytest.raises(restride.DeadlineExceededError),
    ):
        client.reverse(np.zeros(4 * MIB, np.uint8), 0)
    assert [(request.header.overlap, request.data) for request in received] == [(True, b"")]


@pytest.mark.parametrize("source", ["file", "upload"])
def test_another_replica_finishes_the_call_of_one_that_is_killed(tmp_path, source):
    x, sizes = np.arange(16 * MIB, dtype=np.int32).reshape(4096, -1), []
    np.save(tmp_path / "x.npy", x)

    def kill_the_busy_one(size):
        if not sizes:
            [busy] = [replica for replica in replicas if replica.metric("reserved_bytes")]
            busy.process.kill()
        sizes.append(size)

    with Server("--data-root", tmp_path) as a, Server("--data-root", tmp_path) as b:
        replicas = [a, b]
        with restride.Client([a.address, b.address]) as client:
            t = client.open("x.npy") if source == "file" else client.tensor(x)
            assert_same(t.reverse(1).numpy(progress=kill_the_busy_one), x[:, ::-1])
    assert sum(sizes) == x.nbytes


def test_calls_from_many_threads_spread_over_the_live_replicas(tmp_path):
    with Server() as a, Server() as b:
        with (
            restride.Client(f"{a.address}, unix:{tmp_path}/dead, {b.address}") as client,
            concurrent.futures.ThreadPoolExecutor(8) as threads,
        ):
            results = list(threads.map(lambda i: client.reverse(X + i, 0), range(64)))
        assert_same(np.stack(results), np.stack([X[::-1] + i for i in range(64)]))
        wait_until(lambda: "Reverse" in a.log() and "Reverse" in b.log())


def test_no_server_and_then_a_late_one(tmp_path):
    address = f"unix:{tmp_path}/socket"
    with pytest.raises(restride.UnavailableError, match=f"server {address}") as caught:
        restride.Client(address, connect_timeout=0.1).promote_shapes()
    assert caught.value.reason is None

    with restride.Client(address, connect_timeout=20) as client:
        waiting = concurrent.futures.ThreadPoolExecutor(1).submit(client.promote_shapes, 3)
        with Server(listen=address):
            assert waiting.result() == (3,)


def test_closing_ends_calls_and_spares_copies(server):
    client = restride.Client(server.address)
    huge = client.tensor(X).broadcast_to((64 * MIB, 10))
    copy = pickle.loads(pickle.dumps(client))
    with pytest.raises(ValueError, match="the client is closed"):
        huge.numpy(progress=lambda _: client.close())
    assert copy.promote_shapes((2, 1), 3) == (2, 3)
