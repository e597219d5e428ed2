"""Settings that Go, Node and Java refuse: a token in the clear, and what is given but empty."""

from pathlib import Path
from typing import Any

import pytest

from tests.conformance.addresses import LOCAL, NOT_LOCAL
from tests.conformance.cases import Status
from tests.conformance.drivers import Driver
from tests.conformance.messages import has_data, repeated
from tests.conformance.names import NAME, Names
from tests.support.certificates import Authority
from tests.support.processes import Server

INVALID = Status("INVALID_ARGUMENT", "INVALID_REQUEST")
TOKEN = "q7Hk2vXw9s"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}


def assert_refused(error: Any, address: str) -> None:
    assert error == INVALID
    assert f'in the clear to "{address}"' in error.message
    assert "allowplaintexttoken" in error.message.lower()
    assert TOKEN not in error.message


@pytest.mark.parametrize("address", NOT_LOCAL)
def test_a_token_in_the_clear_is_refused(driver: Driver, address: str) -> None:
    for secret in [{"token": TOKEN}, {"headers": HEADERS}]:
        assert_refused(driver.try_to_connect(address, **secret), address.split(",")[-1])
        driver.connect(address, **secret, tls={})
        driver.connect(address, **secret, allowPlaintextToken=True)
    driver.connect(address, headers={"team": "vision"})


@pytest.mark.parametrize("address", LOCAL)
def test_a_local_address_needs_no_tls(driver: Driver, address: str) -> None:
    assert driver.try_to_connect(address, token=TOKEN) == b""


def test_the_token_of_one_call_and_the_option(names: Names, tmp_path: Path) -> None:
    (tmp_path / "tokens").write_text(TOKEN)
    with Server("--token-file", tmp_path / "tokens") as server, names.start_driver() as driver:
        address = names.address(NAME, server)
        error = driver.connect(address).call("Stream", repeated(1), headers=HEADERS)
        assert_refused(error, address)

        driver.connect(address, allowPlaintextToken=True)
        assert has_data(driver.call("Stream", repeated(1), headers=HEADERS), b"\1")
        driver.connect(address, token=TOKEN, allowPlaintextToken=True)
        assert has_data(driver.call("Stream", repeated(1)), b"\1")
        assert len(server.calls(2)) == 2


@pytest.mark.parametrize(
    "empty", ["token", "caFile", "certFile", "keyFile", "certFile keyFile", "serverName"]
)
def test_an_empty_setting_is_named(
    driver: Driver, language: str, empty: str, tmp_path: Path
) -> None:
    if language == "go":
        pytest.skip("in a Go struct, an empty string is how a setting is left out")
    authority = Authority(tmp_path)
    identity = authority.issue("client")
    tls = {"caFile": authority.cert, "certFile": identity.cert, "keyFile": identity.key}
    names = empty.split()
    settings = {"token": ""} if empty == "token" else {"tls": tls | dict.fromkeys(names, "")}
    error = driver.try_to_connect("localhost:1", **settings)
    assert error == INVALID
    assert f"{names[0]} is empty" in error.message
