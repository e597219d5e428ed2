"""The data sets, their saved indices, and their check."""

import io
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
from class_folders import AUGMENT, by_index, pixels, png, write_classes, write_files
from interpreters import PROGRAMS, run_on_source

import restride
from restride.data import Computed, ImageFolder, Loader, Samples, _listing, _progress
from tests.support.processes import Server

# In torchvision's order, which sorts whole paths of folders, and then the names in each.
TREE = [
    "Zebra/1.PNG",
    "ant/10.jpg",
    "ant/2.jpeg",
    "ant/z.webp",
    "ant/a/0.bmp",
    "ant/a-b/0.tif",
    "ant/a/b/0.ppm",
    "ant-eater/deep/only.png",
    "émeu/ü.png",
]
LABELS = [0, 1, 1, 1, 1, 1, 1, 2, 3]
# As the first release saved TREE's. Never write it again.
FROZEN_INDEX = Path(__file__).with_name("frozen") / "image_folder_1.npz"


@pytest.fixture(scope="session")
def tree(client, data_root):
    write_files(data_root / "tree", [*TREE, "loose.png", "ant/notes.txt", "ant/x.gif"])
    return ImageFolder(client, "tree")


def assert_is_tree(dataset):
    assert dataset.classes == ["Zebra", "ant", "ant-eater", "émeu"]
    assert dataset.class_to_idx == {"Zebra": 0, "ant": 1, "ant-eater": 2, "émeu": 3}
    assert [sample["image"] for sample in dataset] == [f"tree/{name}" for name in TREE]
    [batch] = Loader(dataset, batch_size=len(dataset))
    assert batch["label"].tolist() == dataset.targets.tolist() == LABELS
    assert np.array_equal(batch["image"], [pixels(i) for i in range(len(TREE))])


def test_an_image_folder(client, tree, monkeypatch):
    assert_is_tree(tree)
    assert_is_tree(pickle.loads(pickle.dumps(tree)))
    monkeypatch.setattr(_listing, "_PAGE_SIZE", 2)
    monkeypatch.setattr(_listing, "_FOLDERS_PER_WAVE", 1)
    again = ImageFolder(client, "tree/")
    assert_is_tree(again)
    assert Loader(again).state_dict() == Loader(tree).state_dict()


@pytest.mark.torch
def test_it_agrees_with_torchvision(client, data_root, storage):
    import torchvision

    rng, root = np.random.default_rng(0), data_root / "random_tree"
    parts, ends = ["a", "a-", "a b", "A", "b", "10", "9", "é"], [".jpg", ".JPEG", ".tiff", ".txt"]
    names = ["/".join(rng.choice(parts, rng.integers(2, 5))) + rng.choice(ends) for _ in range(400)]
    write_files(root, names)
    if not storage.is_bucket:
        (root / "linked").symlink_to("a")
    ours = ImageFolder(client, "random_tree")
    theirs = torchvision.datasets.ImageFolder(root)
    assert (ours.classes, ours.class_to_idx) == (theirs.classes, theirs.class_to_idx)
    assert [(str(data_root / s["image"]), s["label"]) for s in ours] == theirs.samples
    [batch] = Loader(ours, batch_size=len(ours))
    assert np.array_equal(batch["image"], [np.asarray(picture) for picture, _ in theirs])


def test_names_with_a_dot_are_left_out(client, data_root):
    write_files(data_root / "dots", ["a/1.png", "a/._1.png", "a/.cache/2.png", ".git/3.png"])
    assert list(ImageFolder(client, "dots")) == [{"image": "dots/a/1.png", "label": 0}]


@pytest.mark.folder_only("links")
def test_folders_that_are_no_data_set(client, data_root, monkeypatch):
    monkeypatch.setattr(_listing, "_FOLDERS_PER_WAVE", 4)
    write_files(data_root / "unfit", ["flat/1.png", "gap/a/1.png", "gap/b/1.txt", "loop/a/1.png"])
    np.save(data_root / "unfit/array.npy", np.arange(3))
    for name in ("up", "again"):
        (data_root / "unfit/loop/a" / name).symlink_to("..")
    for path, words in [
        ("none", "unfit/none"),
        ("flat", "'unfit/flat' has no folders"),
        ("gap", "'unfit/gap/b' has no pictures; their names must end with one of .jpg"),
        ("array.npy", "'unfit/array.npy' is a file, not a folder"),
        ("loop", "more than 32 folders below 'unfit/loop'"),
    ]:
        with pytest.raises(restride.Error, match=words):
            ImageFolder(client, f"unfit/{path}")


