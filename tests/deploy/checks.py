"""What restride has to do, however it was installed."""

import json
import shutil
from pathlib import Path

import numpy as np

from tests.deploy.tools import cmake_build, run
from tests.support import processes


def check_service(restride, directory):
    """Runs the five RPCs, then a chain on an upload and on a file, against NumPy.

    `restride` runs the command line against a server whose data root is `directory`, and returns
    its output.
    """
    small = np.arange(24, dtype=np.int32).reshape(2, 3, 4)
    large = np.random.default_rng(0).integers(0, 256, (16, 256, 256, 3), np.uint8)
    for name, array in (("small.npy", small), ("large.npy", large)):
        np.save(directory / name, array)
        (directory / name).chmod(0o644)

    def check(expected, *command):
        output = directory / "result.npy"
        restride(*command, "-o", output)
        np.testing.assert_array_equal(np.load(output), expected, strict=True)
        output.unlink()

    source = directory / "small.npy"
    check(small[:, 1:, ::-2], "slice", source, ":, 1:, ::-2")
    check(small[::-1, :, ::-1], "reverse", source, "--axes=0,2")
    sequences = np.stack([small[0, ::-1], small[1, [1, 0, 2]]])
    check(sequences, "reverse-sequence", source, "--lengths=3,2", "--batch-axis=0", "--seq-axis=1")
    promoted = json.loads(restride("promote", "--shape=8,1,6", "--shape=7,1", "--json"))
    assert promoted["shape"] == [8, 7, 6]
    query = ["--shape=2,35,7,7", "--dtype=float16", "--format=NC1HWC0", "--json"]
    assert json.loads(restride("infer-format", *query))["storage_shape"] == [2, 3, 7, 7, 16]

    chain = ["--slice=:, 16:240, 16:240", "--reverse=3", "--transpose=0,3,1,2", "--cast=float32"]
    planar = large[:, 16:240, 16:240, ::-1].transpose(0, 3, 1, 2).astype(np.float32)
    check(planar, "transform", directory / "large.npy", *chain)
    check(planar, "transform", "remote:large.npy", *chain)


def client_of(address, directory):
    """The command line, in the form that check_service takes."""
    return lambda *command: processes.cli(*command, "--server", address, cwd=directory).stdout


def check_programs(prefix, directory, monkeypatch):
    """The server and the command line under `prefix` work together."""
    with monkeypatch.context() as patch:
        patch.setattr(processes, "BIN", prefix / "bin")
        with processes.Server("--data-root", directory) as server:
            check_service(client_of(server.address, directory), directory)


def build_consumer(directory, *options, launcher=()):
    """Builds a copy of consumer/, which knows nothing of the checkout, and returns where."""
    source = shutil.copytree(Path(__file__).parent / "consumer", directory / "consumer")
    cmake_build(source, source / "build", *options, launcher=launcher)
    return source / "build"


def check_consumer(*command):
    images = np.arange(2 * 4 * 4 * 3).reshape(2, 4, 4, 3)
    expected = images[:, 1:3, 1:3, ::-1].transpose(0, 3, 1, 2)
    spec, values = run(*command).splitlines()
    assert spec == f"uint8{list(expected.shape)}"
    assert list(map(int, values.split())) == expected.ravel().tolist()
