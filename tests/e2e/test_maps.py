"""Maps through stock stubs: their draws, ranges, reports, memory and errors."""

import hashlib
import io
import math
import random

import numpy as np
import pytest
from PIL import Image

from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.processes import Server
from tests.support.slow_storage import SlowStorage


def size(height, width=None):
    return {"height": height, "width": width or height}


def between(low, high):
    return {"low": low, "high": high}


def uniform(low, high, **fields):
    return {"uniform": between(low, high), **fields}


def crop(side):
    box = {"area": between(0.08, 1), "ratio": between(3 / 4, 4 / 3)}
    return {"random_resized_crop": {"size": size(side), **box}}


FLOATS = {"cast": {"dtype": "DTYPE_FLOAT32"}}
FLIP = {"chance": 0.5, "flip": {}}
JITTER = [{name: uniform(0.6, 1.4)} for name in ("brightness", "contrast", "saturation")]
EVERY_DRAW = [
    {"resize": {"shorter": uniform(60, 90, whole=True)}},
    {"random_crop": {"size": size(70), "pad_if_needed": True}},
    crop(48),
    FLIP,
    {"group": {"steps": [*JITTER, {"hue": uniform(-0.1, 0.1)}], "draws": 4, "distinct": True}},
    {
        "group": {
            "draws": 2,
            "weights": [3, 1, 1],
            "steps": [
                {"affine": {"degrees": {"normal": {"mean": 9, "stddev": 3}, "either_sign": True}}},
                {"posterize": {"one_of": {"values": [4, 5, 6]}}},
                {"blur": {"size": size(5), "sigma": uniform(0.1, 2)}},
            ],
        }
    },
    {"channels_first": {}},
    FLOATS,
    {"erase": {"area": between(0.02, 0.3), "ratio": between(0.3, 3.3), "noise": 1}},
]


def batch_of(sources, *recipes, masks=(), seeds=None, **fields):
    """A source is a path, an array or the fields of a Source."""
    count = len(sources)
    listed = [
        {"file": {"path": s}}
        if isinstance(s, str)
        else s
        if isinstance(s, dict)
        else stock.inline(s)
        for s in (*sources, *masks)
    ]
    samples = [
        {
            "picture": {"source": i},
            "seed": seed,
            **({"mask": {"source": count + i}} if masks else {}),
        }
        for i, seed in enumerate(seeds or range(count))
    ]
    recipes = [{"steps": steps} for steps in recipes]
    return {"sources": listed, "map": {"recipes": recipes, "samples": samples, **fields}}