@pytest.mark.folder_only("links")
def test_links_that_leave_the_root_are_not_left_out_in_silence(client, data_root, tmp_path):
    write_files(data_root / "linked", ["a/1.png"])
    write_files(tmp_path, ["2.png"])
    (data_root / "linked/a/2.png").symlink_to(tmp_path / "2.png")
    with pytest.warns(UserWarning, match="1 entries under 'linked' are left out"):
        assert len(ImageFolder(client, "linked")) == 1


def test_subsets(tree):
    subset = tree.subset([8, 0, 8, -2]).subset(i for i in [0, 2, 3])
    [batch] = Loader(subset, AUGMENT, 3)
    assert batch["index"].tolist() == [0, 1, 2]
    assert batch["label"].tolist() == subset.targets.tolist() == [3, 3, 2]
    assert subset.samples == [(tree[i]["image"], tree[i]["label"]) for i in (8, 8, 7)]
    assert tree.subset([]).samples == []
    assert not np.array_equal(*batch["image"][:2])  # a repeat has draws of its own
    assert (len(tree), len(tree.subset([])), subset.classes) == (9, 0, tree.classes)
    with pytest.raises(IndexError, match="index 9 is out of range for 9 samples"):
        tree.subset([0, 9])
    for unfit in ([0.5], [True, False], [[0]]):
        with pytest.raises(TypeError, match="must be a list of integers"):
            tree.subset(unfit)


def test_a_saved_index(client, tree, tmp_path):
    tree.save(tmp_path / "index")
    assert [path.name for path in tmp_path.iterdir()] == ["index"]
    assert_is_tree(ImageFolder.load(client, tmp_path / "index"))
    subset, file = tree.subset([5, 5, 1]), io.BytesIO()
    subset.save(file)
    loaded = ImageFolder.load(client, file)
    assert list(loaded) == list(subset)
    assert Loader(loaded).state_dict() == Loader(subset).state_dict()


def test_an_index_of_the_first_release(client, tree, tmp_path):
    np.savez(tmp_path / "grown.npz", **np.load(FROZEN_INDEX), added_later=[1])
    for file in (FROZEN_INDEX, tmp_path / "grown.npz"):
        loaded = ImageFolder.load(client, file)
        assert_is_tree(loaded)
        assert Loader(loaded).state_dict()["fingerprint"] == 69806541475015


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"version": 2}, "is an index of version 2, and this release reads 1"),
        ({"kind": "Other"}, "is an index of 'Other', not of 'ImageFolder'"),
        ({"names_text": None}, "lacks the array 'names_text'"),
        ({"names_text": [{}]}, "is not a saved index: Object arrays"),
        ({"names_text": [1.0]}, "names_text is float64"),
        ({"names_bounds": [0, 10**6]}, "names_bounds has a value that is not from 0 to"),
        ({"names_bounds": [0, 2, 1]}, "names_bounds does not ascend"),
        ({"folder_sizes": [1] * 7}, "do not add up to its 9 names"),
        ({"folder_labels": [0]}, "folder_labels has 1 values, not 7"),
        ({"subset": [9]}, "subset has a value that is not from 0 to 8"),
    ],
)
def test_an_index_that_does_not_open(client, tmp_path, change, words):
    arrays = {**np.load(FROZEN_INDEX), **change}
    np.savez(tmp_path / "bad.npz", **{name: a for name, a in arrays.items() if a is not None})
    with pytest.raises(restride.InvalidArgumentError, match=rf"bad\.npz'.*{words}"):
        ImageFolder.load(client, tmp_path / "bad.npz")


def test_a_cut_index(client, tmp_path):
    (tmp_path / "cut.npz").write_bytes(FROZEN_INDEX.read_bytes()[:-100])
    with pytest.raises(restride.InvalidArgumentError, match=r"cut\.npz' is not a saved index"):
        ImageFolder.load(client, tmp_path / "cut.npz")


def test_samples_take_pictures_in_every_form(client, tree):
    path, data = f"tree/{TREE[0]}", png(pixels(0))
    forms = [path, Path(path), data, {"bytes": data, "path": "x"}, {"bytes": None, "path": path}]
    forms += [np.frombuffer(data, np.uint8), pixels(0), client.open(path)]
    dataset = pickle.loads(pickle.dumps(Samples(client, [{"image": form} for form in forms])))
    [batch] = Loader(dataset, batch_size=len(forms))
    assert np.array_equal(batch["image"], [pixels(0)] * len(forms))
    same = Samples(client, [{"image": path}] * len(forms))
    assert by_index(Loader(dataset, AUGMENT, 3)) == by_index(Loader(same, AUGMENT, 3))


