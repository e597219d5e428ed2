"""Host names in Go, Node and Java."""

import contextlib
import re
import socketserver
import subprocess
import threading
from pathlib import Path

import pytest

from tests.conformance.cases import Status
from tests.conformance.drivers import Driver
from tests.conformance.messages import has_data, repeated
from tests.conformance.names import BELOW_LOCALHOST, NAME, UNDERSCORED, Names
from tests.support.certificates import Authority
from tests.support.processes import REPOSITORY, Server


def is_served(driver: Driver) -> bool:
    return has_data(driver.call("Stream", repeated(1)), b"\1")


def test_a_look_up_that_hangs_is_given_up(names: Names, server: Server) -> None:
    names.never_answer()
    with names.start_driver() as driver:
        driver.connect(names.address(NAME, server), connectTimeout=0.2)
        error = driver.call("Stream", repeated(1), timeout=4)
    assert error == Status("UNAVAILABLE")
    assert "within the connect timeout" in error.message


@pytest.mark.parametrize("language", ["go", "node"])
def test_empty_look_ups_are_soon_repeated(names: Names, server: Server) -> None:
    names.dns.empty_answers = 4  # which grpc-go's pauses would spread over 12 s or more
    with names.start_driver() as driver:
        assert is_served(driver.connect(names.address(NAME, server), connectTimeout=9))


def test_a_name_is_followed_to_a_new_address(names: Names, tmp_path: Path) -> None:
    page = (REPOSITORY / "docs/other-languages.md").read_text()
    advised = re.findall(r"`(networkaddress\.[\w.]+)`", page)
    (tmp_path / "security").write_text("".join(f"{name}=1\n" for name in advised))
    with names.start_driver(f"-Djava.security.properties={tmp_path}/security") as driver:
        with Server(listen="127.0.0.2:0") as first:
            names.point_at()
            driver.connect(names.address(NAME, first), connectTimeout=0.2)
            assert driver.call("Stream", repeated(1)) == Status("UNAVAILABLE")
            names.point_at("127.0.0.2")
            assert is_served(driver.connect(names.address(NAME, first), connectTimeout=6))
        names.point_at("127.0.0.3")
        with Server(listen=first.address.replace("127.0.0.2", "127.0.0.3")):
            assert is_served(driver)


def test_a_name_with_an_underscore(names: Names, server: Server, tmp_path: Path) -> None:
    authority = Authority(tmp_path)
    tls = {"caFile": authority.cert, "serverName": "localhost"}
    with names.start_driver() as driver, Server(*authority.issue("server").flags) as secure:
        assert is_served(driver.connect(names.address(UNDERSCORED, server)))
        assert is_served(driver.connect(names.address(UNDERSCORED, secure), tls=tls))


def test_a_local_name_goes_through_no_proxy(names: Names, server: Server) -> None:
    class Refuses(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            requests.append(self.rfile.readline())

    requests: list[bytes] = []
    with socketserver.TCPServer(("127.0.0.1", 0), Refuses) as proxy, contextlib.ExitStack() as end:
        threading.Thread(target=proxy.serve_forever, args=[0.01]).start()
        end.callback(proxy.shutdown)
        host, port = proxy.server_address
        java = [f"-Dhttps.proxyHost={host}", f"-Dhttps.proxyPort={port}"]
        with names.start_driver(*java, https_proxy=f"http://{host}:{port}") as driver:
            assert is_served(driver.connect(names.address(BELOW_LOCALHOST, server), token="secret"))
            assert requests == []

            names.point_at("0.0.0.0")  # an old grpc-go decides by the answer
            driver.connect(names.address(NAME, server), connectTimeout=0.5)
            assert driver.call("Stream", repeated(1)) == Status("UNAVAILABLE")
            assert requests[0].startswith(b"CONNECT ")


# No gRPC server for Python shows the authority.
ECHOES_THE_AUTHORITY = """
const [cert, key] = process.argv.slice(1).map((path) => fs.readFileSync(path));
const server = http2.createSecureServer({ cert, key }).on("stream", (stream, headers) => {
  const status = { "grpc-status": 5, "grpc-message": headers[":authority"] };
  stream.on("error", () => {});
  stream.respond({ "content-type": "application/grpc", ...status }, { endStream: true });
});
server.listen(0, "127.0.0.1", () => console.log(`127.0.0.1:${server.address().port}`));
"""


def test_the_server_name_is_the_authority(driver: Driver, tmp_path: Path) -> None:
    authority = Authority(tmp_path)
    identity = authority.issue("server")
    command = ["node", "-e", ECHOES_THE_AUTHORITY, identity.cert, identity.key]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ingress:
        try:
            assert ingress.stdout
            tls = {"caFile": authority.cert, "serverName": "localhost"}
            error = driver.connect(ingress.stdout.readline(), tls=tls).call("ListTensors", {})
        finally:
            ingress.kill()
    assert (error, error.message) == (Status("NOT_FOUND"), "localhost")
