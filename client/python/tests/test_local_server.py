import platform
import sys
import types

import numpy as np
import pytest

import restride
from tests.support.processes import BIN

SERVER = BIN / "restride-server"


def test_serves_until_the_block_ends(tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", np.arange(3))
    monkeypatch.setitem(sys.modules, "restride_server", None)
    monkeypatch.setenv("PATH", str(BIN))
    monkeypatch.setenv("RESTRIDE_TOKEN_FILE", "meant for another server")
    with restride.local_server(data_root=tmp_path, max_output_size=16) as address:
        x = restride.Client(address, connect_timeout=0.1).open("x.npy")
        assert x[:0:-1].numpy().tolist() == [2, 1]
        with pytest.raises(restride.ResourceExhaustedError, match="max-output-size"):
            x.numpy()
    with pytest.raises(restride.UnavailableError):
        x[0].numpy()


def test_the_server_of_the_wheel_comes_before_one_on_the_path(tmp_path, monkeypatch):
    (tmp_path / "restride-server").symlink_to("/bin/false")
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "restride_server", types.SimpleNamespace(BIN=str(BIN)))
    with restride.local_server() as address, restride.Client(address) as client:
        assert client.promote_shapes((2, 1), 3) == (2, 3)
    with (
        pytest.raises(RuntimeError, match=f"{tmp_path}/restride-server did not start"),
        restride.local_server(executable="restride-server"),
    ):
        pass


def test_without_a_server_it_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setitem(sys.modules, "restride_server", None)
    with pytest.raises(FileNotFoundError, match=r"\./dev wheel"), restride.local_server():
        pass


@pytest.mark.parametrize("system", ["Darwin", "Windows"])
def test_on_another_system_it_points_to_the_container(system, monkeypatch):
    monkeypatch.setattr(platform, "system", lambda: system)
    words = f"(?s)only on Linux, and this is {system}.*docker run"
    with pytest.raises(RuntimeError, match=words), restride.local_server(executable=SERVER):
        pass


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"executable": "no-such-program"}, FileNotFoundError, "pass executable="),
        ({"executable": SERVER, "data_root": "/nonexistent"}, RuntimeError, "nonexistent"),
        ({"executable": SERVER, "colour": "red"}, RuntimeError, "--colour"),
        ({"executable": SERVER, "listen": "127.0.0.1:0"}, TypeError, "leave out listen"),
    ],
)
def test_says_why_it_cannot_start(options, kind, words):
    with pytest.raises(kind, match=words), restride.local_server(**options):
        pass


def test_a_client_says_that_the_server_needs_its_block():
    with pytest.raises(TypeError, match=r"with restride\.local_server"):
        restride.Client(restride.local_server())
