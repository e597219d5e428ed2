"""Zarr, HDF5, NetCDF-4, .npz and NIfTI from both clients."""

import asyncio
import itertools
import pickle

import h5py
import netCDF4
import nibabel
import numpy as np
import pytest
import xarray
import zarr
from test_batches import methods_called

import restride
from tests.support.stock import assert_same

X = np.arange(6 * 8 * 10, dtype=np.int16).reshape(6, 8, 10)
CHUNKS = (4, 4, 5)
ATTRS = {
    "empty": "",
    "false": False,
    "huge": 2**64 - 1,
    "list": [1.5, 2.0],
    "names": ["z", "größe"],
    "negative": -3,
    "zero": 0.0,
}


def write_zarr(path, **options):
    group = zarr.create_group(path, zarr_format=options.pop("zarr_format", 3))
    attributes = {**ATTRS, "nested": {"a": 1}, "long": list(range(1000))}
    group.create_array("group/x", data=X, chunks=CHUNKS, attributes=attributes, **options)
    group.create_array("y", data=-X[0], chunks=(8, 10))


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset("group/x", data=X, chunks=CHUNKS, compression="gzip")
        dataset.attrs.update({**ATTRS, "nested": np.zeros(1, "i4,f4"), "long": np.arange(1000)})
        file["y"] = -X[0]


STORES = {
    "v2.zarr": lambda path: write_zarr(path, zarr_format=2),
    "v3.zarr": lambda path: write_zarr(path, shards=(8, 8, 10)),
    "store.h5": write_hdf5,
    "store.npz": lambda path: np.savez_compressed(path, **{"group/x": X, "y": -X[0]}),
}


@pytest.fixture(scope="session", autouse=True)
def stores(data_root):
    for name, write in STORES.items():
        write(data_root / name)


def assert_describes_x(tensor, path):
    attrs, chunks = ({}, None) if path.endswith(".npz") else (ATTRS, CHUNKS)
    assert (tensor.shape, tensor.dtype, tensor.chunks) == (X.shape, X.dtype, chunks)
    assert repr(tensor.attrs) == repr(attrs)  # since False == 0 == 0.0


@pytest.mark.parametrize("path", STORES)
def test_an_array_by_name_and_all_in_one_call(client, server, path):
    def act(client):
        store = pickle.loads(pickle.dumps(client.open_tensors(path)))
        return store, client.fetch({name: t[1:, ::-3] for name, t in store.items()})

    methods, (store, arrays) = methods_called(server, act)
    assert methods == ["ListTensors", "TransformBatch"]
    assert list(arrays) == ["group/x", "y"]
    assert_same(arrays["y"], -X[0, 1:, ::-3])
    assert store["y"].attrs == {}
    for tensor in (store["group/x"], client.open(path, tensor="group/x")):
        assert_describes_x(tensor, path)
        assert_same(tensor[[5, 0], 3:].numpy(), X[[5, 0], 3:])
    with pytest.raises(restride.NotFoundError, match="absent"):
        client.open(path, tensor="absent")


def test_every_format_at_once_with_asyncio(server):
    async def main():
        async with restride.AsyncClient(server.address) as client:
            tensors = await client.open_files(STORES, tensor="group/x")
            for path, tensor in zip(STORES, tensors, strict=True):
                assert_describes_x(tensor, path)
                assert_describes_x(await client.open(path, tensor="group/x"), path)
                assert_describes_x((await client.open_tensors(path))["group/x"], path)
            return await restride.stack(tensors)[:, 3:5].numpy()

    assert_same(asyncio.run(main()), np.stack([X[3:5]] * len(STORES)))


def test_listings_of_a_file_and_of_a_folder(client):
    for path in ("store.h5", "store.npz"):
        entries = [(entry.name, entry.kind, entry.shape) for entry in client.list_tensors(path)]
        assert entries == [("group/x", "tensor", X.shape), ("y", "tensor", X.shape[1:])]
    entries = [(entry.name, entry.kind) for entry in client.list_tensors("v3.zarr")]
    assert entries == [("group", "directory"), ("y", "directory"), ("zarr.json", "file")]
    assert list(client.open_tensors("v3.zarr/group")) == ["x"]
    assert_same(client.open_tensors("v3.zarr/group/x")[""].numpy(), X)


