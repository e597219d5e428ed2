from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.conformance.drivers import LANGUAGES, Driver, start_driver
from tests.conformance.name_server import name_server
from tests.conformance.names import Names
from tests.support.processes import Server


@pytest.fixture(scope="session")
def data_root(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return tmp_path_factory.mktemp("data")


@pytest.fixture(scope="session")
def server(data_root: Path) -> Iterator[Server]:
    """The one server that every language talks to."""
    with Server("--data-root", data_root) as running:
        yield running


@pytest.fixture(scope="session", params=LANGUAGES)
def language(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(scope="session")
def driver(language: str) -> Iterator[Driver]:
    """A test must connect it."""
    with start_driver(language) as running:
        yield running


@pytest.fixture
def client(driver: Driver, server: Server) -> Driver:
    return driver.connect(server.address)


@pytest.fixture
def names(language: str, tmp_path: Path) -> Iterator[Names]:
    with name_server() as dns:
        yield Names(language, dns, tmp_path)
