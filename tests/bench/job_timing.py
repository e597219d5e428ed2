"""Times a job, in the client and in the server."""

import collections
import importlib
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import restride
from tests.bench.job import as_arrays, write_noise
from tests.support.processes import Server

LEAST_ROUNDS = 5


def server_beside(contender):
    """The name of the server's share: "restride_server" for "restride_python"."""
    return (
        "plain_call_server" if contender == "plain_call" else contender.replace("python", "server")
    )


def measure_here(make_job, root, server, seconds):
    client, rng = restride.Client(server.address), np.random.default_rng(0)
    job = make_job(root, client)
    reference = next(iter(job.local.values()))
    nbytes = sum(array.nbytes for array in as_arrays(reference(*job.draw(rng))))
    plain_bytes = write_noise(root / "plain.npy", np.uint8, (nbytes,))
    plain = client.open("plain.npy")
    contenders = {**job.remote, "plain_call": lambda *_: plain.numpy(), **job.local}

    def run_once(who):
        # Samples of its own, or it would find another contender's in the processor's cache.
        samples = job.draw(rng)
        before = server.cpu_seconds(), time.process_time(), time.perf_counter()
        result = contenders[who](*samples)
        wall, cpu, served = time.perf_counter(), time.process_time(), server.cpu_seconds()
        if who == "plain_call":
            is_right = np.array_equal(result, plain_bytes)
        elif job.check:
            is_right = job.check(who, result, *samples)
        else:
            pairs = zip(as_arrays(result), as_arrays(reference(*samples)), strict=True)
            is_right = all(job.looser.get(who, job.agrees)(*pair) for pair in pairs)
        if not is_right:
            raise AssertionError(f"{who} gave the wrong answer")
        return wall - before[2], cpu - before[1], served - before[0]

    for who in contenders:
        run_once(who)  # to connect, and to map the files' pages
    times = collections.defaultdict(list)
    deadline = time.monotonic() + seconds
    while len(times["plain_call"]) < LEAST_ROUNDS or time.monotonic() < deadline:
        for who in rng.permutation(list(contenders)).tolist():
            times[who].append(run_once(who))

    figures = {"seconds": {}, "cpu_seconds": {}}
    for who in contenders:
        wall, cpu, served = map(statistics.median, zip(*times[who], strict=True))
        figures["seconds"][who], figures["cpu_seconds"][who] = wall, cpu
        if who not in job.local:
            figures["cpu_seconds"][server_beside(who)] = served
    return figures


def measure(module_name, name, threads, seconds):
    """The medians, under "seconds" and "cpu_seconds"."""
    module = importlib.import_module(module_name)
    module.use_threads(threads)
    with tempfile.TemporaryDirectory() as root, Server("--data-root", root) as server:
        return measure_here(module.JOBS[name], Path(root), server, seconds)
