"""Replicas come and go under load, and no job or byte is lost."""

import contextlib
import itertools
import re

import numpy as np
import pytest

from tests.conformance.name_server import name_server
from tests.deploy import nginx
from tests.deploy.checks import check_service, client_of
from tests.deploy.fleet import Fleet, Load
from tests.deploy.tools import DOCKER, conda_environment
from tests.support.processes import MIB, cli

HOSTS = ["127.0.1.1", "127.0.1.2", "127.0.1.3"]
MAX_KILLS = 60


@pytest.fixture
def fleet(tmp_path):
    with Fleet(tmp_path) as fleet:
        for host in HOSTS:
            fleet.start(host)
        yield fleet


@pytest.fixture
def proxy(fleet, tmp_path):
    with nginx.proxy(tmp_path, fleet.addresses()) as address:
        yield address


@pytest.fixture(params=["direct", "nginx"])
def address(request, fleet):
    if request.param == "direct":
        return ",".join(fleet.addresses())
    return request.getfixturevalue("proxy")


def wait_for_a_large_call(replica, load):
    load.wait_until(lambda: replica.metric("reserved_bytes") > MIB)


def stop_while_busy(replica, load):
    wait_for_a_large_call(replica, load)
    replica.process.terminate()
    assert replica.process.wait() == 0
    # A call may be turned away, but one that has begun is left to finish.
    assert {call["status"] for call in replica.events("call")} <= {"OK", "UNAVAILABLE"}


def kill_while_busy(replica, load):
    wait_for_a_large_call(replica, load)
    replica.process.kill()
    replica.process.wait()


@pytest.mark.parametrize("rounds", [1, pytest.param(10, marks=pytest.mark.large)])
def test_replicas_are_restarted_and_killed(fleet, address, tmp_path, rounds):
    with Load(address, tmp_path) as load:
        for host in HOSTS * rounds:
            stop_while_busy(fleet.replicas[host], load)
            fleet.start(host)

        # A kill can miss, so go on until both a file read and an upload were cut in mid-result.
        before = fleet.resumed()
        for kills, host in enumerate(itertools.cycle(HOSTS), start=1):
            kill_while_busy(fleet.replicas[host], load)
            fleet.start(host)
            load.wait_for_every_client()
            resumed = fleet.resumed() - before
            if min(resumed["Reverse"], resumed["TransformUpload"]) >= rounds:
                break
            assert kills < MAX_KILLS * rounds, resumed
    print(f"{sum(load.done)} jobs, {3 * rounds} restarts, {kills} kills, resumed {dict(resumed)}")


def test_every_rpc_passes_through_nginx(proxy, tmp_path):
    check_service(client_of(proxy, tmp_path), tmp_path)


def test_the_refusal_of_an_upload_passes_through_nginx(proxy, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(8 * MIB, np.uint8))
    command = ["reverse", "x.npy", "--axes=7", "-o", "y.npy", "--server", proxy]
    error = cli(*command, cwd=tmp_path, status=1).stderr
    assert "INVALID_ARGUMENT" in error
    assert "7" in error


@pytest.mark.download
def test_the_compose_files_nginx_follows_replicas_to_new_addresses(fleet, tmp_path):
    series = re.search(r"image: nginx:(\d+\.\d+)", (DOCKER / "compose.yaml").read_text())[1]
    program = conda_environment("nginx", f"nginx={series}") / "sbin/nginx"
    with contextlib.ExitStack() as stack:
        dns = stack.enter_context(name_server(*HOSTS))
        hosts = dns.hosts
        address = stack.enter_context(
            nginx.proxy(tmp_path, fleet.addresses(), program, dns.address)
        )
        load = stack.enter_context(Load(address, tmp_path))
        for i, stop in enumerate([stop_while_busy, kill_while_busy, stop_while_busy]):
            stop(fleet.replicas[hosts[i]], load)
            hosts[i] = f"127.0.2.{i + 1}"
            fleet.start(hosts[i])
            wait_for_a_large_call(fleet.replicas[hosts[i]], load)
        load.wait_for_every_client()
