"""Clients and tensors in other processes."""

import numpy as np
import pytest
from interpreters import PACKAGE, PROGRAMS, new_environment, run_on_source

from tests.support.processes import REPOSITORY


def test_fork_and_spawn(server, data_root):
    np.save(data_root / "forks.npy", np.arange(3))
    run_on_source(PROGRAMS / "forks.py", server.address)


@pytest.fixture(scope="module")
def python_with_torch():
    # Gigabytes, so it is kept between runs.
    return new_environment(REPOSITORY / "build/python-client/torch", PACKAGE, "torch==2.16.0")


@pytest.mark.download
@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_pytorch_data_loader(python_with_torch, method):
    run_on_source(PROGRAMS / "data_loader.py", method, python=python_with_torch, seconds=600)
