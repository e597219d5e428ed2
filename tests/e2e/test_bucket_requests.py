"""What a bucket is asked, as its own log shows. Each request costs money and time."""

import collections
import concurrent.futures
import os
import signal
import time

import h5py
import numpy as np
import pytest
import zarr

from tests.e2e.test_maps import batch_of, crop, encoded, photo, run
from tests.e2e.test_tar import placed
from tests.support import stock
from tests.support.bucket_site import folder_bucket as folder_bucket
from tests.support.bucket_site import noise, npy, tar_of
from tests.support.bucket_site import site as site
from tests.support.buckets import KEYS, FolderBucket
from tests.support.certificates import Authority
from tests.support.processes import MIB, wait_until

COUNT = 256
# Most are as large as ImageNet's, and every eighth is several times that.
JPEGS = [encoded(photo(i)) + bytes(400_000 if i == 0 else 100_000) for i in range(8)]


def loose(site):
    return [{"path": site.write(f"{i}.jpg", JPEGS[i % 8])} for i in range(COUNT)]


def members(site):
    """One of each shard, so that no two can share a request. The shards are the same version."""
    site.write("0.tar", tar_of((f"{i}.jpg", jpeg) for i, jpeg in enumerate(JPEGS)))
    for i in range(1, COUNT):
        (site.root / f"{i}.tar").hardlink_to(site.root / "0.tar")
    entries = site.entries("0.tar")
    return [placed(f"{i}.tar", entries[i % 8]) for i in range(COUNT)]


def mapped(stub, files):
    _, data, reports = run(stub, batch_of([{"file": file} for file in files], [crop(16)]))
    assert not reports
    return data


def stacked(stub, files):
    parts = [{"source": i, "operations": [{"resize": {"size": [8, 8]}}]} for i in range(len(files))]
    parts.append({"stack": {"parts": range(len(files))}})
    return stock.to_arrays(stock.transform_batch(stub, files, parts))[0].tobytes()


def in_background(function, *arguments):
    pool = concurrent.futures.ThreadPoolExecutor(1)
    future = pool.submit(function, *arguments)
    pool.shutdown(wait=False)
    return future


def place(request):
    return request.key, request.headers.get("range")


each_source = pytest.mark.parametrize("write", [loose, members])


@each_source
@pytest.mark.parametrize("fetch", [mapped, stacked])
def test_a_sample_is_one_request(site, write, fetch):
    stub = site.start()
    files = write(site)
    site.bucket.configure(delay=0.03)
    site.requests(clear=True)
    fetch(stub, files)
    requests = site.requests()
    assert COUNT <= len(requests) <= 1.05 * COUNT, collections.Counter(
        r.operation for r in requests
    )
    assert sum(r.sent for r in requests) < 1.3 * COUNT / 8 * sum(map(len, JPEGS))


@each_source
def test_many_requests_are_in_flight_with_no_thread_for_each(site, write):
    """At 30 ms each, 256 requests take under a second if 8 are in flight; 32 leave room."""
    stub = site.start("--threads", 2)
    files = write(site)
    threads = site.server.proc_field("status", "Threads")
    site.requests(clear=True)
    site.bucket.fail("hold", on="get")
    call = in_background(mapped, stub, files)
    wait_until(lambda: len({place(r) for r in site.requests() if r.fault}) >= 32)
    assert site.server.proc_field("status", "Threads") < threads + 16
    site.bucket.heal()
    assert call.result() == mapped(stub, files)


@pytest.mark.parametrize("tls", [False, True])
def test_connections_are_kept_from_call_to_call(tmp_path, tls):
    (tmp_path / "x.npy").write_bytes(npy(np.arange(9)))
    authority = Authority(tmp_path) if tls else None
    with FolderBucket(tmp_path, authority, keys=KEYS) as bucket, bucket.server() as server:
        stub = stock.connect(server.address)
        for _ in range(40):
            stock.assert_same(
                stock.to_array(stock.transform(stub, {"path": "x.npy"})), np.arange(9)
            )
            with stock.refused("NOT_FOUND"):
                list(stock.transform(stub, {"path": "absent.npy"}))
        assert len({request.connection for request in bucket.requests()}) <= 8


def test_a_second_batch_finds_the_connections_of_the_first(site):
    stub, files = site.start(), loose(site)
    site.bucket.configure(delay=0.03)
    for _ in range(4):
        mapped(stub, files)
    requests = site.requests()
    # A request that is sent again costs a connection.
    spare = len(requests) - 4 * COUNT
    assert len({r.connection for r in requests}) <= max(r.in_flight for r in requests) + spare + 16


def test_handshakes_that_take_long_do_not_bring_on_ever_more(tmp_path):
    for i in range(64):
        (tmp_path / f"{i}.jpg").write_bytes(encoded(photo(0)))
    files = [{"path": f"{i}.jpg"} for i in range(64)]
    with (
        FolderBucket(tmp_path, Authority(tmp_path)) as bucket,
        bucket.server("", "--memory-budget", "2GiB", "--storage-timeout", "2m") as server,
    ):
        stub = stock.connect(server.address)

        def descriptors():
            return len(os.listdir(f"/proc/{server.process.pid}/fd"))

        before = descriptors()
        bucket.process.send_signal(signal.SIGSTOP)
        calls = [in_background(mapped, stub, files) for _ in range(6)]
        wait_until(lambda: descriptors() - before >= 2 * 64)  # the first, and then their twins
        time.sleep(0.5)
        opened = descriptors() - before
        bucket.process.send_signal(signal.SIGCONT)
        assert opened < 3 * 64
        assert len({call.result() for call in calls}) == 1


