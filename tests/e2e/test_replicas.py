"""The C++ and Python clients, when a replica freezes and when secrets are rotated."""

import contextlib
import shutil
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.conformance import retry_cases
from tests.conformance.name_server import name_server
from tests.deploy.tools import free_port
from tests.support import load
from tests.support.callers import COMMANDS, Caller, all_callers
from tests.support.certificates import Authority
from tests.support.processes import MIB, Server, wait_until

ALL_OK = ["OK"] * len(COMMANDS)


@pytest.mark.parametrize("case", retry_cases.RETRY_CASES, ids=lambda case: case["name"])
def test_the_shared_retry_rules_in_cpp(case):
    def fetch(address, **settings):
        with Caller("cpp", address, **settings) as caller:
            outcome = caller.call(retry_cases.INPUT.size)
        return retry_cases.INPUT.tobytes() if outcome == "OK" else outcome

    retry_cases.check(case, fetch)


def test_empty_look_ups_are_soon_repeated_in_cpp():
    with Server() as server, name_server("127.0.0.1") as dns:
        dns.empty_answers = 5  # which gRPC's pauses would spread over 12 s or more
        address = f"dns://{dns.address}/replicas.test:{server.address.split(':')[1]}"
        with Caller("cpp", address, connect_timeout=11) as caller:
            assert caller.call() == "OK"


@contextlib.contextmanager
def frozen(server):
    server.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        server.process.send_signal(signal.SIGCONT)


@contextlib.contextmanager
def two_replicas(named):
    """Yields the address for both, and one of them."""
    hosts, port = ["127.0.0.2", "127.0.0.3"], free_port()
    with (
        Server(listen=f"{hosts[0]}:{port}") as first,
        Server(listen=f"{hosts[1]}:{port}") as second,
        name_server(*hosts) as dns,
    ):
        listed = f"{first.address},{second.address}"
        yield f"dns://{dns.address}/replicas.test:{port}" if named else listed, first


def call_until_it_is_served_by(server, caller):
    """Its calls are told from those of other callers by their size."""
    size = 1000 + 100 * (caller.pid % 5000)
    before = len(server.events("call"))

    def served():
        assert caller.call(size) == "OK"
        return any(0 < call["sent"] - size < 100 for call in server.events("call")[before:])

    return wait_until(served)


@pytest.mark.parametrize(("named", "size"), [(False, 10), (False, 8 * MIB), (True, 10)])
def test_a_frozen_replica_is_left_until_it_answers(named, size):
    def calls(caller):
        seconds = []
        for _ in range(8):
            start = time.monotonic()
            assert caller.call(size) == "OK"
            seconds.append(round(time.monotonic() - start, 2))
        return sorted(seconds)[-2:]

    with two_replicas(named) as (address, replica), all_callers(address, timeout=10) as each:
        each(lambda caller: call_until_it_is_served_by(replica, caller))
        with frozen(replica):
            print("the two longest calls:", dict(zip(COMMANDS, each(calls), strict=True)))
        each(lambda caller: call_until_it_is_served_by(replica, caller))


def test_a_timeout_too_short_to_notice_fails_only_one_call():
    with two_replicas(named=False) as (address, replica), all_callers(address, timeout=1.5) as each:
        each(lambda caller: call_until_it_is_served_by(replica, caller))

        def failures(caller):
            outcomes = []
            for _ in range(12):
                outcomes.append(caller.call())
                time.sleep(0.15)  # so that they outlast the second for which any failure is avoided
            return [outcome for outcome in outcomes if outcome != "OK"]

        with frozen(replica):
            assert each(failures) == [["DEADLINE_EXCEEDED"]] * len(COMMANDS)


def test_a_slow_server_and_the_only_server_are_waited_for():
    flags = ["--memory-budget", "64MiB", "--queue-timeout", "60s"]
    with contextlib.ExitStack() as stack, ThreadPoolExecutor(2) as pool:
        only, *slow = servers = [stack.enter_context(Server(*flags)) for _ in range(3)]
        holders = [load.SilentUpload(server.address, load.header_for(56)) for server in slow]
        for holder in holders:
            holder.call.initial_metadata()
        of_only = stack.enter_context(all_callers(only.address))
        of_slow = stack.enter_context(all_callers(",".join(server.address for server in slow)))
        assert of_only(Caller.call) == of_slow(Caller.call) == ALL_OK
        with frozen(only):
            outcomes = [
                pool.submit(each, lambda c: c.call(16 * MIB)) for each in (of_only, of_slow)
            ]
            time.sleep(5)
            assert not any(outcome.done() for outcome in outcomes)
            assert all(call["status"] == "OK" for s in servers for call in s.events("call"))
        for holder in holders:
            holder.close()
        assert [outcome.result() for outcome in outcomes] == [ALL_OK, ALL_OK]


def test_no_call_fails_while_token_authority_and_certificates_are_rotated(tmp_path):
    """By the steps of docs/operating.md."""
    old, new = Authority(tmp_path, "old"), Authority(tmp_path, "new")
    served, ours = old.issue("server"), old.issue("client")
    tokens, trusted = tmp_path / "tokens", tmp_path / "trusted.pem"
    tokens.write_text("old")
    shutil.copy(old.cert, trusted)
    flags = [*served.flags, "--tls-client-ca", trusted, "--token-file", tokens]
    flags += ["--max-connection-age", "500ms"]  # so that there are handshakes at every step
    token, done = ["old"], threading.Event()

    def keep_calling(caller):
        outcomes = set()
        while not done.wait(0.005):
            outcomes.add(caller.call(100_000, token[0]))
        return outcomes

    def await_reloads(count):
        wait_until(lambda: all(len(s.events("reloaded")) == count for s in servers))
        time.sleep(1.5)

    with Server(*flags) as first, Server(*flags) as second, ThreadPoolExecutor(1) as pool:
        servers, address = [first, second], f"{first.address},{second.address}"
        with all_callers(address, tls=[trusted, ours.cert, ours.key]) as each:
            assert each(lambda caller: caller.call(token="old")) == ALL_OK
            outcomes = pool.submit(each, keep_calling)
            try:
                tokens.write_text("old\nnew")
                trusted.write_text(old.cert.read_text() + new.cert.read_text())
                await_reloads(2)
                token[0] = "new"
                renewals = [(new.issue("renewed-server"), served), (new.issue("renewed"), ours)]
                for renewed, used in renewals:
                    shutil.copy(renewed.cert, used.cert)
                time.sleep(1.5)  # with half of each pair
                for renewed, used in renewals:
                    shutil.copy(renewed.key, used.key)
                await_reloads(3)
                tokens.write_text("new")
                shutil.copy(new.cert, trusted)
                await_reloads(5)
            finally:
                done.set()
            assert outcomes.result() == [{"OK"}] * len(COMMANDS)
            assert set(each(lambda caller: caller.call(token="old"))) == {
                "UNAUTHENTICATED BAD_TOKEN"
            }
        assert [s.calls(1)[-1]["client"] for s in servers] == ["renewed"] * 2
