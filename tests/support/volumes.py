"""Arrays written as .npz, NIfTI and HDF5 by the libraries that people use, and read by them."""

import gzip
import zipfile

import h5py
import hdf5plugin
import netCDF4
import nibabel
import numpy as np

from tests.support import chains, stock

NUMPY_DTYPES = [dtype for dtype in stock.DTYPES.values() if dtype.isbuiltin == 1]
NIFTI_DTYPES = [dtype for dtype in NUMPY_DTYPES if dtype not in (np.bool_, np.float16)]
NETCDF_DTYPES = [dtype for dtype in NIFTI_DTYPES if dtype.kind != "c"]


def native(x):
    x = np.asarray(x)
    return x if x.dtype.isnative else x.byteswap().view(x.dtype.newbyteorder("="))


def either_order(rng, x):
    return x.byteswap().view(x.dtype.newbyteorder(">")) if rng.random() < 0.3 else x


def some_array(rng, dtypes, *, empty=True, ranks=range(9)):
    while True:
        x = chains.random_array(rng, rng.choice(dtypes))
        if x.ndim in ranks and (empty or x.size):
            return x


def some_chunks(rng, shape):
    return tuple(rng.randint((extent + 5) // 6, extent) for extent in shape)


def write_npz(rng, path):
    """Each writer returns the tensor's name, and what the format's own library reads."""
    x = np.array(either_order(rng, some_array(rng, NUMPY_DTYPES)), order=rng.choice("CF"))
    name = rng.choice(["x", "group/x", "größe"])
    arrays = {"a": np.arange(rng.randint(0, 9)), name: x, "text": np.array(["t"])}
    with path.open("wb") as file:
        rng.choice([np.savez, np.savez_compressed])(file, **arrays)
    with np.load(path) as archive:
        return name, native(archive[name])


def write_nifti(rng, path):
    x = some_array(rng, NIFTI_DTYPES, empty=False, ranks=range(1, 8))
    kind = rng.choice([nibabel.Nifti1Image, nibabel.Nifti2Image])
    header = kind.header_class(endianness=rng.choice("<<>"))
    image = kind(x, np.eye(4), header, dtype=x.dtype)
    if rng.random() < 0.3:
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"c" * 700))
    if x.dtype.kind != "c" and rng.random() < 0.4:
        image.header.set_slope_inter(rng.choice([1, -0.3, 7.5]), rng.choice([0, 0, -1024, 0.1]))
    content = image.to_bytes()
    cut = rng.choice([len(content), rng.randint(1, len(content))])
    members = [gzip.compress(part, rng.randint(0, 9)) for part in (content[:cut], content[cut:])]
    path.write_bytes(rng.choice([content, b"".join(members[: 1 + (cut < len(content))])]))
    with np.errstate(all="ignore"):
        return None, native(kind.from_bytes(content).dataobj)


def some_filters(rng):
    compression = rng.choice(
        [
            {},
            {"compression": "gzip"},
            {"compression": "lzf"},
            hdf5plugin.Zstd(),
            hdf5plugin.LZ4(nbytes=rng.choice([0, 64])),
            hdf5plugin.Blosc(rng.choice(["lz4", "zstd", "blosclz"]), shuffle=rng.randint(0, 2)),
        ]
    )
    return {**compression, "shuffle": rng.random() < 0.5, "fletcher32": rng.random() < 0.3}


def write_hdf5(rng, path):
    x = either_order(rng, some_array(rng, NUMPY_DTYPES))
    name = rng.choice(["x", "group/deeper/x", "größe"])
    options = {}
    if x.dtype.kind != "c" and rng.random() < 0.5:
        options["fillvalue"] = x.dtype.type(rng.randint(1, 99))
    if x.ndim and x.size and rng.random() < 0.75:
        growing = tuple(rng.choice([None, n, n, n + 5]) for n in x.shape)
        options |= {"chunks": some_chunks(rng, x.shape), "maxshape": growing, **some_filters(rng)}
    elif x.ndim and x.nbytes < 60_000 and rng.random() < 0.4:
        options["dcpl"] = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
        options["dcpl"].set_layout(h5py.h5d.COMPACT)
    versions = rng.choice([("earliest", "v110"), ("v108", "v110"), ("v110", "v110")])
    with h5py.File(path, "w", libver=versions, userblock_size=rng.choice([0, 512, 4096])) as file:
        file["text"] = "t"
        dataset = file.create_dataset(name, x.shape, x.dtype, **options)
        written = tuple(slice(rng.randint(0, n // 2), rng.randint(n // 2, n)) for n in x.shape)
        for part in rng.choice([[], [written], [...], [...], [...]]):
            dataset[part] = x[part]
        file["link"] = h5py.SoftLink("/" + name)
    with h5py.File(path) as file:
        return rng.choice([name, name, "link"]), native(file[name][...])


def write_netcdf(rng, path):
    x = some_array(rng, NETCDF_DTYPES, empty=False)
    with netCDF4.Dataset(path, "w") as file:
        axes = [
            file.createDimension(f"axis{i}", rng.choice([n, n, None]))
            for i, n in enumerate(x.shape)
        ]
        options = {"compression": rng.choice([None, "zlib"]), "fletcher32": rng.random() < 0.3}
        options |= {"chunksizes": some_chunks(rng, x.shape)}
        variable = file.createGroup("g").createVariable(
            "x", x.dtype, axes, **options if axes else {}
        )
        variable[tuple(map(slice, x.shape)) or ...] = x
        for axis in axes:
            if axis.isunlimited() and rng.random() < 0.5 and 2 * x.size <= chains.MAX_ELEMENTS:
                file.createVariable(axis.name, "i1", [axis])[rng.randrange(2 * len(axis))] = 1
                x = np.empty(variable.shape)
    return "g/x", read_netcdf(path)["g/x"]


def read_netcdf(path):
    """Every variable by its path, unscaled."""

    def values(variable):
        whole = native(variable[...])
        if not any(axis.isunlimited() for axis in variable.get_dims()[1:]):
            return whole
        # The library misplaces the fill of later axes, unless it reads one row at a time.
        for row in np.ndindex(whole.shape[:-1]):
            whole[row] = variable[row]
        return whole

    def walk(group):
        for name, variable in group.variables.items():
            yield f"{group.path}/{name}".lstrip("/"), values(variable)
        for inner in group.groups.values():
            yield from walk(inner)

    with netCDF4.Dataset(path) as file:
        file.set_auto_maskandscale(False)
        file.set_auto_chartostring(False)
        return dict(walk(file))


WRITERS = [write_npz, write_nifti, write_hdf5, write_netcdf]


def read_all(path):
    """Every array of a file by name; None for those that hold no plain numbers."""

    def numbers(x):
        return native(x) if x.dtype.kind in "biufc" and x.dtype.char not in "gG" else None

    if ".nii" in path.name:
        return {"": native(nibabel.load(path).dataobj)}
    if path.suffix == ".nc":
        return {name: numbers(x) for name, x in read_netcdf(path).items()}
    arrays = {}
    if path.suffix == ".npz":
        with zipfile.ZipFile(path) as archive:
            for name in archive.namelist():
                try:
                    arrays[name[:-4]] = numbers(np.lib.format.read_array(archive.open(name)))
                except ValueError:  # objects
                    arrays[name[:-4]] = None
        return arrays

    def add(name, item):
        if isinstance(item, h5py.Dataset):
            arrays[name] = numbers(item[...]) if item.shape is not None else None

    with h5py.File(path) as file:
        file.visititems(add)
    return arrays
