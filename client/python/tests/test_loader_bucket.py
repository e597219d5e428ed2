"""An epoch from a bucket that fails."""

import pytest
from class_folders import AUGMENT, by_index, write_classes
from test_web_dataset import write_tar

import restride
from restride.data import ImageFolder, Loader, WebDataset
from tests.support.buckets import FolderBucket

COUNT = 192
KINDS = ["slow_down", "internal", "cut", "reset", "silence", "stall"]
DATA_SETS = {
    "folder": lambda client: ImageFolder(client, "failing/train"),
    "shards": lambda client: WebDataset(client, "failing/{0..3}.tar", image="png", label="cls"),
}


@pytest.fixture(scope="session")
def bucket(data_root):
    names = write_classes(data_root / "failing/train", COUNT)
    for shard in range(4):
        members = []
        for i in range(shard, COUNT, 4):
            picture = (data_root / "failing/train" / names[i]).read_bytes()
            # Far enough apart that each is a request of its own.
            members += [(f"{i}.png", picture), (f"{i}.cls", b"1"), (f"{i}.bin", bytes(100_000))]
        write_tar(data_root / f"failing/{shard}.tar", members)
    with FolderBucket(data_root) as running:
        yield running


@pytest.fixture
def far(bucket):
    bucket.reset()
    with bucket.server() as server, restride.Client(server.address, timeout=100) as client:
        yield client


def epoch(client, data_set):
    loader = Loader(DATA_SETS[data_set](client), AUGMENT, 64, shuffle=True, on_error="skip")
    batches = list(loader)
    return by_index(batches), by_index(batches, "label")


def failing_epochs():
    """Silence takes seconds to wait out, so one epoch has it by default."""
    for data_set in DATA_SETS:
        for kinds in [*([kind] for kind in KINDS), KINDS]:
            is_quick = kinds[-1] not in ("silence", "stall") or (data_set, kinds) == (
                "shards",
                KINDS,
            )
            marks = () if is_quick else pytest.mark.large
            yield pytest.param(data_set, kinds, marks=marks, id="-".join([data_set, *kinds]))


@pytest.mark.parametrize(("data_set", "kinds"), list(failing_epochs()))
def test_a_tenth_of_requests_fail_and_the_bits_are_the_same(client, bucket, far, data_set, kinds):
    for seed, kind in enumerate(kinds):
        bucket.fail(kind, 0.1 / len(kinds), seed=seed)
    expected = epoch(client, data_set)
    assert len(expected[0]) == COUNT
    assert epoch(far, data_set) == expected
    assert sum(bool(request.fault) for request in bucket.requests()) >= 10


@pytest.mark.parametrize("data_set", DATA_SETS)
def test_a_sample_is_one_request_and_a_label_none(bucket, far, data_set):
    loader = Loader(DATA_SETS[data_set](far), AUGMENT, 64, shuffle=True)
    bucket.requests(clear=True)
    assert len(by_index(loader)) == COUNT
    assert len([r for r in bucket.requests() if r.key]) <= 1.05 * COUNT


@pytest.mark.parametrize("data_set", DATA_SETS)
def test_a_denied_sample_ends_the_epoch_and_is_not_skipped(bucket, far, data_set):
    dataset = DATA_SETS[data_set](far)
    loader = Loader(dataset, AUGMENT, 64, on_error="skip")
    bucket.fail("denied", key=r"0100\.png|2\.tar")
    with pytest.raises(restride.Error, match=r"(?i)denied"):
        list(loader)
    assert not loader.skipped


def test_a_denied_page_is_no_smaller_data_set(bucket, far):
    bucket.configure(page_size=50)
    bucket.fail("denied", key="train", on="list", after=2)
    with pytest.raises(restride.Error, match=r"(?i)denied"):
        ImageFolder(far, "failing/train")
