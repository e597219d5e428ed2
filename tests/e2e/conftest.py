import pytest

from tests.support import stock
from tests.support.processes import Server


@pytest.fixture(scope="session")
def data_root(tmp_path_factory):
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="session")
def server(data_root):
    """One server for all tests, so each finds buffers that others have dirtied."""
    with Server("--data-root", data_root, "--memory-budget", "1GiB", "--threads", 3) as running:
        yield running


@pytest.fixture(scope="session")
def stub(server):
    return stock.connect(server.address)
