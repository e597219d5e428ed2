"""Pictures as sources, against Pillow."""

import io
import os
import random
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from restride.v1 import service_pb2 as pb
from tests.support import chains, load, pictures, stock
from tests.support import more_pictures as more
from tests.support.processes import MIB, REPOSITORY, Server

SAMPLES = os.environ.get("RESTRIDE_SAMPLES")
GENERATED = pictures.generated(np.random.default_rng(0))
PHOTOS = [path.read_bytes() for path in sorted((REPOSITORY / "docs/photos").glob("*.jpg"))]


def options(mode="RGB", orient=True):
    return {"mode": f"PICTURE_MODE_{mode.upper()}", "orient": orient}


def decode(stub, data, *operations, mode="RGB", orient=True, **fields):
    source = {"picture": {"data": data, "options": options(mode, orient)}}
    return stub.Transform(pb.TransformRequest(source=source, operations=operations, **fields))


def check_against_pillow(stub, data, rng):
    is_cmyk = Image.open(io.BytesIO(data)).mode == "CMYK"
    for mode in ["unchanged"] if pictures.is_16_bit_grey(data) else pictures.MODES:
        orient = rng.random() < 0.8
        whole = stock.to_array(decode(stub, data, mode=mode, orient=orient))
        expected = pictures.expected(data, mode, orient)
        assert (whole.dtype, whole.shape) == (expected.dtype, expected.shape)
        assert np.abs(whole.astype(int) - expected).max() <= is_cmyk, mode
        # Whatever part is asked for, only that is decoded, and it has the bits of the whole.
        for makers in [[chains.slice_by_size], [*chains.MOVEMENTS, *chains.GATHERS]]:
            operations, part = chains.random_chain(rng, whole, rng.randint(1, 3), makers)
            begin, end = sorted(rng.randint(0, part.nbytes) for _ in range(2))
            fields = {"mode": mode, "orient": orient}
            stock.assert_same(stock.to_array(decode(stub, data, *operations, **fields)), part)
            wanted = {"offset": begin, "length": end - begin}
            _, some = stock.collect(decode(stub, data, *operations, range=wanted, **fields))
            assert some == part.tobytes()[begin:end], operations


@pytest.mark.parametrize("name", GENERATED)
def test_every_kind_of_file_equals_pillow_whole_and_in_parts(stub, name):
    check_against_pillow(stub, GENERATED[name], random.Random(name))


@pytest.mark.skipif(not SAMPLES, reason="RESTRIDE_SAMPLES names no folder")
def test_public_sample_pictures(stub, monkeypatch):
    monkeypatch.setattr(chains, "MAX_ELEMENTS", 4_000_000)
    paths = [*Path(SAMPLES).glob("jpeg/*.jpg"), *Path(SAMPLES).glob("png/*.png")]
    assert paths
    for path in paths:
        check_against_pillow(stub, path.read_bytes(), random.Random(path.name))


def test_a_file_is_a_picture_whatever_its_name_says(stub, data_root):
    data = GENERATED["turned-6.png"]
    (data_root / "photo.npy").write_bytes(data)
    file = {"path": "photo.npy", "picture": options("L")}
    stock.assert_same(stock.to_array(stock.transform(stub, file)), pictures.expected(data, "L"))
    [entry] = stub.ListTensors(pb.ListTensorsRequest(path="photo.npy")).entries
    assert entry.shape == [53, 37, 3]
    raw = {"path": "photo.npy", "dtype": "DTYPE_UINT8", "raw": {"shape": [len(data)]}}
    assert stock.collect(stock.transform(stub, raw))[1] == data
    np.save(data_root / "array.npy", np.ones((2, 2, 3), np.uint8))
    with stock.refused("INVALID_ARGUMENT", "array.npy", "for a picture"):
        list(stock.transform(stub, {**file, "path": "array.npy"}))


def test_a_picture_past_the_message_limit_is_uploaded_beside_a_tensor():
    data = pictures.jpeg(np.random.default_rng(0), 1500, 1600, quality=100)
    row = np.ones((1, 1600, 3), np.uint8)
    batch = {
        "sources": [{"upload": stock.spec(row)}, {"picture": {"upload_bytes": len(data)}}],
        "parts": [{"source": 0}, {"source": 1}, {"concatenate": {"parts": [1, 0]}}],
    }
    assert len(data) > 2 * MIB
    with Server("--max-message-size", "2MiB") as server:
        stub = stock.connect(server.address)
        for overlap in [False, True]:
            replies = stock.batch_upload(stub, batch, row.tobytes() + data, overlap=overlap)
            expected = np.concatenate([pictures.expected(data), row])
            stock.assert_same(stock.to_arrays(replies)[0], expected)
        with stock.refused("INVALID_ARGUMENT", "ended after", reason="SIZE_MISMATCH"):
            list(stock.batch_upload(stub, batch, data))
        with stock.refused("INVALID_ARGUMENT", "sources[1]", "TransformBatchUpload"):
            stub.Explain(pb.ExplainRequest(batch=batch))


