"""Runs the docs' `sh`, `python` and `cpp` blocks as written, but for the server's port."""

import base64
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nibabel
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from restride.v1 import service_pb2 as pb
from tests.support import oracle, stock
from tests.support.processes import BIN, MIB, REPOSITORY, Server, environment

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]
MEAN, STDDEV = [123.675, 116.28, 103.53], [58.395, 57.12, 57.375]


def text_of(page, section=None):
    text = (REPOSITORY / page).read_text()
    return text if section is None else text.split(f"\n## {section}")[1].split("\n## ")[0]


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(REPOSITORY / "docs/photos", "docs/photos")  # a link would leave the data root
    with Server("--data-root", tmp_path) as running:
        yield running


def compile_and_run(source):
    packages = ["pkg-config", "--libs", "grpc++", "protobuf", "libhwy", "libcrypto"]
    packages += ["libjpeg", "libpng", "zlib", "blosc", "libdeflate", "liblz4", "libzstd"]
    packages += ["libisal", "libzip", "libgif", "libwebp"]
    libraries = subprocess.check_output(packages, text=True).split()
    ours = ["client/cpp/librestride_client.a", "lib/wire/librestride_wire.a", "lib/librestride.a"]
    includes = [f"-I{REPOSITORY / folder}/include" for folder in ["lib", "client/cpp"]]
    command = ["c++", "-std=c++20", *includes, "-xc++", "-", "-xnone"]
    command += [*(REPOSITORY / "build" / name for name in ours), *libraries]
    subprocess.run(command, input=source, text=True, check=True)
    return ["./a.out"]


def run_blocks(server, text):
    """Returns all that they print."""
    blocks = re.findall(r"^```(sh|python|cpp)\n(.*?)^```", text, re.M | re.S)
    assert blocks
    printed = ""
    for language, code in blocks:
        code = code.replace("localhost:50051", server.address)
        if language == "cpp":
            command = compile_and_run(code)
        else:
            command = [*{"sh": ["bash", "-eo", "pipefail"], "python": [sys.executable]}[language]]
            command += ["-c", code]
        env = environment(RESTRIDE_SERVER=server.address)
        env["PYTHONPATH"] = str(REPOSITORY / "client/python/src")
        printed += subprocess.check_output(command, text=True, env=env)
    return printed


@pytest.mark.parametrize(
    "page",
    [
        "README.md",
        "docs/command-line.md",
        "docs/formats.md",
        "docs/operations.md",
        "docs/cpp.md",
        "docs/stored-arrays.md",
    ],
)
def test_the_examples_run(server, page):
    assert run_blocks(server, text_of(page))
    assert {call["status"] for call in server.calls(1)} == {"OK"}


def test_the_demo_draws_the_picture_of_the_readme():
    command = [sys.executable, REPOSITORY / "tools/demo.py"]
    printed = subprocess.check_output(command, text=True, env=environment(RESTRIDE_BIN=str(BIN)))
    assert "storage_shape: [1, 1, 260, 300, 16]" in printed
    shown = np.float32(Image.open(REPOSITORY / "docs/images/loader.jpg"))
    assert np.abs(shown - Image.open(REPOSITORY / "build/demo/loader.jpg")).mean() < 1


def test_grpcurl_gives_the_answers_in_the_comments(server):
    text = text_of("docs/protocol.md")
    printed = run_blocks(server, text)
    answers = re.findall(r'^# .* is (".+")$', text, re.M)
    assert len(answers) == 7
    assert re.search(".*".join(map(re.escape, ['"SERVING"', *answers])), printed, re.S)


def test_the_image_recipe(server):
    printed = run_blocks(server, text_of("docs/how-tos.md", "Preprocess"))
    assert "stage 1 of 1" in printed
    assert [call["method"] for call in server.calls(2)] == ["Explain", "Transform"]
    rgb = np.load("bgr.npy")[:, 16:240, 239:15:-1, ::-1].transpose(0, 3, 1, 2).astype(np.float32)
    expected = oracle.normalize(rgb, MEAN, STDDEV, 1)
    stock.assert_same(np.load("batch.npy"), expected)


def test_the_grpcurl_recipe(server):
    run_blocks(server, text_of("docs/how-tos.md", "Turn a JPEG"))
    pieces = re.findall(r'"data": "(.*)"', Path("input.json").read_text())
    actual = np.frombuffer(b"".join(map(base64.b64decode, pieces)), np.float32)
    resized = Image.open("docs/photos/cat.jpg").resize((384, 256), Image.BILINEAR)
    planes = np.float32(resized)[16:240, 80:304].transpose(2, 0, 1)
    stock.assert_same(actual, oracle.normalize(planes, MEAN, STDDEV, 0).ravel())


