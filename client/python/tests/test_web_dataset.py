"""WebDataset, against the webdataset package."""

import gzip
import io
import json
import os
import pickle
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from class_folders import AUGMENT, by_index, pixels, png
from interpreters import run_on_source
from PIL import Image

import restride
from restride.data import Loader, Samples, WebDataset, _shard_index

FIELDS = {"image": "jpg;png", "mask": "seg.png", "label": "cls", "caption": "txt"}
FIELDS |= {"meta": "json", "points": "npy", "rest": "bin"}
# As the first release saved that of `frozen_shards`. Never write it again.
FROZEN_INDEX = Path(__file__).with_name("frozen") / "web_dataset_1.npz"
WRITERS = ["webdataset", "USTAR_FORMAT", "GNU_FORMAT", "PAX_FORMAT", "gnu", "posix", "ustar"]
# It runs apart, since the package imports PyTorch if it finds it.
PEER = """
import pickle, sys
sys.modules["torch"] = None
import webdataset

samples = pickle.load(open("written.pickle", "rb"))
for number, some in enumerate([samples[:5], samples[5:]]):
    with webdataset.TarWriter(f"webdataset-{number}.tar") as writer:
        for key, members in some:
            writer.write({"__key__": key, **members})
read = {
    name: list(webdataset.WebDataset(name + "-{0..1}.tar", shardshuffle=False).decode("rgb8"))
    for name in sys.argv[1:]
}
pickle.dump(read, open("read.pickle", "wb"))
"""


def sample(number):
    picture, points = io.BytesIO(), io.BytesIO()
    Image.fromarray(pixels(number)).save(picture, "PNG" if number % 3 else "JPEG")
    np.save(points, np.full((2, 3), number, np.float32))
    return {
        "png" if number % 3 else "JPG": picture.getvalue(),
        "seg.png": png(pixels(number, (12, 16))),
        "cls": b"%d\n" % (number * 7),
        "txt": ("é photo " * number).encode(),
        "json": json.dumps({"boxes": list(range(2 * number))}).encode(),
        "npy": points.getvalue(),
        "bin": bytes(range(5 * number)),
    }


def write_tar(file, members, format=tarfile.PAX_FORMAT):
    file.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(file, "w", format=format) as tar:
        for name, content in members:
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))


def members_of(samples):
    return [(f"{key}.{name}", data) for key, each in samples for name, data in each.items()]


def numbered(numbers):
    return members_of((f"{number:03}", sample(number)) for number in numbers)


@pytest.fixture
def folder(data_root, tmp_path):
    (data_root / tmp_path.name).mkdir()
    return data_root / tmp_path.name


@pytest.fixture(scope="session")
def as_the_package_reads(data_root):
    folder = data_root / "peers"
    folder.mkdir()
    samples = [(f"v1.0/{'long' * 22}/ü{i:02}", sample(i)) for i in range(12)]
    for number, some in enumerate([samples[:5], samples[5:]]):
        members = [*members_of(some), ("README", b"x"), ("__meta__/a.txt", b"x"), ("._a.jpg", b"x")]
        for name in WRITERS[1:4]:
            write_tar(folder / f"{name}-{number}.tar", members, getattr(tarfile, name))
        tree = folder / f"tree{number}"
        for name, data in members:
            (tree / name).parent.mkdir(parents=True, exist_ok=True)
            (tree / name).write_bytes(data)
        for name in WRITERS[4:]:
            command = ["tar", "--sort=name", f"--format={name}", "-cf", f"../{name}-{number}.tar"]
            subprocess.run([*command, *sorted(os.listdir(tree))], cwd=tree, check=True)
    (folder / "written.pickle").write_bytes(pickle.dumps(samples))
    (folder / "peer.py").write_text(PEER)
    run_on_source("peer.py", *WRITERS, cwd=folder)
    return pickle.loads((folder / "read.pickle").read_bytes())


@pytest.mark.parametrize("writer", WRITERS)
def test_it_agrees_with_the_webdataset_package(client, as_the_package_reads, writer):
    theirs = as_the_package_reads[writer]
    dataset = WebDataset(client, f"peers/{writer}-{{0..1}}.tar", **FIELDS)
    assert len(dataset) == len(theirs) == 12
    assert [dataset.locate(i) for i in range(12)] == [
        ("peers/" + each["__url__"], each["__key__"]) for each in theirs
    ]
    [batch] = Loader(dataset, batch_size=12)
    assert list(batch) == [*FIELDS, "index"]
    assert np.array_equal(batch["image"], [each.get("jpg", each.get("png")) for each in theirs])
    assert np.array_equal(batch["mask"], [each["seg.png"][..., 0] for each in theirs])
    assert np.array_equal(batch["points"], [each["npy"] for each in theirs])
    assert batch["label"].dtype == np.int64
    for field in ("label", "caption", "meta", "rest"):
        assert list(batch[field]) == [each[FIELDS[field]] for each in theirs]


