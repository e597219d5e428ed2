from collections.abc import Iterator

import pytest

from tests.conformance.drivers import LANGUAGES, Driver, start_driver
from tests.support.processes import Server


@pytest.fixture(scope="session")
def server(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Server]:
    """The one server that every language talks to."""
    with Server("--data-root", tmp_path_factory.mktemp("data")) as running:
        yield running


@pytest.fixture(scope="session", params=LANGUAGES)
def language(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture(scope="session")
def driver(language: str, server: Server) -> Iterator[Driver]:
    with start_driver(language, server.address) as running:
        yield running
