"""Hugging Face's `preprocessor_config.json` as a dict, against Pillow."""

import numpy as np
import pytest
from PIL import Image
from recipe_pictures import assert_near, picture, png

from restride import transforms as T

PICTURE = picture()
VIT = {"do_normalize": True, "image_mean": [0.5] * 3, "image_std": [0.5] * 3, "size": 24}
HALVES = {"image_mean": 0.5, "image_std": 0.5}


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        (VIT, PICTURE.resize((24, 24), Image.BILINEAR)),
        (
            {"image_processor_type": "SiglipImageProcessor", "size": {"height": 20, "width": 30}},
            PICTURE.resize((30, 20), Image.BICUBIC),
        ),
        (
            {"feature_extractor_type": "ConvNextFeatureExtractor", "size": 21, "crop_pct": 0.875},
            PICTURE.resize((33, 24), Image.BICUBIC).crop((6, 1, 27, 22)),
        ),
        (
            {"image_processor_type": "ConvNextImageProcessorFast"},
            PICTURE.resize((384, 384), Image.BICUBIC),
        ),
        (
            {"feature_extractor_type": "CLIPFeatureExtractor", "size": 20, "crop_size": 20}
            | HALVES,
            PICTURE.resize((27, 20), Image.BICUBIC).crop((3, 0, 23, 20)),
        ),
    ],
)
def test_gives_pillows_pixels(client, settings, expected):
    planes = np.asarray(expected).transpose(2, 0, 1) / np.float32(127.5) - 1
    assert_near(client.map(settings, [png(PICTURE)]).values[0], planes, 1e-6)


@pytest.mark.parametrize(
    ("change", "kind", "words"),
    [
        ({"image_processor_type": "DetrImageProcessor"}, TypeError, "DetrImageProcessor"),
        ({"do_pad": True}, ValueError, "do_pad=True"),
        ({"do_flip_channel_order": True}, ValueError, "do_flip_channel_order"),
        ({"auto_map": {"AutoImageProcessor": "mine.Mine"}}, ValueError, "auto_map"),
        ({"crop_pct": 0.9}, ValueError, "crop_pct"),
        ({"resample": 4}, ValueError, "'box'"),
        ({"size": {"shortest_edge": 800, "longest_edge": 1333}}, ValueError, "longest_edge"),
        ({"do_center_crop": True}, ValueError, "image_processor_type"),
    ],
)
def test_what_cannot_be_honoured_is_named(change, kind, words):
    with pytest.raises(kind, match=words):
        T.convert(VIT | change)
