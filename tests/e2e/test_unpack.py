"""Packed variables, against xarray's own decoding of the same files."""

import os
import shutil
from pathlib import Path

import netCDF4
import numpy as np
import pytest
import xarray
import zarr
from PIL import Image

from restride.v1 import service_pb2 as pb
from tests.e2e.test_zarr import listed
from tests.support import stock, zarr_stores

pytestmark = pytest.mark.filterwarnings(
    "ignore::xarray.SerializationWarning", "ignore::zarr.errors.ZarrUserWarning"
)

SAMPLES = os.environ.get("RESTRIDE_SAMPLES")
UNPACK = {"unpack": {}}
f4, f8 = np.float32, np.float64

# The dtype, _FillValue and the other attributes.
PACKINGS = {
    "single": ("i2", -32767, {"scale_factor": f4(0.0123), "add_offset": f4(273.15)}),
    "double": ("i2", -32767, {"scale_factor": f8(0.0123), "add_offset": f8(-273.15)}),
    "big_endian": (">i2", 7, {"scale_factor": f4(0.1), "add_offset": f4(1)}),
    "wide": ("i4", 3, {"scale_factor": f4(1e-3), "add_offset": f4(5)}),
    "scale_only": ("u1", 255, {"scale_factor": f4(-0.4)}),
    "offset_only": ("i2", None, {"add_offset": f4(0.1)}),
    "mixed": ("i2", None, {"scale_factor": f4(0.1), "add_offset": f8(0.1)}),
    "several_missing": ("i2", 1, {"missing_value": np.array([2, 3], "i2")}),
    "unsigned": ("i1", -1, {"_Unsigned": "true", "scale_factor": f8(0.3)}),
    "unsigned_only": ("i2", None, {"_Unsigned": "true"}),
    "signed": ("u1", 3, {"_Unsigned": "false"}),
    "floats": ("f4", 9.96921e36, {"missing_value": f4(2)}),
    "near_miss": ("f4", None, {"missing_value": f8(2 + 1e-9)}),
    "text_missing": ("f4", 1, {"missing_value": "2"}),
    "nan_fill": ("f8", np.nan, {"scale_factor": f8(3)}),
    "plain": ("i8", None, {}),
}


def stored(dtype, fill):
    values = np.random.default_rng(0).integers(-(1 << 31), 1 << 31, (6, 50)).astype(dtype)
    values[0, :4] = range(4)
    values[1, 0] = fill or 0
    return values


def write_netcdf(path, packings):
    with netCDF4.Dataset(path, "w") as file:
        file.createDimension("y", 6)
        file.createDimension("x", 50)
        for name, (dtype, fill, attributes) in packings.items():
            endian = "big" if dtype[0] == ">" else "native"
            variable = file.createVariable(name, dtype, ["y", "x"], fill_value=fill, endian=endian)
            variable.set_auto_maskandscale(False)
            variable.setncatts(attributes)
            variable[:] = stored(dtype, fill)


def decoded(path, **options):
    return xarray.load_dataset(path, decode_times=False, decode_timedelta=False, **options)


def assert_same_values(actual, expected, name=""):
    np.testing.assert_array_equal(actual, np.asarray(expected, actual.dtype), name, strict=True)


def check_as_xarray(stub, path, dataset):
    """Returns how many variables were compared."""
    numeric = [name for name, each in dataset.variables.items() if each.dtype.kind in "iuf"]
    for name in numeric:
        actual = stock.to_array(stock.transform(stub, {"path": path, "tensor": name}, UNPACK))
        assert actual.dtype == np.float32
        assert_same_values(actual, dataset[name].values, name)
    return len(numeric)


@pytest.fixture(scope="session")
def packed(data_root):
    write_netcdf(data_root / "packed.nc", PACKINGS)
    return decoded(data_root / "packed.nc")


def variable(name):
    return {"path": "packed.nc", "tensor": name}


def test_netcdf_unpacks_to_xarrays_bits(stub, packed):
    assert check_as_xarray(stub, "packed.nc", packed) == len(PACKINGS)
    call = stock.transform(stub, variable("double"), {"unpack": {"dtype": "DTYPE_FLOAT64"}})
    np.testing.assert_array_equal(stock.to_array(call), packed["double"].values, strict=True)


@pytest.mark.parametrize("version", [2, 3])
def test_zarr_unpacks_to_xarrays_bits(stub, data_root, packed, version):
    path = data_root / f"packed{version}.zarr"
    raw = decoded(data_root / "packed.nc", mask_and_scale=False).drop_vars("big_endian")
    raw.drop_encoding().to_zarr(path, zarr_format=version, consolidated=False)
    expected = decoded(path, engine="zarr", consolidated=False)
    assert check_as_xarray(stub, path.name, expected) == len(PACKINGS) - 1


def test_each_part_of_a_join_goes_by_its_own_attributes(stub, packed):
    names = ["single", "double", "unsigned_only", "several_missing"]
    every_other = {"slice": {"expression": "::2"}}
    parts = [
        *({"source": i} for i in range(4)),
        {"stack": {"parts": [0, 1], "axis": 1}, "operations": [every_other]},
        {"stack": {"parts": [2, 3, 0], "axis": 1}, "operations": [every_other]},
        {"concatenate": {"parts": [4, 5], "axis": 1}, "operations": [{"transpose": {}}, UNPACK]},
        {"part": 6, "operations": [{"binary": {"function": "BINARY_FUNCTION_ADD", "part": 6}}]},
    ]
    call = stock.transform_batch(stub, [variable(name) for name in names], parts, [6, 7, 1])
    actual, doubled, still_packed = stock.to_arrays(call)
    expected = np.stack([packed[name].values.astype(f4) for name in [*names, "single"]], 1)[::2].T
    assert_same_values(actual, expected)
    assert_same_values(doubled, expected + expected)
    stock.assert_same(still_packed, stored("i2", -32767))


