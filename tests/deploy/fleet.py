"""Replicas that can be restarted, and clients that keep them busy."""

import contextlib
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.deploy.tools import free_port
from tests.support.processes import MIB, Server, cli, wait_until

RESULT_BYTES = 32 * MIB  # of a large job: more than the buffers on its way can hold
MAX_JOBS_PER_CLIENT = 5000


class Fleet(contextlib.ExitStack):
    """Like containers, the replicas have one port and an address each."""

    def __init__(self, data_root):
        super().__init__()
        self._data_root = data_root
        self._port = free_port()
        self.replicas = {}  # by host, the latest to run there
        self._started = []

    def start(self, host):
        flags = ["--data-root", self._data_root, "--memory-budget", "384MiB"]
        self.replicas[host] = self.enter_context(Server(*flags, listen=f"{host}:{self._port}"))
        self._started.append(self.replicas[host])

    def addresses(self):
        return [replica.address for replica in self.replicas.values()]

    def resumed(self):
        """Counts, by method, the calls that sent only the rest of a large result."""
        return Counter(
            call["method"]
            for replica in self._started
            for call in replica.events("call")
            if call["status"] == "OK" and call["method"] != "Slice" and call["sent"] < RESULT_BYTES
        )


class Load:
    """Clients that repeat a job each and check every byte. Leaving raises their first failure."""

    def __init__(self, address, data_root):
        self._address = address
        self._directory = data_root
        large = np.random.default_rng(0).integers(0, 1 << 32, (RESULT_BYTES // 4096, 1024), "u4")
        small = large[:16]
        np.save(data_root / "large.npy", large)
        np.save(data_root / "small.npy", small)
        inline = (small[::2].tobytes(), "slice", "small.npy", "::2")
        file = (large[:, ::-1].tobytes(), "reverse", "remote:large.npy", "--axes=1")
        # The result of one upload flows while its input arrives; that of the other only afterwards.
        overlapped = (file[0], "reverse", "large.npy", "--axes=1")
        buffered = (large[::-1].tobytes(), "reverse", "large.npy", "--axes=0")
        self._jobs = [inline, file, file, overlapped, buffered]
        self.done = [0] * len(self._jobs)
        self._stop = threading.Event()

    def __enter__(self):
        self._pool = ThreadPoolExecutor(len(self._jobs))
        self._clients = [self._pool.submit(self._repeat, i, *j) for i, j in enumerate(self._jobs)]
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._pool.shutdown()
        for client in self._clients:
            client.result()

    def _repeat(self, client, expected, *command):
        output = self._directory / f"result-{client}.bin"
        while not self._stop.is_set():
            assert self.done[client] < MAX_JOBS_PER_CLIENT
            cli(*command, "-o", output, "--server", self._address, cwd=self._directory)
            same_bytes = output.read_bytes() == expected  # named, or pytest would diff megabytes
            assert same_bytes, command
            output.unlink()
            self.done[client] += 1

    def wait_until(self, condition):
        """Gives up as soon as a job fails."""

        def check():
            assert not any(client.done() for client in self._clients)
            return condition()

        wait_until(check, seconds=120)

    def wait_for_every_client(self):
        before = list(self.done)
        self.wait_until(
            lambda: all(now > then for now, then in zip(self.done, before, strict=True))
        )
