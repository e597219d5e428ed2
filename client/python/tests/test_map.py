"""`map`: its sources, seeds, masks, lists of recipes and options."""

import asyncio
import io
import pickle
import re
from pathlib import Path

import numpy as np
import pytest
from interpreters import run_on_source
from PIL import Image

import restride
from restride import _batch, _maps
from restride import transforms as T
from restride._connection import Call
from tests.support import pictures
from tests.support.processes import MIB, REPOSITORY, Server
from tests.support.stock import assert_same

RNG = np.random.default_rng(0)
FILES = {f"map/{i}.jpg": pictures.jpeg(RNG, 40 + i, 60 - i) for i in range(6)}
PATHS, ENCODED = list(FILES), list(FILES.values())
PIXELS = [pictures.expected(data) for data in ENCODED]
LABELS = [RNG.integers(0, 20, x.shape[:2]).astype(np.uint8) for x in PIXELS]
MASKS = [pictures.mask(labels) for labels in LABELS]
CROP = T.Compose([T.RandomResizedCrop((16, 24)), T.RandomHorizontalFlip()])
SEEDS = range(len(PATHS))


@pytest.fixture(scope="session", autouse=True)
def files(data_root):
    (data_root / "map").mkdir()
    for path, data, mask in zip(PATHS, ENCODED, MASKS, strict=True):
        (data_root / path).write_bytes(data)
        (data_root / path).with_suffix(".png").write_bytes(mask)


@pytest.fixture(scope="module")
def crops(client):
    return client.map(CROP, PATHS, SEEDS).values


def test_the_samples_are_stacked(client):
    result = client.map(T.Compose([T.Resize((9, 14)), T.PILToTensor()]), PATHS)
    resized = [Image.fromarray(x).resize((14, 9), Image.BILINEAR) for x in PIXELS]
    assert_same(result.values, np.stack(resized).transpose(0, 3, 1, 2))
    assert result.values.flags.writeable and result.values.flags.c_contiguous
    assert (result.masks, result.errors, result.operations, result.matrices) == (
        None,
        {},
        None,
        None,
    )
    assert repr(result) == "<Mapped uint8 (6, 3, 9, 14), 0 bad>"


def test_a_map_is_one_call(data_root):
    with Server("--data-root", data_root) as server, restride.Client(server.address) as client:
        client.map([CROP, CROP], PATHS, masks=MASKS, trace=True)
        client.promote_shapes()
        methods = {call["method"] for call in server.calls(2)}
        assert (len(server.calls(2)), methods) == (2, {"TransformBatch", "PromoteShapes"})


