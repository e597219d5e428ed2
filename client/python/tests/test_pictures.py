"""Pictures from files and from bytes. The client's reading of a header must be the server's."""

import asyncio
import io
import os
import pickle
import random
from pathlib import Path

import grpc
import numpy as np
import pytest

import restride
from restride.v1 import service_pb2 as pb
from tests.support import pictures, stock
from tests.support.processes import MIB, REPOSITORY, Server
from tests.support.stock import assert_same

SAMPLES = os.environ.get("RESTRIDE_SAMPLES")
RNG = np.random.default_rng(0)
GENERATED = pictures.generated(RNG)
ODD = pictures.oddly_turned(np.random.default_rng(2))
PHOTOS = [path.read_bytes() for path in sorted((REPOSITORY / "docs/photos").glob("*.jpg"))]
LARGE = pictures.jpeg(RNG, 900, 1100, quality=100, subsampling=0, exif=pictures.exif(6))
SIDEWAYS = pictures.chunk(b"eXIf", pictures.exif(6)[6:])


@pytest.fixture(scope="module")
def stub(server):
    return stock.connect(server.address)


def check_in_every_mode(client, data_root, name, data):
    (data_root / name).write_bytes(data)
    is_cmyk = pictures.expected(data, "unchanged").shape[2] == 4 and data[0] == 0xFF
    for mode in ["unchanged"] if pictures.is_16_bit_grey(data) else pictures.MODES:
        for orient in [True, False]:
            decoded = client.decode(data, mode, orient)
            opened = client.open(name, mode=mode, orient=orient)
            expected = pictures.expected(data, mode, orient)
            assert (decoded.dtype, decoded.shape) == (expected.dtype, expected.shape)
            if orient:  # fails unless the outline has that shape too
                decoded.window([0, 0, 0], decoded.shape).explain()
            first, second = client.fetch([decoded, opened])
            assert_same(first, second)
            assert np.abs(first.astype(int) - expected).max() <= is_cmyk


@pytest.mark.parametrize("name", GENERATED)
def test_every_kind_of_file(client, data_root, name):
    check_in_every_mode(client, data_root, name, GENERATED[name])


@pytest.mark.parametrize("name", ODD)
def test_an_odd_orientation_gives_the_shape_of_the_pixels(client, name):
    tensor, expected = client.decode(ODD[name]), pictures.expected(ODD[name])
    assert tensor.shape == expected.shape == (14, 9, 3)
    tensor.window([0, 0, 0], tensor.shape).explain()  # fails unless the outline is turned too
    assert_same(tensor.numpy(), expected)


@pytest.mark.parametrize("name", ["type2-8bit.png", "turned-6.png", "turned-6.jpg"])
def test_a_picture_needs_no_end_marker(client, name):
    data = GENERATED[name][: -12 if name.endswith(".png") else -2]
    assert_same(client.decode(data).numpy(), pictures.expected(GENERATED[name]))


@pytest.mark.parametrize("name", ["type0-16bit.png", "type4-16bit.png"])
def test_16_bit_grey_is_refused_in_a_mode_of_8_bits(client, data_root, name):
    (data_root / name).write_bytes(GENERATED[name])
    for mode in ["RGB", "RGBA", "L"]:
        with pytest.raises(restride.InvalidArgumentError, match='mode="unchanged"'):
            client.decode(GENERATED[name], mode)
        with pytest.raises(restride.InvalidArgumentError, match='mode="unchanged"'):
            client.open(name, mode=mode)


@pytest.mark.skipif(not SAMPLES, reason="RESTRIDE_SAMPLES names no folder")
def test_public_sample_pictures(client, data_root):
    paths = [*Path(SAMPLES).glob("jpeg/*.jpg"), *Path(SAMPLES).glob("png/*.png")]
    assert paths
    for path in paths:
        check_in_every_mode(client, data_root, path.name, path.read_bytes())


