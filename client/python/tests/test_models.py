"""Real models see what their own preprocessing would have shown them."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.support.processes import REPOSITORY

pytestmark = [pytest.mark.torch, pytest.mark.download]

PHOTOS = sorted((REPOSITORY / "docs/photos").glob("*.jpg"))


def assert_agrees(client, classify, preprocess, resize, mean, std):
    import torch

    mean, std = 255 * np.array(mean), 255 * np.array(std)
    assert PHOTOS
    for path in PHOTOS:
        picture = resize(client.decode(path.read_bytes())).transpose(2, 0, 1)
        ours = picture.astype("float32").normalize(mean, std, axis=0).torch()
        theirs = preprocess(Image.open(path))
        assert ours.shape == theirs.shape
        grey_levels = np.abs((ours - theirs).numpy() * std[:, None, None]).max()
        with torch.no_grad():
            classes = classify(torch.stack([ours, theirs])).argmax(1).tolist()
        print(f"{path.name}: at most {grey_levels:.5f} grey levels apart; classes {classes}")
        assert grey_levels <= 3
        assert classes[0] == classes[1]


def test_vit(client):
    import transformers

    name = "google/vit-base-patch16-224"
    model = transformers.AutoModelForImageClassification.from_pretrained(name).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(name)
    assert_agrees(
        client,
        lambda batch: model(batch).logits,
        lambda image: processor(image, return_tensors="pt").pixel_values[0],
        lambda picture: picture.resize((224, 224)),
        processor.image_mean,
        processor.image_std,
    )


def test_resnet(client):
    import timm

    model = timm.create_model("hf_hub:timm/resnet18.a1_in1k", pretrained=True).eval()
    config = timm.data.resolve_model_data_config(model)
    shorter = int(224 / config["crop_pct"])
    assert_agrees(
        client,
        model,
        timm.data.create_transform(**config),
        lambda picture: picture.resize(shorter=shorter, method="cubic").center_crop((224, 224)),
        config["mean"],
        config["std"],
    )


def assert_recipe_agrees(client, processor, settings, classify=None):
    import torch

    from restride import transforms as T

    assert T.convert(settings) == T.convert(processor)
    ours = torch.from_numpy(client.map(processor, [path.read_bytes() for path in PHOTOS]).values)
    theirs = processor([Image.open(path) for path in PHOTOS], return_tensors="pt").pixel_values
    assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
    levels = (ours - theirs).abs() * 255 * torch.tensor(processor.image_std)[:, None, None]
    differ = (levels > 0.5).float().mean()
    print(f"{type(processor).__name__}: at most {levels.max():.4f} levels apart, in {differ:.3%}")
    assert levels.max().round() <= 1
    if classify:
        with torch.no_grad():
            classes = [classify(batch).logits.argmax(1).tolist() for batch in (ours, theirs)]
        print(f"classes {classes}")
        assert classes[0] == classes[1]


@pytest.mark.parametrize("backend", ["pil", "torchvision"])
@pytest.mark.parametrize(
    ("name", "classifies"),
    [
        ("google/vit-base-patch16-224", True),
        ("microsoft/resnet-50", True),
        ("facebook/dinov2-small", False),
        ("google/siglip-base-patch16-224", False),
    ],
)
def test_a_models_processor_as_a_recipe(client, name, classifies, backend):
    import huggingface_hub
    import transformers

    processor = transformers.AutoImageProcessor.from_pretrained(name, backend=backend)
    file = huggingface_hub.hf_hub_download(name, "preprocessor_config.json")
    models = transformers.AutoModelForImageClassification
    model = models.from_pretrained(name).eval() if classifies else None
    assert_recipe_agrees(client, processor, json.loads(Path(file).read_bytes()), model)


@pytest.mark.parametrize("backend", ["", "Pil"])
def test_clips_processor_as_a_recipe(client, backend):
    import transformers

    processor = getattr(transformers, f"CLIPImageProcessor{backend}")()
    assert_recipe_agrees(client, processor, {"feature_extractor_type": "CLIPFeatureExtractor"})
