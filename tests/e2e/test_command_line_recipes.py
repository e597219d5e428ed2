"""Recipes on the command line, against stock stubs, NumPy and Pillow."""

import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from google.protobuf import json_format
from PIL import Image
from safetensors.numpy import load_file

from restride.v1 import recipe_pb2
from restride.v1 import service_pb2 as pb
from tests.support import pictures, stock
from tests.support.processes import MIB, cli, contents

RNG = np.random.default_rng(0)
PHOTOS = {
    "a.jpg": pictures.jpeg(RNG, 40, 60),
    "b.png": pictures.png(RNG.integers(256, size=(40, 60, 3)), 2),
    "large.jpg": pictures.jpeg(RNG, 900, 1100, quality=98),
    "turned.jpg": pictures.jpeg(RNG, 60, 40, exif=pictures.exif(6)),
}
MASK = RNG.integers(21, size=(40, 60), dtype="u1")


def between(low, high):
    return {"uniform": {"low": low, "high": high}}


def crop(height, width):
    bounds = {"area": {"low": 0.2, "high": 1}, "ratio": {"low": 0.75, "high": 1.33}}
    return {"randomResizedCrop": {"size": {"height": height, "width": width}, **bounds}}


COLOURS = [{name: between(0.6, 1.4)} for name in ["brightness", "contrast", "saturation"]]
AUGMENT = [
    crop(24, 20),
    {"chance": 0.5, "flip": {}},
    {"group": {"steps": [*COLOURS, {"hue": between(-0.1, 0.1)}], "draws": 4, "distinct": True}},
    {"affine": {"degrees": between(-30, 30), "fill": [1, 2, 3]}},
    {"chance": 0.5, "blur": {"size": {"height": 5, "width": 5}, "sigma": between(0.1, 2)}},
]
TO_FLOATS = [
    {"channelsFirst": {}},
    {"cast": {"dtype": "DTYPE_FLOAT32"}},
    {"rescale": {"scale": 1 / 255}},
    {"normalize": {"mean": [0.485, 0.456, 0.406], "stddev": [0.229, 0.224, 0.225]}},
]
BOXES = {"area": {"low": 0.1, "high": 0.3}, "ratio": {"low": 0.5, "high": 2}}
RECIPES = {
    "bytes.json": AUGMENT,
    "floats.json": AUGMENT + TO_FLOATS,
    "train.json": [*AUGMENT, *TO_FLOATS, {"erase": {**BOXES, "noise": "ERASE_NOISE_ELEMENT"}}],
    "small.json": [crop(7, 9)],
    "mirror.json": [{"flip": {}}, {"pad": {"left": 2}}],
}


@pytest.fixture(autouse=True)
def files(shared_folder):
    assert len(PHOTOS["large.jpg"]) > MIB
    for name, data in PHOTOS.items():
        Path(name).write_bytes(data)
    for name, steps in RECIPES.items():
        Path(name).write_text(json.dumps({"steps": steps}))
    Path("cut.jpg").write_bytes(PHOTOS["large.jpg"][:9000])
    Path("notes.jpg").write_text("no picture")
    Path("mask.png").write_bytes(pictures.mask(MASK))


@pytest.fixture
def from_stubs(server):
    """A stack for each recipe, from a request that has the pictures' bytes."""

    def run(names, recipes, seed, **options):
        sources = [{"picture": {"data": PHOTOS[name], "options": options}} for name in names]
        samples = [{"picture": {"source": i}, "seed": seed + i} for i in range(len(names))]
        parsed = [json_format.Parse(Path(r).read_text(), recipe_pb2.Recipe()) for r in recipes]
        batch = {"sources": sources, "map": {"recipes": parsed, "samples": samples}}
        replies = stock.connect(server.address).TransformBatch(
            pb.TransformBatchRequest(batch=batch)
        )
        header, data = stock.collect(replies)
        fields = [("", stock.DTYPES[r.dtype], tuple(r.shape[1:])) for r in header.results]
        records = np.frombuffer(data, fields)
        return [records[name].copy() for name in records.dtype.names]

    return run


def marked(names):
    return " ".join(f"@{name}" for name in names)


def test_the_bytes_are_those_of_stock_stubs(run_each_way, from_stubs):
    seed = 2**64 - len(PHOTOS)
    [expected] = from_stubs(PHOTOS, ["train.json"], seed)
    line = f"{marked(PHOTOS)} --recipe train.json --seed {seed}"
    assert run_each_way(f"transform {line} -o out.npy").stdout == "float32[4, 3, 24, 20]\n"
    stock.assert_same(np.load("out.npy"), expected)
    run_each_way(f"transform {line} --output-offset 5001 --output-length 9000 -o out.bin")
    assert Path("out.bin").read_bytes() == expected.tobytes()[5001:14001]
    assert json.loads(run_each_way(f"explain {line} --json").stdout)["shape"] == [4, 3, 24, 20]