def test_a_recipe_and_its_options_give_what_they_give_for_the_files(client, folder):
    members = numbered(range(9))
    write_tar(folder / "a.tar", [("dir/._000.png", b"macOS"), *members, *members[:7]])
    pictures = [data for name, data in members if name[4:] in ("JPG", "png")]
    same = Samples(client, [{"image": data} for data in pictures + pictures[:1]])
    shard = WebDataset(client, f"{folder.name}/a.tar", image=".PNG; jpg")
    ours, theirs = (Loader(d, AUGMENT, 4, shuffle=True, mode="L") for d in (shard, same))
    assert by_index(ours) == by_index(theirs)


def test_a_label_takes_no_read(client, folder):
    write_tar(folder / "a.tar", numbered(range(3)))
    dataset = WebDataset(client, f"{folder.name}/a.tar", label="cls")
    (folder / "a.tar").unlink()
    assert [batch["label"].tolist() for batch in Loader(dataset, batch_size=3)] == [[0, 7, 14]]


def test_hard_links_are_data_and_what_is_left_out_is_told(client, folder, tmp_path, monkeypatch):
    monkeypatch.setattr(_shard_index, "_PAGE_SIZE", 3)
    folder.mkdir(exist_ok=True)
    tree, shard = tmp_path / "tree", f"{folder.name}/a.tar"
    tree.mkdir()

    def index():
        subprocess.run(["tar", "--sort=name", "-cf", folder / "a.tar", "-C", tree, "."], check=True)
        return WebDataset(client, shard, image="png", label="cls")

    for extension, data in [("png", png(pixels(0))), ("cls", b"7")]:
        (tree / f"0.{extension}").write_bytes(data)
        os.link(tree / f"0.{extension}", tree / f"1.{extension}")
        (tree / f"2.{extension}").symlink_to(f"0.{extension}")
        (tree / f"\udcff.{extension}").write_bytes(data)
    with pytest.warns(UserWarning, match=f"4 members of '{shard}' are left out") as warned:
        index().save(tmp_path / "index.npz")
    assert [warning.filename for warning in warned] == [__file__]
    [batch] = Loader(WebDataset.load(client, tmp_path / "index.npz"), batch_size=9)
    assert np.array_equal(batch["image"], [pixels(0)] * 2) and batch["label"].tolist() == [7, 7]
    (tree / "1.png").unlink()
    (tree / "1.png").symlink_to("0.png")
    with pytest.raises(restride.NotFoundError, match=r"lacks the field 'image'.* symbolic links"):
        index()


def test_a_hidden_shard_is_refused_at_once(client, folder):
    write_tar(folder / ".cache/a.tar", numbered([1]))
    with pytest.raises(restride.PermissionDeniedError, match=r"a\.tar.* hidden.* rename or move"):
        WebDataset(client, f"{folder.name}/.cache/a.tar", image="png")


