"""Queries, headers, deadlines and settings in Go, Node and Java, against the real server."""

import os
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from restride.v1 import service_pb2 as pb
from tests.conformance.cases import Status
from tests.conformance.drivers import Driver
from tests.conformance.messages import chain, file, has_data, repeated, upload
from tests.support.processes import MIB, Server, wait_until

INVALID = Status("INVALID_ARGUMENT", "INVALID_REQUEST")


def test_explain(client: Driver) -> None:
    batch = chain(upload(2**33, 3), {"transpose": {}}).batch
    header = client.call("Explain", pb.ExplainRequest(batch=batch)).batch
    assert (header.results[0].shape, header.byte_count) == ([3, 2**33], 3 * 2**33)


def test_a_listing_joins_its_pages(client: Driver, data_root: Path, language: str) -> None:
    folder, names = data_root / language, list("abcde")
    folder.mkdir()
    for name in names:
        (folder / name).touch()
        (folder / f"{name}-link").symlink_to(data_root.parent)
    listing = client.call("ListTensors", {"path": language, "pageSize": 2})
    assert [entry.name for entry in listing.entries] == names
    assert (listing.outside_links, listing.next_page_token) == (5, "")


@pytest.mark.parametrize(
    ("method", "request_"),
    [("TransformBatch", chain(file("absent"))), ("ListTensors", {"path": "absent"})],
    ids=["streamed", "unary"],
)
def test_an_error_has_the_id_in_the_servers_log(
    client: Driver, server: Server, method: str, request_: Any
) -> None:
    def logged_id(**options: Any) -> str:
        before = len(server.events("call"))
        error = client.call(method, request_, **options)
        assert error == Status("NOT_FOUND", "FILE_NOT_FOUND")
        assert "absent" in error.message
        wait_until(lambda: error.request_id in [c["id"] for c in server.events("call")[before:]])
        return str(error.request_id)

    assert logged_id()
    client.connect(server.address, headers={"X-Request-Id": "of-the-client"})
    assert logged_id(headers={"x-request-id": "of-the-call"}) == "of-the-call"
    assert logged_id() == "of-the-client"


@pytest.mark.parametrize(
    ("option", "code"),
    [("timeout", "DEADLINE_EXCEEDED"), ("cancelAfter", "CANCELLED"), ("closeAfter", "CANCELLED")],
)
def test_a_call_is_stopped(client: Driver, server: Server, option: str, code: str) -> None:
    options = {option: 0.1, "headers": {"x-request-id": "endless"}}
    error = client.call("Stream", repeated(MIB, MIB), Path(os.devnull), **options)
    assert (error, error.request_id) == (Status(code), "endless")
    wait_until(lambda: server.metric("reserved_bytes") == 0)
    again = client.call("Stream", repeated(1))
    assert again == Status("CANCELLED") if option == "closeAfter" else has_data(again, b"\1")


def test_a_unix_socket(driver: Driver, tmp_path: Path) -> None:
    with Server(listen=f"unix:{tmp_path}/socket") as server:
        response = driver.connect(server.address).call("TransformBatch", repeated(3))
    assert has_data(response, np.ones(3, "uint8"))


@pytest.mark.parametrize(
    "address", ["", "localhost", "localhost:65536", "http://localhost:1", "localhost:1,"]
)
def test_a_bad_address(driver: Driver, address: str) -> None:
    error = driver.try_to_connect(address)
    assert error == INVALID
    assert "is not HOST:PORT or unix:PATH" in error.message


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"token": "secret\n"}, '"authorization" must be printable ASCII'),
        ({"headers": {"two words": "secret"}}, 'name "two words" must be letters'),
        ({"connectTimeout": -1}, "the connect timeout is"),
    ],
)
def test_a_bad_setting(driver: Driver, server: Server, settings: Any, message: str) -> None:
    error = driver.try_to_connect(server.address, **settings)
    assert error == INVALID
    assert message in error.message
    assert "secret" not in error.message


def test_a_bad_header_of_a_call(client: Driver) -> None:
    error = client.call("ListTensors", {}, headers={"x-request-id": "caf\u00e9"})
    assert error == INVALID
    assert '"x-request-id" must be printable ASCII' in error.message
