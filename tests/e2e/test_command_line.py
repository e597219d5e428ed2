import json
import os
import pty
import random
import shlex
import signal
import subprocess

import numpy as np
import pytest
import safetensors
import safetensors.numpy

from tests.support import chains, oracle, stock
from tests.support.processes import BIN, MIB, cli, contents, environment, wait_until

X = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
ENDLESS = ["--slice", "0, 0, 0", "--broadcast", 2**36, "--cast", "uint8"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)
    np.save("lengths.npy", np.array([3, 1, 2], ">i2"))
    return tmp_path


def run(line, **options):
    return cli(*shlex.split(line), **options)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("slice x.npy '[..., 1:4, ::-1]'", X[..., 1:4, ::-1]),
        ("slice x.npy -2:", X[-2:]),
        ("slice x.npy -1,-1,-1", X[-1, -1, -1]),
        ("slice x.npy ''", X),
        (
            "slice x.npy --begin -1,1 --end 'None, 9' --strides -2,2 --axes '[2, 1]'",
            X[:, 1::2, ::-2],
        ),
        ("slice x.npy --begin '(1,)' --end 2", X[1:2]),
        ("slice x.npy --begin 1,-2,0 --size '-1 1 2'", X[1:, 2:3, :2]),
        ("slice x.npy --view-shape 2 --view-strides -7 --view-offset 9", np.float32([9, 2])),
        ("reverse x.npy --axes 1,-1", X[:, ::-1, ::-1]),
        ("reverse x.npy --axes=-1", X[..., ::-1]),
        ("reverse x.npy --axes ALL", np.flip(X)),
        ("reverse x.npy --axes '[]'", X),
        *[
            (line, oracle.reverse_sequence(X, [3, 1, 2], 0, 1))
            for line in [
                "reverse-sequence x.npy --lengths 3,1,2 --batch-axis 0 --seq-axis -2",
                "reverse-sequence x.npy --lengths lengths.npy --batch-axis 0 --seq-axis 1",
                "transform x.npy --reverse-sequence lengths.npy:0:1",
            ]
        ],
        (
            "transform x.npy --slice 1: --reverse 0 --transpose 2,0,1 --slice -2: --reverse 0",
            X[1:][::-1].transpose(2, 0, 1)[-2:][::-1],
        ),
        ("transform --transpose '[]' x.npy --swap-axes 0,1", X.T.swapaxes(0, 1)),
        ("transform x.npy --reshape -1,1,6 --squeeze all --expand-dims 0", X.reshape(1, 10, 6)),
        ("transform x.npy --view '[]:[]:7' --broadcast '(2, 2)'", np.full((2, 2), 7, "f4")),
        (
            "transform x.npy --pad 1:1,0:2,0:0,Reflect",
            np.pad(X, [(1, 1), (0, 2), (0, 0)], "reflect"),
        ),
        (
            "transform x.npy --pad '[0:0, 0: 0, 1:0, constant=-1.5]'",
            np.pad(X, [(0, 0), (0, 0), (1, 0)], constant_values=-1.5),
        ),
        ("transform x.npy --to-format fractal_nz:4", oracle.to_format(X, "FRACTAL_NZ", 4)),
        ("transform x.npy --to-format NC1HWC0 --from-format nc1hwc0:3,4,5", X),
        ("transform x.npy --pad '((0,0), (1, 2), (0,0))'", np.pad(X, ((0, 0), (1, 2), (0, 0)))),
        ("transform x.npy --cast torch.float16", X.astype("f2")),
        ("transform x.npy --cast HALF", X.astype("f2")),
        ("transform x.npy --normalize 0:0.001 --cast e4m3fn:saturate --cast f32", np.sign(X) * 448),
        ("transform x.npy --normalize 1,2,3:2:0", oracle.normalize(X, [1, 2, 3], [2], 0)),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_alone_and_through_a_server(server, line, expected):
    for env in [{}, {"RESTRIDE_SERVER": server.address}]:
        run(f"{line} -o y.npy", env=env)
        stock.assert_same(np.load("y.npy"), np.asarray(expected))
        os.remove("y.npy")


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (
            "promote --shape 8,1,6 --shape 7,1 --shape '[]' --dtype float32 --dtype int32",
            {"shape": [8, 7, 6], "dtype": "float32"},
        ),
        ("promote --dtype FP16 --dtype int16 --rules NumPy", {"shape": [], "dtype": "float32"}),
        (
            "infer-format --shape 2,35,7,7 --dtype float16 --format nc1hwc0",
            {"base_format": "NCHW", "storage_format": "NC1HWC0", "storage_shape": [2, 3, 7, 7, 16]},
        ),
        (
            "infer-format --shape 17,33 --dtype int8 --format FRACTAL_NZ --query storage-shape",
            {"storage_shape": [2, 2, 16, 32]},
        ),
        ("infer-format --shape '[]' --query storage_shape", {"storage_shape": []}),
        ("infer-format --shape 1,2,3,4,5 --query base_format", {"base_format": "NCDHW"}),
        (
            "infer-format --shape 6 --base-shape 2,3 --format NCDHW --query format_when_contiguous",
            {"storage_format": "NCHW"},
        ),
        (
            "infer-format --shape 6 --no-data --format NCHW --query format_when_contiguous",
            {"storage_format": "ND"},
        ),
        (
            "infer-format --shape 6 --format NCHW --query definite_after_reshape",
            {"definite_after_reshape": False},
        ),
    ],
)
def test_queries(line, expected):
    assert json.loads(run(f"{line} --json").stdout) == expected
    assert [row.split(":")[0] for row in run(line).stdout.splitlines()] == list(expected)