def test_integers_on_both_sides_of_int64_keep_their_values(client):
    for ids in ([2**63 + 1, 5], [2**63 + 1, -5]):
        [batch] = Loader(Samples(client, [{"id": each} for each in ids]), batch_size=2)
        assert list(map(int, batch["id"])) == ids


@pytest.mark.folder_only("links")
def test_what_a_listing_cannot_use_is_not_left_out_in_silence(client, data_root):
    folder = data_root / "unusable/class"
    write_files(folder, ["good.png", os.fsdecode(b"caf\xe9.png")])
    (folder / "moved.png").symlink_to("nowhere.png")
    with pytest.warns(UserWarning, match="2 entries under 'unusable' are left out"):
        assert len(ImageFolder(client, "unusable")) == 1


def test_computed_samples(client, data_root):
    np.save(data_root / "tokens.npy", np.arange(1000, dtype=np.uint16))
    tokens = client.open("tokens.npy")

    def window(index, rng):
        start = rng.integers(990)
        return {"image": tokens[start : start + 8], "start": start, "row": index}

    [batch] = Loader(Computed(client, 50, window).subset([40, 7, 7]), batch_size=3)
    assert batch["row"].tolist() == [40, 7, 7] and len(set(batch["start"])) == 3
    assert batch["image"].dtype == np.uint16
    assert np.array_equal(batch["image"], batch["start"][:, None] + np.arange(8))


def damaged(file):
    """In its last rows, so that it still opens."""
    return file[:-600] + bytes(100) + file[-500:]


def test_check_finds_every_bad_file(client, data_root, capsys, monkeypatch):
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 60)  # the bucket first uploads the files
    names = write_classes(data_root / "checked", 300, per_class=100)
    dataset = ImageFolder(client, "checked")
    assert dataset.check() == {} and capsys.readouterr().err == ""
    (data_root / "checked" / names[3]).unlink()
    (data_root / "checked" / names[4]).write_bytes(png(pixels(0, (30, 7))))  # only another size
    (data_root / "checked" / names[255]).write_bytes(b"<html>")
    (data_root / "checked" / names[299]).write_bytes(damaged(png(pixels(0, (200, 200, 3)))))
    monkeypatch.setattr(_progress, "_QUIET_SECONDS", 0)
    bad = dataset.check()
    assert {i: e.path for i, e in bad.items()} == {i: f"checked/{names[i]}" for i in (3, 255, 299)}
    assert isinstance(bad[3], restride.NotFoundError)
    assert capsys.readouterr().err.endswith("restride: checked 300 of 300 samples: 3 bad\n")
    ImageFolder(client, "checked")
    assert capsys.readouterr().err.endswith("listing 'checked': 299 files in 4 folders\n")


def test_check_takes_tensors_of_any_size(client, data_root):
    (data_root / "damaged.png").write_bytes(damaged(png(pixels(0, (200, 200, 3)))))
    images = [pixels(0), client.decode(png(pixels(0, (3, 3)))), client.open("damaged.png")]
    assert list(Samples(client, [{"image": image} for image in images]).check()) == [2]


def test_check_takes_samples_that_would_not_stack(client):
    images = [png(pixels(0)), png(pixels(0, (9, 9))), b"\xff\xfe\x80junk", png(pixels(1))]
    assert list(Samples(client, [{"image": x} for x in images]).check(mode="unchanged")) == [2]


def test_check_reads_masks_to_their_end(client):
    image, mask = png(pixels(0, (400, 400, 3))), png(pixels(0, (400, 400)))
    items = [{"image": image, "mask": each} for each in (mask, damaged(mask), mask)]
    assert list(Samples(client, items).check()) == [1]


@pytest.mark.large
def test_a_million_files(tmp_path):
    try:
        for label in range(1000):
            folder = tmp_path / f"million/n{label:08}"
            write_files(folder, ["picture"])
            for i in range(1000):  # links take no room
                os.link(f"{folder}/picture", f"{folder}/{folder.name}_{i:05}.JPEG")
        with Server("--data-root", tmp_path) as server:
            output = run_on_source(PROGRAMS / "million_files.py", server.address)
    finally:
        shutil.rmtree(tmp_path / "million")
    seconds, peak_bytes = map(float, output.split())
    print(f"the first batch came after {seconds:.1f} s, in {peak_bytes / 1e6:.0f} MB")
    assert peak_bytes < 150e6
