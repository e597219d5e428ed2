"""The server's draws have the distributions of torchvision's and timm's.

Each case has a planted error, as <right|wrong>, which the same comparison must catch.
RESTRIDE_DRAWS sets how many draws each side makes.
"""

import os
import re

import draws
import numpy as np
import pytest
from recipe_pictures import library_names, picture, png, seed_libraries

from restride import transforms as T

pytestmark = [pytest.mark.torch, pytest.mark.filterwarnings("ignore:The transform `ToTensor")]

COUNT = int(os.environ.get("RESTRIDE_DRAWS", 4000))
PICTURE = picture(24, 41)
PLANTED = re.compile(r"<(.*)\|(.*)>")


def built(call, version="v1"):
    names = library_names()
    data = names["timm"].data
    timms = {"rand": data.rand_augment_transform, "auto": data.auto_augment_transform}
    timms |= {"op": data.auto_augment.AugmentOp, "erasing": data.random_erasing.RandomErasing}
    return eval(call, names | timms | {"t": names[version]})


def our_draws(client, transform):
    stacking = T.Compose([transform, T.Resize((1, 1))])
    mapped = client.map(stacking, [png(PICTURE)] * COUNT, range(COUNT), trace=True)
    return draws.Summary([events[:-1] for events in draws.from_trace(mapped.operations)])


def assert_draws_agree(client, case, version="v1"):
    right, wrong = (built(PLANTED.sub(part, case), version) for part in (r"\1", r"\2"))
    seed_libraries(0)
    theirs = draws.Summary(draws.from_library(right, PICTURE, COUNT))
    assert draws.differences(our_draws(client, right), theirs) == []
    assert draws.differences(our_draws(client, wrong), theirs), "the planted error went unseen"


THREE = "[t.RandomInvert(1), t.Grayscale(3), t.RandomVerticalFlip(0.7)]"


@pytest.mark.parametrize("version", ["v1", "v2"])
@pytest.mark.parametrize(
    "case",
    [
        "t.RandomResizedCrop((7, 5)<|, (0.15, 1)>)",
        "t.RandomResizedCrop((7, 5), (0.1, 0.2)<|, (0.7, 1.43)>)",
        "t.RandomResizedCrop((7, 5), (<0.7|0.6>, 1), (0.5, 1.5), BICUBIC)",  # it often falls back
        "t.RandomCrop((20, 30), (1, 2, <3, 4|4, 3>))",
        "t.RandomCrop((<30|31>, 30), pad_if_needed=True)",
        "t.Compose([t.RandomHorizontalFlip(), t.RandomVerticalFlip(<0.2|0.28>), "
        "t.RandomHorizontalFlip()])",
        "t.RandomRotation(<(-10, 50)|(-50, 10)>, center=(3, 8))",
        "t.RandomAffine((-10, 50), (0.1, 0.3), (0.5, 1.5), (-5, 20, <-30, 10|-10, 30>), 2, 7)",
        "t.RandomAffine(0, <(0.1, 0.3)|(0.3, 0.1)>)",
        "t.ColorJitter(<0.4|0.5>, (0.9, 2), 1.5, 0.1)",
        "t.GaussianBlur((3, 5)<|, (0.1, 1.8)>)",
        "t.RandomGrayscale(<|0.16>)",
        "t.RandomInvert(<|0.58>)",
        "t.RandomPosterize(<3|4>, 0.3)",
        "t.RandomSolarize(<99|100>)",
        "t.RandomAdjustSharpness(2<|, 0.42>)",
        "t.RandomAutocontrast(<|0.58>)",
        "t.RandomEqualize(<0.9|0.95>)",
        "t.Compose([t.PILToTensor(), t.RandomErasing(<|ratio=(0.5, 3.3)>)])",
        "t.Compose([t.ToTensor(), t.RandomErasing(0.9, (<0.5|0.4>, 0.9), value='random')])",
        f"t.RandomApply({THREE}, <0.3|0.38>)",
        f"t.RandomChoice({THREE}<|, [3, 2, 2]>)",
        f"t.RandomChoice({THREE}, [<1|2>, 2, 5])",
        f"t.<RandomOrder|Compose>({THREE})",
        "t.RandAugment(<|magnitude=10>)",
        "t.RandAugment(<3|2>, 5, 12, BILINEAR, (1, 2, 3))",
        "t.TrivialAugmentWide(<|3>)",
        "t.AutoAugment(<|t.AutoAugmentPolicy.SVHN>)",
        "t.AutoAugment(t.AutoAugmentPolicy.CIFAR10<|, BILINEAR>)",
        "t.AutoAugment(t.AutoAugmentPolicy.SVHN<|, fill=1>)",
    ],
)
def test_torchvisions(client, case, version):
    assert_draws_agree(client, case, version)


