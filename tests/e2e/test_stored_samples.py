"""The public samples that are folders, in RESTRIDE_SAMPLES. test_volumes.py has the files."""

import json
import random
import shutil

import numpy as np
import pytest
import safetensors

from tests.e2e.test_npz_and_nifti import unreadable
from tests.e2e.test_volumes import SAMPLES, check_chains, source
from tests.e2e.test_zarr import listed
from tests.support import chains, stock, zarr_stores

# Words in the samples' metadata for what is not read. Every other array must be.
REFUSED = ["bz2", "fixedscaleoffset", "|S7", "U13", "<U7", "|O", "string"]


def samples(*patterns):
    return (
        [path for pattern in patterns for path in sorted(SAMPLES.glob(pattern))] if SAMPLES else []
    )


def check_tensor(stub, path, entry, x):
    assert (stock.DTYPES[entry.dtype], tuple(entry.shape)) == (x.dtype, x.shape)
    file = {**source(path, entry.name), "version": entry.source_version}
    check_chains(random.Random(0), stub, file, x, 4)


@pytest.mark.parametrize("sample", samples("zarr-v*/*"), ids=lambda path: path.name)
def test_zarr_samples_read_as_zarr_reads_them(stub, data_root, monkeypatch, sample):
    monkeypatch.setattr(chains, "MAX_ELEMENTS", 2_000_000)
    copy = data_root / f"{sample.parent.name}-{sample.name}"
    # One has no metadata of its own, so zarr can list only the group in it.
    only_group = [path.name for path in sample.iterdir()] == ["group"]
    store = shutil.copytree(sample / "group" if only_group else sample, copy)
    if only_group:
        whole = shutil.copytree(sample, data_root / f"{copy.name}-whole")
        actual = stock.transform(stub, source(whole.name, "group/array"))
        stock.assert_same(stock.to_array(actual), zarr_stores.read(whole / "group/array"))
    folders, entries = zarr_stores.array_folders(store), listed(stub, store)
    assert list(entries) == sorted(folders) != []
    for name, folder in folders.items():
        metadata = "".join(path.read_text() for path in folder.glob("*zar*") if path.is_file())
        if causes := [word for word in REFUSED if f'{word}"' in metadata]:
            assert causes[0] in entries[name].foreign_dtype
            with unreadable(name, causes[0]):
                list(stock.transform(stub, source(store.name, name)))
        else:
            check_tensor(stub, store.name, entries[name], zarr_stores.read(folder))


def dtype_named(name):
    others = {
        "BOOL": "bool",
        "BF16": "bfloat16",
        "F8_E4M3": "float8_e4m3fn",
        "F8_E5M2": "float8_e5m2",
    }
    return np.dtype(others.get(name) or f"{name[0].lower()}{int(name[1:]) // 8}")


@pytest.mark.parametrize("sample", samples("safetensors-sharded/*"), ids=lambda path: path.name)
def test_sharded_checkpoints_read_as_safetensors_reads_them(stub, data_root, sample):
    store = shutil.copytree(sample, data_root / sample.name)
    homes = json.loads((store / "model.safetensors.index.json").read_text())["weight_map"]
    entries = listed(stub, store)
    assert list(entries) == sorted(homes) != []
    for name, home in homes.items():
        # As bytes, since the library's reader for NumPy has no float8.
        found = dict(safetensors.deserialize((store / home).read_bytes()))[name]
        x = np.frombuffer(found["data"], dtype_named(found["dtype"])).reshape(found["shape"])
        check_tensor(stub, store.name, entries[name], x)
