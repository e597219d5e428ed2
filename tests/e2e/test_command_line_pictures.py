"""Pictures on the command line, against Pillow."""

import io
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from tests.support import pictures, stock
from tests.support.processes import MIB, Server, cli, contents

RNG = np.random.default_rng(0)
TURNED = pictures.jpeg(RNG, 40, 60, exif=pictures.exif(6))
LARGE = pictures.jpeg(RNG, 900, 1100, quality=98, exif=pictures.exif(8))
DEEP = pictures.png(RNG.integers(2**16, size=(9, 7, 4)), 6, 16)
DEPTHS = pictures.png(RNG.integers(2**16, size=(9, 7, 1)), 0, 16)
PHOTO = Image.fromarray(pictures.expected(TURNED))  # 60 high and 40 wide


@pytest.fixture(autouse=True)
def files(shared_folder):
    assert len(LARGE) > MIB
    named = {"turned.jpg": TURNED, "large.jpg": LARGE, "deep.png": DEEP, "depths.png": DEPTHS}
    for name, data in named.items():
        (shared_folder / name).write_bytes(data)
    np.save("pixels.npy", pictures.expected(TURNED)[::-1])


@pytest.mark.parametrize(
    ("name", "flags", "mode", "orient"),
    [
        ("turned.jpg", "", "RGB", True),
        ("turned.jpg", "--mode L --no-orient", "L", False),
        ("large.jpg", "--mode rgba", "RGBA", True),
        ("large.jpg", "--no-orient", "RGB", False),
        ("deep.png", "--mode unchanged", "unchanged", True),
        ("depths.png", "--mode unchanged", "unchanged", True),
    ],
)
def test_modes_and_orientation(run_each_way, name, flags, mode, orient):
    expected = pictures.expected(Path(name).read_bytes(), mode, orient)
    run_each_way(f"transform @{name} {flags} -o out.npy")
    stock.assert_same(np.load("out.npy"), expected)
    answer = json.loads(run_each_way(f"explain @{name} {flags} --json").stdout)
    assert (tuple(answer["shape"]), answer["dtype"]) == (expected.shape, expected.dtype.name)


def test_a_picture_that_needs_its_mode_is_saved_with_attributes(run_each_way):
    run_each_way("transform @depths.png --mode unchanged -o out.safetensors")
    stock.assert_same(
        load_file("out.safetensors")["tensor"], pictures.expected(DEPTHS, "unchanged")
    )


def test_flags_that_any_file_takes_leave_its_attributes(run_each_way):
    save_file({"x": np.ones(2)}, "in.safetensors", {"format": "pt"})
    run_each_way("transform @in.safetensors --draft --mode unchanged -o out.safetensors")
    assert safe_open("out.safetensors", "np").metadata() == {"format": "pt"}


def resized(height, width, method=Image.BILINEAR):
    return np.asarray(PHOTO.resize((width, height), method))


HALVED = np.asarray(PHOTO).reshape(30, 2, 20, 2, 3).mean((1, 3))
RESIZES = {
    "--resize 24,16": (resized(24, 16), 1),
    "--resize 24x24": (resized(24, 24), 1),
    "--resize '24 \u00d7 24'": (resized(24, 24), 1),
    "--resize '(24, 16): Bicubic'": (resized(24, 16, Image.BICUBIC), 2),
    "--resize 24,16:lanczos": (resized(24, 16, Image.LANCZOS), 2),
    "--resize '[20 8]:nearest'": (resized(20, 8, Image.NEAREST), 0),
    "--resize 30,20:no-antialias:linear": (HALVED, 1),
    "--resize 16:axes=1": (resized(60, 16), 1),
    "--resize-shorter 30:cubic": (resized(45, 30, Image.BICUBIC), 2),
    "--stack 0 --resize-shorter '20:axes=(1, 2)'": (resized(30, 20)[None], 1),
    "--center-crop 20x20": (np.asarray(PHOTO.crop((10, 20, 30, 40))), 0),
    "--center-crop 44:axes=1": (np.asarray(PHOTO.crop((-2, 0, 42, 60))), 0),
}