def test_the_imagenet_recipe(server):
    text = text_of("docs/how-tos.md", "Make ImageNet")
    # Notes each crop, which Pillow then makes too.
    text = text.replace("    return photo[", "    print(x, y, x + w, y + h)\n    return photo[")
    text = text.replace("\npixels =", "\nnp.save('batch.npy', batch)\npixels =")
    boxes = np.array(run_blocks(server, text).split(), int).reshape(12, 4).tolist()
    assert [call["method"] for call in server.calls(3)][2:] == ["TransformBatch"]

    batch, flips = np.load("batch.npy"), set()
    assert (batch.dtype, batch.shape) == (np.float16, (12, 3, 224, 224))
    paths = sorted(Path("docs/photos").glob("*.jpg")) * 4
    for planes, path, box in zip(batch, paths, boxes, strict=True):
        expected = np.asarray(Image.open(path).crop(box).resize((224, 224), Image.BILINEAR))
        actual = (planes.transpose(1, 2, 0) * STDDEV + MEAN).round()
        [step] = [step for step in (1, -1) if np.abs(actual[:, ::step] - expected).max() <= 1]
        flips.add(step)
    assert len(flips) == 2
    shown = np.float32(Image.open(REPOSITORY / "docs/images/crops.jpg"))
    assert np.abs(shown - Image.open("crops.jpg")).mean() < 1


def test_the_volume_recipe(server):
    before = server.file_bytes_read()
    run_blocks(server, text_of("docs/how-tos.md", "Cut a window"))
    bytes_read = server.file_bytes_read() - before
    start = time.perf_counter()
    expected = np.array(np.load("volume.npy", mmap_mode="r")[1000:1192, 400:592, 500:692])
    numpy_seconds = time.perf_counter() - start
    os.remove("volume.npy")

    stock.assert_same(np.load("window.npy"), expected)
    assert len(np.unique(expected)) == 192**3
    assert expected.nbytes <= bytes_read <= 192 * 192 * 4096
    assert server.peak_resident_bytes() < 256 * MIB
    print(
        f"read {bytes_read} bytes in {server.calls(1)[0]['micros'] / 1e3:.0f} ms, with "
        f"{server.peak_resident_bytes() // MIB} MiB resident; NumPy {numpy_seconds * 1e3:.0f} ms"
    )


@pytest.mark.download
def test_the_weight_recipe(server):
    run_blocks(server, text_of("docs/how-tos.md", "Shard a weight"))
    name = "encoder.layer.0.output.dense.weight"
    weight = safetensors.numpy.load_file("model.safetensors")[name].astype(np.float16)
    for number, shard in enumerate(np.hsplit(weight, 4)):
        packed = safetensors.numpy.load_file(f"packed{number}.safetensors")[name]
        stock.assert_same(packed, oracle.to_format(shard, "FRACTAL_NZ", 16))
        stock.assert_same(np.load(f"shard{number}.npy"), shard)


def test_every_flag_reason_and_rpc_is_documented():
    usage = subprocess.check_output([BIN / "restride-server", "--help"], text=True)
    for flag in set(re.findall(r"--[a-z-]+", usage)) - {"--help", "--version"}:
        assert f"`{flag}" in text_of("docs/operating.md")
    reasons = set(re.findall(r'"([A-Z_]{4,})"', text_of("lib/base/errors.cc")))
    methods = pb.DESCRIPTOR.services_by_name["TensorTransformService"].methods_by_name
    for name in [*reasons - {"FILE_UNWRITABLE"}, *methods]:  # the server writes no files
        assert f"`{name}`" in text_of("docs/protocol.md")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "code", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.+)$", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_patches_recipe(server):
    run_blocks(server, text_of("docs/how-tos.md", "Cut image and label"))
    assert [call["method"] for call in server.calls(3)] == ["Explain", "Explain", "TransformBatch"]
    batch = np.load("patches.npz")

    def patches(kind, fill):
        volumes = [nibabel.load(f"scans/{case}_{kind}.nii.gz").dataobj for case in range(3)]
        padded = [np.pad(np.asarray(volume), 16, constant_values=fill) for volume in volumes]
        pairs = zip(padded, batch["begins"] + 16, strict=True)
        return np.stack(
            [v[i : i + 32, j : j + 32, k : k + 32] for v, at in pairs for i, j, k in at]
        )

    assert batch["begins"].min() < 0
    stock.assert_same(batch["label"], patches("label", 0))
    clipped = patches("image", -1024).clip(-200, 300).astype(np.float32)
    stock.assert_same(batch["image"], (clipped - 50) / 125)
