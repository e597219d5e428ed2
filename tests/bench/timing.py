"""How contenders are checked and timed. A contender fills `out`, or returns its own result."""

import json
import random
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

HELPERS = ThreadPoolExecutor()


def apart(function, *arguments):
    """Its result from a process of its own, where glibc's allocator is as users have it."""
    call = f"print(json.dumps({function.__name__}(*{arguments!r})))"
    program = f"import json; from {function.__module__} import {function.__name__}; {call}"
    return json.loads(subprocess.check_output([sys.executable, "-c", program]))


def check(name, run, out, expected):
    out.view(np.uint8).fill(0xA5)
    result = run()
    actual = out if result is None else np.asarray(result)
    if actual.shape != expected.shape or actual.tobytes() != expected.tobytes():
        raise AssertionError(f"{name} gave the wrong answer")


def median_seconds(contenders, seconds, least_rounds=5, clock=time.perf_counter):
    """Contenders take turns, so that drift in the machine's speed touches all alike.

    Several ways of one peer are named "peer/way", and the quickest stands for it.
    """
    times = {name: [] for name in contenders}
    order = random.Random(0)  # or each would always find the same other one's data in cache
    deadline, rounds = time.monotonic() + seconds, 0
    while rounds < least_rounds or time.monotonic() < deadline:
        rounds += 1
        for name, run in order.sample(list(contenders.items()), len(contenders)):
            start = clock()
            run()
            times[name].append(clock() - start)
    best = {}
    for name, samples in times.items():
        peer = name.split("/")[0]
        best[peer] = min(statistics.median(samples), best.get(peer, float("inf")))
    return best


def memcpy(out, threads=1, copy=np.copyto):
    """A copy of the output's size."""
    target = out.reshape(-1).view(np.uint8)
    source = np.ones_like(target)
    if threads == 1:
        return lambda: copy(target, source)
    parts = np.array_split(target, threads), np.array_split(source, threads)
    return lambda: list(HELPERS.map(copy, *parts))
