"""Jobs on a compressed volume, by restride and by local libraries, with no chunk cache."""

import dask
import h5py
import numpy as np
import tensorstore
import xarray
import zarr

from tests.bench.job import Job

SIDE, CHUNKS, WINDOW, COUNT = 512, (64, 64, 64), 128, 4
TENSORSTORE_CONTEXT = {"cache_pool": {"total_bytes_limit": 0}}


def use_threads(count):
    zarr.config.set({"threading.max_workers": count})
    TENSORSTORE_CONTEXT["data_copy_concurrency"] = {"limit": count}
    dask.config.set(scheduler="threads" if count > 1 else "synchronous", num_workers=count)


def volume(side):
    """Smooth and noisy, as a CT scan is."""
    x = np.empty((side,) * 3, np.int16)
    rng, at = np.random.default_rng(0), np.arange(side, dtype=np.float32)
    for z, plane in enumerate(x):
        smooth = 600 * np.sin(at / 37 + z / 53)[:, None] * np.cos(at / 29 - z / 71)
        plane[:] = smooth + 15 * rng.standard_normal(plane.shape, np.float32)
    return x


def box(begin, size):
    return tuple(slice(at, at + size) for at in begin)


def windows_job(tensor, local):
    """Each local way takes a list of boxes."""

    def from_begins(way):
        return lambda begins: way([box(begin, WINDOW) for begin in begins.tolist()])

    return Job(
        lambda rng: [rng.integers(0, SIDE - WINDOW + 1, (COUNT, 3))],
        {"restride_python": lambda begins: tensor.windows(begins, (WINDOW,) * 3).numpy()},
        {name: from_begins(way) for name, way in local.items()},
    )


def zarr_windows(root, client):
    path = root / "volume.zarr"
    options = {"chunks": CHUNKS, "shards": (256,) * 3, "compressors": zarr.codecs.ZstdCodec()}
    array = zarr.create_array(path, data=volume(SIDE), **options)
    spec = {"driver": "zarr3", "kvstore": {"driver": "file", "path": str(path)}}
    store = tensorstore.open(spec, context=tensorstore.Context(TENSORSTORE_CONTEXT)).result()

    def by_tensorstore(boxes):
        return tensorstore.stack([store[b].translate_to[0] for b in boxes]).read().result()

    def by_zarr(boxes):
        return np.stack([array[b] for b in boxes])

    return windows_job(client.open(path.name), {"tensorstore": by_tensorstore, "zarr": by_zarr})


def hdf5_windows(root, client):
    path = root / "volume.h5"
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=volume(SIDE), chunks=CHUNKS, shuffle=True, compression="gzip")
    dataset = h5py.File(path, rdcc_nbytes=0)["x"]

    def by_h5py(boxes):
        out = np.empty((COUNT, WINDOW, WINDOW, WINDOW), np.int16)
        for window, b in zip(out, boxes, strict=True):
            dataset.read_direct(window, b)
        return out

    return windows_job(client.open(path.name), {"h5py": by_h5py})


def small_chunks(root, client):
    path = root / "small.h5"
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("x", (320, 320, 640), np.int16, chunks=(8, 8, 8))
        for z, layer in enumerate(np.split(np.tile(volume(320), 2), 40)):
            dataset[8 * z : 8 * z + 8] = layer  # libhdf5 takes kilobytes for each chunk of a write
    tensor, dataset = client.open(path.name), h5py.File(path)["x"]
    return Job(lambda _: [], {"restride_python": tensor.numpy}, {"h5py": lambda: dataset[...]})


def mean_of_planes(root, client):
    path = root / "planes.zarr"
    options = {"chunks": CHUNKS, "compressors": zarr.codecs.ZstdCodec(), "dimension_names": "zyx"}
    zarr.open_group(path, mode="w").create_array("x", data=volume(SIDE), **options)

    def by_xarray(blocks):
        """With no search for missing values, which restride does not make either."""
        variable = xarray.open_zarr(path, chunks=blocks, consolidated=False, decode_cf=False).x
        return lambda: variable.mean("z", skipna=False).to_numpy()

    # Small blocks stay in the cache, and large ones spare Dask its tasks. The fastest counts.
    local = {
        "xarray_chunks": by_xarray({}),
        "xarray_columns": by_xarray({"z": -1, "y": 64, "x": 64}),
        "xarray_layers": by_xarray({"z": 64, "y": -1, "x": -1}),
    }
    tensor = client.open(path.name, tensor="x")
    return Job(lambda _: [], {"restride_python": lambda: tensor.mean(axis=0).numpy()}, local)


JOBS = {
    "job_zarr": zarr_windows,
    "job_hdf5": hdf5_windows,
    "job_small_chunks": small_chunks,
    "job_mean": mean_of_planes,
}