def test_the_attributes_of_netcdf_unpack_its_values(client, data_root):
    with netCDF4.Dataset(data_root / "packed.nc", "w") as file:
        axes = [file.createDimension(name, n) for name, n in zip("tyx", X.shape, strict=True)]
        variable = file.createVariable("heat", "i2", axes, compression="zlib", chunksizes=CHUNKS)
        variable.setncatts({"scale_factor": 0.01, "add_offset": 273.15, "units": "K"})
        variable[:] = 270 + X / 7
        expected = variable[2:4].filled()
    heat = client.open("packed.nc", tensor="heat")
    assert (heat.attrs["units"], heat.chunks) == ("K", CHUNKS)
    kelvin = heat[2:4].astype("f8").rescale(heat.attrs["scale_factor"], heat.attrs["add_offset"])
    assert_same(kelvin.numpy(), expected)


@pytest.mark.parametrize("path", ["scan.nii", "scan.nii.gz"])
def test_nifti_has_its_voxel_size(client, data_root, path):
    nibabel.save(nibabel.Nifti1Image(X, np.diag([0.5, 0.75, 2, 1])), data_root / path)
    for scan in (client.open(path), *client.open_tensors(path).values()):
        assert (scan.attrs["voxel_size"], scan.chunks) == ([0.5, 0.75, 2.0], None)
        assert_same(scan[1:, 2].numpy(), X[1:, 2])


def assert_has_nibabels_affine(client, path):
    affine = client.open(path.name).attrs["affine"]
    np.testing.assert_allclose(affine, nibabel.load(path).affine.ravel(), rtol=1e-12, atol=1e-12)
    return affine


def test_the_affine_tells_ras_from_lps(client, data_root):
    for codes, signs in [("RAS", [1, 1, 1, 1]), ("LPS", [-1, -1, 1, 1])]:
        path = data_root / f"{codes}.nii.gz"
        nibabel.save(nibabel.Nifti1Image(X, np.diag(np.array(signs, float))), path)
        affine = assert_has_nibabels_affine(client, path)
        assert "".join(nibabel.aff2axcodes(np.reshape(affine, (4, 4)))) == codes


def write_nifti(path, kind, endianness, shape=X.shape, **fields):
    """With fields that nibabel would repair or overwrite on saving."""
    header = kind.header_class(endianness=endianness)
    content = kind(np.zeros(shape, np.int16), None, header, dtype=np.int16).to_bytes()
    header = kind.header_class(content[: header.sizeof_hdr], endianness)
    for name, value in fields.items():
        header[name] = value
    path.write_bytes(header.binaryblock + content[header.sizeof_hdr :])


@pytest.mark.parametrize("endianness", "<>")
@pytest.mark.parametrize("kind", [nibabel.Nifti1Image, nibabel.Nifti2Image])
def test_the_affine_is_of_the_sform_the_qform_or_neither(client, data_root, kind, endianness):
    rng, path = np.random.default_rng(0), data_root / "placed.nii"
    shapes = [(6,), (6, 7), (6, 7, 8), (6, 7, 8, 2)]
    for sform, qform, shape in itertools.product([0, 1, 5, 6], [0, 2, -1], shapes):
        quaternion = rng.normal(size=4) * [rng.integers(2), 1, 1, 1]  # some are half a turn
        quaternion /= np.linalg.norm(quaternion)
        fields = {
            **{f"quatern_{part}": quaternion[i] for i, part in enumerate("bcd", 1)},
            **{f"qoffset_{axis}": rng.normal() * 100 for axis in "xyz"},
            **{f"srow_{axis}": rng.normal(size=4) for axis in "xyz"},
            "pixdim": [rng.choice([-1, -1, 0, 1, -2]), *rng.choice([0, -0.7, 0.3, 2.5], 7)],
        }
        write_nifti(path, kind, endianness, shape, sform_code=sform, qform_code=qform, **fields)
        assert_has_nibabels_affine(client, path)


