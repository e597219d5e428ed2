"""JPEGs that are decoded at a part of their size, against Pillow's draft."""

import io
import os
import random

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.support import pictures, stock

FILTERS = {"LINEAR": Image.BILINEAR, "CUBIC": Image.BICUBIC, "LANCZOS": Image.LANCZOS}
CASES = int(os.environ.get("RESTRIDE_DRAFTS", "10"))
JPEGS = {
    name: data
    for name, data in pictures.generated(np.random.default_rng(0), 131, 205).items()
    if name.endswith(".jpg")
}
# Which axes of the upright picture run backwards in the file, by orientation.
BACKWARDS = {2: [1], 3: [0, 1], 4: [0], 6: [1], 7: [0, 1], 8: [0]}


def resize(size, method="LINEAR", **fields):
    return {"resize": {"size": size, "method": f"RESIZE_METHOD_{method}", **fields}}


def crop(expression):
    return {"slice": {"expression": expression}}


def by_pillow(data, size, box=None, method="LINEAR", flips=()):
    """`box` is the first and last-plus-one row and column, of the full picture after `flips`."""
    image = Image.open(io.BytesIO(data))
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(data))).size[::-1]
    backwards = set(BACKWARDS.get(image.getexif().get(0x112), [])) ^ set(flips)
    box = box or [(0, extent) for extent in upright]
    shrink = max(min((end - begin) // new for (begin, end), new in zip(box, size, strict=True)), 1)
    width = image.width
    factor = round(width / image.draft(None, (width // shrink, image.height // shrink))[1][2])
    assert factor > 1
    x = np.flip(np.asarray(ImageOps.exif_transpose(image).convert("RGB")), flips)
    for axis in [1, 0]:
        spare = -upright[axis] % factor if axis in backwards else 0
        begin, end = ((at + spare) / factor for at in box[axis])
        rows = Image.fromarray(x.swapaxes(1, axis))
        rows = rows.resize((size[axis], rows.height), FILTERS[method], (begin, 0, end, rows.height))
        x = np.asarray(rows).swapaxes(1, axis)
    return x


@pytest.fixture
def run(stub, data_root):
    def run(data, *operations, draft=True, **fields):
        (data_root / "draft").write_bytes(data)
        source = {"path": "draft", "picture": {"draft": draft}}
        replies = stock.transform(stub, source, *operations, **fields)
        return stock.collect(replies)[1] if fields else stock.to_array(replies)

    return run


@pytest.mark.parametrize("name", JPEGS)
def test_random_crops_are_pillow_s_boxes_whole_and_by_range(run, name):
    data, rng = JPEGS[name], random.Random(name)
    shape = pictures.expected(data).shape[:2]
    for _ in range(CASES):
        extents = [rng.choice([n, rng.randint(16, n)]) for n in shape]
        begins = [rng.randint(0, n - extent) for n, extent in zip(shape, extents, strict=True)]
        factor, method = rng.choice([2, 4, 8]), rng.choice(list(FILTERS))
        size = [rng.choice([n // factor, rng.randint(1, n // factor)]) for n in extents]
        flips = rng.choice([(), (), (0,), (1,), (0, 1)])
        window = {"begin": [*begins, 0], "size": [*extents, -1]}
        chain = [{"reverse": {"axes": flips}}, {"slice": {"window": window}}, resize(size, method)]
        box = [(at, at + extent) for at, extent in zip(begins, extents, strict=True)]
        expected = by_pillow(data, size, box, method, flips)
        stock.assert_same(run(data, *chain), expected)
        begin, end = sorted(rng.randint(0, expected.nbytes) for _ in range(2))
        part = run(data, *chain, range={"offset": begin, "length": end - begin})
        assert part == expected.tobytes()[begin:end]
        top, left = (rng.randrange(n) for n in size)
        stock.assert_same(run(data, *chain, crop(f"{top}:, {left}")), expected[top:, left])


@pytest.mark.parametrize("size", [(16, 25), (17, 25), (16, 26), (32, 51), (33, 9), (65, 102)])
def test_the_scale_is_the_one_that_pillow_chooses(run, size):
    data = JPEGS["baseline-420.jpg"]
    image = Image.open(io.BytesIO(data))
    _, box = image.draft(None, size[::-1])
    image = image.resize((size[1], image.height), Image.BILINEAR, (0, 0, box[2], image.height))
    image = image.resize(size[::-1], Image.BILINEAR, (0, 0, size[1], box[3]))
    stock.assert_same(run(data, resize(size)), np.asarray(image))


@pytest.mark.parametrize("name", ["progressive-CMYK.jpg", "baseline-L.jpg", "turned-6.jpg"])
@pytest.mark.parametrize(("mode", "pillow"), [("L", "L"), ("RGBA", "RGBA"), ("UNCHANGED", None)])
def test_a_draft_has_any_mode_and_need_not_be_turned(stub, data_root, name, mode, pillow):
    (data_root / name).write_bytes(JPEGS[name])
    options = {"draft": True, "orient": False, "mode": f"PICTURE_MODE_{mode}"}
    chain = [crop("8:128, :200"), resize([15, 25])]
    actual = stock.to_array(stock.transform(stub, {"path": name, "picture": options}, *chain))
    image = Image.open(data_root / name)
    image.draft(None, (25, 15))
    stock.assert_same(actual, np.atleast_3d(image.convert(pillow or image.mode))[1:16, :25])


def test_every_spelling_of_a_crop_and_a_size_is_drafted(run):
    data = JPEGS["turned-3.jpg"]
    expected = by_pillow(data, [20, 30], [(25, 106), (41, 164)])
    ranges = [{"begin": 25, "end": -25}, {"begin": 41, "end": 164}]
    view = {"shape": [81, 123, 3], "strides": [615, 3, 1], "offset": 25 * 615 + 41 * 3}
    for chain in [
        [crop("25:106, 41:-41"), resize([20, 30])],
        [crop("5:, ::-1"), crop("20:101, -42:40:-1, ..."), {"resize": {"shorter": 20}}],
        [{"slice": {"bounds": {"ranges": ranges}}}, resize([30, 20], axes=[-2, 0])],
        [{"slice": {"view": view}}, resize([20, 30])],
        [{"center_crop": {"size": [81, 123]}}, resize([20, 30])],
    ]:
        stock.assert_same(run(data, *chain), expected)


@pytest.mark.parametrize(
    "chain",
    [
        [],
        [crop("::8, ::8")],
        [resize([66, 20])],
        [resize([10, 10], "NEAREST")],
        [resize([10], axes=[0])],
        [resize([10, 1], axes=[0, 2])],
        [crop("::2"), resize([10, 10])],
        [crop("..., ::-1"), resize([10, 10])],
        [crop("..., 0"), resize([10, 10])],
        [
            {"slice": {"view": {"shape": [50, 50, 3], "strides": [615, 3, 1], "offset": 600}}},
            resize([9, 9]),
        ],
        [{"center_crop": {"size": [140, 140]}}, resize([10, 10])],
        [{"cast": {"dtype": "DTYPE_FLOAT32"}}, resize([10, 10])],
    ],
)
def test_other_chains_get_the_full_picture(run, chain):
    data = JPEGS["baseline-420.jpg"]
    stock.assert_same(run(data, *chain), run(data, *chain, draft=False))


def test_a_png_has_no_draft(run):
    data = pictures.png(np.random.default_rng(0).integers(256, size=(64, 64, 3)), 2)
    stock.assert_same(run(data, resize([8, 8])), run(data, resize([8, 8]), draft=False))


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_coordinates_stay_those_of_the_full_picture(run, orientation, antialias):
    """On these ramps, one pixel of the full picture is one level."""
    rows, columns = np.mgrid[:241, :249].astype(np.uint8)
    out = io.BytesIO()
    options = {"quality": 100, "subsampling": 0, "exif": pictures.exif(orientation)}
    Image.fromarray(np.dstack([rows, columns, rows])).save(out, "JPEG", **options)
    chain = [crop("29:210, 35:203"), resize([21, 19], antialias=antialias)]
    drafted, full = (run(out.getvalue(), *chain, draft=draft) for draft in [True, False])
    assert not np.array_equal(drafted, full)
    assert np.abs((drafted.astype(int) - full).mean(axis=(0, 1))).max() < 0.5


def test_errors_are_as_without_a_draft(run):
    for name in ["baseline-420.jpg", "progressive-420.jpg"]:
        data = JPEGS[name]
        for cut in [data[: len(data) // 2], data[: len(data) // 2] + b"\xff\xd9"]:
            with stock.refused("FAILED_PRECONDITION", reason="FILE_UNREADABLE"):
                run(cut, resize([8, 8]))
    with stock.refused("INVALID_ARGUMENT", "operations[2], slice", "extent 8"):
        run(data, crop("1:"), resize([8, 8]), crop("8"))
    with stock.refused("INVALID_ARGUMENT", "operations[1], resize", "[0, 8]"):
        run(data, crop("1:"), resize([0, 8]))
