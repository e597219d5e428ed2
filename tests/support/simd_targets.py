"""Servers that use each of this CPU's instruction sets."""

import contextlib
import ctypes
import re
import subprocess
from pathlib import Path

from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.processes import Server


def instruction_set(stub):
    """The plan of a copy names it."""
    spec = {"dtype": "DTYPE_UINT8", "shape": [4, 4096]}
    request = pb.ExplainRequest(spec=spec, operations=[{"reverse": {"axes": [0]}}])
    return re.search(r"runs of \d+ bytes \((.+?)\)", stub.Explain(request).plan)[1]


@contextlib.contextmanager
def stubs_by_target(folder, *flags):
    """By the name of the instruction set, the best first. `folder` is for scratch."""
    library = folder / "simd_targets.so"
    source = Path(__file__).with_suffix(".cc")
    subprocess.run(["c++", "-shared", "-fPIC", source, "-lhwy", "-o", library], check=True)
    targets = ctypes.CDLL(library).TargetsOfThisCpu
    targets.restype = ctypes.c_int64
    env = {"LD_PRELOAD": str(library), "ASAN_OPTIONS": "verify_asan_link_order=0"}
    with contextlib.ExitStack() as servers:
        stubs = {}
        # The lower a target's bit, the better it is. Not all of them are in the build.
        for bit in (bit for bit in range(63) if targets() >> bit & 1):
            server = Server(*flags, env={**env, "HIDDEN_TARGETS": str((1 << bit) - 1)})
            stub = stock.connect(servers.enter_context(server).address)
            stubs.setdefault(instruction_set(stub), stub)
        yield stubs
