"""`-`, pipes and descriptors as inputs and outputs, in a real shell."""

import io
import json
import os
import pty
import select
import signal
import socket
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from tests.e2e.test_cpp_client_faults import relay
from tests.support import stock
from tests.support.processes import BIN, MIB, Server, contents, environment

X = np.arange(60, dtype=np.uint8).reshape(5, 4, 3)


@pytest.fixture(autouse=True)
def scratch(shared_folder, monkeypatch):
    np.save("x.npy", X)
    (folder := shared_folder / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield
    assert not list(folder.iterdir())


def bash(script, status=0, **env):
    command = ["bash", "-eo", "pipefail", "-c", script]
    result = subprocess.run(command, capture_output=True, env=environment(**env), timeout=60)
    assert result.returncode == status, result.stderr
    return result


def test_slice_into_show(server):
    for env in [{}, {"RESTRIDE_SERVER": server.address}]:
        result = bash("restride slice x.npy '[::2]' -o - | restride show -", **env)
        assert result.stdout.decode().endswith(f"\n{X[::2]}\n")
        assert not result.stderr


@pytest.mark.parametrize(
    "script",
    [
        "cat x.npy | flip - -o - | cat >y.npy",
        "flip - -o - <x.npy >y.npy",
        "cat x.npy | flip /dev/stdin -o /dev/stdout | cat >y.npy",
        "flip /dev/stdin -o /dev/stdout <x.npy >y.npy",
        "flip /dev/fd/3 -o /dev/fd/4 3<x.npy 4>y.npy",
        "flip <(cat x.npy) -o >(cat >y.npy); wait $!",
        "rm -f a b; mkfifo a b; cat x.npy >a & cat b >y.npy & flip a -o b; wait",
        "(echo skip; cat x.npy) >both; (read -r; flip - -o y.npy) <both",
        "(head -c 9 x.npy; sleep 0.1; tail -c +10 x.npy) | flip - -o y.npy",
        "ln -sf /dev/stdout out; flip x.npy -o out | cat >y.npy",
    ],
)
def test_every_way_to_name_a_stream(server, script):
    for env in [{}, {"RESTRIDE_SERVER": server.address}]:
        bash(f'flip() {{ restride reverse --axes 0 "$@"; }}; {script}', **env)
        expected = io.BytesIO()
        np.save(expected, X[::-1])
        assert Path("y.npy").read_bytes() == expected.getvalue()
        os.remove("y.npy")


def test_sockets_that_do_not_block_serve_as_pipes():
    np.save("x.npy", x := np.arange(MIB))
    ours, theirs = socket.socketpair()
    theirs.setblocking(False)
    command = [BIN / "restride", "reverse", "/dev/stdin", "--axes", "0", "-o", "/dev/stdout"]
    with ours, subprocess.Popen(command, stdin=theirs, stdout=theirs, env=environment()) as process:
        theirs.close()
        ours.sendall(Path("x.npy").read_bytes())
        ours.shutdown(socket.SHUT_WR)
        stock.assert_same(np.load(io.BytesIO(ours.makefile("rb").read())), x[::-1])
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("name", "flags"),
    [
        ("x.npz", ""),
        ("x.h5", "--tensor x"),
        ("x.png", ""),
        ("x.bin", "--dtype uint8 --shape -1,4,3"),
    ],
)
def test_any_format_comes_through_a_pipe(server, name, flags):
    np.savez_compressed("x.npz", X)
    with h5py.File("x.h5", "w") as file:
        file["x"] = X
    Image.fromarray(X).save("x.png")
    X.tofile("x.bin")
    for env in [{}, {"RESTRIDE_SERVER": server.address}]:
        bash(f"cat {name} | restride transform - {flags} -o y.npy", **env)
        stock.assert_same(np.load("y.npy"), X)


