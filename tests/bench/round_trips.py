"""A tensor goes to a server on loopback and its result comes back."""

import contextlib
import json
import socket
import tempfile
from pathlib import Path

import numpy as np
from pyarrow import flight

import restride
from tests.bench import native, peer_servers, timing
from tests.bench.cases import MEAN, ROUND_TRIPS, STDDEV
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


def socket_runner(port, x, out, duplex=False):
    connection = socket.create_connection(("127.0.0.1", port))

    def run():
        if duplex:
            timing.HELPERS.submit(connection.sendall, x)
        else:
            connection.sendall(x)
        connection.recv_into(out, out.nbytes, socket.MSG_WAITALL)

    return run


def python_runner(address, name, x, out):
    client = restride.Client(address)

    def image_chain(t):
        planes = t[:, 16:240, 16:240].reverse([2, 3]).transpose(0, 3, 1, 2)
        return planes.astype("float32").normalize(MEAN, STDDEV, axis=1)

    chains = {"rpc_bgr_rgb": lambda t: t.reverse(3), "rpc_image_chain": image_chain}
    chain = chains.get(name, lambda t: t.reverse(0))
    return lambda: chain(client.tensor(x)).numpy(out=out)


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
            "restride": native.remote(plain.address, x, case.operations, out),
            "restride_tls": native.remote(secure.address, x, case.operations, out, authority.cert),
            "restride_python": python_runner(plain.address, name, x, out),
            "flight": flight_runner(peer("flight"), name, x, out),
        }
        echoes = {}
        if name == "rpc_flip_rows":
            echoes["socket"] = socket_runner(peer("socket"), x, out)
        if name == "rpc_bgr_rgb":
            echoes["socket_duplex"] = socket_runner(peer("socket_duplex"), x, out, duplex=True)
        if name == "rpc_small":
            stub = native.library.NewEchoStub(f"127.0.0.1:{peer('grpc_echo')}".encode())
            echoes["grpc_echo"] = native.bind(native.library.CallEcho, stub, x, [], out)
        for answer, group in [(expected, contenders), (x, echoes)]:
            for contender, run in group.items():
                timing.check(contender, run, out, answer)
        return {"seconds": timing.median_seconds(contenders | echoes, seconds)}
