"""Pictures that bend their format's rules, against Pillow, and those that a mode would spoil."""

import io
import zlib

import numpy as np
import pytest
from PIL import Image

from restride.v1 import service_pb2 as pb
from tests.support import pictures, stock

RNG = np.random.default_rng(0)
TURNED = pictures.oddly_turned(RNG)
TRANSPARENT = pictures.oddly_transparent(RNG)
GENERATED = pictures.generated(RNG)
CORNER = {"slice": {"expression": ":2, :3"}}
IEND = pictures.chunk(b"IEND")


def decode(stub, data, *operations, mode="RGB"):
    picture = {"data": data, "options": {"mode": f"PICTURE_MODE_{mode.upper()}"}}
    request = pb.TransformRequest(source={"picture": picture}, operations=operations)
    return stock.to_array(stub.Transform(request))


def assert_truncated(stub, data):
    for operations in [[], [CORNER]]:
        with stock.refused("FAILED_PRECONDITION", "truncated", reason="FILE_UNREADABLE"):
            decode(stub, data, *operations)


def with_pixels(data, *bodies):
    """A PNG's header, these IDAT chunks, and no end marker."""
    return data[:33] + b"".join(pictures.chunk(b"IDAT", body) for body in bodies)


def pixels_of(data):
    return data[41 : -4 - len(IEND)]


@pytest.mark.parametrize("name", TURNED)
def test_an_orientation_is_found_wherever_pillow_finds_it(stub, name):
    expected = pictures.expected(TURNED[name])
    assert expected.shape == (14, 9, 3)
    stock.assert_same(decode(stub, TURNED[name]), expected)


@pytest.mark.parametrize(
    "entry", [(5, 1, "II", 13, 2), (5, 1, "II", 6, 0), (8, 1, "h", -6), (1, 1, "B", 6)], ids=str
)
def test_a_value_that_is_no_orientation_turns_nothing(stub, entry):
    tags = pictures.chunk(b"eXIf", pictures.tiff(entry))
    data = pictures.png(RNG.integers(256, size=(4, 5, 3)), 2, before=tags)
    stock.assert_same(decode(stub, data), pictures.expected(data))


def test_of_many_compressed_texts_only_the_last_is_inflated(stub):
    samples = RNG.integers(256, size=(4, 5, 3))
    bomb = pictures.texts(b"XML:com.adobe.xmp", bytes(64 << 20))["zTXt"]
    last = pictures.texts(b"XML:com.adobe.xmp", b"<tiff:Orientation>6<")["zTXt"]
    assert decode(stub, pictures.png(samples, 2, before=bomb * 50 + last)).shape == (5, 4, 3)
    assert decode(stub, pictures.png(samples, 2, before=last + bomb)).shape == (4, 5, 3)


@pytest.mark.parametrize("name", TRANSPARENT)
def test_an_odd_trns_chunk_gives_pillow_s_alpha(stub, name):
    expected = pictures.expected(TRANSPARENT[name], "RGBA")
    assert expected[..., 3].min() < 255
    stock.assert_same(decode(stub, TRANSPARENT[name], mode="RGBA"), expected)


def test_a_zlib_window_may_be_declared_too_small(stub):
    whole = pictures.png(RNG.integers(256, size=(2, 400, 3))[[0, 1] * 4], 2)
    data = with_pixels(whole, b"\x08\x1d" + pixels_of(whole)[2:]) + IEND  # 256 bytes
    stock.assert_same(decode(stub, data), pictures.expected(data))


@pytest.mark.parametrize("name", [name for name in GENERATED if name.endswith(".jpg")])
def test_a_jpeg_needs_all_its_pixels_but_no_end_marker(stub, name):
    data = GENERATED[name]
    whole = decode(stub, data)
    for ending in [b"", b"\xff", bytes(range(200))]:
        stock.assert_same(decode(stub, data[:-2] + ending), whole)
        stock.assert_same(decode(stub, data[:-2] + ending, CORNER), whole[:2, :3])
    last_scan = data.rindex(b"\xff\xda")
    for size in [len(data) - 3, last_scan, last_scan + 6, len(data) * 3 // 4]:
        assert_truncated(stub, data[:size])


@pytest.mark.parametrize("name", ["baseline-420.jpg", "baseline-L.jpg", "progressive-444.jpg"])
def test_zeros_do_not_stand_in_for_the_rest_of_a_jpeg(stub, name):
    data = GENERATED[name]
    for missing in [100, 200, len(data) // 2]:
        assert_truncated(stub, data[:-missing] + bytes(20_000))


def test_a_jpeg_without_its_end_marker_may_end_in_zeros(stub):
    for width in range(64, 128, 8):  # one of these ends on a whole byte
        file = io.BytesIO()
        Image.new("L", (width, 808), 128).save(file, "JPEG", optimize=True)
        assert (decode(stub, file.getvalue()[:-2]) == 128).all()
    data = GENERATED["baseline-420.jpg"]
    stock.assert_same(decode(stub, data[:-2] + bytes(512)), pictures.expected(data))


@pytest.mark.parametrize("name", ["type2-8bit.png", "type3-4bit-interlaced.png", "turned-6.png"])
def test_a_png_needs_no_end_marker(stub, name):
    data, expected = GENERATED[name], pictures.expected(GENERATED[name])
    endings = [data[:-cut] for cut in range(1, len(IEND) + 5)]
    for cut in [*endings, data[: -len(IEND)] + bytes(100)]:
        stock.assert_same(decode(stub, cut), expected)
        stock.assert_same(decode(stub, cut, CORNER), expected[:2, :3])


@pytest.mark.parametrize("interlace", [False, True])
def test_a_png_needs_all_its_pixels(stub, interlace):
    data = pictures.png(RNG.integers(256, size=(40, 50, 3)), 2, interlace=interlace)
    pixels = pixels_of(data)
    assert_truncated(stub, with_pixels(data, pixels[:3000], pixels[3000:-20]))
    assert_truncated(stub, with_pixels(data, pixels)[:-20])
    with stock.refused("FAILED_PRECONDITION", "damaged"):
        decode(stub, with_pixels(data, zlib.compress(zlib.decompress(pixels)[:-1])), CORNER)


@pytest.mark.parametrize(("color_type", "limit"), [(0, 20), (0, 2**16), (4, 2**16)])
def test_16_bit_grey_is_read_only_unchanged(stub, data_root, color_type, limit):
    shape = (6, 7, pictures.PNG_CHANNELS[color_type])
    samples = RNG.integers(limit, size=shape, dtype=np.uint16)
    data = pictures.png(samples, color_type, 16)
    (data_root / "depths.png").write_bytes(data)
    for mode in ["RGB", "RGBA", "L"]:
        with stock.refused("INVALID_ARGUMENT", 'mode="unchanged"'):
            decode(stub, data, mode=mode)
    with stock.refused("INVALID_ARGUMENT", "depths.png", 'mode="unchanged"'):
        list(stock.transform(stub, {"path": "depths.png"}))
    stock.assert_same(decode(stub, data, mode="unchanged"), samples)
    [entry] = stub.ListTensors(pb.ListTensorsRequest(path="depths.png")).entries
    assert (stock.DTYPES[entry.dtype], tuple(entry.shape)) == (samples.dtype, shape)