def test_a_drawn_seed_is_new_and_gives_the_result_again():
    def run(output, *flags):
        printed = cli("transform", *PHOTOS, "--recipe=train.json", "--json", "-o", output, *flags)
        return json.loads(printed.stdout)["seed"], Path(output).read_bytes()

    (seed, first), (_, second) = run("1.npy"), run("2.npy")
    assert first != second
    assert run("3.npy", "--seed", seed) == (seed, first)


def test_views_reach_a_file_a_pipe_and_show(run_each_way, from_stubs):
    recipes = ["small.json", "train.json", "small.json"]
    expected = {f"values.{i}": x for i, x in enumerate(from_stubs(PHOTOS, recipes, 5))}
    line = f"{marked(PHOTOS)} --seed 5 " + " ".join(f"--recipe {name}" for name in recipes)
    run_each_way(f"transform {line} -o out.safetensors")
    with open("piped", "wb") as stream:
        run_each_way(f"transform {line} -o /dev/fd/{stream.fileno()}", pass_fds=[stream.fileno()])
    for saved in map(load_file, ["out.safetensors", "piped"]):
        assert saved.keys() == expected.keys()
        for name, values in expected.items():
            stock.assert_same(saved[name], values)
    shown = json.loads(run_each_way(f"show {line} --json").stdout)["tensors"]
    assert {x["name"]: x["values"] for x in shown} == {k: str(x) for k, x in expected.items()}


def test_masks_follow_their_pictures(run_each_way):
    np.save("mask.npy", MASK + 1)
    line = "transform @b.png @turned.jpg --recipe mirror.json --masks @mask.png @mask.npy"
    assert "orient" in run_each_way(f"{line} -o out.safetensors", status=1).stderr
    run_each_way(f"{line} --orient --mask-fill 99 -o out.safetensors")
    saved = load_file("out.safetensors")
    photos = np.stack([pictures.expected(PHOTOS[name]) for name in ["b.png", "turned.jpg"]])
    widths = [(0, 0), (0, 0), (2, 0)]
    stock.assert_same(saved["values"], np.pad(photos[:, :, ::-1], [*widths, (0, 0)]))
    masks = np.stack([MASK, MASK + 1])[:, :, ::-1]
    stock.assert_same(saved["masks"], np.pad(masks, widths, constant_values=99))

    run_each_way(f"{line} --orient --recipe mirror.json -o out.safetensors")
    saved = load_file("out.safetensors")
    assert saved.keys() == {"values.0", "values.1", "masks.0", "masks.1"}
    stock.assert_same(saved["masks.1"], np.pad(masks, widths, constant_values=255))


def test_bad_samples_give_zeros_and_are_named(run_each_way, from_stubs):
    names = ["absent.jpg", "a.jpg", "cut.jpg", "notes.jpg", "b.png"]
    line = f"transform {marked(names)} --recipe train.json --seed 3 --zero-bad-samples --json"
    expected = from_stubs(["a.jpg"] * 4 + ["b.png"], ["train.json"], 3)[0]
    expected[[0, 2, 3]] = 0
    result = run_each_way(f"{line} -o out.npy")
    stock.assert_same(np.load("out.npy"), expected)
    bad = json.loads(result.stdout)["bad_samples"]
    assert [(x["input"], Path(x["path"]).name, x["reason"]) for x in bad] == [
        (0, "absent.jpg", "FILE_NOT_FOUND"),
        (2, "cut.jpg", "FILE_UNREADABLE"),
        (3, "notes.jpg", "FILE_UNREADABLE"),
    ]
    for entry, text in zip(bad, result.stderr.splitlines(), strict=True):
        assert text.count(Path(entry["path"]).name) == 1
        assert entry["reason"] in text


def test_a_bad_mask_is_named_and_an_earlier_output_is_replaced(run_each_way):
    line = "transform @a.jpg @absent.jpg @b.png --masks @gone.png @mask.png @mask.png"
    for _ in range(2):
        flags = "--recipe mirror.json --zero-bad-samples --json -o out.safetensors"
        bad = json.loads(run_each_way(f"{line} {flags}").stdout)["bad_samples"]
        assert [Path(x["path"]).name for x in bad] == ["gone.png", "absent.jpg"]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        ("@a.jpg @cut.jpg --recipe small.json", "cut.jpg"),
        ("@a.jpg @absent.jpg --recipe small.json", "absent.jpg"),
        ("@a.jpg @large.jpg --recipe mirror.json", "large.jpg"),
        ("@a.jpg --masks @b.png --recipe mirror.json", "b.png"),
        ("@a.jpg --recipe small.json --recipe sure.json", '"sure.json"'),
        ("@a.jpg --recipe absent.json", "absent.json"),
    ],
)
def test_a_failure_names_the_file_and_touches_nothing(run_each_way, shared_folder, flags, words):
    Path("sure.json").write_text('{"steps": [{"chance": 1.5, "flip": {}}]}')
    before = contents(shared_folder)
    assert words in run_each_way(f"transform {flags} -o out.safetensors", status=1).stderr
    assert contents(shared_folder) == before


