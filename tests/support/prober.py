"""A light client in a process of its own, so that the load's threads do not hold it up."""

import contextlib
import json
import os
import select
import subprocess
import sys
import time

import grpc
import numpy as np

from restride.v1 import service_pb2_grpc
from tests.support import stock


class Timings(dict):
    """Seconds for each call, by the probe's name."""

    def __str__(self):
        return "; ".join(
            f"{name}: {len(s)} calls, median {np.median(s) * 1e3:.1f} ms, "
            f"p99 {np.percentile(s, 99) * 1e3:.0f} ms"
            for name, s in self.items()
        )


@contextlib.contextmanager
def probing(address, size=4096, pause=0.02):
    """Health checks and calls of `size` bytes, with no retry: all must get through.

    Yields Timings, which are filled when the block ends.
    """
    command = [sys.executable, "-m", __name__, address, str(size), str(pause)]
    env = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    timings = Timings()
    with subprocess.Popen(command, stdin=-1, stdout=-1, text=True, env=env) as process:
        assert process.stdout.readline() == "ready\n"
        yield timings
        output = process.communicate()[0]
    assert process.returncode == 0, "a probe failed"
    timings.update(json.loads(output))


def main(address, size, pause):
    x = np.arange(int(size) // 4, dtype=np.float32).reshape(32, -1)
    channel = grpc.insecure_channel(address)
    stub = service_pb2_grpc.TensorTransformServiceStub(channel)
    health = channel.unary_unary("/grpc.health.v1.Health/Check")
    flip = {"reverse": {"axes": [0]}}
    probes = {
        "health": lambda: health(b""),
        "call": lambda: stock.assert_same(stock.to_array(stock.transform(stub, x, flip)), x[::-1]),
    }
    probes["call"]()
    print("ready", flush=True)
    seconds = {name: [] for name in probes}
    while not seconds["call"] or not select.select([sys.stdin], [], [], float(pause))[0]:
        for name, probe in probes.items():
            start = time.perf_counter()
            probe()
            seconds[name].append(time.perf_counter() - start)
    json.dump(seconds, sys.stdout)


if __name__ == "__main__":
    main(*sys.argv[1:])
