"""Each transform against Pillow, and as a Python object. None of this needs PyTorch."""

import copy
import json
import math
import pickle
import re

import numpy as np
import pytest
from interpreters import run_on_source
from PIL import Image, ImageEnhance, ImageOps
from recipe_pictures import assert_near, picture, png

from restride import transforms as T
from restride.v1 import recipe_pb2

PICTURE = picture()
PIXELS = np.asarray(PICTURE)
PLANES = PIXELS.transpose(2, 0, 1)
WIDTH, HEIGHT = PICTURE.size
FILL = (10, 120, 250)
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
ALWAYS_INVERT, ALWAYS_MIRROR = T.RandomInvert(1), T.RandomHorizontalFlip(1)


def per_channel(values):
    return np.float32(values)[:, None, None]


def padded(mode):
    return np.pad(PIXELS, ((2, 4), (1, 3), (0, 0)), mode)


def warped(*matrix):
    return PICTURE.transform(PICTURE.size, Image.AFFINE, matrix)


def hue_shifted(steps):
    hue, *others = PICTURE.convert("HSV").split()
    return Image.merge("HSV", [hue.point(lambda h: (h + steps) % 256), *others]).convert("RGB")


def blurred(height, width, sigma):
    values = np.pad(PIXELS, ((height // 2,) * 2, (width // 2,) * 2, (0, 0)), "reflect").astype(
        float
    )
    for axis, taps in enumerate((height, width)):
        kernel = np.exp(-0.5 * ((np.arange(taps) - taps // 2) / sigma) ** 2)
        values = np.apply_along_axis(np.convolve, axis, values, kernel / kernel.sum(), "valid")
    return values.round().astype(np.uint8)


EXACT = [
    (T.Identity(), PICTURE),
    (T.Resize(20), PICTURE.resize((27, 20), Image.BILINEAR)),
    (T.Resize((70, 30), T.InterpolationMode.BICUBIC), PICTURE.resize((30, 70), Image.BICUBIC)),
    (T.Resize([20], Image.LANCZOS, max_size=25), PICTURE.resize((25, 18), Image.LANCZOS)),
    (T.Resize(None, max_size=31), PICTURE.resize((31, 22), Image.BILINEAR)),
    (T.Resize((15, 124), "nearest"), PICTURE.resize((124, 15), Image.NEAREST)),
    (T.RandomResize(20, 21), PICTURE.resize((27, 20), Image.BILINEAR)),
    (T.RandomShortestSize(20), PICTURE.resize((27, 20), Image.BILINEAR)),
    (T.RandomShortestSize([40, 50], 31, "bicubic"), PICTURE.resize((31, 22), Image.BICUBIC)),
    (T.CenterCrop((22, 31)), PIXELS[12:34, 16:47]),
    (T.CenterCrop((48, 10)), PICTURE.crop((26, -1, 36, 47))),
    (T.Pad(3, FILL), ImageOps.expand(PICTURE, 3, FILL)),
    (T.Pad((1, 2), 7.9), ImageOps.expand(PICTURE, (1, 2), (7, 7, 7))),
    (T.Pad(-2), PIXELS[2:-2, 2:-2]),
    *[(T.Pad((1, 2, 3, 4), padding_mode=m), padded(m)) for m in ("edge", "reflect", "symmetric")],
    (T.RandomCrop((HEIGHT + 6, WIDTH + 4), (1, 2, 3, 4), padding_mode="edge"), padded("edge")),
    (
        T.RandomResizedCrop(20, (2, 2), (1, 1)),
        PICTURE.crop((8, 0, 53, 45)).resize((20, 20), Image.BILINEAR),
    ),
    (ALWAYS_MIRROR, ImageOps.mirror(PICTURE)),
    (T.RandomHorizontalFlip(0), PICTURE),
    (T.RandomVerticalFlip(1), ImageOps.flip(PICTURE)),
    (T.ColorJitter(), PICTURE),
    (T.ColorJitter(brightness=(1.3, 1.3)), ImageEnhance.Brightness(PICTURE).enhance(1.3)),
    (T.ColorJitter(contrast=(0.6, 0.6)), ImageEnhance.Contrast(PICTURE).enhance(0.6)),
    (T.ColorJitter(saturation=(1.7, 1.7)), ImageEnhance.Color(PICTURE).enhance(1.7)),
    (T.Grayscale(), PICTURE.convert("L")),
    (T.Grayscale(3), PICTURE.convert("L").convert("RGB")),
    (T.RandomGrayscale(1), PICTURE.convert("L").convert("RGB")),
    (ALWAYS_INVERT, ImageOps.invert(PICTURE)),
    (T.RandomPosterize(3, 1), ImageOps.posterize(PICTURE, 3)),
    (T.RandomSolarize(100, 1), ImageOps.solarize(PICTURE, 100)),
    (T.RandomSolarize(100.5, 1), ImageOps.solarize(PICTURE, 100.5)),
    (T.RandomAutocontrast(1), ImageOps.autocontrast(PICTURE)),
    (T.RandomEqualize(1), ImageOps.equalize(PICTURE)),
    (T.RandAugment(0), PICTURE),
    (T.RandomApply([ALWAYS_INVERT, ALWAYS_MIRROR], 1), 255 - PIXELS[:, ::-1]),
    (T.RandomApply([ALWAYS_INVERT], 0), PICTURE),
    (T.RandomApply([T.RandomInvert(0)], 1 - 1e-9), PICTURE),
    (T.RandomChoice([ALWAYS_INVERT, ALWAYS_MIRROR], [0, 2]), PIXELS[:, ::-1]),
    (T.RandomOrder([ALWAYS_INVERT, ALWAYS_MIRROR]), 255 - PIXELS[:, ::-1]),
    (T.PILToTensor(), PLANES),
    (T.Compose([T.ToImage(), T.ToImage(), ALWAYS_MIRROR]), PLANES[:, :, ::-1]),
    (T.ToTensor(), PLANES / np.float32(255)),
    (T.ToDtype("int64"), PIXELS.astype(np.int64)),
    (T.Compose([T.ToImage(), T.ToDtype(np.uint8, scale=True)]), PLANES),
    (T.Compose([T.ToImage(), T.ToDtype(np.float32, scale=True)]), PLANES * np.float32(1 / 255)),
    (T.Compose([T.ToTensor(), T.ToDtype("float32", scale=True)]), PLANES / np.float32(255)),
    (T.Compose([T.ToTensor(), T.ToDtype("uint8", scale=True)]), PLANES),
    (
        T.Compose([T.ToTensor(), T.Normalize(MEAN, STD)]),
        (PLANES / np.float32(255) - per_channel(MEAN)) / per_channel(STD),
    ),
]
SLOPE = math.tan(math.radians(20))
NEAR = [
    (T.RandomRotation((20, 20), fill=FILL), PICTURE.rotate(20, fillcolor=FILL)),
    (T.RandomRotation((-50, -50), "bilinear", True), PICTURE.rotate(-50, Image.BILINEAR, True)),
    (
        T.RandomRotation((9, 9), "bicubic", center=(5, 30)),
        PICTURE.rotate(9, Image.BICUBIC, center=(5, 30)),
    ),
    (T.RandomAffine((20, 20)), PICTURE.rotate(-20)),
    (T.RandomAffine(0, scale=(2, 2), center=(0, 0)), warped(0.5, 0, 0, 0, 0.5, 0)),
    (T.RandomAffine(0, shear=(20, 20), center=(0, 0)), warped(1, SLOPE, 0, 0, 1, 0)),
    (T.RandomAffine(0, shear=(0, 0, 20, 20), center=(0, 0)), warped(1, 0, 0, SLOPE, 1, 0)),
    (T.ColorJitter(hue=(0.2, 0.2)), hue_shifted(51)),
    (T.RandomAdjustSharpness(2, 1), ImageEnhance.Sharpness(PICTURE).enhance(2)),
    (T.GaussianBlur((3, 7), 1.5), blurred(7, 3, 1.5)),
]
RANDOM = [
    T.RandAugment(fill=FILL),
    T.TrivialAugmentWide(interpolation="bilinear"),
    *[T.AutoAugment(policy) for policy in T.AutoAugmentPolicy],
    T.ColorJitter(0.4, 0.4, 0.2, 0.1),
    T.RandomAffine(10, (0.1, 0.2), (0.8, 1.2), 5),
    T.RandomCrop(50, pad_if_needed=True),
    T.Compose([T.ToTensor(), T.RandomErasing(1, value="random")]),
]
ALL = [transform for transform, _ in EXACT + NEAR] + RANDOM


def name(value):
    return re.sub(r"\s+", "", repr(value)) if isinstance(value, T.Transform) else ""


@pytest.mark.parametrize(("transform", "expected"), EXACT, ids=name)
def test_gives_pillows_pixels(client, transform, expected):
    assert_near(client.map(transform, [png(PICTURE)]).values[0], expected)


@pytest.mark.parametrize(("transform", "expected"), NEAR, ids=name)
def test_comes_within_a_level_of_pillow(client, transform, expected):
    assert_near(client.map(transform, [png(PICTURE)]).values[0], expected, 1, strays=0.001)


@pytest.mark.parametrize("transform", RANDOM, ids=name)
def test_seeds_decide_the_draws(client, transform):
    values = client.map(transform, [png(PICTURE)] * 80, seeds=[*range(40)] * 2).values
    assert (values[:40] == values[40:]).all()
    assert len(np.unique(values, axis=0)) > 10


def test_erasing_covers_a_box_of_its_area_and_ratio(client):
    erasing = T.RandomErasing(1, (0.1, 0.1), (4, 4), FILL)
    [values] = client.map(erasing, [png(PICTURE)], seeds=[0]).values
    rows, columns = np.nonzero((values != PIXELS).any(axis=2))
    box = values[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
    assert box.shape == (33, 8, 3)
    assert (box == FILL).all()


def test_antialias_counts_only_on_a_tensor(client):
    halve = T.Resize((HEIGHT, WIDTH // 2), antialias=False)
    with pytest.warns(UserWarning, match="antialias=False counts only after ToImage"):
        [before] = client.map(halve, [png(PICTURE)]).values
    assert_near(before, PICTURE.resize((WIDTH // 2, HEIGHT), Image.BILINEAR))
    [after] = client.map(T.Compose([T.ToImage(), halve]), [png(PICTURE)]).values
    assert_near(after, (PLANES.reshape(3, HEIGHT, -1, 2).mean(axis=3) + 0.5).astype(np.uint8), 1)


@pytest.mark.parametrize(
    "transform", [T.ToTensor(), T.ToDtype("float32", True), T.Pad(1, 0.5)], ids=name
)
def test_steps_that_are_meant_for_bytes_refuse_floats(client, transform):
    floats = client.tensor(PIXELS / np.float32(255))
    with pytest.raises(ValueError, match=r"uint8.*float32"):
        client.map(transform, [floats])
    [values] = client.map(T.Compose([T.ToDtype("float32"), transform]), [floats]).values
    assert values.max() == (PIXELS / np.float32(255)).max()


def test_every_transform_is_tested():
    others = {"Transform", "InterpolationMode", "AutoAugmentPolicy", "RandomErasing"}
    tested = set(re.findall(r"\w+", repr(ALL)))
    assert {name for name in T.__all__ if name[0].isupper()} - others <= tested


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("transform", ALL, ids=name)
def test_copies_are_equal(transform):
    copies = [
        pickle.loads(pickle.dumps(transform)),
        copy.deepcopy(transform),
        T.from_json(transform.to_json()),
        pickle.loads(pickle.dumps(T.from_json(transform.to_json()))),
        T.convert(transform._recipe()),
        T.Compose([transform, T.Identity()]),
    ]
    assert copies == [transform] * len(copies)
    assert len({transform, *copies}) == 1
    assert transform != T.Compose([transform, ALWAYS_MIRROR])
    assert T.convert(transform) is transform


def test_repr_is_the_call_without_its_defaults():
    text = """Compose([
    RandomResizedCrop(224, interpolation='bicubic'),
    RandomApply([
        ColorJitter(hue=0.1),
    ], p=0.8),
    ToDtype('float32', scale=True),
])"""
    assert repr(eval(text, vars(T).copy())) == text
    assert repr(T.from_json(T.ToTensor().to_json())).endswith("channels_first, cast, normalize>")


def test_changes_after_construction_count():
    recipe = T.Compose([T.RandomInvert()])
    recipe.transforms[0].p = 0.25
    recipe.transforms.append(T.ToTensor())
    assert recipe == T.Compose([T.RandomInvert(0.25), T.ToTensor()])


def test_steps_from_json_tell_later_ones_what_they_leave():
    loaded = T.from_json(T.ToTensor().to_json())
    assert T.Compose([loaded, T.ToImage(), T.ToDtype("float32", scale=True)]) == T.ToTensor()


def test_numpys_numbers_are_numbers():
    plain = T.Compose([T.Resize((3, 4)), T.RandomInvert(0.5), T.Normalize([1], [2])])
    size, p = np.array([3, 4]), np.float32(0.5)
    assert T.Compose([T.Resize(size), T.RandomInvert(p), T.Normalize(np.ones(1), [2])]) == plain


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        ("Resize((1, 2, 3))", ValueError, "Resize: size must have 1 or 2 items"),
        ("Resize(None)", ValueError, "only with a max_size"),
        ("Resize('224')", TypeError, "size must be a sequence, not '224'"),
        ("Resize(22.5)", ValueError, "size must be a whole number"),
        ("Resize(0)", ValueError, "size must be from 1"),
        ("Resize((2, 3), max_size=9)", ValueError, "max_size needs"),
        ("Resize(9, max_size=9)", ValueError, "max_size must be from 10"),
        ("Resize(9, InterpolationMode.HAMMING)", ValueError, "interpolation 'hamming'"),
        (
            "Compose([ToImage(), Resize(9, 'nearest')]).to_json()",
            ValueError,
            "Resize: .*NEAREST_EXACT",
        ),
        (
            "Compose([ToImage(), Resize(9, 'lanczos', None, False)]).to_json()",
            ValueError,
            "antialias=True",
        ),
        ("RandomResize(9, 9)", ValueError, "max_size must be from 10"),
        ("RandomShortestSize([])", ValueError, "min_size must not be empty"),
        ("RandomShortestSize([9, 0])", ValueError, "min_size must be from 1"),
        ("CenterCrop(10**30)", ValueError, "CenterCrop: size"),
        ("Pad((1, 2, 3))", ValueError, "padding must have 1 or 2 or 4"),
        ("Pad(1, padding_mode='wrap')", ValueError, "padding_mode 'wrap'"),
        ("Pad(1, fill='red')", TypeError, "fill"),
        ("Pad(1, fill={'image': 3})", TypeError, "'image'"),
        ("RandomResizedCrop(9, scale=0.5)", TypeError, "scale must be a sequence"),
        ("RandomResizedCrop(9, scale=(1, 0.5))", ValueError, r"scale must be \(lowest, highest\)"),
        ("RandomResizedCrop(9, ratio=(0, 1))", ValueError, "ratio must be above 0"),
        ("RandomHorizontalFlip(1.5)", ValueError, "p must be from 0 to 1, not 1.5"),
        ("RandomHorizontalFlip(float('nan'))", ValueError, "p must be finite"),
        ("RandomRotation(-5)", ValueError, "degrees must be 0 or more"),
        ("RandomRotation(5, 'lanczos')", ValueError, "interpolation 'lanczos'"),
        ("RandomRotation(5, center=(1,))", ValueError, "center must have 2"),
        ("RandomAffine(0, translate=(0, 2))", ValueError, "translate must be from 0 to 1"),
        ("RandomAffine(0, scale=(0, 1))", ValueError, "scale must be above 0"),
        ("RandomAffine(0, shear=(1, 2, 3))", ValueError, "shear must have 2 or 4"),
        ("ColorJitter(-0.1)", ValueError, "brightness must be 0 or more"),
        ("ColorJitter(hue=0.6)", ValueError, "hue must be from 0 to 0.5"),
        ("Grayscale(2)", ValueError, "num_output_channels"),
        ("GaussianBlur(4)", ValueError, "kernel_size must be odd"),
        ("GaussianBlur(3, 0)", ValueError, "sigma must be above 0"),
        ("RandomPosterize(9)", ValueError, "bits must be from 0 to 8"),
        ("RandomErasing(value='noise')", ValueError, "'noise'"),
        ("RandomErasing(scale=(0, 2))", ValueError, "scale must be from 0 to 1"),
        ("RandAugment(-1)", ValueError, "num_ops"),
        ("RandAugment(magnitude=31)", ValueError, "magnitude must be from 0 to 30"),
        ("TrivialAugmentWide(1)", ValueError, "num_magnitude_bins"),
        ("AutoAugment('mnist')", ValueError, "'mnist'"),
        ("Compose([])", ValueError, "Compose must not be empty"),
        ("Compose(ToTensor())", TypeError, "Compose must be a sequence"),
        ("Compose([ToTensor])", TypeError, "ToTensor is a class"),
        ("Compose([lambda x: x])", TypeError, "the function <lambda>"),
        ("RandomChoice([Identity()], [1, 2])", ValueError, "p must have 1"),
        ("RandomChoice([Identity()], [0])", ValueError, "weight above 0"),
        ("RandomApply([ToTensor()]).to_json()", ValueError, "between float32 and uint8"),
        ("ToDtype(None)", ValueError, "dtype"),
        ("ToDtype('text')", TypeError, "text"),
        ("ToDtype('int16', scale=True).to_json()", ValueError, "from uint8 to dtype int16"),
        ("Normalize(['a'], [1])", TypeError, "mean must be a number"),
        ("ToTensor()(None)", TypeError, "client.map"),
        ("type('Mine', (Resize,), {'forward': None})", TypeError, "Mine.forward"),
        ("convert([ToTensor()])", TypeError, "put it in a Compose"),
        ("convert('{}')", TypeError, "from_json"),
        ("convert({'steps': []})", TypeError, "from_json"),
    ],
)
def test_bad_arguments_are_named(call, kind, words):
    with pytest.raises(kind, match=words):
        eval(call, vars(T).copy())


RECIPE = T.Compose([T.RandomResizedCrop(224), T.RandomApply([T.Grayscale(3)], 0.2), T.ToTensor()])


@pytest.mark.parametrize("encoding", [None, "utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_json_as_editors_save_it(encoding):
    text = json.dumps(json.loads(RECIPE.to_json()), indent="\t").replace("\n", "\r\n") + "\r\n"
    assert T.from_json(text.encode(encoding) if encoding else "\ufeff" + text) == RECIPE


def test_json_with_the_other_spellings_of_proto3():
    text = '{"steps": [{"centerCrop": {"size": {"height": 3, "width": "4"}}, "chance": null}]}'
    assert T.from_json(text) == T.CenterCrop((3, 4))
    assert json.loads(T.Identity().to_json()) == {"steps": []}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('{"steps": [{"mixup": {}}]}', "mixup"),
        ('{"steps": [{"flip": {"diagonal": true}}]}', "diagonal"),
        ('{"steps": [{"resize": {"method": "RESIZE_METHOD_BOX"}}]}', "RESIZE_METHOD_BOX"),
        ('{"steps": [{"flip": {}, "invert": {}}]}', "kind"),
        ('{"steps": [], "steps": []}', "'steps' twice"),
        ('{"steps": [{"chance": "often"}]}', "chance"),
        ('{"steps": [{"flip": {}},]}', "line 1"),
        ('{"steps": [3]}', "not a recipe"),
        ('{"steps": [{"center_crop": {"round_down": true, "roundDown": false}}]}', "twice"),
        ("[]", "must be an object"),
        ("", "line 1"),
        (b"\xff\xd8\xff\xe0", "decode"),
        pytest.param("[" * 100_000, "recursion", id="deep"),
    ],
)
def test_bad_json_is_named(text, words):
    with pytest.raises(ValueError, match=words):
        T.from_json(text)


def test_a_message_is_copied():
    message = recipe_pb2.Recipe(steps=[recipe_pb2.Step(flip={})])
    recipe = T.convert(message)
    message.Clear()
    assert recipe == ALWAYS_MIRROR


def test_imports_neither_pytorch_nor_pillow():
    program = "import sys; from restride import transforms as T; T.AutoAugment().to_json(); "
    program += "print({'torch', 'torchvision', 'PIL', 'timm', 'transformers'} & set(sys.modules))"
    assert run_on_source("-c", program) == "set()\n"