def test_listing_explaining_joining_and_indices(server):
    np.save("ids.npy", [4, 0])
    for env in [{}, {"RESTRIDE_SERVER": server.address}]:
        assert b"uint8[5, 4, 3]" in bash("cat x.npy | restride ls -", **env).stdout
        answer = json.loads(bash("cat x.npy | restride explain - --json", **env).stdout)
        assert answer["shape"] == [5, 4, 3]
        line = "restride transform - <(cat x.npy) - --take <(cat ids.npy):0 --stack 0 -o y.npy"
        bash(f"cat x.npy | {line}", **env)
        stock.assert_same(np.load("y.npy"), np.stack([X[[4, 0]]] * 3))
    bash("cat ids.npy | restride transform x.npy --take -:0 -o y.npy")
    stock.assert_same(np.load("y.npy"), X[[4, 0]])


@pytest.mark.parametrize(
    ("line", "ending", "flags"),
    [
        ("x.npy", "png", "--output-format PNG"),
        ("x.npy", "bin", "--output-format bin"),
        ("x.npy --output-offset 7", "bin", ""),
        ("x.npy --output-offset 0", "bin", ""),
        ("mixed.safetensors --tensor b --cast bf16", "safetensors", ""),
        ("x.npy --slice :0", "npy", ""),
        ("x.npy --cast bf16", "safetensors", ""),
        ("x.npy --output-tensor a", "safetensors", ""),
        ("mixed.safetensors --all-tensors", "safetensors", ""),
    ],
)
def test_a_pipe_gets_the_bytes_that_a_file_would(line, ending, flags):
    # The file has the widest dtype first, so these arrive out of order.
    mixed = {"a": np.arange(MIB, dtype="u2"), "b": np.arange(MIB / 8), "c": X[:0], "d": X}
    safetensors.numpy.save_file(mixed, "mixed.safetensors", {"note": "kept"})
    bash(f"restride transform {line} -o y.{ending}")
    bash(f"restride transform {line} {flags} -o - | cmp - y.{ending}")


def test_summaries_and_errors_keep_out_of_the_data():
    result = bash("restride transform x.npy -o - --output-format bin --json")
    assert result.stdout == X.tobytes()
    assert json.loads(result.stderr)["shape"] == [5, 4, 3]
    for flags, status in [("--reverse 7", 1), ("--revrese 0", 2), ("--take absent.npy:0", 1)]:
        result = bash(f"restride transform x.npy {flags} -o/dev/stdout --json", status)
        assert not result.stdout
        assert json.loads(result.stderr.splitlines()[-1])["error"]["code"]
    assert bash("restride transform x.npy -o /dev/null").stdout == b"uint8[5, 4, 3]\n"
    bash("echo first >log; restride transform x.npy -o /dev/stdout --output-format bin >>log")
    assert Path("log").read_bytes() == b"first\n" + X.tobytes()


@pytest.mark.parametrize("output", ["-", "/dev/stdout", "by name", None])
def test_a_terminal_neither_gets_binary_nor_is_waited_for(output):
    outside, terminal = pty.openpty()
    paths = ["-", "-o", "y.npy"]
    if output:
        paths = ["x.npy", "-o", os.ttyname(terminal) if output == "by name" else output]
    command = [BIN / "restride", "transform", *paths]
    streams = {"stdin": terminal, "stdout": terminal, "stderr": subprocess.PIPE}
    result = subprocess.run(command, **streams, env=environment(), timeout=20)
    assert result.returncode == (2 if output else 1)
    assert b"is a terminal" in result.stderr
    assert not select.select([outside], [], [], 0)[0]
    os.close(outside)
    os.close(terminal)


