"""An `out` that cannot hold the result, although its addresses are not the input's."""

import numpy as np
import pytest

import restride
from tests.support.processes import MIB

X = np.arange(4 * MIB, dtype=np.int32).reshape(4, -1)


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "x.npy", X)
    return tmp_path / "x.npy"


@pytest.mark.parametrize(
    ("read", "written"),
    [(np.s_[:], np.s_[:]), (np.s_[::-1], np.s_[:]), (np.s_[2:0:-1], np.s_[:2])],
)
def test_another_mapping_of_the_input_is_refused(client, path, read, written):
    path.with_name("link.npy").hardlink_to(path)
    x, out = np.load(path, "r")[read], np.load(path.with_name("link.npy"), "r+")[written]
    with pytest.raises(restride.InvalidArgumentError, match="out overlaps the input"):
        client.tensor(x).numpy(out=out)
    np.testing.assert_array_equal(np.load(path), X)


def test_other_bytes_of_the_file_may_be_written(client, path):
    x = np.load(path, "r")
    client.reverse(x[1::-1], 1, out=np.load(path, "r+")[2:])
    np.testing.assert_array_equal(np.load(path), [X[0], X[1], X[1, ::-1], X[0, ::-1]])


def test_a_private_mapping_and_another_file_may_be_written(client, path):
    np.save(path.with_name("y.npy"), X)
    for out in (np.load(path, "c"), np.load(path.with_name("y.npy"), "r+")):
        np.testing.assert_array_equal(client.reverse(np.load(path, "r"), 0, out=out), X[::-1])


def test_an_out_whose_rows_are_one_is_refused(client):
    out = np.lib.stride_tricks.as_strided(np.zeros(3, np.int32), (2, 3), (0, 4))
    with pytest.raises(restride.InvalidArgumentError, match="share their memory"):
        client.reverse(X[:2, :3], 0, out=out)