CHANGES = [
    UNPACK,
    {"cast": {"dtype": "DTYPE_FLOAT32"}},
    {"clip": {"min": {"int_value": 0}}},
    {"pad": {"widths": [{"before": 1}, {}]}},
    {"resize": {"size": [3, 3], "method": "RESIZE_METHOD_NEAREST"}},
    {"reduce": {"statistic": "STATISTIC_MAX"}},
]


@pytest.mark.parametrize("change", CHANGES, ids=lambda change: next(iter(change)))
def test_after_a_change_of_value_it_is_an_error(stub, packed, change):
    source = variable("single")
    with stock.refused("INVALID_ARGUMENT", "unpack", "no longer the stored"):
        list(stock.transform(stub, source, change, UNPACK))
    parts = [{"source": 0, "operations": [change]}, {"part": 0, "operations": [UNPACK]}]
    with stock.refused("INVALID_ARGUMENT", "parts[0]", "no longer the stored"):
        list(stock.transform_batch(stub, [source], parts))


def test_a_draft_has_been_resized_too(stub, data_root):
    Image.new("RGB", (64, 64)).save(data_root / "unpacked.jpg")
    source = {"path": "unpacked.jpg", "picture": {"draft": True}}
    parts = [
        {"source": 0, "operations": [{"resize": {"size": [32, 32]}}]},
        {"part": 0, "operations": [UNPACK]},
    ]
    with stock.refused("INVALID_ARGUMENT", "parts[0]", "no longer the stored"):
        list(stock.transform_batch(stub, [source], parts))


def test_a_tensor_that_is_kept_on_the_way_is_still_unpacked(stub, data_root):
    x = np.arange(1 << 16, dtype=np.int16).reshape(256, 256)
    array = zarr.create_array(data_root / "kept.zarr", data=x, chunks=(256, 1))
    array.attrs["scale_factor"] = 0.5
    picks = np.random.default_rng(0).integers(0, x.size, 100_000)
    operations = [
        {"transpose": {}},
        {"reshape": {"shape": [-1]}},
        {"gather": {"arrays": [{"indices": picks}]}},
        {"broadcast": {"shape": [40, len(picks)]}},
        {"gather": {"arrays": [{"axis": 1, "indices": picks}]}},
        UNPACK,
    ]
    source = {"path": "kept.zarr"}
    plan = stub.Explain(pb.ExplainRequest(source={"file": source}, operations=operations)).plan
    assert "keep that" in plan
    actual = stock.to_array(stock.transform(stub, source, *operations))
    assert_same_values(actual[-1], x.T.ravel()[picks][picks] / 2)


@pytest.mark.parametrize(
    ("attributes", "words"),
    [
        ({"scale_factor": "0.1"}, ["scale_factor", '"0.1"']),
        ({"add_offset": [1, 2]}, ["add_offset", "2 values"]),
    ],
)
def test_attributes_that_cannot_be_followed_are_named(stub, shared_folder, attributes, words):
    zarr.create_array("a.zarr", data=np.arange(3)).attrs.update(attributes)
    source = {"path": f"{shared_folder.name}/a.zarr"}
    stock.assert_same(stock.to_array(stock.transform(stub, source)), np.arange(3))
    with stock.refused("INVALID_ARGUMENT", *words):
        list(stock.transform(stub, source, UNPACK))


def test_the_result_is_a_float(stub):
    stock.assert_same(stock.to_array(stock.transform(stub, np.arange(3), UNPACK)), f4([0, 1, 2]))
    with stock.refused("INVALID_ARGUMENT", "int16", "floating"):
        list(stock.transform(stub, np.arange(3), {"unpack": {"dtype": "DTYPE_INT16"}}))


def public(pattern):
    return sorted(Path(SAMPLES).glob(pattern)) if SAMPLES else []


@pytest.mark.parametrize("sample", public("netcdf/*"), ids=lambda path: path.name)
def test_netcdf_samples_unpack_as_in_xarray(stub, data_root, sample):
    copy = shutil.copy(sample, data_root / f"unpack-{sample.name}")
    if copy.read_bytes().startswith(b"CDF"):
        with stock.refused("FAILED_PRECONDITION", "NetCDF-3"):
            list(stock.transform(stub, {"path": copy.name}, UNPACK))
    else:
        assert check_as_xarray(stub, copy.name, decoded(copy)) > 0


@pytest.mark.parametrize("sample", public("zarr-v*/*"), ids=lambda path: path.name)
def test_zarr_samples_unpack_as_in_xarray(stub, data_root, sample):
    """Few name their dimensions, as xarray needs, so it is given each array with its attributes."""
    only_group = [path.name for path in sample.iterdir()] == ["group"]
    store = shutil.copytree(
        sample / "group" if only_group else sample,
        data_root / f"unpack-{sample.parent.name}-{sample.name}",
    )
    folders = zarr_stores.array_folders(store)
    for entry in listed(stub, store).values():
        if entry.foreign_dtype or stock.DTYPES[entry.dtype].kind not in "iuf":
            continue
        array = zarr.open_array(folders[entry.name], mode="r")
        attributes = dict(array.attrs)
        if "_ARRAY_DIMENSIONS" in attributes and array.fill_value is not None:
            attributes["_FillValue"] = array.fill_value
        axes = [f"axis{i}" for i in range(array.ndim)]
        raw = xarray.Dataset({"v": (axes, zarr_stores.read(folders[entry.name]), attributes)})
        actual = stock.transform(stub, {"path": store.name, "tensor": entry.name or None}, UNPACK)
        assert_same_values(stock.to_array(actual), xarray.decode_cf(raw)["v"].values, entry.name)