def read(replies):
    """The header, the bytes and the reports, each of which must precede its sample's data."""
    replies = list(replies)
    header, data = stock.collect(replies)
    reports, received = [], 0
    for reply in replies:
        assert not (reply.reports and reply.data)
        reports += [(report, received) for report in reply.reports]
        received += len(reply.data)
    whole = sum(math.prod(r.shape) * stock.DTYPES[r.dtype].itemsize for r in header.results)
    if len(data) == whole:
        assert all(at <= r.sample * whole // header.results[0].shape[0] for r, at in reports)
    return header, data, [report for report, _ in reports]


def run(stub, batch, **fields):
    return read(stub.TransformBatch(pb.TransformBatchRequest(batch=batch, **fields)))


def photo(seed, height=120, width=160):
    pixels = np.random.default_rng(seed).integers(0, 256, (height // 8, width // 8, 3), np.uint8)
    return Image.fromarray(pixels).resize((width, height), Image.BICUBIC)


def encoded(picture, kind="JPEG"):
    file = io.BytesIO()
    picture.save(file, kind)
    return file.getvalue()


def damaged_below(picture):
    """A JPEG whose upper rows decode."""
    data = bytearray(encoded(picture))
    at = len(data) * 7 // 10
    data[at : at + 2] = b"\xff\xc0"
    return bytes(data)


@pytest.fixture
def save(shared_folder):
    def write(name, data):
        (shared_folder / name).write_bytes(data)
        return f"{shared_folder.name}/{name}"

    return write


def test_the_draws_of_fixed_seeds_never_change(stub):
    seeds = [0, 1, 2, 3, 2**63, 2**64 - 1]
    x = np.zeros((120, 160, 3), np.uint8)
    _, _, reports = run(stub, batch_of([x] * 6, EVERY_DRAW, EVERY_DRAW, seeds=seeds, trace=True))
    first = reports[0].traces[0]
    kinds = " ".join(operation.WhichOneof("kind") for operation in first.operations)
    assert kinds.startswith("resize slice slice resize reverse blend shift_hue blend blend warp")
    assert list(first.matrix) == [
        -0.5566189083039825,
        0.09787025507561303,
        60.453466742645766,
        0.10623795004419896,
        0.5127775386569093,
        -17.329794272834945,
    ]
    digest = hashlib.sha256(b"".join(report.SerializeToString() for report in reports))
    assert digest.hexdigest()[:16] == "5584c46189a784bc"


def test_the_draws_of_a_step_owe_nothing_to_what_other_steps_draw(stub):
    x = np.zeros((40, 40, 3), np.uint8)
    last = []
    for first in ({"group": {}}, FLIP, crop(40)):
        _, _, reports = run(stub, batch_of([x] * 8, [first, JITTER[1]], trace=True))
        last.append([report.traces[0].operations[-1].blend.factor for report in reports])
    assert last[0] == last[1] == last[2]
    assert len(set(last[0])) == 8


def test_any_range_on_any_server_has_the_bytes_and_reports_of_the_whole(
    storage, stub, save, data_root
):
    paths = [save(f"{i}.jpg", encoded(photo(i))) for i in range(9)]
    paths[2] = save("damaged.jpg", damaged_below(photo(2, 480, 640)))
    paths[5] = "missing.jpg"
    masks = [np.full((480, 640) if i == 2 else (120, 160), i, np.uint16) for i in range(9)]
    # The first view of the damaged picture is from its good rows.
    top = [{"pad": {"bottom": -100}}, {"resize": {"size": size(200)}}]
    batch = batch_of(paths, top, EVERY_DRAW, [{"resize": {"size": size(9)}}], masks=masks)
    batch["map"] |= {"zero_bad_samples": True, "trace": True}
    header, whole, reports = run(stub, batch)
    each = len(whole) // 9
    assert [r.sample for r in reports] == list(range(9))
    assert {r.sample: r.error.reason for r in reports if r.HasField("error")} == {
        2: "FILE_UNREADABLE",
        5: "FILE_NOT_FOUND",
    }
    assert [i for i in range(9) if not any(whole[i * each : (i + 1) * each])] == [2, 5]
    for source, version in zip(batch["sources"][:9], header.source_versions, strict=False):
        source["file"]["version"] = version

    rng = random.Random(0)
    ranges = [(2 * each + 5, 2 * each + 9), (each, each), (0, len(whole))]
    ranges += [sorted(rng.sample(range(len(whole)), 2)) for _ in range(12)]
    with storage.server(data_root, "--memory-budget", "16MiB", "--threads", 1) as small:
        for other in (stub, stock.connect(small.address)):
            for begin, end in ranges:
                _, part, seen = run(other, batch, range={"offset": begin, "length": end - begin})
                assert part == whole[begin:end]
                assert seen == (reports[begin // each : -(-end // each)] if end > begin else [])


def test_samples_larger_than_a_slab_are_those_of_their_traces(stub):
    x = np.asarray(photo(0))
    steps = [
        {"resize": {"size": size(1300)}},
        {"equalize": {}},
        FLIP,
        {"channels_first": {}},
        FLOATS,
    ]
    _, data, reports = run(stub, batch_of([x, x], steps, seeds=[0, 1], trace=True))
    chains = [stock.transform(stub, x, *report.traces[0].operations) for report in reports]
    assert len(data) > 2 * (16 << 20)
    same = data == b"".join(stock.collect(chain)[1] for chain in chains)
    assert same


@pytest.mark.parametrize("overlap", [False, True])
def test_uploads_and_parts_are_samples_too(stub, overlap):
    arrays = [np.asarray(photo(i, 400, 480)) for i in range(12)]
    _, expected, _ = run(stub, batch_of(arrays, [crop(96)], EVERY_DRAW))

    turned = [np.ascontiguousarray(x.transpose(2, 0, 1)) for x in arrays]
    batch = batch_of([{"upload": stock.spec(x)} for x in turned], [crop(96)], EVERY_DRAW)
    back = [{"transpose": {"axes": [1, 2, 0]}}]
    batch["parts"] = [{"source": i, "operations": back} for i in range(12)]
    for i, sample in enumerate(batch["map"]["samples"]):
        sample["picture"] = {"part": i}
    data = b"".join(x.tobytes() for x in turned)
    assert read(stock.batch_upload(stub, batch, data, 50_000, overlap=overlap))[1] == expected

    files = [encoded(Image.fromarray(x), "PNG") for x in arrays]
    sources = [{"picture": {"upload_bytes": len(file)}} for file in files]
    batch = batch_of(sources, [crop(96)], EVERY_DRAW)
    assert read(stock.batch_upload(stub, batch, b"".join(files), overlap=overlap))[1] == expected


def test_a_bad_sample_fails_the_call_unless_zeros_are_asked_for(stub, save):
    good = save("good.jpg", encoded(photo(0)))
    damaged = save("damaged.jpg", damaged_below(photo(1, 480, 640)))
    steps = [{"resize": {"size": size(8)}}]
    with stock.refused("NOT_FOUND", "sources[1]", "missing.jpg"):
        run(stub, batch_of([good, "missing.jpg"], steps))
    with stock.refused("FAILED_PRECONDITION", "samples[1]", "damaged.jpg"):
        run(stub, batch_of([good, damaged], steps))
    with stock.refused("INVALID_ARGUMENT", "samples[0]", "good.jpg", "steps[0], random_crop"):
        run(stub, batch_of([good], [{"random_crop": {"size": size(200)}}]))


def test_a_file_that_comes_or_goes_between_attempts_fails_the_call(stub, save, shared_folder):
    paths = [save("goes.jpg", encoded(photo(0))), f"{shared_folder.name}/comes.jpg"]
    batch = batch_of(paths, [crop(8)], zero_bad_samples=True)
    header, _, _ = run(stub, batch)
    for source, version in zip(batch["sources"], header.source_versions, strict=True):
        source["file"]["version"] = version
    assert run(stub, batch)[0] == header
    save("comes.jpg", encoded(photo(1)))
    with stock.refused("FAILED_PRECONDITION", "comes.jpg", reason="SOURCE_CHANGED"):
        run(stub, batch)
    (shared_folder / "goes.jpg").unlink()
    with stock.refused("NOT_FOUND", "goes.jpg"):
        run(stub, batch)


@pytest.mark.parametrize("from_offset", [0, 1 << 20], ids=["in the header", "in the pixels"])
def test_a_fault_of_storage_is_no_samples_error(tmp_path, from_offset):
    noise = np.random.default_rng(0).integers(0, 256, (1800, 1800, 3), np.uint8)
    np.save(tmp_path / "failing.npy", noise)
    storage = SlowStorage(tmp_path)
    batch = batch_of(["failing.npy"], [{"resize": {"size": size(8)}}], zero_bad_samples=True)
    with Server("--data-root", tmp_path, env=storage.env) as server:
        stub = stock.connect(server.address)
        storage.stall(from_offset)
        with stock.refused("FAILED_PRECONDITION", "failing.npy", "Input/output error"):
            run(stub, batch)
        storage.recover()
        assert run(stub, batch)[2] == []


def test_a_picture_over_the_limit_is_a_samples_error(storage, data_root, save):
    paths = [save("small.jpg", encoded(photo(0))), save("large.jpg", encoded(photo(0, 480, 640)))]
    with storage.server(data_root, "--max-image-pixels", 100_000) as server:
        batch = batch_of(paths, [crop(8)], zero_bad_samples=True)
        [report] = run(stock.connect(server.address), batch)[2]
    assert (report.sample, report.error.reason) == (1, "LIMIT_EXCEEDED")


def test_without_a_good_sample_the_zeros_have_the_extents_that_the_recipe_sets(stub):
    batch = batch_of(["missing.jpg"] * 2, EVERY_DRAW, [FLIP], zero_bad_samples=True)
    header, data, reports = run(stub, batch)
    assert [tuple(result.shape) for result in header.results] == [(2, 3, 48, 48), (2, 0, 0, 3)]
    assert (data, len(reports)) == (bytes(2 * 3 * 48 * 48 * 4), 2)
    _, data, reports = run(stub, batch_of(["missing.jpg"] * 2, [FLIP], zero_bad_samples=True))
    assert (data, len(reports)) == (b"", 2)


def test_explain_tells_the_results_and_that_views_share_one_decoding(stub, save):
    paths = [save(f"{i}.jpg", encoded(photo(i))) for i in range(20)]
    batch = batch_of(paths, EVERY_DRAW, *[[crop(24), FLIP]] * 8)
    explained = stub.Explain(pb.ExplainRequest(batch=batch))
    assert explained.batch == run(stub, batch)[0]
    assert "decode 20 pictures, each once" in explained.plan
    assert "samples: 20, of which 0 are known to be bad" in explained.plan


def test_a_map_needs_memory_for_one_sample_and_not_for_all(storage, data_root, save):
    path = save("photo.jpg", encoded(photo(0, 480, 640)))
    with storage.server(data_root, "--memory-budget", "32MiB") as server:
        stub = stock.connect(server.address)
        _, data, _ = run(stub, batch_of([path] * 100, [crop(224), FLOATS], [crop(96)]))
        assert len(data) > 32 << 20
        with stock.refused("RESOURCE_EXHAUSTED", reason="OVER_MEMORY_BUDGET"):
            run(stub, batch_of([path], [crop(4000)]))


def test_planned_memory_grows_with_the_samples_only_by_their_plans(stub, save):
    path = save("photo.jpg", encoded(photo(0, 375, 500)))
    shift = {"affine": {"shift_x": uniform(-40, 40), "shift_y": uniform(-40, 40)}}
    turn = {"affine": {"degrees": uniform(-45, 45)}}
    steps = [crop(224), FLIP, shift, {"equalize": {}}, turn, shift, {"channels_first": {}}]
    few, many = (
        stub.Explain(pb.ExplainRequest(batch=batch_of([path] * count, steps))).memory_bytes
        for count in (100, 1100)
    )
    assert (many - few) / 1000 < 224 * 224 * 3 / 4  # so no picture is kept


def test_each_sample_may_keep_what_it_would_compute_over_and_over(storage, data_root, save):
    path = save("photo.jpg", encoded(photo(0)))
    turns = [{"affine": {"degrees": {"constant": 45}}}] * 8
    steps = [{"resize": {"size": size(768)}}, *turns, {"resize": {"size": size(32)}}]
    with storage.server(data_root, "--memory-budget", "64MiB", "--threads", 2) as server:
        stub = stock.connect(server.address)
        _, one, _ = run(stub, batch_of([path], steps))
        batch = batch_of([path] * 24, steps)
        assert run(stub, batch)[1] == one * 24
        explained = stub.Explain(pb.ExplainRequest(batch=batch))
        first = stub.Explain(pb.ExplainRequest(batch=batch_of([path], steps)))
    assert "keep that" in first.plan
    assert "decode 24 pictures, each once" in explained.plan
    assert explained.memory_bytes < 4 * first.memory_bytes


@pytest.mark.parametrize(
    "step",
    [
        {"affine": {"degrees": {"constant": 9}, "fill": [300]}},
        {"pad": {"top": 1, "bottom": -1, "fill": [1, 2]}},
        {
            "group": {
                "steps": [FLOATS, {"invert": {}}, {"cast": {"dtype": "DTYPE_UINT8"}}],
                "draws": 2,
            }
        },
    ],
    ids=["affine", "pad", "invert"],
)
def test_a_faulty_step_that_only_some_seeds_draw_fails_the_call(stub, step):
    x = np.zeros((8, 8, 3), np.uint8)
    steps = [{"chance": 0.5, **step}, {"cast": {"dtype": "DTYPE_UINT8"}}]
    with stock.refused("INVALID_ARGUMENT", "recipe: steps[0]"):
        run(stub, batch_of([x] * 100, steps, zero_bad_samples=True))


def nested(depth, **fields):
    return FLIP if depth == 0 else {"group": {"steps": [nested(depth - 1, **fields)], **fields}}


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ([FLIP, {"chance": 1.5, "flip": {}}], ["steps[1], flip", "chance", "1.5"]),
        ([{"chance": math.nan, "flip": {}}], ["steps[0], flip", "chance", "nan"]),
        ([{"group": {"steps": [FLIP, {}]}}], ["steps[0].group.steps[1]", "empty"]),
        (
            [FLOATS, {"group": {"steps": JITTER}}],
            ["steps[1].group.steps[0], brightness", "float32"],
        ),
        ([{"expect_dtype": "DTYPE_UINT8"}, {"rescale": {}}], ["steps[1], rescale", "uint8"]),
        ([{"hue": {"normal": {"stddev": 0.1}}}], ["steps[0], hue", "-0.86"]),
        ([{"contrast": uniform(2, 1)}], ["steps[0], contrast", "high"]),
        ([{"posterize": {"one_of": {}}}], ["steps[0], posterize", "0 values"]),
        ([{"normalize": {"mean": [math.nan], "stddev": [1]}}], ["steps[0], normalize", "mean"]),
        ([{"resize": {}}], ["steps[0], resize", "size"]),
        ([{"center_crop": {}}], ["steps[0], center_crop", "size.height"]),
        ([{"affine": {"scale": uniform(0, 1)}}], ["steps[0], affine", "scale"]),
        ([{"blur": {"size": size(4), "sigma": {"constant": 1}}}], ["steps[0], blur", "odd"]),
        ([{"group": {"steps": [FLIP], "draws": 2, "distinct": True}}], ["group", "draws is 2"]),
        ([{"group": {"steps": [FLIP], "draws": 1, "weights": [0]}}], ["group", "0 steps"]),
    ],
)
def test_a_recipe_that_cannot_work_names_its_step_before_any_file_is_opened(stub, steps, words):
    with stock.refused("INVALID_ARGUMENT", "recipes[1]", *words):
        run(stub, batch_of(["missing.jpg"], [], steps))


@pytest.mark.parametrize(
    ("recipes", "words"),
    [
        ([[FLIP] * 63], "limit is 64"),
        ([[{"group": {}}] * 1025], "1024 steps"),
        ([[nested(8, draws=64)]], "1024 steps"),
        ([[nested(9)]], "8 deep"),
        ([[nested(30)]], "40 messages"),
        ([[{"pad": {"fill": [0] * 65}}]], "65 values"),
        ([[FLIP]] * 33, "limit is 32"),
    ],
)
def test_recipes_past_a_limit_are_refused(stub, recipes, words):
    with stock.refused("RESOURCE_EXHAUSTED", words, reason="LIMIT_EXCEEDED"):
        run(stub, batch_of(["missing.jpg"], *recipes))


def test_recipes_at_the_limits_run(stub):
    x = np.asarray(photo(0))
    header, _, _ = run(stub, batch_of([x], [FLIP] * 62, [nested(8)], *[[]] * 30))
    assert len(header.results) == 32


def test_samples_that_do_not_stack_name_their_files_and_the_step(stub, save):
    paths = [save("wide.jpg", encoded(photo(0))), save("tall.jpg", encoded(photo(0, 160, 120)))]
    shorter = {"resize": {"shorter": {"constant": 60}}}
    with stock.refused("INVALID_ARGUMENT", "wide.jpg", "tall.jpg", "steps[1], resize"):
        run(stub, batch_of(paths, [FLIP, shorter, JITTER[0]], zero_bad_samples=True))
    with stock.refused("INVALID_ARGUMENT", "no step sets the size"):
        run(stub, batch_of(paths, [FLIP]))


def test_a_step_that_does_not_suit_the_picture_is_named(stub):
    x = np.zeros((8, 8, 3), np.uint8)
    normalize = {"normalize": {"mean": [0, 0], "stddev": [1]}}
    for source in (x, "missing.jpg"):
        with stock.refused("INVALID_ARGUMENT", "steps[2], normalize", "2 values"):
            run(stub, batch_of([source], [FLIP, FLOATS, normalize, FLIP], zero_bad_samples=True))
    with stock.refused("INVALID_ARGUMENT", "steps[0], expect_dtype", "float32"):
        run(stub, batch_of([x.astype("float32")], [{"expect_dtype": "DTYPE_UINT8"}]))
    with stock.refused("INVALID_ARGUMENT", "height, width and channels"):
        run(stub, batch_of([x.transpose(2, 0, 1)], [FLIP]))


def test_a_mask_fill_that_does_not_fit_fails_the_call_whatever_is_drawn(stub):
    x = np.zeros((8, 8, 3), np.uint8)
    fields = {"mask_fill": {"int_value": -100}, "zero_bad_samples": True}
    with stock.refused("INVALID_ARGUMENT", "mask_fill", "-100", "uint8"):
        run(stub, batch_of([x], [FLIP], masks=[x[..., 0]], **fields))


def test_the_fill_of_absent_masks_need_not_fit_a_guess_at_their_dtype(stub):
    fields = {"mask_fill": {"int_value": -100}, "zero_bad_samples": True}
    batch = batch_of(["missing.jpg"], [crop(4), {"pad": {"top": 1}}], masks=["gone.npy"], **fields)
    assert run(stub, batch)[1] == bytes(5 * 4 * (3 + 1))


def test_samples_that_may_fail_share_no_file(stub):
    batch = batch_of(["missing.jpg"] * 2, [FLIP], zero_bad_samples=True)
    batch["map"]["samples"][1]["picture"]["source"] = 0
    with stock.refused("INVALID_ARGUMENT", "samples[1]", "once for each use"):
        run(stub, batch)


def test_what_is_drawn_counts_in_the_budget():
    erase = {"erase": {"area": between(0, 0), "ratio": between(1, 1), "fill": [0] * 64}}
    batch = batch_of([np.zeros((5, 5, 64), np.uint8)], [{"group": {"steps": [erase], "draws": 20}}])
    batch["map"]["samples"] *= 10_000
    with Server("--memory-budget", "64MiB") as server:
        with stock.refused("RESOURCE_EXHAUSTED", reason="OVER_MEMORY_BUDGET"):
            run(stock.connect(server.address), batch)
        assert server.peak_resident_bytes() < 128 << 20


def test_a_report_is_text_whatever_bytes_it_quotes(stub):
    junk = [{"picture": {"data": random.Random(seed).randbytes(64)}} for seed in range(20)]
    _, _, reports = run(stub, batch_of(junk, [crop(4)], zero_bad_samples=True))
    assert ["not a JPEG" in report.error.message for report in reports] == [True] * 20
