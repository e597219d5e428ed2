"""Zarr, HDF5, .npz and NIfTI on the command line, with and without a server."""

import json
import os

import h5py
import nibabel
import numpy as np
import pytest
import safetensors
import safetensors.numpy
import zarr

from tests.support import stock
from tests.support.processes import cli

X = np.arange(210, dtype=np.int16).reshape(5, 6, 7)
ATTRIBUTES = {"units": "K", "scale_factor": 0.5, "range": [1, 9]}


@pytest.fixture(autouse=True)
def files(shared_folder):
    group = zarr.create_group("s.zarr")
    group.create_array("g/x", data=X, chunks=(2, 3, 4), shards=(4, 6, 4), attributes=ATTRIBUTES)
    group.create_array("y", data=-X, chunks=(5, 6, 7))
    zarr.create_array("old.zarr", data=X, chunks=(2, 4, 4), zarr_format=2, order="F")
    with h5py.File("s.h5", "w") as file:
        file.create_dataset("g/x", data=X, chunks=(2, 3, 4), compression="gzip")
        file["g/x"].attrs.update(ATTRIBUTES)
        file["y"] = -X
    np.savez_compressed("s.npz", **{"g/x": X, "y": -X})
    nibabel.save(nibabel.Nifti1Image(X, np.eye(4)), "x.nii.gz")


@pytest.mark.parametrize("path", ["s.zarr", "s.h5", "s.npz"])
def test_one_array_or_all(run_each_way, path):
    run_each_way(f"transform @{path} --tensor g/x --slice 1:,::-2 --take 6,0:2 -o out.npy")
    stock.assert_same(np.load("out.npy"), X[1:, ::-2][..., [6, 0]])
    run_each_way(f"transform @{path} --all-tensors -o out.safetensors")
    tensors = safetensors.numpy.load_file("out.safetensors")
    assert sorted(tensors) == ["g/x", "y"]
    stock.assert_same(tensors["g/x"], X)
    stock.assert_same(tensors["y"], -X)
    assert '"g/x"' in run_each_way(f"transform @{path} -o out.npy", status=None).stderr


def test_kinds_join(run_each_way):
    run_each_way("transform @old.zarr/ @x.nii.gz @s.zarr/y --slice 2:4 --stack 1 -o out.npy")
    stock.assert_same(np.load("out.npy"), np.stack([X[2:4], X[2:4], -X[2:4]], 1))


def test_a_store_without_metadata_at_its_top_opens_by_name(run_each_way):
    os.remove("s.zarr/zarr.json")
    run_each_way("transform @s.zarr --tensor g/x -o out.npy")
    stock.assert_same(np.load("out.npy"), X)
    for name in ["g", "z", "../old.zarr"]:
        run_each_way(f"transform @s.zarr --tensor {name} -o out.npy", status=1)


def test_a_store_can_be_the_working_directory():
    cli("transform", ".", "-o", os.path.abspath("out.npy"), cwd="old.zarr")
    stock.assert_same(np.load("out.npy"), X)


@pytest.mark.parametrize("path", ["s.zarr", "s.h5"])
def test_a_listing_shows_chunks_and_attributes(server, shared_folder, path):
    for arguments in [[path], ["--server", server.address, f"{shared_folder.name}/{path}"]]:
        assert (
            "g/x  int16[5, 6, 7] in chunks of [2, 3, 4]"
            in cli("ls", "--tensors", *arguments).stdout
        )
        x, y = json.loads(cli("ls", "--tensors", "--json", *arguments).stdout)["entries"]
        assert (x["chunks"], x["attrs"]) == ([2, 3, 4], ATTRIBUTES)
        assert "attrs" not in y


def test_explain_counts_chunks():
    plan = cli("explain", "s.h5", "--tensor", "g/x", "--slice", ":2, :, :4").stdout
    assert "decode 2 chunks, each once" in plan


def test_only_a_picture_has_a_mode():
    refusal = cli("transform", "x.nii.gz", "--mode", "L", "-o", "out.npy", status=None)
    assert "are for a picture" in refusal.stderr


def test_a_safetensors_output_keeps_the_metadata(run_each_way):
    def metadata_after(line):
        run_each_way(f"transform {line} --cast float32 -o out.safetensors")
        with safetensors.safe_open("out.safetensors", "numpy") as file:
            return file.metadata()

    metadata = {"format": "pt", "größe": 'a "b"\n'}
    safetensors.numpy.save_file({"a": X, "b": -X}, "with.safetensors", metadata)
    safetensors.numpy.save_file({"a": X}, "without.safetensors")
    assert metadata_after("@with.safetensors --all-tensors") == metadata
    assert metadata_after("@with.safetensors --tensor b") == metadata
    assert metadata_after("@without.safetensors") is None
    assert metadata_after("@s.h5 --tensor g/x") == {"units": "K"}
