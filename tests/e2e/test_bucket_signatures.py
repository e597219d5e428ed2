"""Signatures for odd keys and queries. The bucket has botocore compute each one again."""

import io
import os
import random
import string
from unittest import mock

import botocore.session
import numpy as np
import pytest

from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.buckets import ACCESS_KEY, KEYS, SECRET_KEY, FolderBucket
from tests.support.processes import environment, failed_start

PREFIX = "a b+c/%2F=é&"
SIGNS = string.punctuation.replace("/", "") + " é\u0301ß日😀"
KEY_COUNT = int(os.environ.get("RESTRIDE_SIGNED_KEYS", 40))


def odd_names():
    chance = random.Random(0)
    drawn = ("".join(chance.choices(SIGNS + "aZ09", k=12)) for _ in range(KEY_COUNT))
    return ["k" + name for name in (*SIGNS, "%2e%2e", "%20", "?acl", "+ +", "..k", *drawn)]


def npy(number):
    file = io.BytesIO()
    np.save(file, np.array([number]))
    return file.getvalue()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with FolderBucket(tmp_path_factory.mktemp("signed")) as bucket:
        yield bucket


@pytest.fixture
def bucket(running):
    running.reset()
    running.configure(keys=KEYS)
    return running


@pytest.mark.parametrize("token", [None, "a+b/c=="])
def test_odd_keys_are_spelt_and_signed_as_by_botocore(bucket, token):
    paths = [f"{name}/{name}.npy" for name in odd_names()]
    bucket.configure(
        objects={f"{PREFIX}/{path}": npy(i) for i, path in enumerate(paths)},
        keys={ACCESS_KEY: {"secret": SECRET_KEY, "token": token}},
        region="ap-south-2",
    )
    env = {"AWS_SESSION_TOKEN": token, "AWS_REGION": "ap-south-2"}
    with bucket.server(PREFIX, env=env) as server:
        bucket.requests(clear=True)
        stub = stock.connect(server.address)
        for i, path in enumerate(paths):
            assert stock.to_array(stock.transform(stub, {"path": path})) == [i]
    ours = {request.key: request.target for request in bucket.requests(clear=True)}

    with mock.patch.dict(os.environ, environment(**bucket.env(**env)), clear=True):
        client = botocore.session.Session().create_client("s3")
        for path in paths:
            client.head_object(Bucket=bucket.name, Key=f"{PREFIX}/{path}")
    assert ours == {request.key: request.target for request in bucket.requests()}


def test_odd_queries_are_signed_as_by_botocore(bucket):
    folder, names = f"g{SIGNS}", ["k +", "k%2F", "k&a=b", "k~日"]
    objects = {f"{PREFIX}/{folder}/{name}": b"" for name in names}
    bucket.configure(objects=objects, page_size=1)
    with bucket.server(PREFIX) as server:
        listing = stock.connect(server.address).ListTensors(pb.ListTensorsRequest(path=folder))
    assert [entry.name for entry in listing.entries] == names
    assert any("continuation-token" in request.query for request in bucket.requests())
    assert 403 not in {request.status for request in bucket.requests()}


def test_the_bucket_does_check(bucket):
    env = bucket.env(AWS_SECRET_ACCESS_KEY="another")
    assert "SignatureDoesNotMatch" in failed_start("--data-root", bucket.url(), env=env)