@pytest.mark.parametrize("axes", [[0, 3, 1, 2], [1, 2, 3, 0]], ids=["in order", "interleaved"])
def test_a_batch_of_photographs_reads_each_once_and_equals_pillow(storage, tmp_path, axes):
    rng = random.Random(0)
    sources, parts, expected = [], [], []
    for i in range(48):
        (tmp_path / f"{i}.jpg").write_bytes(PHOTOS[i % len(PHOTOS)])
        image = Image.open(tmp_path / f"{i}.jpg")
        top, left = rng.randrange(image.height // 2), rng.randrange(image.width // 2)
        bottom, right = rng.randint(top + 1, image.height), rng.randint(left + 1, image.width)
        chain = [
            {"slice": {"expression": f"{top}:{bottom}, {left}:{right}"}},
            {"resize": {"size": [224, 200]}},
        ]
        sources.append({"path": f"{i}.jpg"})
        parts.append({"source": i, "operations": chain})
        # One axis at a time, since Pillow itself sometimes starts with the rows.
        wide = image.crop((left, top, right, bottom)).resize((200, bottom - top), Image.BILINEAR)
        expected.append(wide.resize((200, 224), Image.BILINEAR))
    parts.append({"stack": {"parts": range(48)}, "operations": [{"transpose": {"axes": axes}}]})
    with storage.server(tmp_path, "--threads", 3) as server:
        stub = stock.connect(server.address)
        before = server.file_bytes_read()
        [batch] = stock.to_arrays(stock.transform_batch(stub, sources, parts))
        stock.assert_same(batch, np.stack(expected).transpose(axes))
        assert server.file_bytes_read() - before < 1.5 * 16 * sum(map(len, PHOTOS))


def stacked(*operations, axis=0, count=12):
    stack = {"stack": {"parts": range(count), "axis": axis}, "operations": operations}
    return [*({"source": i} for i in range(count)), stack]


TILES = [
    {"source": i, "operations": [{"slice": {"expression": f"{top}:{top + 100}"}}]}
    for top in range(0, 600, 100)
    for i in range(12)
]
BOXES = {"begins": [n for i in range(60) for n in (i * 5 % 12, i - 9)], "size": [1, 200]}
REVISITING = {
    "tile by tile": [*TILES, {"stack": {"parts": range(len(TILES))}}],
    "windows": stacked({"windows": {**BOXES, "fill": {"int_value": 0}}}),
    "along the batch": stacked({"resize": {"size": [3], "axes": [0]}}),
    "channels first": stacked(
        {"resize": {"size": [500, 500], "axes": [1, 2]}}, {"transpose": {"axes": [3, 0, 1, 2]}}
    ),
    "side by side": stacked(axis=1),
    "a later part": [*stacked(), {"part": 12, "operations": [{"swap_axes": {"second": 1}}]}],
}


@pytest.mark.parametrize("name", REVISITING)
def test_pictures_that_the_result_returns_to_are_decoded_once(server, stub, data_root, name):
    data = pictures.jpeg(np.random.default_rng(0), 600, 800)
    for i in range(12):
        (data_root / f"{i}.jpg").write_bytes(data)
    before = server.file_bytes_read()
    list(stock.transform_batch(stub, [{"path": f"{i}.jpg"} for i in range(12)], REVISITING[name]))
    assert server.file_bytes_read() - before < 1.5 * 12 * len(data)


def test_pictures_that_come_in_turn_are_not_all_held(stub):
    picture = {"picture": {"data": pictures.jpeg(np.random.default_rng(0), 600, 800, quality=9)}}

    def memory(axes):
        parts = stacked({"transpose": {"axes": axes}}, count=100)
        batch = {"sources": [picture] * 100, "parts": parts}
        return stub.Explain(pb.ExplainRequest(batch=batch)).memory_bytes

    picture_bytes = 600 * 800 * 3
    assert memory([0, 3, 1, 2]) < 20 * picture_bytes
    assert memory([3, 0, 1, 2]) > 100 * picture_bytes


def test_a_batch_of_large_pictures_needs_room_for_only_one(storage, tmp_path):
    data = pictures.jpeg(np.random.default_rng(0), 1500, 2000, quality=20)
    (tmp_path / "large.jpg").write_bytes(data)
    shrink = [{"resize": {"size": [300, 400]}}]
    parts = [
        *({"source": i, "operations": shrink} for i in range(9)),
        {"stack": {"parts": range(9)}},
    ]
    with storage.server(tmp_path, "--memory-budget", "32MiB", "--threads", 4) as server:
        replies = stock.transform_batch(
            stock.connect(server.address), [{"path": "large.jpg"}] * 9, parts
        )
        expected = Image.open(io.BytesIO(data)).resize((400, 300), Image.BILINEAR)
        stock.assert_same(stock.to_arrays(replies)[0], np.stack([expected] * 9))
        assert server.peak_resident_bytes() < 80 * MIB


@pytest.mark.parametrize(
    "name",
    [
        "baseline-420.jpg",
        "progressive-444.jpg",
        "type2-8bit.png",
        "lossy.webp",
        "global.gif",
        "24.bmp",
    ],
)
def test_a_truncated_picture_is_an_error_that_names_it(stub, data_root, name):
    data = GENERATED[name]
    for size in [20, len(data) // 2, len(data) - 25]:
        (data_root / "cut").write_bytes(data[:size])
        sources, parts = [np.ones(1), {"path": "cut"}], [{"source": 1}]
        with stock.refused("FAILED_PRECONDITION", '"cut"', "truncated", reason="FILE_UNREADABLE"):
            list(stock.transform_batch(stub, sources, parts))
        with stock.refused("FAILED_PRECONDITION", "picture", "truncated"):
            list(decode(stub, data[:size]))


@pytest.mark.parametrize("name", ["TIFF", "AVIF", "HEIC", "PPM", "PGM"])
def test_other_kinds_of_picture_are_refused_by_name(stub, data_root, name):
    if name == "HEIC":  # Pillow cannot write one, and its first box is all that tells
        (data_root / "other").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(100))
    else:
        mode, plugin = ("L", "PPM") if name == "PGM" else ("RGB", name)
        Image.new(mode, (8, 8)).save(data_root / "other", plugin)
    with stock.refused("FAILED_PRECONDITION", name, "JPEG or PNG"):
        list(stock.transform(stub, {"path": "other"}))
    with stock.refused("FAILED_PRECONDITION", name, "JPEG or PNG"):
        list(decode(stub, (data_root / "other").read_bytes()))


def claiming(side):
    """Pictures of a few hundred bytes, whose headers claim a huge square."""
    jpeg = pictures.jpeg(np.random.default_rng(0), 1, 1, "L", optimize=True)
    at = jpeg.index(b"\xff\xc0") + 5
    header = pictures.chunk(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0))
    pixels = pictures.chunk(b"IDAT", zlib.compress(bytes(100_000)))
    return [
        jpeg[:at] + struct.pack(">HH", side, side) + jpeg[at + 4 :],
        b"\x89PNG\r\n\x1a\n" + header + pixels + pictures.chunk(b"IEND"),
        more.animation(side, side, [(0, 0, more.flat_lossless(1, 1))]),
        more.gif(np.zeros((1, 1), int), screen=(side, side)),
        more.bmp(np.zeros((1, 1), int), 24, size=(side, side)),
    ]


