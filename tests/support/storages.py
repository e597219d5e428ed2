"""Runs the tests of formats and of the loader on a folder and again on a bucket.

A conftest.py takes this module's fixtures and hooks. A test of a file in `BOTH` runs twice if it
uses the `storage` fixture, as `server` and `data_root` do. Its id says which storage.

RESTRIDE_TEST_STORE names the store, from `foreign_buckets.STORES`, and adds what is in `SLOW`.
"""

import os

import pytest

from tests.support.foreign_buckets import ForeignBucket
from tests.support.processes import Server

STORE = os.environ.get("RESTRIDE_TEST_STORE")
BOTH = {
    # tests/e2e
    "test_checkpoints.py",
    "test_file_sources.py",
    "test_file_spellings.py",
    "test_hdf5.py",
    "test_headers_and_raw_data.py",
    "test_maps.py",
    "test_more_pictures.py",
    "test_netcdf.py",
    "test_npz_and_nifti.py",
    "test_odd_pictures.py",
    "test_palette_masks.py",
    "test_pictures.py",
    "test_tar.py",
    "test_zarr.py",
    "test_zarr_safety.py",
    # client/python/tests
    "test_datasets.py",
    "test_files.py",
    "test_loader.py",
    "test_loader_order.py",
    "test_map_errors.py",
    "test_stored_arrays.py",
    "test_web_dataset.py",
}
# Files and tests that run twice only if a store is named.
SLOW = {
    "test_chunk_counts.py",
    "test_damaged_samples.py",
    "test_volumes.py",
    "test_zarr_writers.py",
    "test_a_call_that_is_cut_resumes_with_the_same_bytes_and_errors",
    "test_a_file_cut_anywhere_is_refused",
    "test_a_flipped_bit_in_a_stored_member_fails_a_whole_read",
    "test_a_window_reads_little_of_a_large_index",
    "test_check_finds_every_bad_file",
    "test_every_numeric_descr_that_numpy_loads",
    "test_random_arrays_under_random_chains",
    "test_random_joins_of_arrays",
    "test_resuming_gives_the_same_pixels_on_any_ranks",
    "test_what_skip_does_not_skip",
}


class Folder:
    is_bucket = False
    opening_bytes = 0  # that opening a file reads, whatever is wanted of it

    def server(self, root, *flags, **options):
        return Server("--data-root", root, *flags, **options)


class InBucket:
    """A folder's prefix is its path from the folder that the bucket shows."""

    is_bucket = True
    opening_bytes = 256 << 10

    def __init__(self, bucket):
        self._bucket = bucket

    def server(self, root, *flags, **options):
        return self._bucket.server(root.relative_to(self._bucket.folder), *flags, **options)


@pytest.fixture(scope="session")
def storage(request, tmp_path_factory):
    """Its `server(root, *flags)` serves any of pytest's temporary folders."""
    if getattr(request, "param", None) is None:
        yield Folder()
    else:
        with ForeignBucket(tmp_path_factory.getbasetemp(), request.param) as bucket:
            yield InBucket(bucket)


@pytest.fixture(scope="session")
def data_root(storage, tmp_path_factory):
    """Each storage has its own, which starts empty."""
    return tmp_path_factory.mktemp("data")


def pytest_configure(config):
    config.addinivalue_line("markers", "folder_only(reason): it does not run on a bucket")


def pytest_generate_tests(metafunc):
    test = metafunc.definition
    is_slow = not SLOW.isdisjoint([test.path.name, test.name])
    listed = test.path.name in BOTH | SLOW and (STORE or not is_slow)
    if listed and "storage" in metafunc.fixturenames and not test.get_closest_marker("folder_only"):
        # None is also what the other tests get, so all of them share one server.
        stores, ids = [None, STORE or "moto"], ["on_folder", "on_bucket"]
        metafunc.parametrize("storage", stores, ids=ids, indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(items):
    """Files keep their order, and the bucket comes last, so that each fixture is made once."""
    files = {path: rank for rank, path in enumerate(dict.fromkeys(item.path for item in items))}

    def place(item):
        params = item.callspec.params if hasattr(item, "callspec") else {}
        return params.get("storage") is not None, files[item.path]

    yield
    items.sort(key=place)