def test_draft_reaches_the_server(run_each_way, from_stubs):
    [drafted] = from_stubs(["large.jpg"], ["small.json"], 0, draft=True)
    assert not np.array_equal(drafted, from_stubs(["large.jpg"], ["small.json"], 0)[0])
    run_each_way("transform @large.jpg --recipe small.json --seed 0 --draft -o out.npy")
    stock.assert_same(np.load("out.npy"), drafted)


def test_a_recipe_may_be_saved_on_windows_or_come_from_a_pipe(from_stubs):
    [expected] = from_stubs(["a.jpg"], ["train.json"], 1)
    text = json.dumps({"steps": RECIPES["train.json"]}, indent="\t")
    Path("windows.json").write_text(text, encoding="utf-8-sig", newline="\r\n")
    for name in ["windows.json", "-"]:
        cli("transform", "a.jpg", "--recipe", name, "--seed=1", "-o", "out.npy", input=text)
        stock.assert_same(np.load("out.npy"), expected)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b'{"steps": [{"flip": {}}, {"swirl": {}}]}', "steps[1]) swirl"),
        (b'{"steps": [{"cast": {"dtype": "float"}}]}', "float"),
        (b'{"steps": [{"flip": {}, "invert": {}}]}', "invert"),
        (b'{"steps": [{"flip": {}}', "end"),
        (b'{"steps": [\n{"flip": {}},\n]}', "line 3, column 1"),
        (b'{"steps": [{"flip": {}}], "steps": []}', '"steps" twice'),
        (b'{"steps": [{"\\u001b[2J": {}}]}', "[2J"),
        (b'{"steps": [{"caf\xe9": {}}]}', "UTF-8"),
        (b'{"do_resize": true}', "do_resize"),
        (b'[{"flip": {}}]', '{"steps": [...]}'),
        (b"\n", "empty"),
        ('{"steps": []}'.encode("utf-16"), "UTF-16"),
    ],
)
def test_a_file_that_is_no_recipe_is_bad_usage(text, words):
    Path("bad.json").write_bytes(text)
    complaint, _ = cli("explain", "a.jpg", "--recipe", "bad.json", status=2).stderr.splitlines()
    assert '"bad.json"' in complaint
    assert words in complaint
    assert complaint.isprintable()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("explain a.jpg --seed 1", "--recipe"),
        ("explain a.jpg --recipe small.json --seed -1", "from 0"),
        ("explain a.jpg --recipe small.json --cast f32", "place of operations"),
        ("explain a.jpg b.png --recipe small.json --stack 0", "stacked already"),
        ("explain a.jpg b.png --recipe small.json --masks mask.png", "each of the 2 inputs"),
        ("explain a.jpg --recipe small.json --masks remote:mask.png", "--server"),
        ("explain a.jpg --recipe small.json --all-tensors", "one tensor"),
        ("transform a.jpg --recipe small.json --recipe small.json -o y.npy", ".safetensors"),
        ("transform a.jpg --recipe small.json -o y.png", "restride preview"),
        ("preview a.jpg -o y.png", "--recipe"),
        ("preview a.jpg --recipe small.json -o y.npy", ".png"),
        ("preview a.jpg --recipe small.json --columns 0 -o y.png", "1 to 64"),
    ],
)
def test_bad_usage_names_the_cause(line, words):
    assert words in cli(*shlex.split(line), status=2).stderr


@pytest.mark.parametrize("recipe", ["bytes.json", "floats.json"])
def test_a_sheet_shows_the_colours_of_each_picture_and_seed(run_each_way, from_stubs, recipe):
    flags = f"--recipe {recipe} --recipe small.json --seed 9 --columns 3 --zero-bad-samples"
    result = run_each_way(f"preview @absent.jpg @a.jpg @b.png {flags} -o sheet.png")
    assert result.stderr.count("\n") == 1
    views = from_stubs(["a.jpg", "a.jpg", "b.png"] * 3, ["bytes.json", "small.json"], 9)
    expected = np.full((3, 28, 3, 24 + 13, 3), 255, "u1")
    for row in 1, 2:
        for column in range(3):
            expected[row, 2:26, column, 2:22] = views[0][3 * column + row]
            expected[row, 2:9, column, 26:35] = views[1][3 * column + row]
    stock.assert_same(np.asarray(Image.open("sheet.png")), expected.reshape(3 * 28, -1, 3))


def test_a_sheet_of_grey_pictures():
    cli("preview", "b.png", "--mode=L", "--recipe=mirror.json", "--columns=1", "-o", "sheet.png")
    expected = pictures.expected(PHOTOS["b.png"], "L")[:, ::-1].repeat(3, 2)
    stock.assert_same(np.asarray(Image.open("sheet.png"))[2:-2, 4:-2], expected)
