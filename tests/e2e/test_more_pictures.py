"""What is particular to WebP, GIF and BMP. Their every kind is in test_pictures.py."""

import io
import random
import struct

import numpy as np
import pytest
from PIL import Image

from tests.e2e.test_pictures import GENERATED, PHOTOS, check_against_pillow, decode
from tests.support import chains, pictures, stock
from tests.support import more_pictures as more
from tests.support.processes import MIB, Server, cli


@pytest.mark.parametrize(
    ("kind", "options"),
    [("WebP", {}), ("WebP", {"lossless": True, "method": 1}), ("GIF", {}), ("BMP", {})],
    ids=str,
)
def test_a_photograph_equals_pillow_down_to_any_row(stub, kind, options):
    rgb = np.asarray(Image.open(io.BytesIO(PHOTOS[0])).resize((300, 420)))
    data = more.saved(np.dstack([rgb, rgb[::-1, :, 0]]), kind, **options)
    expected = pictures.expected(data, "RGBA")
    for rows in [*range(1, 420, 13), 419, 420]:
        crop = {"slice": {"expression": f"{rows // 2}:{rows}, 7:"}}
        part = stock.to_array(decode(stub, data, crop, mode="RGBA"))
        stock.assert_same(part, expected[rows // 2 : rows, 7:])


@pytest.mark.parametrize("depth", [1, 24])
def test_a_very_wide_bmp(stub, monkeypatch, depth):
    monkeypatch.setattr(chains, "MAX_ELEMENTS", 1_000_000)
    rng = np.random.default_rng(0)
    values, palette = rng.integers(2**depth, size=(2, 9001)), rng.bytes(8 * (depth == 1))
    check_against_pillow(stub, more.bmp(values, depth, palette=palette), random.Random(0))


@pytest.mark.parametrize("name", ["global.gif", "grey.gif", "4.bmp", "grey.bmp"])
def test_indices_are_never_blended_and_greys_are(stub, name):
    data = GENERATED[name]
    image = Image.open(io.BytesIO(data))
    resize = {"resize": {"size": [37, 20]}}
    if image.mode == "P":
        expected = pictures.nearest(np.atleast_3d(image), (37, 20))
    else:
        expected = np.atleast_3d(image.resize((20, 37), Image.BILINEAR))
    stock.assert_same(stock.to_array(decode(stub, data, resize, mode="unchanged")), expected)


def test_the_tables_of_a_lossless_webp_count_against_the_budget():
    modest, greedy = (more.flat_lossless(8, 8, groups) for groups in [300, 20_000])
    alpha = more.riff(b"ALPH", b"\1" + greedy[25:])
    lossy = more.saved(np.zeros((8, 8, 3)), "WebP")[12:]
    extension = more.riff(b"VP8X", b"\x10\0\0\0\7\0\0\7\0\0")
    with Server("--memory-budget", "64MiB") as server:
        stub = stock.connect(server.address)
        stock.assert_same(stock.to_array(decode(stub, modest)), pictures.expected(modest))
        for data in [greedy, more.riff(b"RIFF", b"WEBP" + extension + alpha + lossy)]:
            assert pictures.expected(data).shape == (8, 8, 3)
            with stock.refused("RESOURCE_EXHAUSTED", "--memory-budget"):
                list(decode(stub, data))
        assert server.peak_resident_bytes() < 64 * MIB


def changed(name, offset, new):
    return GENERATED[name][:offset] + new + GENERATED[name][offset + len(new) :]


def cut_inside(name):
    """A simple WebP with half of its pixels' bytes, and lengths that agree with that."""
    data = GENERATED[name]
    return more.riff(b"RIFF", b"WEBP" + more.riff(data[12:16], data[20 : len(data) // 2]))


REFUSED = {
    "a BMP with RLE compression is not supported": changed("8.bmp", 30, b"\1"),
    "a BMP with compression 5": changed("24.bmp", 30, b"\5"),
    "a BMP with 64 bits a pixel": changed("24.bmp", 28, b"\x40"),
    "a BMP with these bit fields": changed("bgrx.bmp", 54, b"\0\0\xf0\x3f"),
    "BMP is damaged: its width": changed("24.bmp", 18, struct.pack("<i", -53)),
    "GIF is damaged: it has no frame": GENERATED["no-palette.gif"][:13] + b";",
    "GIF is damaged: its pixels end too soon": changed("grey.gif", 13 + 384 + 7, b"\x60"),
    "GIF is damaged: its pixels cannot": changed("grey.gif", 13 + 384 + 13, b"\xf0\xf1\xf2"),
    "WebP is damaged: its frame does not fit": changed("placed.webp", 24, b"\2"),
    "WebP is damaged: its pixels end too soon": cut_inside("lossy.webp"),
    "WebP is damaged: its pixels cannot": cut_inside("lossless.webp"),
}


@pytest.mark.parametrize("words", REFUSED)
def test_a_refusal_names_the_file_and_the_cause(stub, data_root, words):
    (data_root / "bad.jpg").write_bytes(REFUSED[words])
    with stock.refused("FAILED_PRECONDITION", '"bad.jpg"', words, reason="FILE_UNREADABLE"):
        list(stock.transform(stub, {"path": "bad.jpg"}))


def test_numbers_that_start_like_a_bmp_are_raw_data(stub, data_root):
    def read(data):
        (data_root / "numbers").write_bytes(data)
        file = {"path": "numbers", "dtype": "DTYPE_UINT16", "raw": {"shape": [20]}}
        return stock.to_array(stock.transform(stub, file))

    for at_the_header_s_length in [7, 40]:
        numbers = np.array([0x4D42, *range(6), at_the_header_s_length, *range(12)], "uint16")
        stock.assert_same(read(numbers.tobytes()), numbers)
    with stock.refused("INVALID_ARGUMENT", "header would be read as data"):
        read(GENERATED["24.bmp"])


@pytest.mark.parametrize("name", ["turned-alpha.webp", "interlaced.gif", "565.bmp"])
def test_the_command_line_takes_each_whatever_its_name(server, shared_folder, name):
    (shared_folder / "photo.jpg").write_bytes(GENERATED[name])
    for route in [[], ["--server", server.address]]:
        cli("transform", "photo.jpg", "--mode", "RGBA", "-o", "out.npy", *route)
        stock.assert_same(np.load("out.npy"), pictures.expected(GENERATED[name], "RGBA"))
