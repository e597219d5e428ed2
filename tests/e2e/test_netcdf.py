"""NetCDF-4's variables, where they differ from the datasets that hold them."""

import h5py
import netCDF4
import numpy as np
import pytest

from restride.v1 import service_pb2 as pb
from tests.e2e.test_hdf5 import listed
from tests.e2e.test_npz_and_nifti import read, unreadable
from tests.support import stock, volumes


def check_all(stub, path, expected=None):
    expected = expected or volumes.read_netcdf(path)
    entries = listed(stub, path.name)
    for name, x in expected.items():
        stock.assert_same(read(stub, path.name, name), x)
        assert (tuple(entries[name].shape), entries[name].byte_count) == (x.shape, x.nbytes)
    assert list(entries) == sorted(expected)


def fill_attributes(stub, path):
    return {
        name: getattr(each.values[0], each.values[0].WhichOneof("value"))
        for name, entry in listed(stub, path).items()
        for each in entry.stored.attributes
        if each.name == "_FillValue"
    }


def write_records(path):
    """The longest variable along `time` lies in a group, and `step` is a coordinate of two axes."""
    with netCDF4.Dataset(path, "w") as file:
        for name, length in {"time": None, "step": None, "x": 3}.items():
            file.createDimension(name, length)
        file.createVariable("time", "f8", ["time"])[:2] = [10, 20]
        file.createVariable("unwritten", "i4", ["time", "x"])
        file.createVariable("across", "i2", ["x", "time"], chunksizes=(2, 3))[:, :4] = 7
        file.createVariable("step", "i4", ["step", "time"])[:4, :1] = 5
        file.createVariable("by_step", "u1", ["step"])[:1] = 1
        packed = file.createVariable("packed", "i2", ["time", "x"], "zlib", fill_value=-9)
        packed[:3] = np.arange(9).reshape(3, 3)
        packed.scale_factor = 0.5
        file.createGroup("g").createVariable("longest", "f4", ["time"])[:7] = 1


def test_variables_are_as_long_as_their_unlimited_dimensions(stub, data_root):
    write_records(data_root / "records.nc")
    check_all(stub, data_root / "records.nc")
    assert read(stub, "records.nc", "packed", ":, 0").tolist() == [0, 3, 6, -9, -9, -9, -9]
    fills = fill_attributes(stub, "records.nc")
    assert (fills["packed"], fills["across"], "g/longest" in fills) == (-9, -32767, False)


@pytest.mark.parametrize("filled", [True, False])
@pytest.mark.parametrize("order", ["little", "big"])
def test_each_dtype_goes_on_with_its_default_fill(stub, data_root, order, filled):
    with netCDF4.Dataset(data_root / "fills.nc", "w") as file:
        file.createDimension("time", None)
        file.createVariable("longest", "f4", ["time"])[:9] = 1
        for dtype in volumes.NETCDF_DTYPES:
            options = {"endian": order, "chunksizes": [4], "fill_value": None if filled else False}
            file.createVariable(dtype.name, dtype.newbyteorder(order), ["time"], **options)[:2] = 3
    check_all(stub, data_root / "fills.nc")
    fills = {
        dtype.name: read(stub, "fills.nc", dtype.name)[-1].item() for dtype in volumes.NETCDF_DTYPES
    }
    assert fill_attributes(stub, "fills.nc") == fills


@pytest.mark.parametrize(
    "absent", [["DIMENSION_LIST"], ["_NCProperties", "_Netcdf4Coordinates", "_Netcdf4Dimid"]]
)
def test_other_writers_record_less_about_dimensions(stub, data_root, absent):
    path = data_root / "sparse.nc"
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("time", None)
        file.createVariable("long", "f4", ["time"])[:5] = 1
        file.createVariable("short", "f4", ["time"])[:2] = 2
    with h5py.File(path, "r+") as file:
        for item in [file, *file.values()]:
            for name in set(absent) & set(item.attrs):
                del item.attrs[name]
    check_all(stub, path)
    assert read(stub, path.name, "short").shape == (5,)


def test_plain_dimension_scales_leave_lengths_alone(stub, data_root):
    arrays = {"time": np.arange(5), "short": np.arange(2)}
    with h5py.File(data_root / "scales.h5", "w") as file:
        for name, x in arrays.items():
            file.create_dataset(name, data=x, maxshape=[None])
        file["time"].make_scale("time")
        file["short"].dims[0].attach_scale(file["time"])
    check_all(stub, data_root / "scales.h5", arrays)


def test_a_dimension_without_a_variable_is_no_tensor(stub, data_root):
    with netCDF4.Dataset(data_root / "bare.nc", "w") as file:
        axes = [file.createDimension("time", None), file.createDimension("x", 3)]
        file.createVariable("heat", "i4", axes)[:2] = 4
    assert list(listed(stub, "bare.nc")) == ["heat"]
    stock.assert_same(read(stub, "bare.nc"), np.full((2, 3), 4, np.int32))
    for name in ["time", "x"]:
        with stock.refused("NOT_FOUND", name, reason="TENSOR_NOT_FOUND"):
            read(stub, "bare.nc", name)


def test_a_variable_may_have_the_name_of_another_dimension(stub, data_root):
    with netCDF4.Dataset(data_root / "names.nc", "w") as file:
        for group in [file, file.createGroup("g")]:
            axes = [group.createDimension("y", 2), group.createDimension("x", 3)]
            group.createVariable("x", "i4", axes, "zlib")[:] = np.arange(6).reshape(2, 3)
            group.createVariable("w", "i4", axes)[:] = 1
    check_all(stub, data_root / "names.nc")
    stock.assert_same(read(stub, "names.nc", "g/_nc4_non_coord_x"), read(stub, "names.nc", "g/x"))


def test_a_short_variable_is_planned_and_read_by_its_chunks(stub, data_root):
    with netCDF4.Dataset(data_root / "chunks.nc", "w") as file:
        axes = [file.createDimension("time", None), file.createDimension("x", 64)]
        file.createVariable("time", "i4", ["time"])[999] = 1
        file.createVariable("heat", "f4", axes, "zlib", chunksizes=(10, 32))[:25] = 1
    source = {"file": {"path": "chunks.nc", "tensor": "heat"}}
    window = {"slice": {"expression": "15:, :32"}}
    assert (
        "decode 2 chunks"
        in stub.Explain(pb.ExplainRequest(source=source, operations=[window])).plan
    )
    assert listed(stub, "chunks.nc")["heat"].stored.chunks.extents == [10, 32]


def test_no_length_is_guessed_beside_a_damaged_variable(stub, data_root):
    path = data_root / "torn.nc"
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("time", None)
        file.createVariable("fixed", "i4")[...] = 3
        file.createVariable("short", "f4", ["time"])[:2] = 2
        longest = file.createVariable("long", "f4", ["time"])
        longest[:5] = 1
        longest.setncatts({f"note{i}": f"marker{i}" for i in range(20)})  # in a heap of their own
    path.write_bytes(path.read_bytes().replace(b"marker15", b"damaged!"))
    assert read(stub, path.name, "fixed") == 3
    with unreadable("short", "unlimited dimension"):
        read(stub, path.name, "short")
