"""Go, Node and Java on two real servers, of which one fails."""

import os
import signal
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from restride.v1 import service_pb2 as pb
from tests.conformance.cases import Status
from tests.conformance.drivers import Driver
from tests.conformance.make_cases import noise
from tests.conformance.messages import chain, file, has_data, repeated, tensor
from tests.support.processes import MIB, Server, wait_until

# More than the buffers on its way can hold, so that a reply nobody reads is still under way.
X = noise("uint8", 80, MIB)
MIRROR = {"reverse": {"axes": [1]}}


@pytest.fixture
def pair(driver: Driver, tmp_path: Path) -> Iterator[list[Server]]:
    with Server("--data-root", tmp_path) as first, Server("--data-root", tmp_path) as second:
        driver.connect(f"{first.address}, {second.address}")
        yield [first, second]


def kill(server: Server) -> None:
    server.process.kill()
    server.process.wait()


def stream_through(
    fault: Callable[[Server], None], driver: Driver, pair: list[Server], request: Any, folder: Path
) -> Any:
    """Lets the fault strike the server at work after one MiB, and takes that one from `pair`."""
    fifo = folder / "output"
    os.mkfifo(fifo)
    with ThreadPoolExecutor(1) as pool:
        call = pool.submit(driver.call, "Stream", request, fifo)
        with fifo.open("rb") as output:
            start = output.read(MIB)
            [busy] = [server for server in pair if server.metric("reserved_bytes") > 0]
            pair.remove(busy)
            fault(busy)
            data = start + output.read()
    outcome = call.result()
    return outcome if isinstance(outcome, Status) else pb.TransformBatchResponse(data=data)


def test_calls_take_turns(driver: Driver, pair: list[Server]) -> None:
    for _ in range(6):
        assert has_data(driver.call("Stream", repeated(1)), b"\1")
    assert [len(server.calls(3)) for server in pair] == [3, 3]


@pytest.mark.parametrize("source", ["file", "upload"])
def test_a_replica_is_killed_in_mid_reply(
    driver: Driver, pair: list[Server], source: str, tmp_path: Path
) -> None:
    np.save(tmp_path / "x.npy", X)
    byte_range = {"offset": 5, "length": X.size - 11}
    request = chain(file("x.npy") if source == "file" else tensor(X), MIRROR, **byte_range)
    response = stream_through(kill, driver, pair, request, tmp_path)
    assert has_data(response, X[:, ::-1].tobytes()[5:-6])
    [resumed] = pair[0].calls(1)
    assert 0 < resumed["sent"] < X.size - MIB // 2


def test_a_file_that_changes_meanwhile_is_not_mixed(
    driver: Driver, pair: list[Server], tmp_path: Path
) -> None:
    def kill_and_change(server: Server) -> None:
        np.save(tmp_path / "new.npy", ~X)
        server.process.send_signal(signal.SIGSTOP)  # or it would notice the change itself
        (tmp_path / "new.npy").replace(tmp_path / "x.npy")
        kill(server)

    np.save(tmp_path / "x.npy", X)
    outcome = stream_through(kill_and_change, driver, pair, chain(file("x.npy")), tmp_path)
    assert outcome == Status("FAILED_PRECONDITION", "SOURCE_CHANGED")
    wait_until(lambda: pair[0].events("call"))


def test_a_server_that_never_answers_is_given_up(driver: Driver) -> None:
    with Server() as server:
        server.process.send_signal(signal.SIGSTOP)
        driver.connect(server.address, connectTimeout=0.2)
        error = driver.call("Stream", repeated(1), timeout=10)
    assert error == Status("UNAVAILABLE")
    assert server.address in error.message


@pytest.mark.large
def test_pings_find_a_replica_that_hangs(
    driver: Driver, pair: list[Server], tmp_path: Path
) -> None:
    def suspend(server: Server) -> None:
        server.process.send_signal(signal.SIGSTOP)

    np.save(tmp_path / "x.npy", X)
    assert has_data(stream_through(suspend, driver, pair, chain(file("x.npy")), tmp_path), X)
