"""An opt-in benchmark of the libraries against the C++ client. It asserts no speed."""

import contextlib
import statistics
import time
from pathlib import Path

import numpy as np
import pytest

from tests.conformance.drivers import LANGUAGES, start_driver
from tests.conformance.messages import chain, file, upload
from tests.support.processes import MIB, Server, cli

SIZE = 256 * MIB
WARM_UPS, ROUNDS = 2, 7


@pytest.mark.large
@pytest.mark.parametrize("job", ["download", "round trip"])
def test_speed(job: str, tmp_path: Path) -> None:
    x = np.random.default_rng(0).integers(0, 256, SIZE, "uint8")
    for name, array in [("x", x), ("tiny", x[:1])]:
        np.save(tmp_path / f"{name}.npy", array)
    x.tofile(tmp_path / "x.bin")
    is_download = job == "download"
    request = chain(file("x.npy") if is_download else upload(SIZE))
    uploads = [] if is_download else [tmp_path / "x.bin"]

    # The command syncs a file that it replaces.
    output = tmp_path / "y.bin"

    def command_seconds(name: str) -> float:
        source = f"remote:{name}.npy" if is_download else tmp_path / f"{name}.npy"
        start = time.perf_counter()
        cli("transform", source, "--output", output, "--server", server.address)
        elapsed = time.perf_counter() - start
        output.unlink()
        return elapsed

    seconds: dict[str, list[float]] = {name: [] for name in ["C++", *LANGUAGES]}
    with Server("--data-root", tmp_path) as server, contextlib.ExitStack() as stack:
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

    speeds = {name: SIZE / MIB / statistics.median(s[WARM_UPS:]) for name, s in seconds.items()}
    print(f"\n{job} of {SIZE // MIB} MiB, median of {ROUNDS}")
    for name, speed in speeds.items():
        print(f"  {name:5} {speed:6.0f} MiB/s  {speed / speeds['C++']:.2f}")
