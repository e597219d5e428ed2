"""What goes in, and where the result goes."""

import array
import tracemalloc

import ml_dtypes
import numpy as np
import pytest

import restride
from tests.support import oracle
from tests.support.processes import MIB, wait_until
from tests.support.stock import assert_same


class OnlyDlpack:
    def __init__(self, x):
        self.array = x

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def mapped(x, directory):
    np.save(directory / "x.npy", x)
    return np.load(directory / "x.npy", mmap_mode="r")


def unaligned(x):
    return np.frombuffer(b"\0" + x.tobytes(), x.dtype, offset=1).reshape(x.shape)


LAYOUTS = {
    "dense": lambda x, _: x,
    "strided": lambda x, _: np.repeat(x[::-1], 2, axis=-1)[::-1, :, ::2],
    "fortran": lambda x, _: np.asfortranarray(x),
    "big-endian": lambda x, _: x.astype(">i4"),
    "unaligned": lambda x, _: unaligned(x),
    "mapped": mapped,
    "dlpack": lambda x, _: OnlyDlpack(x),
}


def numbered(*shape):
    return np.arange(np.prod(shape), dtype=np.int32).reshape(shape)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("shape", [(2, 3, 5), (1001, 7, 131), (2, 1, 600_001)], ids=str)
def test_any_layout(client, tmp_path, layout, shape):
    x = numbered(*shape)
    result = client.reverse(LAYOUTS[layout](x, tmp_path), axes=[1, -1])
    assert_same(result, x[:, ::-1, ::-1])
    assert type(result) is np.ndarray
    assert result.flags.writeable and result.flags.c_contiguous and result.flags.owndata


@pytest.mark.parametrize("layout", LAYOUTS)
def test_an_upload_makes_no_whole_copy(client, tmp_path, layout):
    x = numbered(32, 512, 512)
    given = LAYOUTS[layout](x, tmp_path)
    tracemalloc.start()
    try:
        result = client.slice(given, np.s_[:, -1, -1])
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert_same(result, x[:, -1, -1])
    assert peak < x.nbytes / 3


@pytest.mark.parametrize(
    "x",
    [
        [[1, 2], [3, 4]],
        2.5,
        np.float16(3),
        array.array("q", [1, 2]),
        np.empty((0, 3)),
        np.broadcast_to(np.arange(3), (400_000, 3)),
        np.arange(6).astype(ml_dtypes.bfloat16)[::2],
    ],
    ids=lambda x: type(x).__name__,
)
def test_array_likes(client, x):
    assert_same(client.tensor(x).numpy(), np.asarray(x))


@pytest.mark.parametrize("x", [["a"], None, np.zeros(2, "i4,i4"), np.zeros(2, "M8[s]")], ids=str)
def test_other_dtypes_are_refused(client, x):
    with pytest.raises(restride.InvalidArgumentError, match="is not supported; use one of bool"):
        client.tensor(x)


def test_64_mib_round_trip_with_progress(client):
    x, sizes = numbered(4096, 4096), []
    assert_same(client.reverse(x, 1, progress=sizes.append), x[:, ::-1])
    assert sum(sizes) == 64 * MIB
    assert 0 < min(sizes) <= max(sizes) <= MIB


def test_an_error_in_progress_ends_the_call(client, server):
    def interrupt(_):
        raise restride.UnavailableError("raised by the callback, so not to be retried")

    with pytest.raises(restride.UnavailableError, match=r"^raised by the callback"):
        client.reverse(numbered(4096, 1024), 1, progress=interrupt)
    wait_until(lambda: server.metric("reserved_bytes") == 0)


@pytest.mark.parametrize(
    "make_out",
    [
        lambda _: np.zeros((3, 4), np.int32),
        lambda _: np.zeros((3, 8), np.int32)[:, ::2],
        lambda _: np.zeros((3, 4), ">i4"),
        lambda directory: np.memmap(directory / "out", np.int32, "w+", shape=(3, 4)),
    ],
)
def test_out(client, tmp_path, make_out):
    x, out = numbered(3, 4), make_out(tmp_path)
    assert client.reverse_sequence(x, [4, 0, 2], batch_axis=0, seq_axis=1, out=out) is out
    np.testing.assert_array_equal(out, oracle.reverse_sequence(x, [4, 0, 2], 0, 1))


def test_unfit_out(client):
    x = numbered(3, 4)
    for out, words in [
        (np.zeros((4, 3), np.int32), r"out is int32 \(4, 3\), but the result is int32 \(3, 4\)"),
        (np.zeros((3, 4), np.float32), "out is float32"),
        (np.broadcast_to(np.int32(0), (3, 4)), "read-only"),
        (x, "overlaps the input"),
    ]:
        with pytest.raises(restride.InvalidArgumentError, match=words):
            client.reverse(x, 0, out=out)
    with pytest.raises(TypeError, match="must be a NumPy array"):
        client.reverse(x, 0, out=bytearray(48))