def test_a_huge_header_in_a_tiny_file_is_refused_before_anything_is_spent():
    with Server("--memory-budget", "64MiB") as server:
        stub = stock.connect(server.address)
        for data in claiming(60_000):
            assert len(data) < 200
            with stock.refused("RESOURCE_EXHAUSTED", "60000", "--max-image-pixels"):
                list(decode(stub, data))
        for data in claiming(15_000):
            with stock.refused("RESOURCE_EXHAUSTED", "--memory-budget"):
                list(decode(stub, data))
        assert server.peak_resident_bytes() < 64 * MIB
    with Server("--max-image-pixels", 1960) as server, stock.refused("RESOURCE_EXHAUSTED", "1960"):
        list(decode(stock.connect(server.address), GENERATED["baseline-L.jpg"]))


@pytest.mark.large
@pytest.mark.parametrize("uploaded", [False, True], ids=["inline", "uploaded"])
def test_200_clients_with_12_megapixel_photographs_stay_within_the_memory_bound(uploaded):
    large = Image.open(io.BytesIO(PHOTOS[0])).resize((4000, 3000))
    grain = np.random.default_rng(0).integers(-6, 7, (3000, 4000, 3))
    file = io.BytesIO()
    Image.fromarray((large + grain).clip(0, 255).astype(np.uint8)).save(file, "JPEG", quality=92)
    data = file.getvalue()
    expected = Image.open(file).resize((224, 224), Image.BILINEAR).tobytes()
    parts = [{"source": 0, "operations": [{"resize": {"size": [224, 224]}}]}]
    picture = {"upload_bytes": len(data)} if uploaded else {"data": data}
    batch = {"sources": [{"picture": picture}], "parts": parts}
    if uploaded:
        chunks = [{"data": data[at : at + MIB]} for at in range(0, len(data), MIB)]
        messages = [{"header": {"batch": batch}}, *chunks]
        request = [pb.TransformBatchUploadRequest(**m).SerializeToString() for m in messages]
    else:
        request = pb.TransformBatchRequest(batch=batch).SerializeToString()
    method = "TransformBatchUpload" if uploaded else "TransformBatch"
    with Server("--memory-budget", "512MiB") as server:
        load.at_once(200, lambda _: load.stock_flip(server.address, method, request, expected))
        print(f"{len(data) / MIB:.1f} MiB each; peak {server.peak_resident_bytes() // MIB} MiB")
        assert server.peak_resident_bytes() < (2 * 512 + 256) * MIB