def test_a_proxy_is_told_not_to_compress(site):
    site.write("x.npy", npy(np.arange(9)))
    site.start()
    site.read("x.npy")
    assert {request.headers["accept-encoding"] for request in site.requests()} == {"identity"}


def sparse(path, shape):
    x = np.lib.format.open_memmap(path, "w+", np.uint8, shape)
    x[:, 0] = np.arange(len(x)) % 255 + 1
    x.flush()
    return np.asarray(x)


def test_neighbouring_ranges_are_joined(site):
    x = sparse(site.root / "x.npy", (2048, 2048))
    site.start()
    stock.assert_same(site.read("x.npy", {"slice": {"expression": "::2, :100"}}), x[::2, :100])
    assert len(site.requests()) <= 12


def test_distant_ranges_are_not_and_are_read_side_by_side(site):
    x = sparse(site.root / "x.npy", (16, 32 * MIB))
    site.start()
    site.bucket.configure(delay=0.03)
    stock.assert_same(site.read("x.npy", {"slice": {"expression": ":, :100"}}), x[:, :100])
    requests = site.requests()
    assert len(requests) <= 16 + 4 and sum(r.sent for r in requests) < 4 * MIB
    assert max(r.in_flight for r in requests) >= 8


def test_a_large_range_is_split_and_each_byte_comes_once(site):
    x = sparse(site.root / "x.npy", (96, MIB))
    site.start("--memory-budget", "1GiB")
    site.bucket.configure(delay=0.03)
    stock.assert_same(site.read("x.npy"), x)
    requests = site.requests()
    assert max(r.sent for r in requests) <= 16 * MIB and len(requests) <= 110
    assert max(r.in_flight for r in requests) >= 4
    assert sum({place(r): r.sent for r in requests}.values()) < 1.05 * x.nbytes


@pytest.mark.parametrize(("shards", "most"), [(None, 16), ((256, 256), 3)])
def test_a_zarr_chunk_is_one_request_and_neighbours_in_a_shard_share_one(site, shards, most):
    x = noise(0, (256, 256))
    zarr.create_array(site.root / "x.zarr", data=x, chunks=(64, 64), shards=shards)
    site.start()
    stock.assert_same(site.read("x.zarr"), x)
    requests = site.requests()
    assert len([r for r in requests if "/c/" in r.key]) <= most + 1
    assert len([r for r in requests if "/c/" not in r.key]) <= 6


def test_threads_that_need_one_block_of_an_hdf5_index_share_a_request(site):
    x = noise(0, (4096, 256))
    with h5py.File(site.root / "x.h5", "w") as file:
        file.create_dataset("x", data=x, chunks=(1, 256))
    site.start()
    site.bucket.configure(delay=0.01)
    stock.assert_same(site.read("x.h5", {"slice": {"expression": "::2"}}), x[::2])
    places = [place(request) for request in site.requests()]
    assert len(places) <= 2 * len(set(places))


def test_the_checksum_of_an_npz_member_takes_few_reads(site):
    """It is verified once a call has read as much as it holds, even if that is two rows."""
    x = noise(0, (64, MIB // 4))
    np.savez(site.root / "x.npz", x=x)
    site.start()
    rows = [0, 2] * 32
    stock.assert_same(site.read("x.npz", {"gather": {"arrays": [{"indices": rows}]}}), x[rows])
    requests = site.requests()
    assert sum(r.sent for r in requests) > x.nbytes and len(requests) <= 32


def test_a_tar_is_walked_once_in_large_reads(site):
    content = tar_of((f"{i}.jpg", bytes(5000)) for i in range(3000))
    site.write("a.tar", content)
    site.start()
    assert len(site.entries("a.tar", page_size=1000)) == 3000
    requests = site.requests()
    assert len(requests) <= 30 and sum(r.sent for r in requests) < 1.3 * len(content)


@pytest.mark.parametrize("all_levels", [False, True])
def test_a_listing_asks_for_pages_and_for_no_object(site, all_levels):
    names = [f"{i // 25:03}{'/' if all_levels else '-'}{i:04}" for i in range(2500)]
    for name in names:
        site.write(f"many/{name}", b"123")
    site.start()
    entries = site.entries("many", all_levels=all_levels)
    assert [entry.name for entry in entries if entry.byte_count == 3] == names
    assert len(site.requests()) <= 15


@each_source
def test_the_slowest_request_is_sent_again_on_another_connection(site, write):
    stub = site.start("--storage-timeout", "10m")
    files = write(site)
    site.bucket.configure(delay=0.03)
    expected = mapped(stub, files)
    site.requests(clear=True)
    site.bucket.fail("hold", on="get", after=COUNT // 2, times=1)
    assert mapped(stub, files) == expected
    requests = site.requests()
    [held] = [r for r in requests if r.fault]
    assert {r.connection for r in requests if place(r) == place(held)} > {held.connection}
    assert site.server.metric('bucket_retries_total{cause="slow"}') >= 1


def test_a_store_that_turns_slow_is_not_asked_everything_twice(site):
    stub, files = site.start(), loose(site)
    mapped(stub, files)
    site.bucket.configure(delay=0.25)
    site.requests(clear=True)
    mapped(stub, files)
    assert len(site.requests()) <= 1.1 * COUNT
