"""Costs to the caller's process that can be counted."""

import gc
import platform
import threading

import numpy as np
import pytest
from interpreters import run_on_source

import restride
from tests.support.processes import wait_until

COUNT_PAGE_FAULTS = """
import resource, sys
import numpy as np
import restride
tensor = restride.Client(sys.argv[1]).tensor(np.arange(1024)).broadcast_to((16384, 1024))
out = tensor.numpy()
for _ in range(7):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    tensor.numpy(out=out)
    print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
"""


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is about glibc's allocator")
def test_replies_reuse_the_pages_of_earlier_ones(server):
    pages_received = (128 << 20) // 4096
    faults = map(int, run_on_source("-c", COUNT_PAGE_FAULTS, server.address).split())
    # A call needs new pages whenever gRPC widens its window. With a trimmed heap, each does.
    assert min(faults) < pages_received / 10


def test_a_part_leaves_the_garbage_collector_two_objects(client):
    table = client.tensor(np.zeros((5000, 4)))
    gc.collect()
    before = len(gc.get_objects())
    parts = [table[i] for i in range(len(table))]
    gc.collect()
    assert len(gc.get_objects()) - before < 2.1 * len(parts)


def test_a_closed_client_leaves_no_thread(server):
    before = set(threading.enumerate())
    with restride.Client(server.address) as client:
        client.promote_shapes()
    wait_until(lambda: set(threading.enumerate()) <= before)
