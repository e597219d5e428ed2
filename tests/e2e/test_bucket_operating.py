"""A server on a bucket, as its operator sees it: the start, health, metrics and the log."""

import re
import shutil
import subprocess
import sys
import time

import grpc
import numpy as np
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tests.support import stock
from tests.support.buckets import ACCESS_KEY, KEYS, SECRET_KEY, FolderBucket
from tests.support.certificates import Authority
from tests.support.processes import REPOSITORY, Server, cli, environment, failed_start, wait_until

X = np.arange(60, dtype=np.int32).reshape(3, 20)
STATES = health_pb2.HealthCheckResponse


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bucket")
    for number, team in enumerate(["data", "data/teams/a", "data/teams/ab"]):
        (folder / team).mkdir(parents=True)
        np.save(folder / team / "x.npy", X + number)
    with FolderBucket(folder) as running:
        yield running


@pytest.fixture
def bucket(store):
    store.reset()
    return store


def read(server, path, directory, *flags):
    output = directory / "y.npy"
    cli("transform", f"remote:{path}", "-o", output, "--server", server.address, *flags)
    return np.load(output)


def watch_health(server):
    stub = health_pb2_grpc.HealthStub(grpc.insecure_channel(server.address))
    return (reply.status for reply in stub.Watch(health_pb2.HealthCheckRequest(), timeout=30))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--s3-anonymous", "--s3-anonymous: it is for a bucket"),
        ("--data-root . --s3-instance-credentials", "--s3-instance-credentials: it is for a"),
        ("--data-root s3://bucket --s3-anonymous --s3-instance-credentials", "leave out"),
        ("--data-root gs://bucket/data", "write s3:// for gs://"),
        ("--data-root https://me:hunter2@127.0.0.1/bucket", "in AWS_ENDPOINT_URL"),
        ("--data-root s3://me:hunter2/3@bucket", "keys go in AWS_ACCESS_KEY_ID"),
        ("--data-root abfs://bucket", '"abfs://" is not read'),
        ("--data-root s3:/bucket", "two slashes"),
    ],
)
def test_flags_that_cannot_work_say_what_to_do(bucket, flags, words):
    said = failed_start(*flags.split(), status=2, env=bucket.env())
    assert words in said
    assert "hunter2" not in said
    assert not bucket.requests()


