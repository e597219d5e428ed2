"""A server on our own bucket, for one test, and one array in every format."""

import contextlib
import gzip
import io
import itertools
import json
import tarfile

import h5py
import nibabel
import numpy as np
import pytest
import safetensors.numpy
import zarr
from PIL import Image

from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.buckets import FolderBucket

PREFIX = "data"


class Site(contextlib.ExitStack):
    """`root` is the folder that the server's prefix shows."""

    def __init__(self, bucket, root):
        super().__init__()
        self.bucket, self.root = bucket, root
        self.prefix = root.relative_to(bucket.folder).as_posix()

    def start(self, *flags):
        """The prefix gets a folder's marker, since a server refuses one that has no object."""
        self.bucket.configure(objects={f"{self.prefix}/": b""})
        self.server = self.enter_context(self.bucket.server(self.prefix, *flags))
        self.stub = stock.connect(self.server.address)
        self.bucket.requests(clear=True)
        return self.stub

    def requests(self, clear=False):
        """Without those that ask for the bucket's health."""
        return [r for r in self.bucket.requests(clear) if not self._is_check(r)]

    def _is_check(self, request):
        is_root = request.key in ("", f"{self.prefix}/")
        return is_root and request.query.get("max-keys", "0") in ("0", "1")

    def write(self, path, data):
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_bytes(data)
        return path

    def read(self, path, *operations, token=None, **file):
        request = pb.TransformRequest(
            source={"file": {"path": path, **file}}, operations=operations
        )
        return stock.to_array(self.stub.Transform(request, 60, _bearing(token)))

    def entries(self, path, token=None, **fields):
        request, entries = pb.ListTensorsRequest(path=path, **fields), []
        while True:
            page = self.stub.ListTensors(request, 60, _bearing(token))
            entries += page.entries
            if not page.next_page_token:
                return entries
            request.page_token = page.next_page_token

    def names(self, path, token=None, **fields):
        return [entry.name for entry in self.entries(path, token, **fields)]


def _bearing(token):
    return [("authorization", f"Bearer {token}")] if token else []


@pytest.fixture(scope="module")
def folder_bucket(tmp_path_factory):
    with FolderBucket(tmp_path_factory.mktemp("bucket")) as bucket:
        yield bucket


_numbers = itertools.count()


@pytest.fixture
def site(folder_bucket):
    root = folder_bucket.folder / f"{next(_numbers)}" / PREFIX
    root.mkdir(parents=True)
    folder_bucket.reset()
    with Site(folder_bucket, root) as made:
        yield made


def noise(seed, shape=(768, 1024, 3)):
    """With no zeros, which are Zarr's fill value. It is too large for one read to guess at."""
    return np.random.default_rng(seed).integers(1, 256, shape, np.uint8)


def npy(x):
    np.save(file := io.BytesIO(), x)
    return file.getvalue()


def tar_of(members):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as tar:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return file.getvalue()


def _hdf5(path, x):
    with h5py.File(path, "w") as file:
        file.create_dataset("group/x", data=x, chunks=(384, 512, 3))


def _checkpoint(path, x):
    path.mkdir()
    shards = {"w": "1.safetensors", "x": "2.safetensors"}
    for name, shard in shards.items():
        safetensors.numpy.save_file({name: x}, path / shard)
    (path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))


def _zarr(**options):
    return lambda path, x: zarr.create_array(
        path, name="x", data=x, chunks=(384, 512, 3), compressors=None, **options
    )


def _nifti(path, x):
    path.write_bytes(gzip.compress(nibabel.Nifti1Image(x, np.eye(4)).to_bytes(), 0))


# By file name: its writer, and the tensor's name. Arrays of one shape give files of one layout.
FORMATS = {
    "x.npy": (np.save, None),
    "x.safetensors": (lambda path, x: safetensors.numpy.save_file({"x": x}, path), "x"),
    "checkpoint": (_checkpoint, "x"),
    "2.zarr": (_zarr(zarr_format=2), "x"),
    "3.zarr": (_zarr(), "x"),
    "sharded.zarr": (_zarr(shards=(768, 1024, 3)), "x"),
    "x.h5": (_hdf5, "group/x"),
    "x.npz": (lambda path, x: np.savez(path, x=x), "x"),
    "x.nii.gz": (_nifti, None),
    "x.png": (lambda path, x: Image.fromarray(x).save(path, compress_level=0), None),
    "x.tar": (lambda path, x: path.write_bytes(tar_of([("a", b""), ("x.npy", npy(x))])), "x.npy"),
}


def write_format(folder, name, x):
    """Returns the tensor's name."""
    folder.mkdir(parents=True, exist_ok=True)
    write, tensor = FORMATS[name]
    write(folder / name, x)
    return tensor
