"""Converted transforms give the pixels of the libraries that they came from.

Each case is the Python that a user would write, with the names of `library_names`.
"""

import enum
import inspect
import io
import json
import pickle

import numpy as np
import pytest
from PIL import Image
from recipe_pictures import (
    PHOTOS,
    as_array,
    assert_near,
    library_names,
    picture,
    png,
    seed_libraries,
    transparent_files,
)

from restride import transforms as T

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore:The transform `ToTensor")]

PICTURE = picture()
LEVEL = 1 / 255 + 1e-6


@pytest.fixture(scope="module")
def names():
    return library_names()


def ours(client, transform, image=PICTURE):
    return client.map(transform, [png(image)], seeds=[0]).values[0]


def test_arguments_and_defaults_are_torchvisions(names):
    def arguments(kind):
        parameters = inspect.signature(kind.__init__).parameters.values()
        given = [p for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
        return [(p.name, getattr(p.default, "value", p.default)) for p in given]

    for name in set(T.__all__) - {"convert", "from_json", "Transform"}:
        mine, theirs = getattr(T, name), getattr(names["v2"], name)
        if issubclass(mine, enum.Enum):
            assert {m.name: m.value for m in mine} == {m.name: m.value for m in theirs}
        else:
            assert arguments(mine) == arguments(theirs), name


# The transform, in both versions and ours, and by how many levels it may differ.
FIXED = [
    ("Resize(20)", 0),
    ("Resize([20], BICUBIC, 25)", 0),
    ("Resize((70, 30), LANCZOS)", 0),
    ("Resize((15, 124), Image.NEAREST)", 0),
    ("CenterCrop((22, 31))", 0),
    ("CenterCrop((50, 67))", 0),
    ("Pad((1, 2, 3, 4), (9, 8, 7))", 0),
    ("Pad((-3, 2, 5, -4), padding_mode='symmetric')", 0),
    ("Pad((-3, 2, 5, -4), 9)", 0),
    ("Pad([3, 60], padding_mode='reflect')", 0),
    ("RandomCrop((51, 66), (1, 2, 3, 4), fill=9)", 0),
    ("RandomCrop((49, 64), (1, 2), True, padding_mode='reflect')", 0),
    ("RandomResizedCrop((9, 20), (3, 3), (2, 2), BICUBIC)", 0),
    ("RandomHorizontalFlip(1)", 0),
    ("RandomVerticalFlip(1)", 0),
    ("RandomRotation((33, 33), fill=(9, 8, 7))", 1),
    ("RandomRotation((90, 90), expand=True)", 0),
    ("RandomRotation((90, 90))", 0),
    ("RandomRotation((180, 180), BICUBIC)", 0),
    ("RandomRotation((-70, -70), BILINEAR, True)", 1),
    ("RandomRotation((25, 25), BICUBIC, True, (3, 40))", 1),
    ("RandomAffine((33, 33), None, (1.25, 1.25), (10, 10, -20, -20), BILINEAR, 200)", 1),
    ("RandomAffine((-8, -8), shear=(25, 25), center=(50, 4))", 1),
    ("ColorJitter(brightness=(1.25, 1.25))", 0),
    ("ColorJitter(contrast=(1.5, 1.5))", 0),
    ("ColorJitter(saturation=(0.25, 0.25))", 0),
    ("ColorJitter(hue=(-0.125, -0.125))", 1),
    ("Grayscale()", 0),
    ("Grayscale(3)", 0),
    ("RandomGrayscale(1)", 0),
    ("GaussianBlur((3, 9), 2)", 1),
    ("RandomInvert(1)", 0),
    ("RandomPosterize(2, 1)", 0),
    ("RandomSolarize(127.5, 1)", 0),
    ("RandomAdjustSharpness(0.3, 1)", 1),
    ("RandomAutocontrast(1)", 0),
    ("RandomEqualize(1)", 0),
    ("RandomApply([t.RandomInvert(1), t.CenterCrop(9)], 1)", 0),
    ("RandomChoice([t.RandomInvert(1), t.Grayscale(3)], [0, 1])", 0),
    ("RandomOrder([t.RandomInvert(1), t.RandomVerticalFlip(1)])", 0),
    ("PILToTensor()", 0),
    ("Compose([t.ToTensor(), t.Normalize(MEAN, STD)])", 0),
    ("Compose([t.ToTensor(), t.Pad(2, 0.5), t.RandomVerticalFlip(1)])", 0),
    ("Compose([t.ToTensor(), t.Resize(20)])", 1e-5),
    ("Compose([t.ToTensor(), t.Resize(20, BICUBIC, antialias=False)])", 1e-5),
    ("Compose([t.ToTensor(), t.Resize(20, antialias=None)])", 1e-5),
    ("Compose([t.ToTensor(), t.GaussianBlur(5, 1)])", 1e-5),
    ("Compose([t.ToTensor(), t.RandomRotation((33, 33), fill=0.5)])", 0),
    ("Compose([t.PILToTensor(), t.Resize(20, antialias=False)])", 2),  # v2 has a coarser kernel
    ("Compose([t.PILToTensor(), t.Resize((15, 124), NEAREST_EXACT)])", 0),
]


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(("call", "levels"), FIXED)
def test_torchvisions_pixels(client, names, version, call, levels):
    theirs = eval(f"t.{call}", names | {"t": names[version]})
    strays = 0.001 if "Rotation" in call or "Affine" in call else 0
    assert_near(ours(client, theirs), theirs(PICTURE), levels, strays)
    if version == "v2":
        assert T.convert(theirs) == eval(f"t.{call}", names | {"t": T})


@pytest.mark.parametrize(
    "call",
    [
        "v2.Resize(None, max_size=31)",
        "v2.RandomResize(20, 21)",
        "v2.RandomShortestSize(90, 31)",
        "v2.Compose([v2.Grayscale(), v2.RGB(), v2.Identity()])",
        "v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.ToPureTensor()])",
        "v2.Compose([v2.ToImage(), v2.ToDtype(torch.float64, scale=True)])",
        "v2.Compose([v2.ToImage(), v2.ToDtype(torch.float32), v2.ToDtype(torch.float64, True)])",
        "v2.Compose([v2.ToImage(), v2.ToDtype(torch.half, True), v2.Normalize(MEAN, STD)])",
        "v2.Compose([v2.ToTensor(), v2.ToDtype(torch.uint8, True), v2.RandomInvert(1)])",
        "v2.Compose([v2.ToImage(), v2.ToDtype({tv_tensors.Image: torch.float, 'others': None})])",
        "v2.Compose([v2.ToTensor(), v2.ToDtype({tv_tensors.Image: torch.half, 'others': None})])",
        "v2.Compose([v2.PILToTensor(), v2.ConvertImageDtype()])",
        "v1.Compose([v1.PILToTensor(), v1.ConvertImageDtype(torch.float32)])",
        "v1.Compose([v1.PILToTensor(), v1.ConvertImageDtype(torch.float16)])",
        "v1.Compose([v1.ToTensor(), v1.Normalize(0.5, 0.25)])",
        "v2.Pad(2, {Image.Image: (1, 2, 3), tv_tensors.Image: 9, tv_tensors.Mask: 255})",
        "v2.Compose([v2.ToImage(), v2.Pad(2, {Image.Image: 1, tv_tensors.Image: 9})])",
        "v2.Pad(2, {tv_tensors.Mask: 255, 'others': 7})",
        "v1.Compose([])",
        "v1.RandomApply(torch.nn.ModuleList([v1.Grayscale()]), 1)",
        "torch.nn.Sequential(v1.CenterCrop(9), torch.nn.Identity())",
        "models.ResNet50_Weights.IMAGENET1K_V1.transforms()",
        "models.ResNet50_Weights.IMAGENET1K_V2.transforms()",
        "models.ViT_B_16_Weights.IMAGENET1K_SWAG_E2E_V1.transforms()",
        "models.segmentation.FCN_ResNet50_Weights.DEFAULT.transforms()",
        "models.detection.FasterRCNN_ResNet50_FPN_Weights.DEFAULT.transforms()",
        "create(32, interpolation='bicubic', crop_pct=0.9)",
        "create((3, 24, 40), crop_mode='squash', use_prefetcher=True)",
        "create(32, crop_border_pixels=3)",
        "create(32, is_training=True, no_aug=True)",
        "timm.data.transforms.CenterCropOrPad((50, 21))",
        "timm.data.transforms.ToTensor()",
        "timm.data.transforms.ToNumpy()",
    ],
)
def test_the_very_values(client, names, call):
    theirs = eval(call, names)
    assert_near(ours(client, theirs), theirs(PICTURE))


def test_a_random_shortest_size_is_within_a_pixel(client, names):
    for height, width, shorter, most in (
        np.random.default_rng(0).integers(20, 99, (200, 4)).tolist()
    ):
        theirs, image = names["v2"].RandomShortestSize(shorter, most), picture(height, width)
        size = ours(client, theirs, image).shape[1::-1]
        assert np.abs(np.subtract(size, theirs(image).size)).max() <= 1


def test_warps_of_many_sizes_and_angles(client, names):
    v2, rng = names["v2"], np.random.default_rng(0)
    for _ in range(300):
        image = picture(*rng.integers(30, 70, 2).tolist())
        angle = float(np.float32(rng.choice([rng.uniform(-400, 400), 45 * rng.integers(-8, 9)])))
        center = rng.integers(0, 30, 2).tolist() if rng.random() < 0.4 else None
        method = ["nearest", "bilinear", "bicubic"][rng.integers(3)]
        shear = np.repeat(rng.integers(-40, 40, 2), 2).tolist()
        if rng.random() < 0.6:
            theirs = v2.RandomRotation([angle] * 2, method, rng.random() < 0.7, center, 99)
        else:
            theirs = v2.RandomAffine([angle] * 2, None, [0.75] * 2, shear, method, 99, center)
        assert_near(ours(client, theirs, image), theirs(image), 1, strays=0.001)


def test_our_compose_takes_theirs(client, names):
    parts = eval("[v1.Resize(20), v2.CenterCrop(9), v1.ToTensor()]", names)
    assert_near(ours(client, T.Compose(parts)), names["v1"].Compose(parts)(PICTURE))


def outcomes(results):
    return np.unique(np.stack([as_array(result) for result in results]), axis=0).astype(np.int16)


def assert_same_outcomes(client, theirs, count):
    """Each result of one side is a result of the other. `count` draws must show them all."""
    mine = outcomes(client.map(theirs, [png(PICTURE)] * count, seeds=range(count)).values)
    others = outcomes(theirs(PICTURE) for _ in range(count))
    assert len(others) > 1
    for these, those in (mine, others), (others, mine):
        exact = {result.tobytes() for result in those}
        for result in these:
            if result.tobytes() not in exact:
                assert (np.abs(those - result) > 1).mean(axis=(1, 2, 3)).min() <= 0.001


@pytest.mark.parametrize(
    ("call", "count"),
    [
        ("v1.RandAugment(1)", 400),
        ("v2.RandAugment(1, 22, interpolation=BILINEAR, fill=(9, 80, 200))", 400),
        ("v1.TrivialAugmentWide(6)", 2000),
        ("v2.TrivialAugmentWide(6, BICUBIC)", 2000),
        ("v1.RandomCrop((50, 66), 1, True, padding_mode='reflect')", 200),
        ("v2.RandomCrop((50, 66), 1, True, padding_mode='reflect')", 200),
        ("v2.RandomAffine(0, (0.05, 0.03))", 1000),
        ("timm.data.rand_augment_transform('rand-m7-n1-p1')", 1000),
        ("timm.data.rand_augment_transform('rand-m3-n1-p1-inc1')", 1000),
        ("timm.data.rand_augment_transform('rand-m27-mmax30-n1-p1')", 1000),
        ("timm.data.rand_augment_transform('rand-m14-mmax20-n1-p1-inc1')", 1000),
        (
            "timm.data.rand_augment_transform('rand-m1-n1-p1', None, "
            "['Desaturate', 'TranslateX', 'TranslateY', 'PosterizeOriginal'])",
            200,
        ),
    ],
)
def test_a_few_outcomes_are_the_librarys_own(client, names, call, count):
    seed_libraries(0)
    assert_same_outcomes(client, eval(call, names), count)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_each_threshold_of_solarize(client, names, version):
    """They are whole numbers but for rounding, in which the two versions differ."""
    ramp = Image.fromarray(np.arange(256, dtype=np.uint8).reshape(16, 16)).convert("RGB")
    for magnitude in range(31):
        theirs = names[version].RandAugment(1, magnitude)
        seed_libraries(0)
        mine = client.map(theirs, [png(ramp)] * 120, seeds=range(120)).values
        tables = [outcomes(side) for side in (mine, [theirs(ramp) for _ in range(120)])]
        pixels = np.asarray(ramp)
        solarized = [
            [t.tobytes() for t in side if ((t == pixels) | (t == 255 - pixels)).all()]
            for side in tables
        ]
        assert len(solarized[1]) >= 2
        assert solarized[0] == solarized[1], magnitude


NORMALIZED = "v2.ToImage(), v2.ToDtype(torch.float32, scale=True), v2.Normalize(MEAN, STD)"


@pytest.mark.parametrize(
    "call",
    [
        "v1.Compose([v1.RandomResizedCrop(224), v1.RandomHorizontalFlip(), "
        "v1.ToTensor(), v1.Normalize(MEAN, STD)])",
        "v2.Compose([v2.RandomResizedCrop(176), v2.RandomHorizontalFlip(), "
        f"v2.TrivialAugmentWide(interpolation=BILINEAR), {NORMALIZED}, "
        "v2.RandomErasing(0.1), v2.ToPureTensor()])",
        "create(224, True, auto_augment='rand-m9-mstd0.5-inc1', interpolation='bicubic', "
        "re_prob=0.25, re_mode='pixel')",
        "create(160, True, interpolation='random', vflip=0.5, grayscale_prob=0.2, "
        "gaussian_blur_prob=0.2, re_prob=0.5, re_count=3)",
        "create(128, True, auto_augment='original-mstd0.5', re_prob=0.5, re_mode='rand')",
        f"v2.Compose([v2.Resize(224, BICUBIC), v2.CenterCrop(224), v2.RGB(), {NORMALIZED}])",
        f"v2.Compose([v2.Resize((224, 224), BICUBIC), {NORMALIZED}])",
    ],
)
def test_the_standard_recipes_run(client, names, call):
    theirs = eval(call, names)
    expected = theirs(Image.open(PHOTOS[0])).numpy()
    values = client.map(theirs, [path.read_bytes() for path in PHOTOS] * 8, range(24)).values
    assert (values.dtype, values.shape[1:]) == (expected.dtype, expected.shape)
    assert 0.5 < values.std() < 2
    recipe = T.convert(theirs)
    assert T.from_json(recipe.to_json()) == recipe
    assert b"torch." not in pickle.dumps(recipe) and b"torchvision.t" not in pickle.dumps(recipe)


def test_the_crops_of_dinov2(client, names):
    v1 = names["v1"]

    def view(size, scale, blur, *more):
        return v1.Compose(
            [
                v1.RandomResizedCrop(size, scale, interpolation=names["BICUBIC"]),
                v1.RandomHorizontalFlip(),
                v1.RandomApply([v1.ColorJitter(0.4, 0.4, 0.2, 0.1)], p=0.8),
                v1.RandomGrayscale(0.2),
                v1.RandomApply([v1.GaussianBlur(9)], p=blur),
                *more,
                v1.ToTensor(),
                v1.Normalize(names["MEAN"], names["STD"]),
            ]
        )

    views = [view(224, (0.32, 1), 1), view(224, (0.32, 1), 0.1, v1.RandomSolarize(128, 0.2))]
    views += [view(96, (0.05, 0.32), 0.5)] * 8
    values = client.map(views, [path.read_bytes() for path in PHOTOS], range(3)).values
    assert [v.shape for v in values] == [(3, 3, 224, 224)] * 2 + [(3, 3, 96, 96)] * 8
    assert len({v.tobytes() for v in values}) == 10


def test_segmentation_moves_a_mask_as_torchvision_does(client, names):
    v2, Mask = names["v2"], names["tv_tensors"].Mask
    labels = np.random.default_rng(0).integers(0, 21, PICTURE.size[::-1], dtype=np.uint8)
    fill = {Mask: 255, "others": 0}
    theirs = v2.Compose(
        [
            v2.RandomResize(90, 91),
            v2.RandomHorizontalFlip(1),
            v2.RandomCrop((100, 130), (3, 5), fill=fill),
            v2.ColorJitter((1.5, 1.5)),
            v2.PILToTensor(),
        ]
    )
    mapped = client.map(theirs, [png(PICTURE)], masks=[png(Image.fromarray(labels))])
    image, mask = theirs(PICTURE, Mask(labels))
    assert_near(mapped.values[0], image)
    np.testing.assert_array_equal(mapped.masks[0], mask)

    crop = v2.RandomCrop(64, pad_if_needed=True, fill=fill)
    drawn = v2.Compose([v2.RandomResize(22, 90), v2.RandomHorizontalFlip(), crop])
    mapped = client.map(drawn, [png(PICTURE)] * 20, range(20), [png(Image.fromarray(labels))] * 20)
    assert set(np.unique(mapped.masks)) == {*range(21), 255}
    assert ((mapped.masks == 255) == (mapped.values == 0).all(axis=3)).all()


@pytest.mark.parametrize(
    ("call", "kind", "words"),
    [
        ("v2.Compose([v2.RandomPerspective()])", TypeError, "RandomPerspective"),
        ("v1.Compose([v1.Lambda(abs)])", TypeError, "Lambda"),
        ("v2.AugMix()", TypeError, "AugMix"),
        ("v1.Compose([v1.ToTensor(), v1.ToPILImage()])", TypeError, "ToPILImage"),
        ("torch.nn.Sequential(torch.nn.ReLU())", TypeError, "ReLU"),
        (
            "type('Mine', (v2.Resize,), {'__module__': 'app'})(9)",
            TypeError,
            "Mine, a subclass of Resize",
        ),
        ("type('Resize', (v1.Resize,), {'__module__': 'app'})(9)", TypeError, "app.Resize"),
        ("(t := v2.Resize(9), t.register_forward_hook(print))[0]", TypeError, "_forward_hooks"),
        ("(t := v1.AutoAugment(), t.policies.pop())[0]", ValueError, "policies"),
        ("v1.Resize(9, BOX)", ValueError, "'box'"),
        (
            "v2.Compose([v2.ToImage(), v2.RandomResizedCrop(9, interpolation=NEAREST)])",
            ValueError,
            "NEAREST",
        ),
        ("v2.Pad(1, {tv_tensors.Mask: 0, 'others': 0})", ValueError, "mask_fill"),
        ("v2.ToDtype({tv_tensors.Mask: torch.int64, 'others': None})", ValueError, "masks"),
        ("models.ResNet50_Weights.DEFAULT.transforms", TypeError, "call it"),
        ("models.video.R3D_18_Weights.DEFAULT.transforms()", TypeError, "VideoClassification"),
        ("create(32, True, auto_augment='augmix')", TypeError, "AugMixAugment"),
        ("create(32, True, auto_augment='3a')", ValueError, "GaussianBlurRand"),
        ("create(32, crop_mode='border')", TypeError, "ResizeKeepRatio"),
        ("create(32, patchify=True)", TypeError, "Patchify"),
        ("timm.data.transforms.CenterCropOrPad(9, fill=3)", ValueError, "fill=3"),
    ],
)
def test_what_cannot_be_honoured_is_named(names, call, kind, words):
    theirs = eval(call, names)
    with pytest.raises(kind, match=words):
        T.convert(theirs)


@pytest.mark.parametrize("backend", ["", "Pil"])
@pytest.mark.parametrize(
    ("family", "settings"),
    [
        *[(family, {}) for family in ("Bit", "Blip", "CLIP", "ChineseCLIP", "ConvNext")],
        *[(family, {}) for family in ("DeiT", "MobileNetV1", "Siglip", "ViT")],
        *[(family, {"size": 231}) for family in ("Blip", "CLIP", "ConvNext", "Siglip", "ViT")],
        ("ConvNext", {"size": 101, "crop_pct": 0.95}),
        ("ViT", {"do_resize": False, "do_normalize": False, "rescale_factor": 0.001}),
        ("CLIP", {"size": 200, "crop_size": 212, "resample": 2}),
    ],
)
def test_image_processors(client, family, settings, backend):
    import transformers

    processor = getattr(transformers, f"{family}ImageProcessor{backend}")(**settings)
    image = Image.open(PHOTOS[0]).crop((0, 0, 450, 300))
    expected = processor(image, return_tensors="np").pixel_values[0]
    # The other backend has the resize of PyTorch. For DeiT, both of its passes are a level off.
    levels = 2 if family == "DeiT" else 1
    level = 1e-5 if backend == "Pil" else levels * LEVEL / min(processor.image_std)
    assert_near(ours(client, processor, image), expected, level)
    saved = json.loads(processor.to_json_string())
    bare = {"image_processor_type": f"{family}ImageProcessor", **settings}
    for settings in saved, bare:
        assert_near(ours(client, settings, image), ours(client, processor, image))


@pytest.mark.parametrize("backend", ["", "Pil"])
@pytest.mark.parametrize("family", ["Bit", "Blip", "CLIP", "ChineseCLIP", "Siglip", "ViT"])
def test_image_processors_lay_transparency_on_white(client, family, backend):
    import transformers

    plain = dict.fromkeys(["do_resize", "do_center_crop", "do_rescale", "do_normalize"], False)
    asked = {"do_convert_rgb": True} if family == "ViT" else {}
    processor = getattr(transformers, f"{family}ImageProcessor{backend}")(**plain, **asked)
    for data in transparent_files().values():
        expected = processor(Image.open(io.BytesIO(data)), return_tensors="np").pixel_values[0]
        assert_near(client.map(processor, [data]).values[0], expected)
