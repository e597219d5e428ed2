"""Other people's programs, as these tests run them."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest

from tests.support.processes import BIN, REPOSITORY, environment, wait_until

BUILD = BIN.parent
DOCKER = REPOSITORY / "docker"


def run(*command, succeeds=True, env=None, **options):
    """Returns the standard output, or the standard error of a command that has to fail."""
    result = subprocess.run(
        list(map(str, command)),
        capture_output=True,
        text=True,
        env=environment(**(env or {})),
        timeout=3600,
        **options,
    )
    assert (result.returncode == 0) == succeeds, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout if succeeds else result.stderr


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextlib.contextmanager
def daemon(*command, port):
    """Enters once the program accepts connections on a loopback port, and leaves with SIGTERM."""
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log)

        def listening():
            assert process.poll() is None
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", port)) == 0

        try:
            wait_until(listening, seconds=120)
            yield process
        finally:
            process.terminate()
            process.wait()
            print(Path(log.name).read_text()[-4000:])  # pytest shows it if the test fails


def conda_environment(name, *packages):
    """The prefix, under the build directory, of an environment with packages from conda-forge."""
    prefix = BUILD / "conda" / name
    stamp = prefix / "packages.txt"
    if not stamp.exists() or stamp.read_text() != " ".join(packages):
        if not shutil.which("micromamba"):
            pytest.skip("needs micromamba")
        run("micromamba", "create", "--yes", "--prefix", prefix, "-c", "conda-forge", *packages)
        stamp.write_text(" ".join(packages))
    return prefix


def cmake_build(source, build, *options, launcher=()):
    """A release build, but for the optimisation, which would only make it slow."""
    settings = ["-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CXX_FLAGS_RELEASE=-O0 -DNDEBUG", *options]
    if ccache := shutil.which("ccache"):
        settings.append(f"-DCMAKE_CXX_COMPILER_LAUNCHER={ccache}")
    run(*launcher, "cmake", "-S", source, "-B", build, "-G", "Ninja", *settings)
    run(*launcher, "cmake", "--build", build, "--parallel", len(os.sched_getaffinity(0)))