def assert_read_as_by_the_server(client, stub, data):
    source = {"picture": {"data": data, "options": {"mode": "PICTURE_MODE_UNCHANGED"}}}
    try:
        result = stub.Explain(pb.ExplainRequest(source=source)).result
    except grpc.RpcError as refusal:
        if "--max-image-pixels" in refusal.details():
            return  # only the server knows its limit
        with pytest.raises(restride.Error) as caught:
            client.decode(data)
        reason = dict(refusal.trailing_metadata())["restride-reason"]
        assert (caught.value.code, caught.value.reason) == (refusal.code().name, reason), data
        assert str(caught.value).removeprefix("decode: ").split(" with ")[0] in refusal.details()
    else:
        tensor = client.decode(data, "unchanged")
        assert (tensor.shape, tensor.dtype) == (tuple(result.shape), stock.DTYPES[result.dtype])


def test_cut_and_damaged_headers_are_read_as_by_the_server(client, stub):
    rng = random.Random(0)
    files = pictures.generated(np.random.default_rng(1), 2, 3)
    xmp = pictures.chunk(b"iTXt", b"XML:com.adobe.xmp\0\0\0\0\0<tiff:Orientation>8<")
    files["xmp.png"] = pictures.png(np.ones((2, 3, 1), int), 0, 16, after=xmp)
    files |= pictures.oddly_turned(np.random.default_rng(1), 2, 3)
    names = ["turned-6.jpg", "xmp.jpg", "turned-5.png", "turned-6.png", "xmp.png", "rational.png"]
    for name in [*names, "raw-tEXt-after.png", "xmp-deflated-iTXt-before.png"]:
        data = files[name]
        for length in [*range(60), *rng.sample(range(len(data)), 40)]:
            assert_read_as_by_the_server(client, stub, data[:length])
        for _ in range(400):
            damaged = bytearray(data)
            for _ in range(rng.randint(1, 3)):
                likely = [0, 1, 3, 4, 6, 16, 0xC0, 0xC3, 0xC5, 0xD9, 0xDA, 0xE1, 0xFF]
                damaged[rng.randrange(min(len(data), 280))] = rng.choice(likely)
            assert_read_as_by_the_server(client, stub, bytes(damaged))


