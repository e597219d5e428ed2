"""No call, resumed or not, mixes two versions of an object."""

import itertools
import os
import re
import shutil

import grpc
import numpy as np
import pytest

from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.bucket_site import folder_bucket as folder_bucket
from tests.support.bucket_site import noise, write_format
from tests.support.bucket_site import site as site
from tests.support.processes import MIB

OLD, NEW = noise(0), noise(1)
# By format, the object that holds the whole array.
OBJECTS = {
    **{name: name for name in ["x.npy", "x.safetensors", "x.h5", "x.npz", "x.nii.gz", "x.tar"]},
    "checkpoint": "checkpoint/2.safetensors",
    "sharded.zarr": "sharded.zarr/x/c/0/0/0",
}


def changed(*words):
    return stock.refused("FAILED_PRECONDITION", *words, reason="SOURCE_CHANGED")


@pytest.mark.parametrize("conditions", ["honoured", "ignored"])
@pytest.mark.parametrize("name", OBJECTS)
def test_an_object_replaced_between_any_two_reads(site, tmp_path, name, conditions):
    tensor = write_format(tmp_path / "old", name, OLD)
    write_format(tmp_path / "new", name, NEW)
    site.start()
    refusals = 0
    for spared in itertools.count():
        shutil.copytree(tmp_path / "old", site.root / f"{spared}")
        source = shutil.copy(tmp_path / "new" / OBJECTS[name], tmp_path / "next")
        site.bucket.reset()
        key = re.escape(f"/{spared}/{OBJECTS[name]}") + "$"
        site.bucket.fail("replace", key=key, after=spared, times=1, source=source)
        if conditions == "ignored":
            site.bucket.fail("ignore_condition")
        try:
            x = site.read(f"{spared}/{name}", tensor=tensor)
        except grpc.RpcError as error:
            assert stock.reason_of(error) == "SOURCE_CHANGED" and name in error.details(), error
            refusals += 1
        else:
            assert np.array_equal(x, OLD) or np.array_equal(x, NEW), f"mixed after {spared}"
        if os.path.exists(source):
            break
        stock.assert_same(site.read(f"{spared}/{name}", tensor=tensor), NEW)
    assert refusals


@pytest.mark.parametrize("change", [os.unlink, os.utime, lambda path: os.truncate(path, MIB)])
def test_an_object_that_changes_under_a_long_call_fails_it(site, change):
    np.lib.format.open_memmap(site.root / "x.npy", "w+", np.uint8, (400 * MIB,))
    replies = stock.transform(site.start("--memory-budget", "64MiB"), {"path": "x.npy"})
    next(replies)
    change(site.root / "x.npy")
    with changed("x.npy"):
        for _ in replies:
            pass


def test_a_retry_does_not_finish_a_cut_body_with_another_version(site, tmp_path):
    write_format(site.root, "x.png", OLD)
    write_format(tmp_path, "x.png", NEW)
    site.start()
    site.bucket.fail("cut", on="get", times=1)
    site.bucket.fail("replace", on="get", times=1, source=tmp_path / "x.png")
    try:
        stock.assert_same(site.read("x.png"), NEW)
    except grpc.RpcError as error:
        assert stock.reason_of(error) == "SOURCE_CHANGED"
    assert not (tmp_path / "x.png").exists()


@pytest.mark.parametrize("name", [name for name in OBJECTS if name != "sharded.zarr"] + ["x.png"])
def test_a_call_resumes_on_another_replica_unless_the_object_has_changed(site, tmp_path, name):
    file = {"path": name, "tensor": write_format(site.root, name, OLD)}
    first, second = site.start(), site.start()
    file["version"] = stock.collect(stock.transform(first, file))[0].source_version
    rest = pb.TransformRequest(source={"file": file}, range={"offset": 1000})
    assert stock.collect(second.Transform(rest))[1] == OLD.tobytes()[1000:]
    write_format(tmp_path, name, NEW)
    key = OBJECTS.get(name, name)
    os.replace(tmp_path / key, site.root / key)
    for stub in (first, second):
        with changed(name):
            list(stub.Transform(rest))
