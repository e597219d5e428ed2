"""What ./dev wheel has built, and work for it."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import zarr
from PIL import Image

from tests.support.certificates import Authority
from tests.support.processes import REPOSITORY

WHEELS = REPOSITORY / "build/wheels"
JOB_OUTPUT = "photo.jpg volume.h5 volume.zarr"


def built(pattern):
    found = list(WHEELS.glob(pattern))
    assert len(found) == 1, f"expected one {pattern} in {WHEELS}; run ./dev wheel"
    return found[0]


def prepare_job(folder):
    """Writes job.py, the files that it reads, and what their own libraries make of them."""
    shutil.copy(Path(__file__).with_name("wheel_job.py"), folder / "job.py")
    shutil.copy(REPOSITORY / "docs/photos/cat.jpg", folder / "photo.jpg")
    np.save(folder / "photo.npy", np.asarray(Image.open(folder / "photo.jpg")))
    volume = np.random.default_rng(0).integers(0, 100, (20, 30, 40), np.int16)
    np.save(folder / "volume.npy", volume)
    with h5py.File(folder / "volume.h5", "w") as file:
        file.create_dataset("scan", data=volume, chunks=(8, 8, 8), compression="gzip")
    blosc = zarr.codecs.BloscCodec()
    zarr.create_array(folder / "volume.zarr", data=volume, chunks=(8, 8, 8), compressors=blosc)
    Authority(folder).issue("server")
