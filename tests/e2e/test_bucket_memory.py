"""What comes from a bucket counts in the budget."""

import concurrent.futures
import contextlib

import grpc
import numpy as np
import pytest
import zarr

from tests.e2e.test_bucket_requests import sparse
from tests.e2e.test_maps import batch_of, crop, encoded, photo, run
from tests.support import stock
from tests.support.bucket_site import folder_bucket as folder_bucket
from tests.support.bucket_site import noise
from tests.support.bucket_site import site as site
from tests.support.processes import MIB, wait_until

BUDGET = 32 * MIB
UNCOUNTED = 24 * MIB  # stacks, connections and gRPC's buffers


@contextlib.contextmanager
def within_budget(site):
    site.bucket.configure(delay=0.005)
    stub = site.start("--memory-budget", BUDGET, "--threads", 2, "--queue-timeout", "60s")
    before = site.server.peak_resident_bytes()
    yield stub
    assert site.server.peak_resident_bytes() - before < BUDGET + UNCOUNTED
    wait_until(lambda: site.server.metric("reserved_bytes") == 0)


def test_large_objects_for_several_clients(site):
    x = sparse(site.root / "x.npy", (64, MIB))
    with within_budget(site) as stub, concurrent.futures.ThreadPoolExecutor(4) as pool:

        def fetch(_):
            return sum(len(reply.data) for reply in stock.transform(stub, {"path": "x.npy"}))

        assert list(pool.map(fetch, range(4))) == [x.nbytes] * 4


def test_a_batch_of_large_pictures_behind_one_that_is_slow(site):
    site.write("0.jpg", encoded(photo(0)) + bytes(2 * MIB))
    for i in range(1, 128):
        (site.root / f"{i}.jpg").hardlink_to(site.root / "0.jpg")
    with within_budget(site) as stub:
        site.bucket.fail("slow", key="/0.jpg", seconds=0.3)
        assert not run(stub, batch_of([f"{i}.jpg" for i in range(128)], [crop(8)]))[2]


def test_a_small_budget_allows_fewer_connections(site):
    files = [site.write(f"{i}.jpg", encoded(photo(0))) for i in range(64)]
    stub = site.start("--memory-budget", "128MiB")
    site.bucket.configure(delay=0.2)
    with concurrent.futures.ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: run(stub, batch_of(files, [crop(8)])), range(6)))
    assert 64 < max(request.in_flight for request in site.requests()) < 3 * 64


def test_many_large_chunks(site):
    chunk = noise(0, (1, 2 * MIB))
    options = {"chunks": chunk.shape, "dtype": "uint8", "compressors": zarr.codecs.ZstdCodec()}
    zarr.create_array(site.root / "x", shape=(96, 2 * MIB), **options)[:1] = chunk
    for i in range(1, 96):
        (site.root / f"x/c/{i}").symlink_to("0")
    with within_budget(site):
        x = site.read("x", {"slice": {"expression": ":, -3:"}})
        stock.assert_same(x, np.repeat(chunk[:, -3:], 96, axis=0))


def test_a_store_that_sends_a_whole_object_for_a_range(site):
    x = sparse(site.root / "x.npy", (128, MIB))
    with within_budget(site):
        site.bucket.fail("ignore_range")
        stock.assert_same(site.read("x.npy", {"slice": {"expression": "-1, :9"}}), x[-1, :9])


@pytest.mark.parametrize(("on", "status"), [("get", 403), ("list", 200)])
def test_an_error_or_a_listing_of_any_length(site, on, status):
    site.write("d/x.npy", b"")
    with within_budget(site):
        answer = {"status": status, "body": "<Key>" * 200_000, "repeats": 200}
        site.bucket.fail("answer", key="/d/", on=on, times=1, **answer)
        if on == "get":
            with pytest.raises(grpc.RpcError):
                site.read("d/x.npy")
        else:
            assert site.names("d") == ["x.npy"]
        assert any(request.fault for request in site.requests())
