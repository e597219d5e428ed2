"""Servers on which a reduction sends no data until the test lets it go on."""

import contextlib
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.support.processes import Server, wait_until
from tests.support.slow_storage import SlowStorage

# A small file would be read whole when it is opened.
X = np.random.default_rng(0).integers(1 << 15, size=(1024, 4096), dtype=np.int16)
PATH = "stuck.npy"
SUM = {"reduce": {"statistic": "STATISTIC_SUM", "all_axes": True}}
# The watchdog would soon evict, and a heartbeat comes every 100 ms.
QUICK = ["--stall-timeout", "300ms"]


class Hold:
    """Keeps the reads of the second half of X waiting."""

    def __init__(self, root):
        self._root, self._storage = root, SlowStorage(root)
        np.save(root / PATH, X)

    @contextlib.contextmanager
    def servers(self, count, *flags):
        self._storage._counts[:] = 0  # a server that was killed leaves its stalled reads counted
        self._storage.stall(from_offset=X.nbytes // 2)
        flags = ["--data-root", self._root, *flags]
        with contextlib.ExitStack() as stack:
            yield [stack.enter_context(Server(*flags, env=self._storage.env)) for _ in range(count)]

    def release(self):
        self._storage.recover()

    def run(self, call, seconds, meanwhile=lambda: None):
        """The result of `call`, which is held for so long once it has begun to read."""
        with ThreadPoolExecutor(1) as pool:
            result = pool.submit(call)
            try:
                wait_until(lambda: self._storage.stalled or result.done())
                time.sleep(seconds)
                meanwhile()
            finally:
                self.release()
        return result.result()


def statuses(servers):
    """Of all the calls that computed, once one has ended well."""

    def so_far():
        calls = [call for server in servers for call in server.events("call")]
        return [call["status"] for call in calls if call["method"] != "Explain"]

    wait_until(lambda: "OK" in so_far())
    return so_far()
