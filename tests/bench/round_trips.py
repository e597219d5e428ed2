"""A tensor goes to a server on loopback and its result comes back."""

import contextlib
import json
import socket
import tempfile
from pathlib import Path

import numpy as np
from pyarrow import flight

from tests.bench import native, peer_servers, timing
from tests.bench.cases import ROUND_TRIPS
from tests.support.certificates import Authority
from tests.support.processes import Server

# Rows that Flight's server can answer on their own; for the other cases it needs them all.
FLIGHT_BLOCK_ROWS = {"rpc_bgr_rgb": 4, "rpc_image_chain": 4}


def flight_runner(port, name, x, out):
    client = flight.connect(f"grpc://127.0.0.1:{port}")
    rows = FLIGHT_BLOCK_ROWS.get(name, len(x))
    descriptor = flight.FlightDescriptor.for_command(json.dumps([name, rows]))

    def send(writer):
        writer.begin(peer_servers.BYTES)
        for at in range(0, len(x), rows):
            peer_servers.write_flight(writer, x[at : at + rows])
        writer.done_writing()

    def run():
        writer, reader = client.do_exchange(descriptor)
        if name in FLIGHT_BLOCK_ROWS:
            timing.HELPERS.submit(send, writer)
        else:
            send(writer)
        peer_servers.read_flight(reader, out)
        writer.close()

    return run


def socket_runner(port, x, out):
    connection = socket.create_connection(("127.0.0.1", port))

    def run():
        connection.sendall(x)
        connection.recv_into(out, out.nbytes, socket.MSG_WAITALL)

    return run


def restride_runner(address, ca_file, x, operations, out):
    client = native.library.NewClient(address.encode(), ca_file and bytes(ca_file))
    return native.bind(native.library.CallServer, client, x, operations, out)


def measure(name, seconds):
    case = ROUND_TRIPS[name]
    x = case.make_input()
    expected = np.ascontiguousarray(case.reference(x))
    out = np.empty_like(expected)
    with contextlib.ExitStack() as stack:

        def peer(server_name):
            return stack.enter_context(peer_servers.running(server_name))

        authority = Authority(Path(stack.enter_context(tempfile.TemporaryDirectory())))
        plain = stack.enter_context(Server())
        secure = stack.enter_context(Server(*authority.issue("server").flags))
        contenders = {
            "restride": restride_runner(plain.address, None, x, case.operations, out),
            "restride_tls": restride_runner(
                secure.address, authority.cert, x, case.operations, out
            ),
            "flight": flight_runner(peer("flight"), name, x, out),
        }
        echoes = {}
        if name == "rpc_flip_rows":
            echoes["socket"] = socket_runner(peer("socket"), x, out)
        if name == "rpc_small":
            stub = native.library.NewEchoStub(f"127.0.0.1:{peer('grpc_echo')}".encode())
            echoes["grpc_echo"] = native.bind(native.library.CallEcho, stub, x, [], out)
        for answer, group in [(expected, contenders), (x, echoes)]:
            for contender, run in group.items():
                timing.check(contender, run, out, answer)
        return timing.median_seconds(contenders | echoes, seconds)