@pytest.mark.parametrize("prelude", ["", "trap '' PIPE;"])
@pytest.mark.parametrize(
    "line",
    [
        f"transform x.npy --broadcast {2**40},5,4,3 -o -",
        "show x.npy --slice 0,0,0 --broadcast 6,6,6,6,6,6 --cast complex128",
    ],
)
def test_a_closed_pipe_ends_it_quietly(prelude, line):
    script = f"{prelude} restride {line} | head -c 9"
    result = bash(script, 128 + signal.SIGPIPE)
    assert (len(result.stdout), result.stderr) == (9, b"")


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [
        (": | restride show -", 1, "standard input: the file is empty"),
        (
            "head -c -1 x.npy | restride transform - -o y.npy",
            1,
            "standard input: the file is trunc",
        ),
        ("restride show /dev/fd/7 7< <(echo not a tensor)", 1, '"/dev/fd/7": the file is not'),
        ("cat x.npy | restride show - x.npy --reverse 5 --stack 0", 1, "standard input"),
        ("restride show - <&-", 1, "standard input: Bad file descriptor"),
        ("restride show /dev/zero", 1, '"/dev/zero"'),
        ("restride transform x.npy -o /dev/fd/3 3>&-", 1, "Bad file descriptor"),
        ("restride transform x.npy -o - >/dev/full", 1, "standard output: No space left"),
        ("restride show x.npy >/dev/full", 1, "standard output: No space left"),
        ("cat x.npy | TMPDIR=absent restride show -", 1, 'a copy in "absent"'),
        ("ulimit -f 1; restride show <(head -c 9999 /dev/zero)", 1, "too large; set TMPDIR"),
        ("restride transform x.npy -o y.npy --output-format png", 2, "disagrees"),
        ("restride transform x.npy -o y", 2, "--output-format"),
        ("restride transform - --tensor a -o m.safetensors <m.safetensors", 1, "would be lost"),
    ],
)
def test_errors_name_the_cause_and_touch_nothing(shared_folder, server, script, status, words):
    Path("y.npy").write_text("precious")
    safetensors.numpy.save_file({"a": X, "b": X}, "m.safetensors")
    before = contents(shared_folder)
    for env in [{}, {"RESTRIDE_SERVER": server.address}]:
        assert words in bash(script, status, **env).stderr.decode()
    assert contents(shared_folder) == before


def test_a_result_that_proves_wrong_at_the_end_is_cut_short(server):
    x = np.zeros(8 * MIB, "u1")
    x.tofile("x.bin")
    line = ["transform", "x.bin", "--dtype", "uint8", "--shape", "-1", "--server", server.address]
    command = [BIN / "restride", *line, "-o", "-", "--output-format", "bin"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, **pipes, env=environment(), bufsize=0) as process:
        first = process.stdout.read(1)
        with open("x.bin", "r+b") as file:
            file.write(b"new")
        rest, errors = process.communicate(timeout=60)
    assert b"SOURCE_CHANGED" in errors
    assert 0 < len(first + rest) < x.size


def test_memory_does_not_follow_the_pipe():
    size = 256 * MIB
    flip = "restride reverse - --dtype uint64 --shape -1 --axes 0 --memory-budget 16MiB"
    script = f"(head -c {size} /dev/zero; printf 12345678) | prlimit --data={size} {flip}"
    script += " -o - --output-format bin | (head -c 8; cat >/dev/null)"
    assert bash(script).stdout == b"12345678"


def test_a_call_from_pipe_to_pipe_is_retried_on_another_replica():
    np.save("x.npy", x := np.random.default_rng(0).integers(256, size=(48, MIB), dtype="u1"))
    killed = []

    def kill_the_first_to_get_far(server, sent):
        if sent > 24 * MIB and not killed:
            killed.append(server)
            server.process.kill()

    report = kill_the_first_to_get_far
    with Server() as a, Server() as b, relay(a, report) as to_a, relay(b, report) as to_b:
        script = "cat x.npy | restride slice - ':, ::-1' -o - | cat >y.npy"
        bash(script, RESTRIDE_SERVER=f"{to_a},{to_b}")
        (call,) = (b if killed == [a] else a).calls(1)
    assert 0 < call["sent"] < x.nbytes
    stock.assert_same(np.load("y.npy"), x[:, ::-1])
