import shlex

import pytest

from tests.support import stock
from tests.support.processes import cli
from tests.support.storages import data_root as data_root
from tests.support.storages import pytest_collection_modifyitems as pytest_collection_modifyitems
from tests.support.storages import pytest_configure as pytest_configure
from tests.support.storages import pytest_generate_tests as pytest_generate_tests
from tests.support.storages import storage as storage


@pytest.fixture(scope="session")
def server(storage, data_root):
    """One server for all tests, so each finds buffers that others have dirtied."""
    with storage.server(data_root, "--memory-budget", "1GiB", "--threads", 3) as running:
        yield running


@pytest.fixture(scope="session")
def stub(server):
    return stock.connect(server.address)


@pytest.fixture
def shared_folder(data_root, tmp_path, monkeypatch):
    """A working directory that the server sees too."""
    path = data_root / tmp_path.name
    path.mkdir()
    monkeypatch.chdir(path)
    return path


@pytest.fixture(params=["alone", "uploaded", "remote"])
def run_each_way(request, server, shared_folder):
    """Runs a line in which @ marks the inputs that may lie beside the server."""
    prefix = f"remote:{shared_folder.name}/" if request.param == "remote" else ""
    env = {} if request.param == "alone" else {"RESTRIDE_SERVER": server.address}
    return lambda line, **options: cli(*shlex.split(line.replace("@", prefix)), env=env, **options)
