"""The Go, Node and Java libraries against the C++ client, each writing a large result to a file."""

import contextlib
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from tests.conformance.drivers import LANGUAGES, start_driver
from tests.conformance.messages import chain, file, upload
from tests.support.processes import MIB, Server, cli

SIZE = 256 * MIB
WARM_UPS, ROUNDS = 2, 7


def measure(root, is_download):
    """The median seconds of each client."""
    request = chain(file("x.npy") if is_download else upload(SIZE))
    uploads = [] if is_download else [root / "x.bin"]

    # The command syncs a file that it replaces.
    output = root / "y.bin"

    def command_seconds(name):
        source = f"remote:{name}.npy" if is_download else root / f"{name}.npy"
        start = time.perf_counter()
        cli("transform", source, "--output", output, "--server", server.address)
        elapsed = time.perf_counter() - start
        output.unlink()
        return elapsed

    seconds = {name: [] for name in ["C++", *LANGUAGES]}
    with Server("--data-root", root) as server, contextlib.ExitStack() as stack:
        drivers = {name: stack.enter_context(start_driver(name)) for name in LANGUAGES}
        for driver in drivers.values():
            driver.connect(server.address)
        for _ in range(WARM_UPS + ROUNDS):
            # The libraries are running already, so the command's start does not count either.
            seconds["C++"].append(command_seconds("x") - command_seconds("tiny"))
            for name, driver in drivers.items():
                response = driver.call("Stream", request, output, uploads=uploads)
                assert response.header.byte_count == output.stat().st_size == SIZE
                output.unlink()
                seconds[name].append(driver.seconds)
    return {name: statistics.median(each[WARM_UPS:]) for name, each in seconds.items()}


def report():
    with tempfile.TemporaryDirectory() as folder:
        root, x = Path(folder), np.random.default_rng(0).integers(0, 256, SIZE, "uint8")
        np.save(root / "x.npy", x)
        np.save(root / "tiny.npy", x[:1])
        x.tofile(root / "x.bin")
        for job in ("download", "round trip"):
            seconds = measure(root, is_download=job == "download")
            print(f"{job} of {SIZE // MIB} MiB, median of {ROUNDS}")
            for name, spent in seconds.items():
                print(f"  {name:5} {SIZE / MIB / spent:6.0f} MiB/s  {seconds['C++'] / spent:.2f}")
