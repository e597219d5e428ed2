"""A bucket that fails gives the same bits or an error, and never passes for one that lacks data."""

import itertools

import grpc
import numpy as np
import pytest
import zarr

from tests.e2e.test_maps import batch_of, crop, encoded, photo, run
from tests.e2e.test_tar import placed
from tests.support import stock
from tests.support.bucket_site import FORMATS, noise, tar_of, write_format
from tests.support.bucket_site import folder_bucket as folder_bucket
from tests.support.bucket_site import site as site
from tests.support.processes import wait_until

X = noise(0)
PASSING = ["slow_down", "throttling", "internal", "bad_gateway", "too_many", "cut", "reset"]
SILENT = ["silence", "stall"]
LASTING = ["denied", "no_bucket", "moved", "wrong_region", "skew"]
ABSENCE = {"FILE_NOT_FOUND", "TENSOR_NOT_FOUND"}


def opt_in(value):
    return pytest.param(value, marks=pytest.mark.large)


def copies(site, original):
    """The same files under ever new names, of which the server has cached nothing."""
    for number in itertools.count():
        (site.root / f"copy{number}").symlink_to(original)
        yield f"copy{number}"


def fail_each_request(site, original, ask, kind, **details):
    """Fails only the first request of `ask(folder)`, then only the second, and so on.

    Yields each result or error.
    """
    for spared, folder in enumerate(copies(site, original)):
        site.bucket.reset()
        site.bucket.configure(page_size=2)
        site.bucket.fail(kind, key=f"/{folder}", after=spared, times=1, **details)
        try:
            outcome = ask(folder)
        except grpc.RpcError as error:
            outcome = error
        if not any(request.fault for request in site.requests()):
            assert spared > 0 and not isinstance(outcome, grpc.RpcError), outcome
            return
        yield outcome


@pytest.mark.parametrize("name", FORMATS)
def test_whichever_request_fails_a_read_is_right_or_says_that_it_failed(site, tmp_path, name):
    tensor = write_format(tmp_path, name, X)
    site.start()

    def read(folder):
        return site.read(f"{folder}/{name}", tensor=tensor)

    errors = 0
    for outcome in fail_each_request(site, tmp_path, read, "denied"):
        if isinstance(outcome, grpc.RpcError):
            errors += 1
            assert stock.reason_of(outcome) not in ABSENCE, outcome
            assert "denied" in outcome.details().lower(), outcome
        else:
            stock.assert_same(outcome, X)
    assert errors


@pytest.mark.parametrize(
    "kind", ["slow_down", "cut", "ignore_range", *map(opt_in, ["internal", "too_many", "reset"])]
)
def test_every_format_outlasts_what_passes(site, kind):
    tensors = {name: write_format(site.root, name, X) for name in FORMATS}
    site.start()
    site.bucket.fail(kind, 1 if kind == "ignore_range" else 0.2)
    for name, tensor in tensors.items():
        stock.assert_same(site.read(name, tensor=tensor), X)
        part = site.read(name, {"slice": {"expression": "700:, 5:"}}, tensor=tensor)
        stock.assert_same(part, X[700:, 5:])
    assert sum(bool(request.fault) for request in site.requests()) >= 10


LISTINGS = {"files": {}, "all levels": {"all_levels": True}, "tensors": {"tensors": True}}


@pytest.mark.parametrize("listing", LISTINGS)
@pytest.mark.parametrize(
    ("kind", "details"),
    [
        ("denied", {}),
        ("empty_page", {"on": "list"}),
        ("cut", {"on": "list"}),
        ("answer", {"on": "list", "status": 200, "body": ""}),
        ("answer", {"on": "list", "status": 200, "body": "<html>Sign in to this network</html>"}),
        ("answer", {"on": "list", "status": 200, "body": "<ListBucketResult><Contents><Key>a"}),
    ],
    ids=["denied", "empty page", "cut", "no body", "web page", "half of the XML"],
)
def test_whichever_request_fails_a_listing_is_whole_or_an_error(
    site, tmp_path, listing, kind, details
):
    group = zarr.create_group(tmp_path / "g")
    for name in ["a", "b/c", "d"]:
        group.create_array(name, data=np.ones(2))
    (site.root / "good").symlink_to(tmp_path)
    site.start()

    def listed(folder):
        entries = site.entries(f"{folder}/g", **LISTINGS[listing])
        return [(entry.name, entry.dtype, entry.byte_count) for entry in entries]

    whole = listed("good")
    assert len(whole) >= 3
    for outcome in fail_each_request(site, tmp_path, listed, kind, **details):
        if isinstance(outcome, grpc.RpcError) and kind in ("denied", "answer"):
            assert stock.reason_of(outcome) not in ABSENCE, outcome
        else:
            assert outcome == whole


