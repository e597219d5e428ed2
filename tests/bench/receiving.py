"""What it costs Python to receive bytes: beside a plain socket, and in a forked worker."""

import functools
import multiprocessing
import socket
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import restride
from tests.bench import timing
from tests.bench.job import write_noise
from tests.support.certificates import Authority
from tests.support.processes import MIB, Server, cpu_clock

FILE_BYTES = 200 * MIB
WORKERS = {"worker_sample": (128 << 10, 200), "worker_batch": (16 * MIB, 8)}  # bytes, calls
CASES = ["receive", *WORKERS]


def send_on_demand(listener, path):
    data, (connection, _) = np.load(path), listener.accept()
    while connection.recv(1):
        connection.sendall(data)


def socket_way(path, out):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        spawn = multiprocessing.get_context("spawn")
        spawn.Process(target=send_on_demand, args=(listener, path), daemon=True).start()
        connection = socket.create_connection(listener.getsockname())

    def run():
        connection.sendall(b".")
        connection.recv_into(out, out.nbytes, socket.MSG_WAITALL)

    return run


def receive(root, server, expected, seconds):
    out, authority = np.empty_like(expected), Authority(root)
    with Server("--data-root", root, *authority.issue("server").flags) as secure:
        clients = {
            "restride_python": restride.Client(server.address),
            "restride_tls": restride.Client(
                secure.address, tls=restride.Tls(ca_file=authority.cert)
            ),
        }
        contenders = {
            name: functools.partial(client.open("x.npy").numpy, out=out)
            for name, client in clients.items()
        }
        contenders["socket"] = socket_way(root / "x.npy", out)
        for name, run in contenders.items():
            timing.check(name, run, out, expected)
        clocks = {"seconds": time.perf_counter, "cpu_seconds": time.process_time}
        return {
            key: timing.median_seconds(contenders, seconds / 2, clock=clock)
            for key, clock in clocks.items()
        }


def work(tensor, size, calls, pipe):
    """Answers each request with the wall and CPU time of one call, the relay's included."""
    tensor[:size].numpy()
    relay = getattr(restride._relay._relay, "_process", None)
    relay_time = cpu_clock(relay.pid) if relay else lambda: 0
    while start := pipe.recv():
        before = time.perf_counter(), time.process_time() + relay_time()
        for _ in range(calls):
            result = tensor[start : start + size].numpy()
        after = time.perf_counter(), time.process_time() + relay_time()
        pipe.send((np.subtract(after, before) / calls, result))


def workers(name, server, expected, seconds):
    size, calls = WORKERS[name]
    tensor = restride.Client(server.address).open("x.npy")
    pipes, times = {}, {"fork": [], "spawn": []}
    for method in times:
        pipes[method], theirs = multiprocessing.Pipe()
        context = multiprocessing.get_context(method)
        context.Process(target=work, args=(tensor, size, calls, theirs), daemon=True).start()
    deadline, start = time.monotonic() + seconds, 0
    while (start := start + 1) <= 5 or time.monotonic() < deadline:
        for method, pipe in pipes.items():
            pipe.send(start)
            spent, result = pipe.recv()
            if not np.array_equal(result, expected[start : start + size]):
                raise AssertionError(f"{method} gave the wrong answer")
            times[method].append(spent)
    for pipe in pipes.values():
        pipe.send(0)
    return {
        key: {method: statistics.median(t[i] for t in all_) for method, all_ in times.items()}
        for i, key in enumerate(["seconds", "cpu_seconds"])
    }


def measure(name, seconds):
    with tempfile.TemporaryDirectory() as root, Server("--data-root", root) as server:
        expected = write_noise(Path(root, "x.npy"), np.uint8, (FILE_BYTES,))
        if name in WORKERS:
            return workers(name, server, expected, seconds)
        return receive(Path(root), server, expected, seconds)
