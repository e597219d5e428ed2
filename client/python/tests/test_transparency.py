"""Recipes that lay pictures on white, against Pillow's alpha_composite."""

import io
import pickle

import numpy as np
import pytest
from PIL import Image
from recipe_pictures import assert_near, encoded, picture, png, transparent_files

import restride
from restride import transforms as T
from restride.data import Loader, Samples
from restride.v1.recipe_pb2 import Recipe

ON_WHITE = T.from_json('{"on_white": true}')
FILES = transparent_files()


def decoded(data, mode="RGB"):
    return np.asarray(Image.open(io.BytesIO(data)).convert(mode))


def composite(data):
    image = Image.open(io.BytesIO(data)).convert("RGBA")
    white = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(white, image).convert("RGB"))


@pytest.mark.filterwarnings("ignore:Palette images with Transparency")
@pytest.mark.parametrize("name", FILES)
def test_each_kind_of_transparency(client, data_root, name):
    data, expected = FILES[name], composite(FILES[name])
    assert (expected != decoded(data)).any()
    (data_root / "transparent").write_bytes(data)
    sources = [data, "transparent", client.open("transparent")]
    assert_near(client.map(ON_WHITE, sources).values, [expected] * 3)
    assert_near(client.map(T.Identity(), sources).values, [decoded(data)] * 3)


def test_opaque_pictures_stay_as_they_are_in_any_views(client):
    kinds = [("RGB", "JPEG"), ("CMYK", "JPEG"), ("L", "PNG"), ("P", "GIF"), ("RGB", "WEBP")]
    files = [encoded(picture().convert(mode), format) for mode, format in kinds]
    views = client.map([ON_WHITE, T.Identity()], files).values
    for values in (*views, client.map(ON_WHITE, files).values):
        assert_near(values, [decoded(data) for data in files])


def test_the_pictures_behind_a_lazy_tensor_lie_on_white_but_not_those_behind_a_mask(
    client, data_root
):
    data = FILES["PNG"]
    (data_root / "alpha.png").write_bytes(data)
    x, expected = client.open("alpha.png"), composite(data)
    samples = [x[::-1], restride.concatenate([x[100:], x[:100]]), x[:, ::-1] - x]
    mapped = client.map(ON_WHITE, samples, masks=[x[..., 0]] * 3)
    assert_near(
        mapped.values, [expected[::-1], np.roll(expected, -100, 0), expected[:, ::-1] - expected]
    )
    assert (mapped.masks == decoded(data)[..., 0]).all()


def test_what_cannot_lie_on_white_is_an_error(client):
    data = FILES["PNG"]
    opaque = png(Image.fromarray(decoded(data)))
    mapped = client.map(ON_WHITE, [opaque, client.tensor(decoded(data, "RGBA"))], on_error="zero")
    assert list(mapped.errors) == [1] and "has 4 channels" in str(mapped.errors[1])
    with pytest.raises(restride.InvalidArgumentError, match="on_white: the picture has 4 channels"):
        client.map(ON_WHITE, [data], mode="RGBA")
    mapped = client.map([ON_WHITE, T.Identity()], [opaque, data], on_error="zero")
    assert list(mapped.errors) == [1] and "map them apart" in str(mapped.errors[1])
    for drawn in T.RandomApply([ON_WHITE]), T.RandomChoice([ON_WHITE, T.Identity()]):
        with pytest.raises(ValueError, match="a draw would decide whether"):
            drawn.to_json()


def test_a_processors_recipe_keeps_it_in_every_form(client):
    settings = {"image_processor_type": "CLIPImageProcessor", "size": 20, "crop_size": 16}
    recipe, data = T.convert(settings), FILES["PNG"]
    plain = T.convert(settings | {"do_convert_rgb": False})
    expected = client.map(plain, [png(Image.fromarray(composite(data)))]).values
    assert (client.map(plain, [data]).values != expected).any()
    for form in [
        recipe,
        T.from_json(recipe.to_json()),
        pickle.loads(pickle.dumps(recipe)),
        T.RandomChoice([recipe, recipe]),
        T.Compose([Recipe(on_white=True), plain]),
    ]:
        assert_near(client.map(form, [data]).values, expected)
        [batch] = Loader(Samples(client, [{"image": data}]), form, finish_locally=True)
        assert_near(batch["image"], expected)


def test_it_changes_no_draw(client):
    drawn = T.Compose([T.RandomResizedCrop(9), T.RandomHorizontalFlip()])
    first, second = (
        client.map(recipe, [png(picture())] * 9, range(9)).values
        for recipe in (drawn, T.Compose([ON_WHITE, drawn]))
    )
    assert_near(first, second)