NO_KEYS = {"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}


@pytest.mark.parametrize(
    ("url", "env", "settings", "cause"),
    [
        ("s3://bucket", {"AWS_SECRET_ACCESS_KEY": "mistyped"}, {"keys": KEYS}, "secret key"),
        (
            "s3://bucket",
            {"AWS_ACCESS_KEY_ID": "unknown"},
            {"keys": KEYS},
            "not know the credentials",
        ),
        ("s3://bucket", NO_KEYS, {}, "--s3-anonymous"),
        ("s3://bucket", {}, {"keys": KEYS, "region": "eu-west-3"}, "eu-west-3.*AWS_REGION"),
        ("s3://absent", {}, {}, "does not exist"),
        ("s3://", {}, {}, "bucket"),
    ],
)
def test_a_wrong_setting_ends_the_start_and_is_named(bucket, url, env, settings, cause):
    bucket.configure(**settings)
    said = failed_start("--data-root", url, env=bucket.env(**env))
    assert re.search(f"--data-root .*{re.escape(url)}.*({cause})", said)
    assert SECRET_KEY not in said
    assert "mistyped" not in said
    assert len(bucket.requests()) <= 1


def test_a_bucket_that_cannot_be_listed_is_served_with_a_warning(bucket, tmp_path):
    bucket.configure(may_list=False)
    with bucket.server("data") as server:
        assert "AccessDenied" in server.events("the data root cannot be listed")[0]["cause"]
        stock.assert_same(read(server, "x.npy", tmp_path), X)


def test_an_empty_prefix_is_served_with_a_warning(bucket):
    with bucket.server("dat") as server:
        assert server.events("the data root is empty")


def test_a_web_server_that_is_no_store_ends_the_start(bucket):
    bucket.fail("answer", status=404, body="<html>Not here</html>")
    assert "AWS_ENDPOINT_URL" in failed_start("--data-root", bucket.url(), env=bucket.env())


def test_a_skewed_clock_is_named(bucket):
    bucket.configure(clock_offset=3600)
    bucket.fail("skew")
    assert "clock" in failed_start("--data-root", bucket.url(), env=bucket.env())


def test_the_start_outlasts_throttling_but_not_for_ever(bucket):
    bucket.fail("slow_down", times=2)
    with bucket.server():
        assert [request.status for request in bucket.requests()] == [503, 503, 200]
    bucket.fail("slow_down")
    flags = "--data-root", bucket.url(), "--storage-timeout=300ms"
    assert re.search("503|SlowDown", failed_start(*flags, env=bucket.env()))


def test_a_store_whose_certificate_is_not_trusted_gets_no_request(store, tmp_path):
    with FolderBucket(store.folder, Authority(tmp_path)) as bucket:
        flags = "--data-root", bucket.url(), "--storage-timeout=1s"
        assert "certificate" in failed_start(*flags, env=bucket.env(AWS_CA_BUNDLE=None))
        assert not bucket.requests()
        with bucket.server("data") as server:
            stock.assert_same(read(server, "x.npy", tmp_path), X)


@pytest.mark.parametrize(
    ("flags", "env"), [(["--s3-anonymous"], {}), ([], {"RESTRIDE_S3_ANONYMOUS": "1"})]
)
def test_anonymous_requests_are_not_signed(bucket, tmp_path, flags, env):
    with bucket.server("data", *flags, env=env) as server:
        stock.assert_same(read(server, "x.npy", tmp_path), X)
    assert not [request for request in bucket.requests() if ACCESS_KEY in str(request.headers)]


def test_a_tokens_folder_is_a_prefix(bucket, tmp_path):
    (tmp_path / "tokens").write_text("first a teams/a\nsecond admin .\n")
    (tmp_path / "token").write_text("first")
    token = "--token-file", tmp_path / "token"
    with bucket.server("data", "--token-file", tmp_path / "tokens") as server:
        bucket.requests(clear=True)
        stock.assert_same(read(server, "x.npy", tmp_path, *token), X + 1)
        listed = cli("ls", "--server", server.address, *token).stdout
        assert listed.split()[1::2] == ["x.npy"]
        said = cli("show", "remote:../ab/x.npy", "--server", server.address, *token, status=1)
        assert "OUTSIDE_DATA_ROOT" in said.stderr
    assert all(request.key.startswith("data/teams/a/") for request in bucket.requests())


def test_health_follows_a_bucket_that_no_call_reads(bucket):
    with bucket.server("data", "--storage-timeout=300ms") as server:
        health = watch_health(server)
        assert next(health) == STATES.SERVING
        assert server.metric("data_root_readable") == 1
        bucket.fail("internal")
        assert next(health) == STATES.NOT_SERVING
        assert server.metric("data_root_readable") == 0
        (away,) = wait_until(lambda: server.events("the data root is away"))
        assert re.search("500|InternalError", away["cause"])
        bucket.heal()
        assert next(health) == STATES.SERVING
        assert server.metric("data_root_readable") == 1


def test_health_spends_a_request_only_once_a_call_has_failed(bucket, tmp_path):
    with bucket.server("data", "--storage-timeout=10m") as server:
        health = watch_health(server)
        assert next(health) == STATES.SERVING
        time.sleep(3)  # more than the least time between two checks
        assert len(bucket.requests()) == 1
        read(server, "x.npy", tmp_path)  # a success just before must not hide it
        bucket.fail("denied")  # as when a policy is withdrawn
        cli("show", "remote:x.npy", "--server", server.address, status=1)
        assert next(health) == STATES.NOT_SERVING


def bucket_series(server):
    found = re.findall(r"^restride_bucket_(\S+) (.+)$", server.metrics_text(), re.M)
    return {name: float(value) for name, value in found}


def test_the_metrics_agree_with_the_stores_own_log(bucket, tmp_path):
    with bucket.server("data", "--storage-timeout=10m") as server:
        at_first = bucket_series(server)
        for kind in ("slow_down", "internal", "cut"):
            bucket.fail(kind, on="get", times=1)
        bucket.fail("denied", key="private")
        stock.assert_same(read(server, "x.npy", tmp_path), X)
        for path in ("absent.npy", "private.npy"):
            cli("show", f"remote:{path}", "--server", server.address, status=1)

        def settled():
            series, log = bucket_series(server), bucket.requests()
            return series["latency_seconds_count"] == len(log) and (series, log)

        series, log = wait_until(settled)

    def counted(label):
        return sum(count for name, count in series.items() if label in name)

    assert series.keys() == at_first.keys()
    for operation in ("get", "head", "list"):
        assert counted(f'request="{operation}"') == [r.operation for r in log].count(operation)
    statuses = [request.status for request in log]
    assert counted('outcome="throttled"') == 1
    assert counted('outcome="failed"') == 2
    assert counted('outcome="not_found"') == statuses.count(404) > 0
    assert counted('outcome="refused"') == statuses.count(403) > 0
    assert counted('cause="failed"') == 3
    assert series["received_bytes_total"] == sum(request.sent for request in log)


def test_a_server_on_a_folder_has_no_series_of_a_bucket(tmp_path):
    with Server("--data-root", tmp_path) as server:
        assert server.metric("data_root_readable") == 1
        assert not bucket_series(server)


def test_the_examples_of_the_docs_run(bucket, tmp_path):
    shutil.copytree(REPOSITORY / "docs/photos", bucket.folder / "data/photos")
    page = (REPOSITORY / "docs/buckets.md").read_text().replace("my-bucket", bucket.name)
    env = environment(**bucket.env(), PYTHONPATH=str(REPOSITORY / "client/python/src"))
    programs = {"sh": ["bash", "-e"], "python": [sys.executable]}
    printed = [
        subprocess.check_output([*programs[language], "-c", code], text=True, env=env, cwd=tmp_path)
        for language, code in re.findall(r"^```(sh|python)\n(.*?)^```", page, re.M | re.S)
    ]
    assert printed[0] == "(64, 64, 3)\n"
    assert re.search(r"cat\.jpg.*uint8\[64, 64, 3\]", printed[1], re.S)