def test_explain():
    text = run("explain x.npy --slice ::2 --transpose 2,1,0 --cast bf16").stdout
    assert "stage 1 of 1: float32[3, 4, 5] -> bfloat16[5, 4, 2]" in text
    assert "cast to bfloat16" in text
    answer = json.loads(run("explain --dtype int8 --shape 4,6 --view 2,2:12,2:1 --json").stdout)
    assert answer["equivalent_slice"] == {"begin": [0, 1], "end": [3, 4], "step": [2, 2]}


@pytest.mark.parametrize("dtype", stock.DTYPES.values(), ids=str)
def test_other_libraries_read_what_it_writes(folder, dtype):
    x = chains.random_array(random.Random(0), dtype, [3, 2])
    (folder / "raw").write_bytes(b"abc" + x.tobytes())
    line = f"transform raw --dtype {dtype} --shape 3,2 --offset 3 -o"
    run(f"{line} y.bin")
    assert (folder / "y.bin").read_bytes() == x.tobytes()
    if oracle.is_small_float(dtype):
        assert ".safetensors" in run(f"{line} y.npy", status=1).stderr
    else:
        run(f"{line} y.npy")
        stock.assert_same(np.load("y.npy"), x)
    if dtype == np.complex128:
        assert ".npy" in run(f"{line} y.safetensors", status=1).stderr
    else:
        run(f"{line} y.safetensors --output-tensor 'a \"b\"'")
        files = (folder / "y.safetensors").read_bytes(), safetensors.numpy.save({'a "b"': x})
        assert safetensors.deserialize(files[0]) == safetensors.deserialize(files[1])


def test_remote_inputs_ranges_versions_and_listings(server, data_root, folder):
    (data_root / "models").mkdir()
    safetensors.numpy.save_file({"w": X, "\x1b[2J": X[0]}, data_root / "models/m.safetensors")
    env = {"RESTRIDE_SERVER": server.address}
    line = "reverse remote:models/m.safetensors --tensor w --axes 0"
    version = json.loads(run(f"{line} -o y.safetensors --json", env=env).stdout)["source_version"]
    stock.assert_same(safetensors.numpy.load_file("y.safetensors")["w"], X[::-1])
    run(f"{line} -o y.bin --output-offset 5 --output-length 9 --source-version {version}", env=env)
    assert (folder / "y.bin").read_bytes() == X[::-1].tobytes()[5:14]
    assert "changed" in run(f"{line} -o y.bin --source-version 1", env=env, status=1).stderr

    assert "models/" in run("ls", env=env).stdout
    listing = run("ls remote:models/m.safetensors", env=env).stdout
    assert "w  float32[3, 4, 5]" in listing
    assert "\x1b" not in listing
    local = json.loads(run("ls --json").stdout)["entries"]
    assert {entry["name"] for entry in local} == {path.name for path in folder.iterdir()}


def test_a_large_fortran_file_is_uploaded_in_row_major_order(server):
    x = np.random.default_rng(0).random((1500, 1700)).astype(">f8").T
    np.save("big.npy", x)
    run(f"slice big.npy 1: -o y.npy --server {server.address}")
    stock.assert_same(np.load("y.npy"), x[1:].astype("<f8"))


@pytest.mark.parametrize(
    "name", ["a b.npy", "-x;$(y).npy", "übung.NPY", os.fsdecode(b"caf\xe9.npy")]
)
def test_odd_file_names_links_and_writing_in_place(folder, name):
    (folder / "blobs").mkdir()
    (folder / "x.npy").rename(folder / "blobs" / name)
    (folder / "blobs" / name).chmod(0o640)
    (folder / name).symlink_to(folder / "blobs" / name)
    cli("reverse", f"./{name}", "--axes", 0, "-o", f"./{name}")
    assert (folder / name).is_symlink()
    assert len(json.loads(run("ls --json").stdout)["entries"]) == 2 + name.isprintable()
    assert (folder / name).stat().st_mode & 0o777 == 0o640
    stock.assert_same(np.load(name), X[::-1])


