"""A DNS server on loopback, for nginx, or for gRPC with an address like dns://SERVER/NAME:PORT."""

import contextlib
import socket
import socketserver
import struct
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from ipaddress import IPv4Address

_HEADER_BYTES = 12
_TYPE_A = 1


@dataclass
class NameServer:
    """Every name has the addresses that are in `hosts` by then."""

    address: str = ""
    hosts: list[str] = field(default_factory=list)
    empty_answers: int = 0  # to give first
    is_silent: bool = False

    def answer(self, query: bytes) -> bytes:
        name_end = query.index(0, _HEADER_BYTES) + 1
        hosts = []
        if struct.unpack_from("!H", query, name_end) == (_TYPE_A,):
            self.empty_answers -= 1
            hosts = self.hosts if self.empty_answers < 0 else []
        # The question's name, the type, class IN, no time to live, and four bytes.
        record = struct.pack("!HHHIH", 0xC00C, _TYPE_A, 1, 0, 4)
        header = query[:2] + struct.pack("!5H", 0x8180, 1, len(hosts), 0, 0)
        question = query[_HEADER_BYTES : name_end + 4]
        return header + question + b"".join(record + IPv4Address(host).packed for host in hosts)


@contextlib.contextmanager
def name_server(*hosts: str) -> Iterator[NameServer]:
    names = NameServer(hosts=list(hosts))

    def handle(request: tuple[bytes, socket.socket], asker: tuple[str, int], _: object) -> None:
        query, connection = request
        if not names.is_silent:
            connection.sendto(names.answer(query), asker)

    with socketserver.UDPServer(("127.0.0.1", 0), handle) as server:
        names.address = f"127.0.0.1:{server.server_address[1]}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            yield names
        finally:
            server.shutdown()
