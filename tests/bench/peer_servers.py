"""The other ends of the round trips. Run with a server's name, it prints its port and serves."""

import contextlib
import json
import socket
import subprocess
import sys
import threading

import numpy as np
import pyarrow as pa
from pyarrow import flight

from tests.bench import native
from tests.bench.cases import ROUND_TRIPS

FLIGHT_BATCH_BYTES = 1 << 20
DUPLEX_BLOCK_BYTES = 256 << 10
BYTES = pa.schema([("bytes", pa.uint8())])


def write_flight(writer, array):
    data = array.reshape(-1).view(np.uint8)
    for at in range(0, data.size, FLIGHT_BATCH_BYTES):
        batch = pa.record_batch([pa.array(data[at : at + FLIGHT_BATCH_BYTES])], schema=BYTES)
        writer.write_batch(batch)


def read_flight(reader, array):
    data, at = array.reshape(-1).view(np.uint8), 0
    while at < data.size:
        part = reader.read_chunk().data.column(0).to_numpy()
        data[at : at + part.size] = part
        at += part.size


class NumpyBehindFlight(flight.FlightServerBase):
    """Answers block by block, while the upload goes on, where the case allows that."""

    def __init__(self):
        super().__init__("grpc://127.0.0.1:0")
        self.buffers = {}

    def do_exchange(self, context, descriptor, reader, writer):
        name, rows = json.loads(descriptor.command)
        case = ROUND_TRIPS[name]
        if name not in self.buffers:
            x = np.zeros((rows, *case.shape[1:]), case.dtype)
            self.buffers[name] = x, np.ascontiguousarray(case.reference(x))
        x, out = self.buffers[name]
        writer.begin(BYTES)
        for _ in range(case.shape[0] // rows):
            read_flight(reader, x)
            case.numpy[-1](x, out)
            write_flight(writer, out)


def serve_socket(block):
    """Receives a block of bytes, and then sends it back."""
    listener = socket.create_server(("127.0.0.1", 0))

    def serve():
        connection, _ = listener.accept()
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while connection.recv_into(block, 0, socket.MSG_WAITALL):
            connection.sendall(block)

    threading.Thread(target=serve, daemon=True).start()
    return listener.getsockname()[1]


STARTERS = {
    "socket": lambda: serve_socket(ROUND_TRIPS["rpc_flip_rows"].make_input()),
    "socket_duplex": lambda: serve_socket(bytearray(DUPLEX_BLOCK_BYTES)),
    "grpc_echo": native.library.StartEchoServer,
}


@contextlib.contextmanager
def running(name):
    """Yields the port of a peer in a process of its own."""
    command = [sys.executable, "-m", __name__, name]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            yield int(process.stdout.readline())
        finally:
            process.kill()


if __name__ == "__main__":
    native.tune_allocator()
    if sys.argv[1] == "flight":
        server = NumpyBehindFlight()
        print(server.port, flush=True)
    else:
        print(STARTERS[sys.argv[1]](), flush=True)
    sys.stdin.read()  # until the benchmark ends