@pytest.mark.parametrize("flags", RESIZES)
def test_resizes_and_crops(flags):
    expected, tolerance = RESIZES[flags]
    cli("transform", "turned.jpg", *shlex.split(flags), "-o", "out.npy")
    actual = np.load("out.npy")
    assert actual.shape == expected.shape
    assert np.abs(actual - expected.astype(float)).max() <= tolerance


def test_pictures_and_tensors_stack(run_each_way):
    run_each_way(
        "transform @turned.jpg large.jpg pixels.npy @deep.png --slice :9,:7 --stack 0 -o out.npy"
    )
    parts = [*map(pictures.expected, [TURNED, LARGE]), np.load("pixels.npy")]
    expected = np.stack([x[:9, :7] for x in [*parts, pictures.expected(DEEP)]])
    stock.assert_same(np.load("out.npy"), expected)


@pytest.mark.parametrize("name", ["turned.jpg", "large.jpg"])
def test_a_picture_travels_encoded(name):
    # Only a server that decodes could hold a picture to this limit.
    with Server("--max-image-pixels", 1000) as own:
        result = cli("transform", name, "-o", "out.npy", "--server", own.address, status=1)
    assert "pixels" in result.stderr
    assert "LIMIT_EXCEEDED" in result.stderr


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,), (4,)])
def test_pillow_reads_the_png(dtype, channels):
    x = np.random.default_rng(1).integers(
        np.iinfo(dtype).max, size=(31, 17, *channels), dtype=dtype
    )
    np.save("in.npy", x)
    cli("transform", "in.npy", "-o", "out.PNG")
    data = Path("out.PNG").read_bytes()
    Image.open(io.BytesIO(data)).verify()
    stock.assert_same(pictures.expected(data, "unchanged"), np.atleast_3d(x))


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("@turned.jpg @cut.jpg --resize 8,8 --stack 0", "cut.jpg"),
        ("@cut.jpg", "cut.jpg"),
        ("@pixels.npy --mode L", "for a picture"),
        ("@turned.jpg --cast f32", "uint8 or uint16"),
        ("@turned.jpg --transpose 2,0,1", "uint8[3, 60, 40]"),
        ("@turned.jpg --stack 0", "height, width"),
        ("@turned.jpg --stack 0 --resize 8,8", "axes=[1, 2]"),
        ("@turned.jpg --center-crop 8", "[224, 224]"),
        ("@turned.jpg --transpose 2,0,1 --resize 8,4", "axes=[1, 2]"),
        ("@turned.jpg --transpose 2,0,1 --center-crop 8,4", "axes=[1, 2]"),
        ("@depths.png", "--mode unchanged"),
    ],
)
def test_a_failure_names_the_cause_and_touches_nothing(run_each_way, shared_folder, flags, words):
    (shared_folder / "cut.jpg").write_bytes(LARGE[:-9000])
    (shared_folder / "out.png").write_text("precious")
    before = contents(shared_folder)
    assert words in run_each_way(f"transform {flags} -o out.png", status=1).stderr
    assert contents(shared_folder) == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("--resize 640x480", "480,640 for a width of 640"),
        ("--resize 224 224", "quotes"),
        ("--resize 224:224", "224,224"),
        ("--resize 224x", '"224x" is not'),
        ("--resize 8,8:box", "nearest, linear, cubic, lanczos"),
        ("--resize 8,8:cubic:linear", '"linear" is not'),
        ("--resize-shorter 256,256", "one extent"),
        ("--center-crop 8,8:1,2", "axes=AXES"),
        ("--mode CMYK", "unchanged"),
    ],
)
def test_bad_usage_names_the_cause(flags, words):
    assert words in cli("explain", "turned.jpg", *shlex.split(flags), status=2).stderr