def test_patterns(client, folder, monkeypatch):
    monkeypatch.setattr(_shard_index, "_PAGE_SIZE", 3)
    names = ["a/08.tar", "a/09.tar", "a/10.tar", "b/9.tar", "b/10.tar", "b/.0.tar"]
    for number, name in enumerate(names):
        write_tar(folder / name, numbered([number]))
    for pattern, numbers in [
        ("a/{08..10}.tar", [0, 1, 2]),
        ("b/{10..9}.tar", [4, 3]),
        ("{b,a}/10.tar", [4, 2]),
        ("*/*.tar", [0, 1, 2, 4, 3]),
        ("{a,b}/*9*", [1, 3]),
    ]:
        for shards in (f"{folder.name}/{pattern}", [Path(folder.name, pattern)]):
            [batch] = Loader(WebDataset(client, shards=shards, label="cls"), batch_size=9)
            assert (batch["label"] // 7).tolist() == numbers


def test_errors_name_the_file_and_the_cause(client, folder):
    members = numbered(range(3))
    write_tar(folder / "good.tar", members)
    write_tar(folder / "lacks.tar", [each for each in members if each[0] != "001.cls"])
    write_tar(folder / "twice.tar", [*members, members[-1]])
    write_tar(folder / "none.tar", [("README", b"")])
    (folder / "cut.tar").write_bytes((folder / "good.tar").read_bytes()[:5000])
    (folder / "a.tar.gz").write_bytes(gzip.compress((folder / "good.tar").read_bytes()))
    for name, cause in [
        ("x*.tar", "no file matches"),
        ("absent/*.tar", "no file matches"),
        ("lacks.tar", "sample '001' lacks the field 'label'"),
        ("twice.tar", "'002' has the extension 'bin' twice"),
        ("none.tar", "no samples"),
        ("cut.tar", "cut short"),
        ("a.tar.gz", "compressed"),
        ("", "not a tar"),
    ]:
        with pytest.raises(restride.Error, match=cause) as caught:
            WebDataset(client, f"{folder.name}/{name}", **FIELDS)
        assert f"{folder.name}/{name}" in str(caught.value)
    with pytest.raises(restride.NotFoundError, match=r"/0\.tar"):
        WebDataset(client, folder.name + "/{0..999999999999}.tar", **FIELDS)
    good = f"{folder.name}/good.tar"
    with pytest.raises(restride.NotFoundError, match=r"none\.tar' has no samples"):
        WebDataset(client, [good, f"{folder.name}/none.tar"], **FIELDS)
    for shards, fields in [([], FIELDS), (good, {}), (good, {"index": "cls"}), (good, {"a": ";"})]:
        with pytest.raises(restride.InvalidArgumentError):
            WebDataset(client, shards, **fields)


def test_bad_samples_are_found_and_skipped_but_a_changed_shard_is_an_error(client, folder):
    damage = {"001.png": b"?", "002.cls": b"cat", "004.json": b"[" * 99, "005.npy": b"\x93NUMPY"}
    members = [(name, damage.get(name, data)) for name, data in numbered(range(8))]
    write_tar(folder / "a.tar", members)
    path = f"{folder.name}/a.tar"
    dataset = WebDataset(client, path, **FIELDS)
    bad = dataset.check()
    assert list(bad) == [1, 2, 4, 5]
    for name, error in zip(damage, bad.values(), strict=True):
        assert error.path == path and name in str(error)
    loader = Loader(dataset, AUGMENT, 8, on_error="skip")
    with pytest.warns(UserWarning):
        assert [batch["label"].tolist() for batch in loader] == [[0, 21, 42, 49]]

    pictures = WebDataset(client, path, image="png;jpg")
    write_tar(folder / "a.tar", [(name, data[::-1]) for name, data in members])
    os.utime(folder / "a.tar", (1, 1))
    for each in (dataset.subset([6, 7]), pictures):
        with pytest.raises(restride.FailedPreconditionError, match=r"a\.tar.*changed"):
            list(Loader(each, AUGMENT, 8, on_error="skip"))


@pytest.fixture(scope="session")
def frozen_shards(client, data_root):
    for shard in range(2):
        members = [
            (f"{i}.{extension}", data)
            for i in range(3 * shard, 3 * shard + 3)
            for extension, data in [("cls", b"%d" % i), ("TXT", b"word " * 2 * i)]
        ]
        write_tar(data_root / f"frozen/{shard}.tar", members, tarfile.USTAR_FORMAT)
        os.utime(data_root / f"frozen/{shard}.tar", (1 << 30, 1 << 30))
    return WebDataset(client, "frozen/*.tar", label="cls", caption="txt").subset([5, 0, 1, 4, 4])


def test_an_index_is_saved_loaded_and_pickled(storage, client, frozen_shards, tmp_path):
    frozen_shards.save(tmp_path / "index.npz")
    copies = [WebDataset.load(client, tmp_path / "index.npz")]
    if not storage.is_bucket:  # The frozen one has the versions of a folder's files.
        copies.append(WebDataset.load(client, FROZEN_INDEX))
    state = Loader(frozen_shards).state_dict()
    for dataset in [*copies, pickle.loads(pickle.dumps(frozen_shards))]:
        loader = Loader(dataset, batch_size=5)
        loader.load_state_dict(state)
        [batch] = loader
        assert batch["label"].tolist() == [5, 0, 1, 4, 4]
        assert batch["caption"] == ["word " * 2 * i for i in [5, 0, 1, 4, 4]]
        assert dataset.locate(0) == ("frozen/1.tar", "5")


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("version", 2, "version 2"),
        ("shard_sizes", [3, 2], "add up"),
        ("member_extensions", [2] * 12, "member_extensions"),
        ("member_offsets", [512], "member_offsets"),
    ],
)
def test_a_bad_index_is_refused(client, tmp_path, name, value, cause):
    with np.load(FROZEN_INDEX) as saved:
        np.savez(tmp_path / "bad.npz", **{**saved, name: np.array(value)})
    with pytest.raises(restride.InvalidArgumentError, match=rf"bad\.npz.*{cause}"):
        WebDataset.load(client, tmp_path / "bad.npz")


def test_members_are_listed_and_open(client, folder):
    write_tar(folder / "a.tar", numbered([1]), tarfile.USTAR_FORMAT)
    path = f"{folder.name}/a.tar"
    first = client.list_tensors(path)[0]
    assert (first.name, first.kind, first.offset) == ("001.png", "file", 512)
    assert np.array_equal(client.open(path, tensor=first.name).numpy(), pixels(1))
    raw = client.open(path, tensor=first.name, dtype="uint8", shape=first.nbytes)
    assert raw.numpy().tobytes() == png(pixels(1))