@pytest.mark.parametrize("shards", [None, opt_in((1, 8))])
@pytest.mark.parametrize("kind", [*LASTING, *PASSING, *SILENT, "bare 404", "bare 403"])
def test_a_chunk_that_cannot_be_had_is_no_fill_value(site, kind, shards):
    x = noise(0, (4, 8))
    zarr.create_array(site.root / "x.zarr", data=x, chunks=(1, 8), shards=shards)
    site.start("--storage-timeout", "500ms" if kind in PASSING + SILENT else "1m")
    if kind.startswith("bare"):  # as from a proxy that has lost its way to the store
        site.bucket.fail("answer", key="c/2/0", status=int(kind[5:]), body="<html>nginx</html>")
    else:
        site.bucket.fail(kind, key="c/2/0")
    with pytest.raises(grpc.RpcError) as caught:
        site.read("x.zarr")
    assert stock.reason_of(caught.value) not in ABSENCE and "x.zarr" in caught.value.details()
    if kind in PASSING + SILENT:
        assert stock.reason_of(caught.value) == "STORAGE_TIMEOUT"
    # Retries back off, and are for what may pass.
    assert sum(bool(r.fault) for r in site.requests()) <= (3 if kind in LASTING else 30)
    wait_until(lambda: site.server.metric("reserved_bytes") == 0)
    site.bucket.heal()
    stock.assert_same(site.read("x.zarr"), x)


def test_without_the_right_to_list_a_missing_chunk_is_an_error(site):
    """S3 then answers 403 for a key that is missing, as for one that is forbidden."""
    x = noise(0, (4, 8))
    x[2] = 0
    zarr.create_array(site.root / "x.zarr", data=x, chunks=(1, 8))
    site.start()
    stock.assert_same(site.read("x.zarr"), x)
    site.bucket.configure(may_list=False)
    for ask in [site.read, site.names]:
        with pytest.raises(grpc.RpcError, match=r"(?i)denied"):
            ask("x.zarr")


@pytest.mark.parametrize("source", ["loose", "member", opt_in("named member")])
@pytest.mark.parametrize("kind", [*LASTING, "slow_down", "cut", "silence"])
def test_a_sample_that_cannot_be_had_is_not_skipped(site, kind, source):
    jpeg = encoded(photo(0))
    good, bad = site.write("good.jpg", jpeg), {"path": site.write("bad.jpg", jpeg)}
    tar = site.write("bad.tar", tar_of([("0.jpg", jpeg)]))
    stub = site.start("--storage-timeout", "1m" if kind in LASTING else "500ms")
    if source != "loose":
        [entry] = site.entries(tar)
        bad = placed(tar, entry) if source == "member" else {"path": tar, "tensor": entry.name}
    batch = batch_of([good, {"file": bad}, "absent.jpg"], [crop(8)], zero_bad_samples=True)
    site.bucket.fail(kind, key="/bad")
    with pytest.raises(grpc.RpcError, match=bad["path"]):
        run(stub, batch)
    site.bucket.heal()
    assert [report.sample for report in run(stub, batch)[2]] == [2]


@pytest.mark.parametrize(
    "headers",
    [{}, {"Content-Range": "bytes 7-106/2359424"}, {"Content-Range": "bytes"}],
    ids=["no range", "another range", "no numbers"],
)
def test_other_bytes_than_were_asked_for_are_not_used(site, headers):
    write_format(site.root, "x.npy", X)
    site.start("--storage-timeout", "500ms")
    site.bucket.fail("answer", on="get", after=1, status=206, headers=headers, body="0" * 100)
    with pytest.raises(grpc.RpcError, match=r"x\.npy"):
        site.read("x.npy")


def test_a_slow_link_is_no_silence(site):
    x = noise(0, (1400, 1024))
    write_format(site.root, "x.npy", x)
    site.start("--storage-timeout", "1s")
    site.bucket.fail("trickle")
    stock.assert_same(site.read("x.npy"), x)


def test_a_listing_that_has_a_token_goes_on_unless_it_says_otherwise(site):
    site.write("d/a", b"")
    site.start()
    token = "<NextContinuationToken>0+/=</NextContinuationToken>"
    body = f"<ListBucketResult>{token}</ListBucketResult>"
    site.bucket.fail("answer", on="list", key="/d/", after=1, times=1, status=200, body=body)
    assert site.names("d") == ["a"] and any(request.fault for request in site.requests())


def test_a_call_that_ends_stops_its_requests(site):
    write_format(site.root, "3.zarr", X)
    stub = site.start()
    site.bucket.fail("silence", key="/c/")
    call = stock.transform(stub, {"path": "3.zarr", "tensor": "x"})
    wait_until(lambda: any(request.fault for request in site.requests()))
    call.cancel()
    wait_until(lambda: site.server.metric("reserved_bytes") == 0)

    def is_alone():
        site.names("")
        return site.requests()[-1].in_flight == 1

    wait_until(is_alone)