SOURCES = {
    "path objects": lambda client: map(Path, PATHS),
    "an array of paths": lambda client: np.array(PATHS),
    "bytes": lambda client: ENCODED,
    "other buffers": lambda client: [bytearray(ENCODED[0]), *map(memoryview, ENCODED[1:])],
    "arrays of bytes": lambda client: [np.frombuffer(data, np.uint8) for data in ENCODED],
    "an upload": lambda client: [data + bytes(MIB // 2) for data in ENCODED],
    "opened": lambda client: client.open_files(PATHS),
    "decoded": lambda client: map(client.decode, ENCODED),
    "pixels": lambda client: map(client.tensor, PIXELS),
    "chains": lambda client: [client.tensor(x[::-1].T).T.reverse(0) for x in PIXELS],
    "joins": lambda client: [
        restride.concatenate([t[:9], t[9:]]) for t in client.open_files(PATHS)
    ],
    "mixed": lambda client: [
        *PATHS[:2],
        *ENCODED[2:4],
        client.open(PATHS[4]),
        client.tensor(PIXELS[5]),
    ],
}


@pytest.mark.parametrize("kind", SOURCES)
def test_every_kind_of_source_gives_the_same(client, crops, kind):
    assert_same(client.map(CROP, SOURCES[kind](client), SEEDS).values, crops)


def test_the_rows_of_a_local_array_are_uploaded_once(client, monkeypatch):
    x, sent = RNG.integers(0, 256, (200, 48, 48, 3), np.uint8), []
    pieces = restride._arrays.pieces
    monkeypatch.setattr(restride._arrays, "pieces", lambda *a: sent.append(a) or pieces(*a))
    flipped = client.map(T.RandomHorizontalFlip(1), list(client.tensor(x))).values
    assert_same(flipped, x[:, :, ::-1])
    assert [array.nbytes for array, _ in sent] == [x.nbytes]


def test_a_sample_depends_on_neither_its_place_nor_its_neighbours(client, crops):
    order = [4, 4, 0, 5, 2, 4]
    assert_same(client.map(CROP, [PATHS[i] for i in order], order).values, crops[order])
    for i in SEEDS:
        assert_same(client.map(CROP, [PATHS[i]], [i]).values[0], crops[i])


def test_seeds(client):
    def distinct(*results):
        return len({sample.tobytes() for result in results for sample in result.values})

    same = [PATHS[0]] * 4
    assert distinct(client.map(CROP, same, [7] * 4)) == 1
    assert distinct(client.map(CROP, same, [0, 1 << 32, 1 << 63, (1 << 64) - 1])) == 4
    given = [client.map(CROP, same, seeds) for seeds in (range(4), np.arange(4), iter(range(4)))]
    assert distinct(*given) == 4
    # Two of these many crops are alike far less than once in a million times.
    wide = T.Compose([CROP, T.RandomRotation(180, "bilinear"), T.ColorJitter(0.5, 0.5)])
    assert distinct(client.map(wide, same), client.map(wide, same)) == 8


def test_each_recipe_of_a_list_has_its_own_draws(client):
    small = T.Compose([T.CenterCrop(4), T.PILToTensor(), T.ToDtype("float32")])
    result = client.map([CROP, small, CROP], PATHS, SEEDS, masks=MASKS, trace=True)
    assert_same(result.values[1], client.map(small, PATHS).values)
    assert_same(result.masks[1], client.map(small, PATHS, masks=MASKS).masks)
    assert all((a != b).any() for a, b in zip(result.values[0], result.values[2], strict=True))
    assert [masks.shape for masks in result.masks] == [(6, 16, 24), (6, 4, 4), (6, 16, 24)]
    assert [matrices.shape for matrices in result.matrices] == [(6, 2, 3)] * 3
    assert [len(operations) for operations in result.operations] == [6] * 3
    [only] = client.map([small], PATHS).values
    assert_same(only, result.values[1])


@pytest.mark.parametrize(
    ("fill", "given"), [(255, {}), (0, {"mask_fill": 0}), (9, {"mask_fill": np.uint8(9)})]
)
def test_a_mask_keeps_its_numbers_and_has_its_own_fill(client, fill, given):
    recipe = T.Compose([T.Resize((20, 30)), T.Pad(2, 77), T.RandomInvert(1), T.ToTensor()])
    expected = [np.pad(pictures.nearest(x, (20, 30)), 2, constant_values=fill) for x in LABELS]
    paths = [Path(path).with_suffix(".png") for path in PATHS]
    for masks in (MASKS, paths, [client.tensor(x) for x in LABELS]):
        assert_same(client.map(recipe, PATHS, masks=masks, **given).masks, np.stack(expected))


def test_masks_of_other_dtypes(client, data_root):
    deep = LABELS[0].astype(np.uint16) * 1000
    np.save(data_root / "map/signed.npy", signed := LABELS[0].astype(np.int64))
    for labels, mask, fill in [
        (deep, pictures.png(deep[..., None], 0, 16), 65535),
        (signed, "map/signed.npy", -100),
        (signed / 2, client.tensor(signed / 2), 0.25),
    ]:
        result = client.map(T.Pad(1), PATHS[:1], masks=[mask], mask_fill=fill)
        assert_same(result.masks[0], np.pad(labels, 1, constant_values=fill))


def test_the_options_of_open(client, data_root):
    turned = pictures.jpeg(RNG, 8, 12, exif=pictures.exif(6))
    (data_root / "map/turned.jpg").write_bytes(turned)
    for options in [{}, {"orient": True}, {"orient": False}, {"mode": "L"}, {"mode": "RGBA"}]:
        result = client.map(T.Identity(), ["map/turned.jpg", turned], **options)
        assert_same(result.values, np.stack([pictures.expected(turned, **options)] * 2))

    x = PIXELS[0]
    np.savez(data_root / "map/two.npz", a=x, b=~x)
    assert_same(client.open("map/two.npz", tensor="a", orient=True).numpy(), x)
    (data_root / "map/raw.bin").write_bytes(b"abc" + x.tobytes())
    assert_same(
        client.map(T.Identity(), ["map/two.npz"], tensor="b", any_version=True).values[0], ~x
    )
    raw = {"dtype": "uint8", "shape": x.shape, "offset": 3}
    assert_same(client.map(T.Identity(), ["map/raw.bin"], **raw).values[0], x)


def test_draft(client, data_root):
    encoded = io.BytesIO()
    Image.open(REPOSITORY / "docs/photos/cat.jpg").resize((640, 480)).save(encoded, "JPEG")
    (data_root / "map/draft.jpg").write_bytes(data := encoded.getvalue())
    image = Image.open(encoded)
    image.draft("RGB", (100, 100))
    expected = np.asarray(image.resize((100, 100), Image.BILINEAR))
    assert image.size == (160, 120)

    tensors = [
        client.open("map/draft.jpg", draft=True),
        *client.open_files(["map/draft.jpg"], draft=True),
        client.decode(data, draft=True),
    ]
    for tensor in tensors:
        assert_same(tensor.numpy(), pictures.expected(data))
        assert_same(tensor.resize((100, 100)).numpy(), expected)
    sources = ["map/draft.jpg", data, *tensors]
    assert_same(
        client.map(T.Resize((100, 100)), sources, draft=True).values, np.stack([expected] * 5)
    )
    assert (client.map(T.Resize((100, 100)), [data]).values[0] != expected).any()


def test_a_trace_prints_an_operation_on_a_line_and_pickles(client):
    recipe = T.Compose([T.RandomVerticalFlip(1), T.RandomInvert(1)])
    result = pickle.loads(pickle.dumps(client.map(recipe, PATHS[:1], trace=True)))
    assert repr(result.operations[0]) == "[reverse { axes: [0] },\n lookup { table: <256 bytes> }]"
    assert result.matrices.tolist() == [[[1, 0, 0], [0, -1, 40]]]
    assert_same(result.values[0], 255 - PIXELS[0][::-1])


@pytest.mark.parametrize(
    ("limit", "value"), [("MAX_SOURCES", 5), ("MAX_PARTS", 8), ("_MAX_PICTURE_BYTES", 1)]
)
def test_more_samples_than_a_request_holds(client, monkeypatch, limit, value):
    arguments = [CROP, CROP], [*PATHS[:3], "map/none.jpg", *ENCODED[4:]], SEEDS, MASKS, "zero", True
    whole = client.map(*arguments)
    monkeypatch.setattr(_batch, limit, value)
    split = client.map(*arguments)
    for name in ("values", "masks", "matrices"):
        assert_same(np.stack(getattr(split, name)), np.stack(getattr(whole, name)))
    assert split.operations == whole.operations
    assert {i: error.path for i, error in split.errors.items()} == {3: "map/none.jpg"}
    assert split.errors[3].request_id != whole.errors[3].request_id
    with pytest.raises(restride.InvalidArgumentError, match="stack"):
        client.map(
            T.Identity(), ENCODED[:1] * 2 + ENCODED[1:2] * 2, masks=MASKS[:1] * 2 + MASKS[1:2] * 2
        )


def test_more_samples_than_the_contract_allows(client):
    x = RNG.integers(0, 256, (3, 1, 2, 1), np.uint8)
    rows = list(client.tensor(x)) * 11_000
    assert_same(
        client.map(T.RandomHorizontalFlip(1), rows).values,
        np.tile(x[:, :, ::-1], (11_000, 1, 1, 1)),
    )


@pytest.mark.parametrize(
    ("arguments", "kind", "words"),
    [
        ({"sources": PATHS[0]}, TypeError, "sources is a str; give a list"),
        ({"sources": ENCODED[0]}, TypeError, "sources is a bytes; give a list"),
        ({"sources": []}, ValueError, "sources is empty"),
        ({"sources": [PATHS[0], PIXELS[0]]}, TypeError, "sources[1] is a ndarray"),
        ({"sources": ["\udcff.jpg"]}, ValueError, "is not UTF-8"),
        (
            {"sources": [restride.Client("unix:none").tensor(PIXELS[0])]},
            ValueError,
            "another client",
        ),
        ({"masks": [None, None]}, TypeError, "masks[0] is a NoneType"),
        ({"masks": []}, ValueError, "masks has 0 items, but sources has 2"),
        ({"seeds": 3}, TypeError, "give one for each source"),
        ({"seeds": [1]}, ValueError, "seeds has 1 items, but sources has 2"),
        ({"seeds": [0, -1]}, ValueError, "seeds[1] is -1"),
        ({"seeds": [1 << 64, 0]}, ValueError, "seeds[0] is 18446744073709551616"),
        ({"seeds": [0.5, 1]}, TypeError, "integer"),
        ({"on_error": "skip"}, ValueError, "'raise' or 'zero'"),
        ({"mask_fill": "white"}, TypeError, "mask_fill is 'white'"),
        ({"seed": 1}, TypeError, "'seed' is not an option"),
        ({"mode": "CMYK"}, ValueError, "mode 'CMYK' is not supported"),
        ({"recipe": []}, ValueError, "list of recipes is empty"),
        ({"recipe": len}, TypeError, "len cannot run"),
    ],
)
def test_a_mistake_is_found_without_a_server(arguments, kind, words):
    with pytest.raises(kind, match=re.escape(words)):
        restride.Client("unix:none").map(**{"recipe": CROP, "sources": PATHS[:2], **arguments})


def test_asyncio(server, crops):
    async def main():
        async with restride.AsyncClient(server.address) as client:
            sources = [
                await client.open(PATHS[0], draft=False),
                client.decode(ENCODED[1]),
                *PATHS[2:],
            ]
            with pytest.raises(restride.NotFoundError):
                await client.map(CROP, [PATHS[0], "map/none.jpg"])
            padded = client.map(
                T.Pad(1), PATHS[:1], masks=MASKS[:1], mask_fill=3, mode="L", trace=True
            )
            return await asyncio.gather(client.map(CROP, sources, SEEDS), padded)

    cropped, padded = asyncio.run(main())
    assert_same(cropped.values, crops)
    assert_same(padded.masks[0], np.pad(LABELS[0], 1, constant_values=3))
    assert (padded.values.shape, padded.matrices.shape) == ((1, 42, 62, 1), (1, 2, 3))


def test_what_the_loader_uses(client, crops):
    def allocate(shape, dtype):
        return buffer.view(dtype).reshape(shape)

    buffer, call = np.zeros(crops.size, np.uint8), Call(client._connection)
    _maps.run(call, _maps.Plan(CROP), PATHS, SEEDS, allocate=allocate)
    assert buffer.tobytes() == crops.tobytes()
    assert set(call.server_seconds) == {"queued", "reading", "computing", "peer"}
    assert 0 < call.server_seconds["computing"] < 60

    def cancel(shape, dtype):
        call.cancellation.cancel()
        return np.empty(shape, dtype)

    with pytest.raises(restride.Error, match="cancelled"):
        _maps.run(call, _maps.Plan(T.Resize((2000, 2000))), PATHS, allocate=cancel)


def test_the_subpackages_are_imported_on_first_use():
    program = (
        "import sys, restride; assert 'restride.transforms' not in sys.modules; "
        "restride.transforms.Compose, restride.data.Loader; assert 'torch' not in sys.modules"
    )
    run_on_source("-c", program)
    assert not hasattr(restride, "transform")