@pytest.mark.parametrize(
    ("line", "status", "words"),
    [
        ("", 2, "Subcommands"),
        ("reverse_sequence x.npy", 2, '"reverse_sequence" is not a subcommand'),
        ("reverse x.npy --axes 1 2 -o y.npy", 2, "quotes"),
        ("health --server localhost", 2, "HOST:PORT"),
        (
            "transform x.npy --cast int8 --pad 0:0,0:0,1:1,constant=1.0000001 -o y.npy",
            1,
            "1.0000001",
        ),
        ("slice x.npy ::2", 2, "--output"),
        ("slice x.npy ::2 -o y.txt", 2, ".safetensors"),
        ("slice x.npy -o y.npy", 2, "give one of"),
        ("slice x.npy : --begin 0 -o y.npy", 2, "give one of"),
        ("slice x.npy --begin 0,0 --end 1 -o y.npy", 2, "same number"),
        ("slice x.npy : --output-offset 4 -o y.npy", 2, ".bin"),
        ("slice remote:x.npy : -o y.npy", 2, "--server"),
        ("reverse x.npy -o y.npy", 2, "--axes"),
        ("reverse x.npy --axes 1,,2 -o y.npy", 2, "empty item"),
        ("reverse x.npy --axes 1.5 -o y.npy", 2, '"1.5" is not'),
        ("reverse-sequence x.npy --lengths 1,1,1 --seq-axis 1 -o y.npy", 2, "--batch-axis"),
        ("transform x.npy --reverse-sequence x.npy:0:1 -o y.npy", 2, "one axis"),
        ("transform x.npy --cast float -o y.npy", 2, "float32"),
        ("transform x.npy --pad 1,1 -o y.npy", 2, "BEFORE:AFTER"),
        ("transform x.npy --pad 1:1,mirror -o y.npy", 2, "reflect"),
        ("promote", 2, "--shape"),
        ("infer-format --shape 1 --format HWCN", 2, "not a supported format"),
        ("slice x.npy ::0 -o y.npy", 1, "step"),
        ("reverse x.npy --axes 3 -o y.npy", 1, "-3 to 2"),
        ("transform missing.npy -o y.npy", 1, "missing.npy"),
        ("transform cut.npy -o y.npy", 1, "truncated"),
        ("transform x.npy --reverse-sequence missing.npy:0:1 -o y.npy", 1, "missing.npy"),
        ("transform x.npy --cast bf16 -o y.npy", 1, ".safetensors"),
        ("transform x.npy -o nowhere/y.npy", 1, "nowhere/y.npy"),
        ("transform x.npy -o y.npy --server unix:nobody --deadline 200ms", 1, "unix:nobody"),
        ("promote --shape 2 --shape 3", 1, "[2] and [3]"),
    ],
)
def test_errors_name_the_cause_and_touch_nothing(folder, line, status, words):
    (folder / "y.npy").write_text("precious")
    (folder / "cut.npy").write_bytes((folder / "x.npy").read_bytes()[:-1])
    before = contents(folder)
    assert words in run(line, status=status).stderr
    assert contents(folder) == before


def test_a_write_that_fails_midway_touches_nothing(folder):
    (folder / "y.npy").write_text("precious")
    before = contents(folder)
    result = cli("transform", "x.npy", *ENDLESS, "-o", "y.npy", status=1, limit=f"--fsize={MIB}")
    assert "too large" in result.stderr
    assert contents(folder) == before


def test_a_long_transfer_shows_progress_and_an_interrupt_leaves_nothing(folder):
    before = contents(folder)
    terminal, inside = pty.openpty()
    command = [BIN / "restride", "transform", "x.npy", *map(str, ENDLESS), "-o", "y.npy"]
    with subprocess.Popen(command, stderr=inside, env=environment()) as process:
        try:
            wait_until(lambda: b"of 65536 MiB" in os.read(terminal, 1000))
        finally:
            process.terminate()
    assert process.returncode == -signal.SIGTERM
    assert contents(folder) == before


def test_memory_does_not_follow_the_file(folder):
    x = np.lib.format.open_memmap("big.npy", "w+", np.uint8, (1 << 15, 1 << 15))
    x[-1, -2] = 7
    x.flush()
    chain = ["--reverse", "all", "--slice", ":, 1::64"]
    cli("transform", "big.npy", *chain, "-o", "y.npy", limit=f"--data={512 * MIB}")
    assert np.argwhere(np.load("y.npy")).tolist() == [[0, 0]]


def test_each_subcommand_s_help_has_an_example_that_works(server):
    names = [
        "slice",
        "reverse",
        "reverse-sequence",
        "promote",
        "infer-format",
        "transform",
        "explain",
        "show",
        "ls",
        "health",
    ]
    safetensors.numpy.save_file({"w": X}, "model.safetensors")
    for name in names:
        np.save("x.npy", np.zeros((3, 4) if name == "explain" else (3, 4, 5, 6)))
        example = run(f"{name} --help").stdout.split("Example:\n  restride ")[1]
        assert example.startswith(name)
        run(example.replace("localhost:50051", server.address))
