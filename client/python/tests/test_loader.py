"""What is in a batch, and what becomes of bad samples and bad arguments."""

import ml_dtypes
import numpy as np
import pytest
from class_folders import AUGMENT, by_index, indices_of, pixels, png, write_classes
from PIL import Image

import restride
from restride import transforms as T
from restride.data import Computed, ImageFolder, Loader, Samples
from restride.data._order import Order


@pytest.fixture(scope="session")
def paths(data_root):
    return [f"loaded/{name}" for name in write_classes(data_root / "loaded", 12, per_class=4)]


def with_holes(client, paths, count, holes):
    """Samples, of which those in `holes` have no file."""
    images = [f"gone{i}.png" if i in holes else paths[i % len(paths)] for i in range(count)]
    return Samples(client, [{"image": x, "label": i, "name": x} for i, x in enumerate(images)])


def test_a_batch_is_the_map_of_its_samples(client, paths):
    loader = Loader(ImageFolder(client, "loaded"), AUGMENT, 5, shuffle=True, seed=3)
    batches = list(loader)  # all are kept, so none may have been written again
    assert [len(batch["index"]) for batch in batches] == [5, 5, 2]
    for batch in batches:
        index = batch["index"]
        assert list(batch) == ["image", "label", "index"]
        assert batch["label"].dtype == index.dtype == np.int64
        assert np.array_equal(batch["label"], index // 4)
        mapped = client.map(AUGMENT, [paths[i] for i in index], Order(12, True, 3, 0).seeds(index))
        assert np.array_equal(batch["image"], mapped.values)
    assert loader.waited_seconds > 0 and loader.server_seconds["computing"] > 0


def test_batches_as_tuples(client, paths):
    dataset = ImageFolder(client, "loaded")
    tuples = Loader(dataset, AUGMENT, 5, as_tuple=["label", "image"])
    for (labels, images), batch in zip(tuples, Loader(dataset, AUGMENT, 5), strict=True):
        assert np.array_equal(labels, batch["label"]) and np.array_equal(images, batch["image"])
    with pytest.raises(ValueError, match="names 'target', and the batch has 'image', 'label', 'i"):
        list(Loader(dataset, AUGMENT, 5, as_tuple=("image", "target")))


def test_how_fields_are_stacked(client):
    def sample(i, _):
        return {
            "label": np.uint8(i),
            "weight": i / 2,
            "flag": i == 1,
            "half": np.full(2, i, ml_dtypes.bfloat16),
            "swapped": np.array([i], ">i2"),
            "lazy": client.tensor(np.arange(4, dtype=np.int8))[i : i + 2],
            "text": np.str_(i),
            "boxes": [i] * i,
            "maybe": i or None,
        }

    [batch] = Loader(Computed(client, 2, sample), batch_size=2)
    arrays = {k: (v.dtype, v.tolist()) for k, v in batch.items() if isinstance(v, np.ndarray)}
    assert arrays == {
        "label": (np.int64, [0, 1]),
        "weight": (np.float64, [0, 0.5]),
        "flag": (bool, [False, True]),
        "half": (ml_dtypes.bfloat16, [[0, 0], [1, 1]]),
        "swapped": (np.int16, [[0], [1]]),
        "lazy": (np.int8, [[0, 1], [1, 2]]),
        "index": (np.int64, [0, 1]),
    }
    assert (batch["text"], batch["boxes"], batch["maybe"]) == (["0", "1"], [[], [1]], [None, 1])


def test_masks_follow_every_view(client):
    items = [{"image": png(pixels(i)), "mask": png(pixels(i)[..., 0])} for i in range(6)]
    items[2]["mask"] = png(pixels(0, (5, 5)))
    views = [
        T.Compose([T.RandomCrop(side, padding=2), T.RandomHorizontalFlip()]) for side in (9, 4)
    ]
    loader = Loader(Samples(client, items), views, 6, on_error="skip", mask_fill=0)
    with pytest.warns(UserWarning, match="sample 2"):
        [batch] = loader
    assert [image.shape for image in batch["image"]] == [(5, 9, 9, 3), (5, 4, 4, 3)]
    for image, mask in zip(batch["image"], batch["mask"], strict=True):
        assert np.array_equal(image[..., 0], mask)


def test_options_are_those_of_open(client, paths):
    batch = next(iter(Loader(ImageFolder(client, "loaded"), mode="L")))
    assert np.array_equal(batch["image"][0, ..., 0], Image.fromarray(pixels(0)).convert("L"))


def test_raise_names_the_files_when_their_turn_comes(client, paths):
    loader = Loader(with_holes(client, paths, 12, {9, 10}), AUGMENT, 4)
    batches = iter(loader)
    assert indices_of([next(batches), next(batches)]) == [[0, 1, 2, 3], [4, 5, 6, 7]]
    with pytest.raises(restride.NotFoundError, match=r"(?s)gone9\.png.*gone10\.png") as caught:
        next(batches)
    assert {i: e.path for i, e in caught.value.errors.items()} == {9: "gone9.png", 10: "gone10.png"}
    assert loader.state_dict()["position"] == 8


@pytest.mark.parametrize("recipe", [AUGMENT, None])
def test_skip_leaves_bad_samples_out(client, paths, recipe):
    holes = {0, 2, 4, 5, 6, 7, 11}
    loader = Loader(with_holes(client, paths, 12, holes), recipe, 4, on_error="skip")
    with pytest.warns(UserWarning, match=r"(?s)skipping bad samples.*gone") as warned:
        batches = list(loader)
    assert len(warned) == 3 and warned[0].filename == __file__
    assert indices_of(batches) == [batch["label"].tolist() for batch in batches]
    assert indices_of(batches) == [[1, 3], [8, 9, 10]]
    assert batches[0]["name"] == [paths[1], paths[3]]
    assert {i: e.path for i, e in loader.skipped.items()} == {i: f"gone{i}.png" for i in holes}
    whole = Loader(with_holes(client, paths, 12, ()), recipe, 4)
    assert by_index(batches).items() < by_index(whole).items()


@pytest.mark.filterwarnings("ignore:skipping bad samples")
def test_what_skip_does_not_skip(client, paths, tmp_path):
    def loader(holes, batch_size, **ranks):
        dataset = with_holes(client, paths, 230, holes)
        return Loader(dataset, AUGMENT, batch_size, on_error="skip", **ranks)

    with pytest.raises(restride.NotFoundError, match="a batch has no good sample"):
        list(loader({2, 3}, 2, rank=1, world_size=2))
    for batch_size in (32, 230):
        assert len(by_index(loader(set(range(5, 204)) - {104}, batch_size))) == 32
        with pytest.raises(restride.NotFoundError, match="in a row are bad to skip: 100 of 100"):
            list(loader(range(5, 105), batch_size))
    unreachable = restride.Client(f"unix:{tmp_path}/none", connect_timeout=0.1)
    with unreachable, pytest.raises(restride.UnavailableError):
        list(Loader(with_holes(unreachable, paths, 2, ()), on_error="skip"))


@pytest.mark.parametrize("recipe", [None, AUGMENT])
@pytest.mark.parametrize("batch_size", [1, 4])
def test_a_sample_without_its_picture_is_bad(client, recipe, batch_size):
    good = {"image": png(pixels(0)), "mask": png(pixels(0, (12, 16)))}
    holes = {1: {"image": None}, 2: {"image": b"junk"}, 3: {"mask": None}}
    holes |= {5: {"image": {"bytes": None, "path": None}}}
    dataset = Samples(client, [good | holes.get(i, {}) for i in range(7)])
    loader = Loader(dataset, recipe, batch_size, on_error="skip")
    with pytest.warns(UserWarning):
        kept = by_index(loader)
    whole = by_index(Loader(Samples(client, [good] * 7), recipe, batch_size))
    assert kept == {i: whole[i] for i in (0, 4, 6)}
    assert sorted(loader.skipped) == list(dataset.check()) == list(holes)
    assert "the mask of sample 3 is None" in str(loader.skipped[3])
    with pytest.raises(restride.InvalidArgumentError, match="the image of sample 1 is None"):
        list(Loader(dataset, recipe, batch_size))


def test_pictures_that_do_not_stack_are_not_skipped(client):
    items = [{"image": png(pixels(0, (side, side, 3)))} for side in (4, 4, 5)]
    with pytest.raises(restride.InvalidArgumentError, match="stack"):
        list(Loader(Samples(client, items), batch_size=3, on_error="skip"))


def test_bad_files_behind_lazy_tensors(client, data_root):
    for i in range(9):
        np.save(data_root / f"row{i}.npy", np.full(2, i))
    rows = client.open_files([f"row{i}.npy" for i in range(9)])
    (data_root / "row6.npy").unlink()
    dataset = Computed(client, 9, lambda i, _: {"x": client.open("no.npy") if i == 1 else rows[i]})
    with pytest.raises(restride.NotFoundError, match=r"(?s)sample 1: .*no\.npy.*sample 6: .*row6"):
        list(Loader(dataset, batch_size=9))
    with pytest.warns(UserWarning, match="2 of 9 samples"):
        [batch] = Loader(dataset, batch_size=9, on_error="skip")
    assert batch["x"][:, 0].tolist() == batch["index"].tolist() == [0, 2, 3, 4, 5, 7, 8]
    assert list(dataset.check()) == [1, 6]


@pytest.mark.parametrize(
    ("items", "recipe", "words"),
    [
        ([{"image": "a", "y": 1}, {"image": "b"}], None, r"sample 1 \('b'\) lacks the field 'y'"),
        ([{"x": 1}, {"x": 1, "y": 1}], None, "sample 0 lacks the field 'y', which sample 1 has"),
        ([{"img": "a"}], AUGMENT, "a recipe needs the field 'image', and the samples have 'img'"),
        ([("a", 1)], None, "sample 0 is a tuple; it must be a dict"),
        ([{"index": 1}], None, "has a field 'index'"),
        ([{"x": np.ones(2)}, {"x": np.ones(3)}], None, r"'x' has the shape \(3,\) in sample 1"),
        ([{"image": 7}], AUGMENT, "the image of sample 0 is a int"),
        ([{"image": Image.new("L", (1, 1))}], AUGMENT, r"Image\(decode=False\)"),
        ([{"image": Image.new("L", (1, 1))}], None, r"Image\(decode=False\)"),
    ],
)
def test_samples_that_are_unfit(client, items, recipe, words):
    with pytest.raises((TypeError, ValueError), match=words):
        list(Loader(Samples(client, items), recipe, 2, on_error="skip"))


@pytest.mark.parametrize(("error", "seen"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_an_error_of_the_users_function_comes_through(client, error, seen):
    def fail(index, rng):
        raise error

    with pytest.raises(seen):
        list(Loader(Computed(client, 5, fail), on_error="skip"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"batch_size": 0}, "batch_size is 0; it must be from 1"),
        ({"batch_size": 2.0}, "batch_size is 2.0; it must be an integer"),
        ({"seed": -1}, "seed is -1"),
        ({"prefetch": 0}, "prefetch is 0"),
        ({"on_error": "zero"}, "on_error is 'zero'; it must be 'raise' or 'skip'"),
        ({"rank": 2, "world_size": 2}, "rank is 2; it must be less than world_size"),
        ({"world_size": 2}, "give both rank and world_size"),
        ({"num_workers": 8}, "'num_workers' is not an option; the server does the work"),
        ({"pin_memory": True}, "'pin_memory' is not an option; use device="),
        ({"transform": AUGMENT}, "'transform' is not an option; give it as the second"),
        ({"colour": "red"}, "'colour' is not an option; those of open are"),
        ({"recipe": 32}, r"as in Loader\(dataset, transform, 32\)"),
        ({"as_tuple": "image"}, "as_tuple is 'image'; give names"),
        ({"as_tuple": True}, "as_tuple is True; give names"),
        ({"mode": "CMYK"}, "CMYK"),
        ({"recipe": []}, "list of recipes is empty"),
        ({"dataset": [{}]}, "dataset is a builtins.list"),
    ],
)
def test_bad_arguments(client, arguments, words):
    with pytest.raises((TypeError, ValueError), match=words):
        len(Loader(**{"dataset": Samples(client, [{}] * 4), **arguments}))
