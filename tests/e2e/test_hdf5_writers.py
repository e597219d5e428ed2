"""HDF5 files that another process is writing."""

import contextlib
import subprocess
import sys
import time

import grpc
import h5py
import numpy as np
import pytest

from tests.e2e.test_hdf5 import listed
from tests.e2e.test_npz_and_nifti import X, read, unreadable
from tests.support import stock

WRITER = """
import h5py
file = h5py.File({path!r}, "a", **{options!r})
x = file.require_dataset("x", (8,), "i8", chunks=(8,), maxshape=(None,))
if {swmr}:
    file.swmr_mode = True
x[:4] = 1
file.flush()
x[4:] = 1
print("written", flush=True)
input()
file.close()
"""
WRITTEN = np.ones(8, np.int64)
V110 = {"libver": ("v110", "v110")}


@contextlib.contextmanager
def writing(path, program=WRITER, swmr=False, **options):
    """While it lasts, half of the dataset is in the writer's cache."""
    command = [sys.executable, "-c", program.format(path=str(path), options=options, swmr=swmr)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as writer:
        assert writer.stdout.readline() == "written\n"
        yield writer
        if writer.poll() is None:
            writer.communicate("\n")
            assert writer.returncode == 0


def check_refused(stub, path):
    with unreadable(path.name, "is being written"):
        read(stub, path.name, "x")
    with unreadable(path.name, "is being written"):
        listed(stub, path.name)


@pytest.fixture
def path(data_root, tmp_path):
    return data_root / f"{tmp_path.name}.h5"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"locking": False},
        {"userblock_size": 1024},
        {"libver": ("v108", "v110")},
        V110,
        {**V110, "swmr": True},
    ],
    ids=["plain", "unlocked", "user block", "1.8", "1.10", "SWMR"],
)
def test_a_file_is_refused_until_its_writer_closes_it(stub, path, options):
    with writing(path, **options):
        check_refused(stub, path)
    stock.assert_same(read(stub, path.name, "x"), WRITTEN)


def test_a_netcdf_writer_is_seen_too(stub, path):
    program = """
import netCDF4
with netCDF4.Dataset({path!r}, "w") as file:
    x = file.createVariable("x", "i8", [file.createDimension("time", None)])
    file.sync()
    x[:8] = 1
    print("written", flush=True)
    input()
"""
    with writing(path, program):
        check_refused(stub, path)
    stock.assert_same(read(stub, path.name, "x"), WRITTEN)


def test_a_killed_writer_leaves_a_file_that_must_be_cleared(stub, path):
    with writing(path) as writer:
        writer.kill()
        writer.wait()
    with unreadable("never closed", "h5clear -s"):
        read(stub, path.name, "x")
    h5py.File(path, "r+").close()
    assert read(stub, path.name, "x").tolist() == [1, 1, 1, 1, 0, 0, 0, 0]


@pytest.mark.parametrize("flags", [0, 3], ids=["clear", "as HDF5 1.6 leaves them"])
def test_a_reader_is_no_obstacle_but_a_later_writer_is(stub, path, flags):
    with h5py.File(path, "w") as file:
        file["old"] = X
    with path.open("r+b") as file:
        file.seek(20)
        file.write(bytes([flags]))
    time.sleep(0.1)  # the header of a file that has only just been written is not kept
    with h5py.File(path):
        stock.assert_same(read(stub, path.name, "old"), X)
    with writing(path):
        check_refused(stub, path)
    stock.assert_same(read(stub, path.name, "x"), WRITTEN)


def test_reading_never_makes_a_writer_fail(stub, path):
    program = """
import h5py
for i in range(500):
    with h5py.File({path!r}, "a") as file:
        file.require_dataset("x", (8,), "i8")[:] = i
    if i == 0:
        print("written", flush=True)
"""
    with writing(path, program) as writer:
        while writer.poll() is None:
            with contextlib.suppress(grpc.RpcError):
                read(stub, path.name, "x")
        assert writer.returncode == 0
    assert read(stub, path.name, "x").tolist() == [499] * 8
