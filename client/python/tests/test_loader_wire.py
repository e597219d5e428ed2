"""A recipe's last steps give the same bits in the trainer as on the server."""

import pytest
from class_folders import pixels, png
from hypothesis import given, settings
from hypothesis import strategies as st

import restride
from restride import transforms as T
from restride.data import Loader, Samples
from restride.v1 import tensor_pb2
from restride.v1.recipe_pb2 import Recipe
from tests.support.processes import Server

SIDE = 24
NORMALIZE = T.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
CROP = [T.RandomResizedCrop(SIDE), T.RandomHorizontalFlip()]
USUAL = T.Compose([*CROP, T.ToTensor(), NORMALIZE, T.RandomErasing(0.7, value=(0.1, -2, 3))])
BOX = {"area": {"low": 0.05, "high": 0.4}, "ratio": {"low": 0.5, "high": 2}}


def cast(name):
    return {"cast": {"dtype": tensor_pb2.Dtype.Value(f"DTYPE_{name.upper()}")}}


STEPS = st.sampled_from(
    [
        *map(cast, ["float32", "float64", "float16", "bfloat16", "uint8"]),
        {"rescale": {"scale": 1 / 255}},
        {"rescale": {"scale": -1.7, "offset": 0.3}},
        {"rescale": {"offset": 1e-3}},
        {"rescale": {"scale": 3}, "chance": 0.5},
        {"normalize": {"mean": [0], "stddev": [255]}},
        {"normalize": {"mean": [0.1, 0.2, 0.3], "stddev": [0.7]}},
        {"erase": BOX, "chance": 0.6},
        {"erase": {**BOX, "fill": [1], "count": {"constant": 2}}},
        {"erase": {**BOX, "fill": [2, 0, 7]}, "chance": 0.6},
        {"erase": {**BOX, "noise": "ERASE_NOISE_ELEMENT"}},
        {"flip": {}, "chance": 0.5},
        {"expect_dtype": "DTYPE_FLOAT32"},
        {"group": {"steps": [cast("float32"), {"erase": BOX}]}},
        {"group": {"steps": [{"erase": BOX}, {"flip": {}}], "draws": 1}},
    ]
)


@st.composite
def recipes(draw):
    steps = [
        *draw(st.lists(st.just({"erase": BOX, "chance": 0.5}), max_size=1)),
        cast(draw(st.sampled_from(["float32", "float64"]))),
        *draw(st.lists(STEPS, max_size=5)),
    ]
    if draw(st.booleans()):
        steps.insert(draw(st.integers(0, len(steps))), {"channels_first": {}})
    return Recipe(steps=steps)


def samples(client):
    items = [{"image": png(pixels(i))} for i in range(8)]
    items[2]["image"] = b"bad"  # so that the boxes of later samples must move up
    return Samples(client, items)


def bits(client, recipe, **options):
    """Of each view, or the error."""
    try:
        [batch] = Loader(samples(client), recipe, 8, on_error="skip", **options)
    except restride.InvalidArgumentError as error:
        return str(error)
    views = batch["image"] if isinstance(recipe, list) else [batch["image"]]
    if "device" in options:
        import torch

        assert all(view.device.type == options["device"] for view in views)
        return [
            (str(v.dtype)[len("torch.") :], v.shape, v.cpu().view(torch.uint8).numpy().tobytes())
            for v in views
        ]
    return [(str(view.dtype), view.shape, view.tobytes()) for view in views]


@pytest.mark.filterwarnings("ignore:skipping bad samples")
@pytest.mark.parametrize(
    "device",
    [None, *(pytest.param(name, marks=pytest.mark.torch) for name in ("cpu", "cuda"))],
)
def test_both_ways_give_the_same_bits(client, device):
    options = {"device": device} if device else {}
    if device == "cuda" and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("there is no GPU")
    outcomes = []

    @settings(max_examples=120)
    @given(recipes())
    def compare(recipe):
        expected = bits(client, recipe)
        assert bits(client, recipe, finish_locally=True, **options) == expected
        outcomes.append(isinstance(expected, list))

    compare()
    assert sum(outcomes) > 60
    views = [USUAL, T.Compose([*CROP, T.ToImage(), T.ToDtype("float32", scale=True)]), CROP[0]]
    assert bits(client, views, finish_locally=True, **options) == bits(client, views)


@pytest.mark.parametrize(
    ("options", "bytes_per_value"),
    [
        ({}, 4),
        ({"finish_locally": True}, 1),
        pytest.param({"device": "cpu"}, 4, marks=pytest.mark.torch),
        # An accelerator that every machine has.
        pytest.param({"device": "meta"}, 1, marks=pytest.mark.torch),
    ],
)
def test_bytes_travel(options, bytes_per_value):
    with Server() as server, restride.Client(server.address) as client:
        [batch] = Loader(samples(client).subset([0] * 8), USUAL, 8, **options)
        assert str(batch["image"].dtype).endswith("float32")
        assert server.calls(1)[0]["sent"] // (8 * 3 * SIDE**2) == bytes_per_value


def test_steps_stay_if_they_make_the_values_smaller():
    recipe = Recipe(steps=[cast("float32"), {"flip": {}}, cast("float16")])
    with Server() as server, restride.Client(server.address) as client:
        [batch] = Loader(samples(client).subset([0] * 8), recipe, 8, finish_locally=True)
        assert server.calls(1)[0]["sent"] // batch["image"].size == 2


def test_values_that_do_not_fit_the_channels(client):
    loader = Loader(samples(client), USUAL, finish_locally=True, mode="L")
    with pytest.raises(restride.InvalidArgumentError, match="normalize has 3 values"):
        next(iter(loader))
