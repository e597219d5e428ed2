import subprocess

import hypothesis
import pytest

import restride
from tests.support.storages import data_root as data_root
from tests.support.storages import pytest_collection_modifyitems as pytest_collection_modifyitems
from tests.support.storages import pytest_configure as pytest_configure
from tests.support.storages import pytest_generate_tests as pytest_generate_tests
from tests.support.storages import storage as storage

hypothesis.settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[hypothesis.HealthCheck.too_slow],
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(scope="session")
def server(storage, data_root):
    with storage.server(data_root, "--memory-budget", "1GiB") as running:
        yield running


@pytest.fixture(scope="session")
def client(server):
    with restride.Client(server.address, timeout=60) as connected:
        yield connected


@pytest.fixture(scope="session")
def certificates(tmp_path_factory):
    """A directory with server.pem, server.key, client.pem and client.key, each self-signed."""
    directory = tmp_path_factory.mktemp("certificates")
    for name in ("server", "client"):
        command = (
            "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 "
            f"-subj /CN={name} -addext subjectAltName=DNS:{name}.test "
            f"-keyout {name}.key -out {name}.pem"
        )
        subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
    return directory
