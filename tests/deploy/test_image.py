"""The image that `./dev image` has built, as both the server and the client."""

import json
import os
import sys

import numpy as np
import pytest

from tests.deploy.checks import check_service
from tests.deploy.licences import check_root
from tests.deploy.tools import daemon, free_port, run
from tests.support import first_example
from tests.support.processes import REPOSITORY

ENGINE = os.environ.get("RESTRIDE_ENGINE")
IMAGE = "restride"

pytestmark = [pytest.mark.large, pytest.mark.skipif(not ENGINE, reason="run by ./dev image")]


@pytest.fixture(scope="module")
def config():
    if ENGINE == "buildah":
        return json.loads(run("buildah", "inspect", "--type=image", IMAGE))["Docker"]["config"]
    (image,) = json.loads(run(ENGINE, "image", "inspect", IMAGE))
    return {"Healthcheck": image.get("Healthcheck"), **image["Config"]}  # Podman keeps it outside


@pytest.fixture
def port():
    return free_port()


@pytest.fixture
def contained(tmp_path, port):
    """Makes the command that runs a program of the image, with tmp_path mounted in it twice."""
    tmp_path.chmod(0o777)
    options = [
        "--network=host",
        f"--volume={tmp_path}:{tmp_path}",
        f"--volume={tmp_path}:/data:ro",  # as in the README
        f"--env=RESTRIDE_DATA_ROOT={tmp_path}",
        f"--env=RESTRIDE_LISTEN=127.0.0.1:{port}",
        f"--env=RESTRIDE_SERVER=127.0.0.1:{port}",
    ]
    if ENGINE == "buildah":
        container = run("buildah", "from", "--pull-never", IMAGE).strip()
        yield lambda *command: ["buildah", "run", *options, container, "--", *command]
        run("buildah", "rm", container)
    else:
        start = [ENGINE, "run", "--rm", "--read-only", "--cap-drop=ALL", *options]
        yield lambda program, *rest: [*start, f"--entrypoint={program}", IMAGE, *rest]


@pytest.fixture
def server(config, contained, port):
    with daemon(*contained(*config["Entrypoint"]), port=port) as process:
        yield process


@pytest.fixture
def root(tmp_path):
    """A copy of the image's files."""
    if ENGINE == "buildah":
        container = run("buildah", "from", "--pull-never", IMAGE).strip()
        copy = ["sh", "-c", 'cp -r "$(buildah mount "$0")" "$1"', container, tmp_path / "root"]
        run(*(["buildah", "unshare"] if os.geteuid() else []), *copy)
    else:
        container = run(ENGINE, "create", IMAGE).strip()
        run(ENGINE, "export", "--output", tmp_path / "root.tar", container)
        (tmp_path / "root").mkdir()
        run("tar", "-xf", tmp_path / "root.tar", "-C", tmp_path / "root", "--exclude=dev")
    run(ENGINE, "rm", container)
    return tmp_path / "root"


def test_the_first_example_of_the_readme(config, contained, port, tmp_path):
    example = first_example.prepare(tmp_path, address=f"localhost:{port}")
    client = {"PYTHONPATH": str(REPOSITORY / "client/python/src")}
    with daemon(*contained(*config["Entrypoint"], "--data-root", "/data"), port=port):
        # Away from the photographs, which only the server needs.
        first_example.check(run(sys.executable, example, cwd="/", env=client))


def test_every_library_has_its_licence(root):
    check_root(root)


def test_it_serves_every_rpc(server, contained, tmp_path):
    check_service(lambda *command: run(*contained("restride", *command)), tmp_path)


def test_the_server_is_not_root(server, contained, config, tmp_path):
    assert int(config["User"].split(":")[0]) != 0
    np.save(tmp_path / "x.npy", np.arange(3))
    (tmp_path / "x.npy").chmod(0o644)
    command = contained("restride", "explain", "remote:x.npy")
    run(*command)
    (tmp_path / "x.npy").chmod(0o600)
    assert "Permission denied" in run(*command, succeeds=False)


def test_the_health_check_follows_the_server(server, contained, config):
    form, *command = config["Healthcheck"]["Test"]
    assert form == "CMD", "the image has no shell"
    assert run(*contained(*command)) == "SERVING\n"
    server.terminate()
    server.wait()
    assert "UNAVAILABLE" in run(*contained(*command), succeeds=False)
