"""Reads that never end harm nobody else, and hold no caller for ever."""

import gzip
import signal

import grpc
import h5py
import numpy as np
import pytest
import zarr

from restride.v1 import service_pb2 as pb
from tests.e2e.test_npz_and_nifti import nifti
from tests.support import pictures, stock
from tests.support.processes import MIB, Server, cli, wait_until
from tests.support.slow_storage import SlowStorage

X = np.random.default_rng(0).integers(0, 1 << 15, (64, 256, 256), np.int16)
HEADER_BYTES = 40_000
TRANSPOSE = {"transpose": {}}


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    """Team a's files are stuck, and team b has the same ones in good order."""
    root = tmp_path_factory.mktemp("teams")
    (root / "tokens").write_text("token-a a stuck\ntoken-b b fine\n")
    for folder in [root / "stuck", root / "fine"]:
        folder.mkdir()
        np.save(folder / "x.npy", X)
        zarr.create_array(folder / "x.zarr", data=X, chunks=(16, 64, 64))
        with h5py.File(folder / "x.h5", "w") as file:
            file["before"] = X  # so that what describes x lies far into the file
            file.create_dataset("group/x", data=X, chunks=(16, 64, 64))
        (folder / "x.nii.gz").write_bytes(gzip.compress(nifti(X), 1))
        (folder / "x.jpg").write_bytes(pictures.jpeg(np.random.default_rng(0), 600, 800))
    return root


@pytest.fixture(scope="module")
def slow_storage(root):
    return SlowStorage(root)


@pytest.fixture
def storage(slow_storage):
    slow_storage._counts[:] = 0  # a server that was killed leaves its stalled reads counted
    slow_storage.stall(from_offset=HEADER_BYTES)
    return slow_storage


def source(path):
    return {"path": path, "tensor": "group/x" if path.endswith(".h5") else None}


def call(server, team, path, timeout=30):
    request = pb.TransformRequest(source={"file": source(path)}, operations=[TRANSPOSE])
    token = [("authorization", f"Bearer token-{team}")]
    return stock.connect(server.address).Transform(request, timeout, token)


def teams(root, storage, *flags):
    flags = ["--data-root", root, "--token-file", root / "tokens", "--threads", 2, *flags]
    return Server(*flags, env=storage.env)


@pytest.mark.parametrize("path", ["x.npy", "x.zarr", "x.h5", "x.nii.gz"])
def test_expired_calls_give_their_memory_back_while_their_reads_still_block(root, storage, path):
    with teams(root, storage, "--memory-budget", "64MiB", "--queue-timeout", "60s") as server:
        for _ in range(13):
            before = storage.stalled
            doomed = call(server, "a", path)
            # Once the team has used up its waiting threads, no more of its reads begin.
            wait_until(lambda before=before: storage.stalled > before or before >= 128)
            doomed.cancel()
        expiring = [call(server, "a", path, timeout=0.5) for _ in range(13)]
        assert {one.code() for one in expiring} == {grpc.StatusCode.DEADLINE_EXCEEDED}
        wait_until(lambda: server.metric("calls_in_flight") == server.metric("reserved_bytes") == 0)
        stock.assert_same(stock.to_array(call(server, "b", path)), X.T)
        assert storage.stalled >= 13


@pytest.mark.parametrize("path", ["x.npy", "x.zarr", "x.h5", "x.nii.gz"])
def test_another_team_is_served_while_one_waits(root, storage, path):
    with teams(root, storage, "--memory-budget", "2GiB") as server:
        waiting = [call(server, "a", path) for _ in range(8)]
        wait_until(lambda: storage.stalled >= 8)
        stock.assert_same(stock.to_array(call(server, "b", path)), X.T)
        assert not any(one.done() for one in waiting)
        storage.recover()
        for one in waiting:
            stock.assert_same(stock.to_array(one), X.T)


@pytest.mark.parametrize("offset", [0, HEADER_BYTES], ids=["header", "data"])
@pytest.mark.parametrize("path", ["x.npy", "x.zarr", "x.h5", "x.nii.gz", "x.jpg"])
def test_the_server_gives_up_on_a_read_and_names_the_path(root, storage, path, offset):
    storage.stall(from_offset=offset)
    with teams(root, storage, "--storage-timeout", "500ms") as server:
        words = [f'"{path}"', "500ms", "--storage-timeout"]
        with stock.refused("UNAVAILABLE", *words, reason="STORAGE_TIMEOUT"):
            list(call(server, "a", path))
        assert server.metric('errors_total{reason="STORAGE_TIMEOUT"}') == 1
        storage.recover()
        assert stock.to_array(call(server, "a", path)).nbytes > MIB


def test_a_stalled_call_neither_holds_up_nor_spoils_an_archive_that_others_read(root, storage):
    members = {f"{i}": X[0, : i % 7] for i in range(2000)}  # enough for its directory to be cached
    np.savez(root / "fine/many.npz", **members)
    (root / "stuck/many.npz").hardlink_to(root / "fine/many.npz")
    with Server("--data-root", root, env=storage.env) as server:
        stub = stock.connect(server.address)

        def read(folder, name):
            return stock.transform(stub, {"path": f"{folder}/many.npz", "tensor": name})

        list(read("fine", "1"))
        stuck = read("stuck", "1500")
        wait_until(lambda: storage.stalled > 0)
        stock.assert_same(stock.to_array(read("fine", "1501")), members["1501"])
        stuck.cancel()
        wait_until(lambda: server.metric("calls_in_flight") == 0)
        stock.assert_same(stock.to_array(read("fine", "1502")), members["1502"])


def test_a_client_without_a_timeout_gives_up_too(root, storage, tmp_path):
    with Server("--data-root", root, "--storage-timeout", "300ms", env=storage.env) as server:
        line = ["transform", "remote:stuck/x.npy", "-o", tmp_path / "y.npy"]
        result = cli(*line, env={"RESTRIDE_SERVER": server.address}, status=None)
    assert result.returncode != 0
    assert '"stuck/x.npy": storage has not answered' in result.stderr


def test_sigterm_ends_the_server_once_the_grace_is_over(root, storage):
    with teams(root, storage, "--shutdown-grace", "500ms") as server:
        stuck = call(server, "a", "x.npy", timeout=None)
        wait_until(lambda: storage.stalled > 0)
        server.process.send_signal(signal.SIGTERM)
        assert server.process.wait(timeout=20) == 0
        assert stuck.code() != grpc.StatusCode.OK