@pytest.mark.parametrize(
    "case",
    [
        "v2.RandomResize(3, <9|10>)",
        "v2.RandomShortestSize([6, 12, <18|12>, 60], 82)",
        "rand('rand-m9-mstd0.5<-inc1|>')",
        "rand('rand-m7-mstd3-<n3|n2>')",
        "rand('rand-m8-mstd<101|2>-p0.9-n1')",
        "rand('rand-m15-mstd8-mmax<25|15>-inc1-n1-p1')",
        "rand('rand-m9-mstd1-<tweights|inc1>-n3')",
        "auto('<v0|v0r>')",
        "auto('originalr<-mstd2|>')",
        "create((7, 5), True, interpolation=<'random'|'bilinear'>, vflip=0.3, "
        "color_jitter_prob=0.8, grayscale_prob=0.2)",
        "create((19, 22), True, auto_augment='rand-m9-mstd0.5-inc1', interpolation='bicubic', "
        "re_prob=0.25, re_mode=<'pixel'|'rand'>)",
        "t.Compose([t.ToTensor(), erasing(0.8, mode='rand', max_count=<3|4>, device='cpu')])",
        "t.Compose([t.ToTensor(), erasing(1, 0.4, 0.9, 0.5, <1|1.3>, device='cpu')])",
    ],
)
def test_others(client, case):
    assert_draws_agree(client, case)


BOTH_WAYS = ["Posterize", "Solarize", "Color", "Contrast", "Brightness", "Sharpness"]


@pytest.mark.parametrize(
    "name",
    [
        *BOTH_WAYS,
        *[f"{name}Increasing" for name in BOTH_WAYS],
        *["PosterizeOriginal", "SolarizeAdd", "Desaturate", "Rotate", "ShearX", "ShearY"],
        *["TranslateX", "TranslateY", "TranslateXRel", "TranslateYRel"],
    ],
)
def test_the_noisy_magnitude_of_each_of_timms_operations(client, name):
    """Within a policy, each is drawn too seldom to show a small error."""
    settings = "dict(magnitude_std=<5|3>, magnitude_max=14, translate_const=9)"
    assert_draws_agree(client, f"op('{name}', 1, 8, {settings})")


@pytest.mark.parametrize(("mode", "in_each_box"), [("pixel", 1), ("rand", 0)])
def test_the_noise_of_erasing_is_standard(client, mode, in_each_box):
    recipe = built(f"T.Compose([T.ToTensor(), erasing(1, 0.2, 0.3, mode='{mode}')])")
    mapped = client.map(recipe, [png(PICTURE)] * 2000, range(2000), trace=True)
    boxes = []
    for planes, operations in zip(mapped.values, mapped.operations, strict=True):
        (top, left), (height, width) = operations[-1].erase.begin, operations[-1].erase.size
        boxes += list(planes[:, top : top + height, left : left + width])
    corners = [box[0, 0] for box in boxes]
    normal = np.random.default_rng(0).standard_normal(len(corners))
    assert draws.kolmogorov(corners, normal) < draws.MOST_KOLMOGOROV
    assert np.mean([box.std() for box in boxes]) == pytest.approx(in_each_box, abs=0.01)
