"""TLS and tokens in Go, Node and Java, against the real server."""

import shutil
from pathlib import Path
from typing import Any

import pytest

from tests.conformance.cases import Status
from tests.conformance.drivers import Driver
from tests.conformance.make_cases import noise
from tests.conformance.messages import chain, has_data, tensor
from tests.support.certificates import Authority, Identity
from tests.support.processes import MIB, Server

X = noise("uint8", 2 * MIB)
REQUEST = chain(tensor(X))


@pytest.fixture
def authority(tmp_path: Path) -> Authority:
    return Authority(tmp_path)


def files(authority: Authority, identity: Identity) -> dict[str, Path]:
    return {"caFile": authority.cert, "certFile": identity.cert, "keyFile": identity.key}


def test_tls_with_a_token(driver: Driver, authority: Authority, tmp_path: Path) -> None:
    (tmp_path / "tokens").write_text("q7Hk2vXw9s\n")
    with Server(*authority.issue("server").flags, "--token-file", tmp_path / "tokens") as server:

        def call(token: str = "q7Hk2vXw9s", **tls: Any) -> Any:
            driver.connect(server.address, token=token, tls=tls, connectTimeout=0.3)
            return driver.call("TransformBatch", REQUEST)

        driver.connect(server.address, token="q7Hk2vXw9s", tls={"caFile": authority.cert})
        assert has_data(driver.call("TransformBatch", REQUEST), X)
        assert has_data(call(caFile=authority.cert, serverName="localhost"), X)
        assert call("wrong", caFile=authority.cert) == Status("UNAUTHENTICATED", "BAD_TOKEN")
        assert call(caFile=authority.cert, serverName="other.test") == Status("UNAVAILABLE")
        untrusted = call()
        assert untrusted == Status("UNAVAILABLE")
        assert "certif" in untrusted.message


def test_a_renewed_client_certificate(driver: Driver, authority: Authority, tmp_path: Path) -> None:
    successor = Authority(tmp_path, "successor")
    flags, mine = authority.issue("server").flags, authority.issue("before")
    with Server(*flags, "--tls-client-ca", authority.cert) as server:
        driver.connect(server.address, tls={"caFile": authority.cert}, connectTimeout=0.3)
        assert driver.call("TransformBatch", REQUEST) == Status("UNAVAILABLE")
        driver.connect(server.address, tls=files(authority, mine))
        assert has_data(driver.call("TransformBatch", REQUEST), X)

    renewed = successor.issue("after")
    for new, old, trusted, name in [
        (renewed.cert, mine.cert, authority, "before"),  # halfway, the old pair still serves
        (renewed.key, mine.key, successor, "after"),
    ]:
        shutil.copy(new, old)
        with Server(*flags, "--tls-client-ca", trusted.cert, listen=server.address) as restarted:
            assert has_data(driver.call("TransformBatch", REQUEST), X)
            assert name in restarted.calls(1)[0]["client"]


def test_bad_files_are_named(
    driver: Driver, server: Server, authority: Authority, tmp_path: Path
) -> None:
    mine, other = authority.issue("mine"), authority.issue("other")
    for key, path in [
        ("caFile", tmp_path / "absent"),
        ("caFile", mine.key),
        ("keyFile", other.key),
    ]:
        error = driver.try_to_connect(server.address, tls={**files(authority, mine), key: path})
        assert error == Status("INVALID_ARGUMENT", "INVALID_REQUEST")
        assert str(path) in error.message
