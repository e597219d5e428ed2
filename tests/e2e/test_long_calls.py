"""A call that computes for long without data is left alone, and still stops when it should."""

import itertools
import os
import pty
import select
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

from tests.support import stock
from tests.support.long_calls import PATH, QUICK, SUM, Hold, X, statuses
from tests.support.processes import BIN, REPOSITORY, Server, cli, environment, wait_until

# Half an hour of work and more, in which no step can be skipped.
ENDLESS = [
    {"broadcast": {"shape": [1 << 29, 4096]}},
    {"add_noise": {"stddev": 1}},
    {"reduce": {"statistic": "STATISTIC_STD", "all_axes": True}},
]
ROW = X[0].astype("f4")
PACKAGES = {
    "python": REPOSITORY / "client/python/src",
    **{path.name: path for path in sorted(REPOSITORY.glob("tests/released/frozen/*"))},
}


@pytest.fixture(scope="module")
def hold(tmp_path_factory):
    return Hold(tmp_path_factory.mktemp("held"))


def last_element(client, addresses):
    """Through a slice, since the released packages have no reductions."""
    if client == "cpp":
        line = ["show", f"remote:{PATH}", "--slice", "-1, -1", "--server", addresses]
        return int(cli(*line).stdout.split()[-1])
    program = f"import restride as r; print(r.Client({addresses!r}).open({PATH!r})[-1, -1].numpy())"
    env = environment(PYTHONPATH=str(PACKAGES[client]))
    return int(subprocess.check_output([sys.executable, "-c", program], env=env, timeout=60))


def test_the_header_and_then_empty_messages_fill_the_silence(hold):
    with hold.servers(1, *QUICK) as [server]:
        replies = stock.transform(stock.connect(server.address), {"path": PATH}, SUM)
        early = list(itertools.islice(replies, 8))  # for longer than the stall timeout
        assert [reply.ByteSize() > 0 for reply in early] == [True] + [False] * 7
        assert not early[0].data
        hold.release()
        stock.assert_same(stock.to_array([*early, *replies]), np.array(X.sum()))


@pytest.mark.parametrize("client", ["cpp", *PACKAGES])
def test_every_client_takes_a_heartbeat_in_its_stride(hold, client):
    with hold.servers(2, *QUICK) as servers:
        addresses = ",".join(server.address for server in servers)
        assert hold.run(lambda: last_element(client, addresses), seconds=0.6) == X[-1, -1]
        assert statuses(servers) == ["OK"]


def test_between_heartbeats_a_client_outlasts_its_patience(hold):
    clients = ["cpp", *PACKAGES]
    with hold.servers(2) as servers, ThreadPoolExecutor(len(clients)) as pool:
        addresses = ",".join(server.address for server in servers)
        results = pool.map(last_element, clients, [addresses] * len(clients))
        wait_until(lambda: sum(s.metric("calls_in_flight") for s in servers) == len(clients), 60)
        assert hold.run(lambda: list(results), seconds=4) == [X[-1, -1]] * len(clients)
        assert set(statuses(servers)) == {"OK"}


@pytest.mark.parametrize("client", ["cpp", "python"])
def test_a_replica_that_freezes_after_its_heartbeat_began_is_left(hold, client):
    def freeze():
        [busy] = [server for server in servers if server.metric("reserved_bytes") > 0]
        busy.process.send_signal(signal.SIGSTOP)
        others.extend(server for server in servers if server is not busy)

    others = []
    with hold.servers(2, *QUICK) as servers:
        addresses = ",".join(server.address for server in servers)
        assert hold.run(lambda: last_element(client, addresses), 0.4, freeze) == X[-1, -1]
        assert statuses(others) == ["OK"]


@pytest.mark.parametrize("overlap", [False, True])
def test_an_upload_that_takes_long_to_reduce_has_a_heartbeat(overlap):
    with Server(*QUICK, "--threads", 1) as server:
        replies = stock.upload(stock.connect(server.address), ROW, *ENDLESS, overlap=overlap)
        assert not any(reply.data for reply in itertools.islice(replies, 6))
        replies.cancel()
        assert server.calls(1)[0]["message"] == "the call was cancelled"


def test_an_upload_that_stalls_is_evicted_for_all_the_heartbeats():
    def messages():
        yield from itertools.islice(stock.upload_messages(X[:64], SUM, chunk=4096, overlap=True), 3)
        server.calls(1)

    with Server(*QUICK) as server:
        with pytest.raises(grpc.RpcError):
            list(stock.connect(server.address).TransformUpload(messages()))
        assert "evicted" in server.calls(1)[0]["message"]


@pytest.mark.parametrize("end", ["deadline", "cancel", "shutdown"])
def test_an_endless_reduction_stops(end):
    with Server(*QUICK, "--threads", 2, "--shutdown-grace", "200ms") as server:
        request = stock.pb.TransformRequest(source=stock.inline(ROW), operations=ENDLESS)
        replies = stock.connect(server.address).Transform(request, 1 if end == "deadline" else 60)
        if end != "deadline":
            assert next(replies).header.byte_count == ROW.itemsize
        if end == "cancel":
            replies.cancel()
        if end == "shutdown":
            server.process.terminate()
            assert server.process.wait(20) == 0
        with pytest.raises(grpc.RpcError) as caught:
            list(replies)
        codes = {"deadline": "DEADLINE_EXCEEDED", "cancel": "CANCELLED", "shutdown": "UNAVAILABLE"}
        assert caught.value.code().name == codes[end]
        if end != "shutdown":
            server.calls(1)
            wait_until(lambda: server.metric("reserved_bytes") == 0)


@pytest.mark.parametrize("line", [["show"], ["transform", "-o", "y.npy"]], ids=lambda it: it[0])
def test_a_terminal_shows_that_the_command_line_is_working(hold, line, tmp_path):
    outside, terminal = pty.openpty()
    seen = bytearray()

    def has_seen(text):
        while select.select([outside], [], [], 0)[0]:
            seen.extend(os.read(outside, 1000))
        return text in seen

    with hold.servers(1) as [server]:
        flags = [f"remote:{PATH}", "--reduce", "sum", "--server", server.address]
        streams = {"stdout": terminal, "stderr": terminal, "env": environment(), "cwd": tmp_path}
        with subprocess.Popen([BIN / "restride", *line, *flags], **streams) as process:
            try:
                wait_until(lambda: has_seen(b"working for 1 s"))
            finally:
                hold.release()
    assert process.returncode == 0
    assert has_seen(b"\r\x1b[K" + (b"shape: []" if line == ["show"] else b"int64[]"))
    os.close(outside)
    os.close(terminal)