@pytest.mark.parametrize(
    "name",
    [
        "lossless.webp",
        "turned-alpha.webp",
        "placed.webp",
        "odd.gif",
        "4.bmp",
        "os2-1.bmp",
        "bgra.bmp",
    ],
)
def test_damaged_headers_of_the_other_kinds_are_read_as_by_the_server(client, stub, name):
    rng = random.Random(0)
    data = GENERATED[name]
    for length in range(0, 100, 3):
        assert_read_as_by_the_server(client, stub, data[:length])
    for _ in range(int(os.environ.get("RESTRIDE_HEADERS", "150"))):
        damaged = bytearray(data)
        for _ in range(rng.randint(1, 3)):
            damaged[rng.randrange(4, 90)] = rng.choice([*b"\0\0\1\2\3\4\x10\x12\x20\x7c\xff!,;L"])
        assert_read_as_by_the_server(client, stub, bytes(damaged))


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"RIFF\n\0\0\0WEBPVP8 ", "WebP is truncated"),
        (b"GIF89a", "GIF is truncated"),
        (GENERATED["global.gif"][:13].ljust(300_000, b"\0"), "blocks or stray bytes"),
        (GENERATED["8.bmp"][:30] + b"\1" + GENERATED["8.bmp"][31:], "RLE"),
        (b"P6 64 48 255\n", "PPM"),
        (b"P5\n# by hand\n", "PGM"),
        (b"II*\0", "TIFF"),
        (b"MM\0+", "TIFF"),
        (b"\0\0\0\x1cftypmif1\0\0\0\0mif1avif", "AVIF"),
        (b"\0\0\0\x18ftypheic", "HEIC"),
        (b"<!DOCTYPE html>", "DOCTYPE"),
        (b"", "is empty"),
        (PHOTOS[0][:100], "JPEG is truncated"),
        (b"\xff\xd8" + b"\xff" * 300_000, "stray bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_name_the_cause(client, stub, data, words):
    with pytest.raises(restride.Error, match=words):
        client.decode(data)
    assert_read_as_by_the_server(client, stub, data)


def test_damaged_pixels_fail_the_fetch(client):
    batch = restride.stack([client.decode(PHOTOS[0]), client.decode(PHOTOS[0][:5000])])
    with pytest.raises(restride.FailedPreconditionError, match=r"sources\[1\].*truncated"):
        batch.numpy()


def test_arguments(client, data_root):
    data, expected = PHOTOS[0], pictures.expected(PHOTOS[0])
    changing = bytearray(data)
    kinds = [changing, memoryview(data), np.frombuffer(data, np.uint8)]
    tensors = [client.decode(kind, "rgb") for kind in kinds]
    changing[:] = bytes(len(data))
    for tensor in tensors:
        assert_same(tensor.numpy(), expected)
    for wrong in ["cat.jpg", Path("cat.jpg"), io.BytesIO(data)]:
        with pytest.raises(TypeError, match="give the bytes"):
            client.decode(wrong)
    with pytest.raises(restride.InvalidArgumentError, match="'BGR' is not supported"):
        client.decode(data, "BGR")
    np.save(data_root / "no-picture.npy", expected)
    with pytest.raises(restride.InvalidArgumentError, match="for a picture"):
        client.open("no-picture.npy", mode="L")


def test_small_pictures_travel_inline_and_large_or_many_are_uploaded():
    many = [pictures.jpeg(RNG, 300, 300, quality=95) for _ in range(24)]
    large_png = pictures.png(RNG.integers(256, size=(900, 1000, 3)), 2, after=SIDEWAYS)
    zeros = np.zeros((300, 300, 3), np.uint8)
    flags = "--max-message-size", "2MiB"
    assert min(len(LARGE), len(large_png), sum(map(len, many))) > 2 * MIB
    with Server(*flags) as server, restride.Client(server.address) as client:
        for count, (files, method) in enumerate(
            [
                (many[:1], "Slice"),
                (many[:2], "TransformBatch"),
                ([LARGE], "TransformBatchUpload"),
                ([large_png], "TransformBatchUpload"),
                (many, "TransformBatchUpload"),
            ]
        ):
            tensor, expected = client.decode(files[0]), pictures.expected(files[0])
            if len(files) > 1:
                tensor = restride.stack([tensor, zeros, *map(client.decode, files[1:])])
                expected = np.stack([expected, zeros, *map(pictures.expected, files[1:])])
            # A window fails unless the server, too, sees the turned shape.
            tensor = tensor.window([0] * tensor.ndim, tensor.shape)
            assert tensor.explain().memory_bytes > sum(map(len, files))
            server.calls(2 * count + 1)
            assert_same(tensor.numpy(), expected)
            calls = server.calls(2 * count + 2)
            assert [call["method"] for call in calls[2 * count :]] == ["Explain", method]


def test_a_picture_is_sent_and_pickled_once(client):
    picture = client.decode(LARGE, "L")
    tiles = restride.stack([picture[y : y + 50, :50] for y in range(0, 1000, 50)])
    assert tiles.explain().memory_bytes < 20 * len(LARGE)
    pickled = pickle.dumps(tiles)
    assert len(pickled) < 2 * len(LARGE)
    expected = pictures.expected(LARGE, "L")[:1000, :50].reshape(20, 50, 50, 1)
    assert_same(pickle.loads(pickled).numpy(), expected)
    assert repr(picture).endswith(f"(1100, 900, 1) from a picture of {len(LARGE)} bytes>")


@pytest.mark.parametrize("data", [PHOTOS[0], LARGE], ids=["inline", "uploaded"])
def test_a_fetch_resumes_on_another_replica(data):
    with Server() as doomed, Server() as survivor:
        addresses = [doomed.address, survivor.address]
        with restride.Client(addresses, timeout=60) as client:
            picture = client.decode(data)
            tensor = picture.broadcast_to((64 * MIB // picture.nbytes, *picture.shape))

            def kill_if_serving(_):
                if doomed.process.poll() is None and doomed.metric("reserved_bytes"):
                    doomed.process.kill()
                    doomed.process.wait()

            for _ in addresses:
                assert (tensor.numpy(progress=kill_if_serving) == pictures.expected(data)).all()
        assert doomed.process.poll() == -9


def test_asyncio(server, data_root):
    (data_root / "large.jpg").write_bytes(LARGE)

    async def main():
        async with restride.AsyncClient(server.address) as client:
            tensors = [
                client.decode(LARGE, "L", orient=False),
                await client.open("large.jpg", mode="L", orient=False),
                *await client.open_files(["large.jpg"], mode="L", orient=False, any_version=True),
            ]
            return await restride.stack(tensors).center_crop((2, 2), axes=(1, 2)).numpy()

    expected = pictures.expected(LARGE, "L", orient=False)[449:451, 549:551]
    assert_same(asyncio.run(main()), np.stack([expected] * 3))


def test_an_error_gives_the_caller_s_place_for_a_source(client, data_root):
    good, bad = client.decode(PHOTOS[0]), client.decode(PHOTOS[0][:-5000])
    joined = restride.stack([good, good[::-1], good, bad])
    (data_root / "there.jpg").write_bytes(PHOTOS[0])
    for call, place in [
        (lambda: client.fetch([good, good, good, bad]), "item 3"),
        (joined.numpy, "part 3"),
        (lambda: client.fetch({"a": good, "b": joined}), "part 3 of item 'b'"),
        (lambda: client.open_files(["there.jpg", "there.jpg", "gone.jpg"]), "item 2"),
    ]:
        with pytest.raises(restride.Error, match=rf"\(sources\[1\] is {place}\)$"):
            call()


def test_pictures_do_not_make_the_server_hold_more_than_it_can():
    large = np.arange(160 * MIB // 8).reshape(-1, 1024)
    with Server("--memory-budget", "128MiB") as server, restride.Client(server.address) as client:
        columns, picture = client.fetch([client.tensor(large)[:, :4], client.decode(PHOTOS[0])])
        assert_same(columns, large[:, :4])
        assert_same(picture, pictures.expected(PHOTOS[0]))
        corners = [
            client.decode(LARGE, orient=False)[:2, :2] for _ in range(140 * MIB // len(LARGE))
        ]
        assert np.all(client.fetch(corners) == pictures.expected(LARGE, "RGB", False)[:2, :2])
        with pytest.raises(restride.ResourceExhaustedError, match="pictures is held whole"):
            restride.stack(corners).numpy()


def test_ordinary_slips_are_named(client):
    picture = client.decode(PHOTOS[0])
    for slip, words in [
        (lambda: picture.resize((8, 8), "cubic"), "method='cubic'"),
        (lambda: picture.resize(224, 224), "one tuple"),
        (lambda: picture.center_crop(224, 224), "one tuple"),
        (lambda: client.fetch({"a": picture}.items()), "part 0 is a tuple"),
        (lambda: client.open_files(["caf\udce9.jpg"]), "caf.*not UTF-8"),
    ]:
        with pytest.raises(restride.InvalidArgumentError, match=words):
            slip()
    with pytest.raises(TypeError, match="bytes of the file"):
        client.decode(object())
    cubic, bicubic = client.fetch(picture.resize((8, 8), method=m) for m in ("cubic", "bicubic"))
    assert_same(cubic, bicubic)
