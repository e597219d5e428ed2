"""Host names for a driver. Every look-up goes to a DNS server or a file of the test's."""

import contextlib
import os
from pathlib import Path

from tests.conformance.drivers import Driver, start_driver
from tests.conformance.name_server import NameServer
from tests.support.processes import Server

NAMES = ["replicas.invalid", "my_service.invalid", "tensors.localhost"]
NAME, UNDERSCORED, BELOW_LOCALHOST = NAMES


class Names:
    """What NAMES resolve to. Java cannot be told to ask another server, but can read a file."""

    def __init__(self, language: str, dns: NameServer, folder: Path) -> None:
        self.language, self.dns, self.folder = language, dns, folder
        self.point_at("127.0.0.1")

    def point_at(self, *hosts: str) -> None:
        self.dns.hosts = list(hosts)
        (self.folder / "hosts").write_text("".join(f"{h} {' '.join(NAMES)}\n" for h in hosts))

    def never_answer(self) -> None:
        self.dns.is_silent = True
        (self.folder / "hosts").unlink()
        os.mkfifo(self.folder / "hosts")

    def address(self, name: str, server: Server) -> str:
        prefix = "" if self.language == "java" else f"dns://{self.dns.address}/"
        return f"{prefix}{name}:{server.address.split(':')[1]}"

    def start_driver(self, *java: str, **env: str) -> contextlib.AbstractContextManager[Driver]:
        return start_driver(
            self.language,
            GRPC_NODE_USE_ALTERNATIVE_RESOLVER="true",
            JDK_JAVA_OPTIONS=" ".join([f"-Djdk.net.hosts.file={self.folder}/hosts", *java]),
            **env,
        )