def test_a_qform_that_is_no_rotation_gives_no_affine(client, data_root):
    fields = {"qform_code": 1, "quatern_b": 0.9, "quatern_c": 0.9}
    write_nifti(data_root / "askew.nii", nibabel.Nifti1Image, "<", **fields)
    assert list(client.open("askew.nii").attrs) == ["voxel_size"]


def by_xarray(data_root, kind, values, **encoding):
    path = data_root / f"xarray.{kind}"
    dataset = xarray.Dataset({"heat": (("y", "x"), values)})
    options = {"mode": "w", "encoding": {"heat": encoding}}
    if kind == "nc":
        dataset.to_netcdf(path, **options)
    else:
        dataset.to_zarr(path, zarr_format=int(kind[-1]), consolidated=False, **options)
    return path


@pytest.mark.parametrize("kind", ["zarr2", "zarr3", "nc"])
@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("i2", -32768), ("u1", 0), ("i8", -1), ("f4", -9999.9), ("f4", 1e20), ("f8", -np.inf)],
)
def test_the_fill_value_masks_what_xarray_masks(client, data_root, kind, dtype, fill):
    values = np.where(X[0] % 7 == 0, np.nan, 274 + X[0] / 4)
    packing = {"dtype": dtype, "scale_factor": 0.25, "add_offset": 273.0, "_FillValue": fill}
    heat = client.open(by_xarray(data_root, kind, values, **packing).name, tensor="heat")
    attrs, stored = heat.attrs, np.dtype(dtype).type(fill).item()
    assert repr(attrs["_FillValue"]) == repr(stored)
    kelvin = heat.astype("f8").rescale(attrs["scale_factor"], attrs["add_offset"]).numpy()
    kelvin[heat.numpy() == attrs["_FillValue"]] = np.nan
    np.testing.assert_array_equal(kelvin, values)


@pytest.mark.parametrize("kind", ["zarr2", "zarr3"])
@pytest.mark.parametrize(
    ("dtype", "encoding", "expected"),
    [
        ("f4", {}, np.nan),
        ("c16", {"_FillValue": 1 - 2j}, [1.0, -2.0]),
        ("i2", {}, None),
        ("f4", {"_FillValue": None}, None),
    ],
)
def test_other_fill_values_of_xarray(client, data_root, kind, dtype, encoding, expected):
    path = by_xarray(data_root, kind, X[0].astype(dtype), **encoding)
    for heat in (client.open(path.name, tensor="heat"), client.open_tensors(path.name)["heat"]):
        assert repr(heat.attrs.get("_FillValue")) == repr(expected)


@pytest.mark.parametrize("version", [2, 3])
def test_the_fill_value_of_other_writers_masks_nothing(client, data_root, version):
    for attributes in [
        {"units": "K"},
        {"_ARRAY_DIMENSIONS": ["x"], "_FillValue": -1},
        {"_FillValue": "unknown", "other": "AAAAAAAA+H8="},
    ]:
        options = {"zarr_format": version, "attributes": attributes, "overwrite": True}
        zarr.create_array(data_root / "unmasked.zarr", data=X[0, 0], fill_value=0, **options)
        assert client.open("unmasked.zarr").attrs == attributes


@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_tensor_outlives_writes_to_its_chunks(client, data_root, version):
    path = data_root / f"written{version}.zarr"
    array = zarr.create_array(path, data=X, chunks=CHUNKS, zarr_format=version)
    tensor = client.open(path.name)
    array[:4] = 7
    assert_same(tensor.numpy(), array[...])
    array.append(X)
    with pytest.raises(restride.FailedPreconditionError, match="has changed"):
        tensor.numpy()


def test_what_cannot_be_read_says_why_when_it_is_looked_up(client, data_root):
    with h5py.File(data_root / "mixed.h5", "w") as file:
        file["x"] = X
        file.create_dataset("packed", data=X, scaleoffset=0)
    store = client.open_tensors("mixed.h5")
    assert list(store) == ["packed", "x"]
    assert_same(store["x"].numpy(), X)
    with pytest.raises(
        restride.FailedPreconditionError, match=r"packed.*scaleoffset.*how to convert"
    ):
        store["packed"]
    with pytest.raises(restride.FailedPreconditionError, match=r"packed.*scaleoffset.*h5py"):
        client.open("mixed.h5", tensor="packed")
