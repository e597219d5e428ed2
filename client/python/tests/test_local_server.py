import numpy as np
import pytest

import restride
from tests.support.processes import BIN

SERVER = BIN / "restride-server"


def test_serves_until_the_block_ends(tmp_path, monkeypatch):
    np.save(tmp_path / "x.npy", np.arange(3))
    monkeypatch.setenv("PATH", str(BIN))
    monkeypatch.setenv("RESTRIDE_TOKEN_FILE", "meant for another server")
    with restride.local_server(data_root=tmp_path, max_output_size=16) as address:
        x = restride.Client(address, connect_timeout=0.1).open("x.npy")
        assert x[:0:-1].numpy().tolist() == [2, 1]
        with pytest.raises(restride.ResourceExhaustedError, match="max-output-size"):
            x.numpy()
    with pytest.raises(restride.UnavailableError):
        x[0].numpy()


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
