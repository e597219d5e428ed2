"""s3:// inputs of the command line, against the same files on a disk."""

import json
import shlex
import shutil

import numpy as np
import pytest
import safetensors.numpy
import zarr

from tests.support import stock
from tests.support.buckets import KEYS, FolderBucket
from tests.support.processes import REPOSITORY, Server, cli

X = np.arange(240, dtype=np.int32).reshape(4, 6, 10)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bucket")
    shutil.copytree(REPOSITORY / "docs/photos", folder / "photos")
    np.save(folder / "x.npy", X)
    np.save(folder / "mask.npy", np.eye(300, 451, dtype=np.uint8))
    np.save(folder / "a b+c%20?.npy", X + 1)
    zarr.create_array(folder / "x.zarr", data=X, chunks=(2, 4, 4))
    (folder / "model").mkdir()
    for name in "ab":
        safetensors.numpy.save_file({name: X + ord(name)}, folder / f"model/{name}.safetensors")
    index = {"weight_map": {name: f"{name}.safetensors" for name in "ab"}}
    (folder / "model/model.safetensors.index.json").write_text(json.dumps(index))
    with FolderBucket(folder) as running:
        yield running


@pytest.fixture
def bucket(store, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    recipe = {"steps": [{"centerCrop": {"size": {"height": 32, "width": 32}}}]}
    (tmp_path / "crop.json").write_text(json.dumps(recipe))
    store.reset()
    return store


@pytest.mark.parametrize(
    "line",
    [
        "ls @",
        "ls @photos/",
        "ls @model --tensors",
        "show @x.zarr",
        "slice @x.zarr '1:, ::2' -o out.npy",
        "transform @x.npy '@a b+c%20?.npy' --stack 0 -o out.npy",
        "transform @model --all-tensors --reverse 0 -o out.safetensors",
        "transform @photos/cat.jpg --masks @mask.npy --recipe crop.json -o out.safetensors",
        "preview @photos/cat.jpg @photos/rocket.jpg --recipe crop.json --seed 1 -o out.png",
    ],
)
def test_a_bucket_gives_what_a_disk_gives(bucket, tmp_path, line):
    def outcome(root):
        printed = cli(*shlex.split(line.replace("@", f"{root}/")), env=bucket.env()).stdout
        return printed, [path.read_bytes() for path in tmp_path.glob("out.*")]

    from_bucket = outcome(bucket.url())
    assert bucket.requests()
    assert from_bucket == outcome(bucket.folder)


def test_a_bucket_and_a_disk_in_one_command(bucket):
    np.save("local.npy", -X)
    zarr.create_array("local", data=2 * X, chunks=(2, 4, 4))
    line = "transform s3://bucket/x.npy local.npy s3://bucket/x.zarr local --stack 0 -o out.npy"
    cli(*line.split(), env=bucket.env())
    stock.assert_same(np.load("out.npy"), np.stack([X, -X, X, 2 * X]))


def test_each_input_goes_to_its_own_bucket(bucket):
    line = "transform s3://bucket/x.npy s3://bucket-2/x.npy --stack 0 -o out.npy"
    assert '"s3://bucket-2/x.npy"' in cli(*line.split(), env=bucket.env(), status=1).stderr
    asked = {(request.bucket, request.key) for request in bucket.requests()}
    assert asked == {("bucket", "x.npy"), ("bucket-2", "x.npy")}


def test_an_object_needs_no_right_to_list(bucket):
    bucket.configure(may_list=False)
    cli("transform", "s3://bucket/x.npy", "-o", "out.npy", env=bucket.env())
    stock.assert_same(np.load("out.npy"), X)


def test_a_public_bucket_needs_no_credentials(bucket):
    env = bucket.env(AWS_ACCESS_KEY_ID=None, AWS_SECRET_ACCESS_KEY=None)
    assert "--s3-anonymous" in cli("ls", "s3://bucket", env=env, status=1).stderr
    assert not bucket.requests()
    assert "x.npy" in cli("ls", "s3://bucket", "--s3-anonymous", env=env).stdout


def test_errors_name_the_input_and_the_cause(bucket):
    said = cli("show", "s3://bucket/absent.npy", "--json", env=bucket.env(), status=1)
    assert "FILE_NOT_FOUND" in said.stdout
    assert "s3://bucket/absent.npy" in said.stdout
    bucket.configure(keys=KEYS, region="eu-west-3")
    assert "eu-west-3" in cli("show", "s3://bucket/x.npy", env=bucket.env(), status=1).stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("show s3://bucket/x.npy --server {server}", "write remote:PATH"),
        ("ls s3://bucket --server {server}", "write remote:PATH"),
        ("transform s3://bucket/x.npy -o s3://bucket/y.npy", "a bucket is only read"),
        ("show x.npy --s3-anonymous", "inputs that begin with s3://"),
        ("ls s3://bucket --s3-anonymous --s3-instance-credentials", "leave out"),
        ("show gs://bucket/x.npy", "write s3:// for gs://"),
        ("show https://127.0.0.1/x.npy", "AWS_ENDPOINT_URL"),
    ],
)
def test_what_cannot_work_says_what_to_do(bucket, plain_server, line, words):
    arguments = line.format(server=plain_server.address).split()
    assert words in cli(*arguments, env=bucket.env(), status=2).stderr
    assert not bucket.requests()


@pytest.fixture(scope="module")
def plain_server():
    with Server() as running:
        yield running


def test_local_files_need_no_settings_for_buckets(bucket):
    cli("ls", bucket.folder / "x.npy", env=bucket.env(AWS_PROFILE="absent"))
