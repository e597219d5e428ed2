"""Failures: scripted ones from a mock of the service, and real ones."""

import concurrent.futures
import contextlib
import pickle

import grpc
import numpy as np
import pytest

import restride
from restride.v1 import service_pb2 as pb
from restride.v1 import service_pb2_grpc
from tests.support import stock
from tests.support.processes import MIB, Server, wait_until
from tests.support.stock import assert_same

X = np.arange(10, dtype=np.uint8)


def reply(data=b"", rest=None):
    header = None if rest is None else {**stock.spec(X), "byte_count": rest}
    return pb.TransformResponse(header=header, data=bytes(data))


WHOLE = [reply(X, rest=10)]
BUSY = [("UNAVAILABLE", "BUSY")]


class Mock(service_pb2_grpc.TensorTransformServiceServicer):
    """Answers each attempt with the next script, and then repeats the last.

    A script is a list of replies, which may end with a status code and a reason.
    """

    def __init__(self, scripts):
        self.scripts, self.offsets = scripts, []

    def Transform(self, request, context):
        script = self.scripts[min(len(self.offsets), len(self.scripts) - 1)]
        self.offsets.append(request.range.offset)
        for step in script:
            if isinstance(step, tuple):
                code, reason = step
                context.set_trailing_metadata([("restride-reason", reason)] if reason else [])
                context.abort(grpc.StatusCode[code], "scripted")
            yield step


@contextlib.contextmanager
def serving(servicer):
    server = grpc.server(concurrent.futures.ThreadPoolExecutor(2))
    service_pb2_grpc.add_TensorTransformServiceServicer_to_server(servicer, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


def fetch_from(mock, **options):
    with serving(mock) as address, restride.Client(address, **options) as client:
        return client.tensor(X).numpy()


def test_a_broken_reply_resumes_where_it_stopped():
    first = [reply(X[:1], rest=10), reply(X[1:3]), ("INTERNAL", None)]
    mock = Mock([first, BUSY, [reply(rest=7), reply(), reply(X[3:])]])
    assert_same(fetch_from(mock), X)
    assert mock.offsets == [0, 3, 3]


def test_progress_renews_the_tries():
    scripts = [[reply(rest=10 - i), reply([i]), ("CANCELLED", None)] for i in range(10)]
    assert_same(fetch_from(Mock([*scripts, [reply(rest=0)]])), X)


def test_a_busy_server_is_tried_until_the_deadline():
    assert_same(fetch_from(Mock([*[BUSY] * 6, WHOLE]), connect_timeout=0.1), X)
    with pytest.raises(restride.DeadlineExceededError):
        fetch_from(Mock([BUSY]), timeout=0.2)


@pytest.mark.parametrize(
    ("code", "reason", "kind", "attempts"),
    [
        ("RESOURCE_EXHAUSTED", "OVER_MEMORY_BUDGET", restride.ResourceExhaustedError, 1),
        ("RESOURCE_EXHAUSTED", None, restride.ResourceExhaustedError, 5),
        ("PERMISSION_DENIED", None, restride.PermissionDeniedError, 1),
        ("UNIMPLEMENTED", None, restride.Error, 1),
    ],
)
def test_which_statuses_are_retried(code, reason, kind, attempts):
    mock = Mock([[(code, reason)]])
    with pytest.raises(kind, match="scripted") as caught:
        fetch_from(mock)
    assert (caught.value.code, caught.value.reason, len(mock.offsets)) == (code, reason, attempts)


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ([], "less data"),
        ([reply(X[:9], rest=10)], "less data"),
        ([*WHOLE, reply([0])], "more data"),
        ([reply(X)], "does not start with a header"),
        ([reply(X[:9], rest=9)], "does not fit"),
    ],
)
def test_a_reply_that_breaks_the_contract(script, words):
    with pytest.raises(restride.DataLossError, match=words):
        fetch_from(Mock([script]))


def test_all_the_data_is_not_enough_without_status_ok():
    with pytest.raises(restride.FailedPreconditionError):
        fetch_from(Mock([[*WHOLE, ("FAILED_PRECONDITION", "SOURCE_CHANGED")]]))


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
