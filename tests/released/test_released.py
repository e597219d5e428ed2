"""Programs of every release, on the current build.

A folder of `frozen` has one release's Python package with its stubs, its conformance cases and some
of its pages. Never edit them: if one fails, the build has broken a promise. The first two releases
both had the version 0.1.0.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from PIL import Image

from tests.e2e.test_docs import run_blocks
from tests.released.answers import answers
from tests.support import stock
from tests.support.processes import REPOSITORY, Server, environment

HERE = Path(__file__).parent
RELEASES = sorted(HERE.glob("frozen/*"))


def pages(*names):
    found = [page for release in RELEASES for name in names if (page := release / name).exists()]
    return pytest.mark.parametrize("page", found, ids=lambda it: f"{it.parent.name}/{it.name}")


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(REPOSITORY / "docs/photos", "docs/photos")
    with Server("--data-root", tmp_path) as running:
        yield running


def code_of(page, language, server):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.M | re.S)
    assert blocks
    return re.sub(r"localhost:5005\d", server.address, "\n".join(blocks))


def run(*command, **variables):
    return subprocess.check_output(command, env=environment(**variables), text=True, timeout=120)


def python(*arguments, package):
    return run(sys.executable, *arguments, PYTHONPATH=str(package))


@pytest.mark.parametrize("release", RELEASES, ids=lambda it: it.name)
def test_the_stubs_pass_the_conformance_cases(server, release):
    cases = release / "cases.json"
    printed = python(HERE / "run_cases.py", server.address, cases, package=release)
    count = len(json.loads(cases.read_text()))
    assert printed == f"{count} cases through {release}/restride/v1/service_pb2.py\n"


@pages("README.md", "python.md", "dask.md")
@pytest.mark.parametrize("which", ["current", "released"])
def test_the_python_examples_run_on_either_package(server, page, which):
    package = page.parent if which == "released" else REPOSITORY / "client/python/src"
    program = f"{code_of(page, 'python', server)}\nprint(restride.__file__)"
    assert python("-c", program, package=package).endswith(f"{package}/restride/__init__.py\n")


@pages("cpp.md")
def test_the_cpp_examples_compile_and_run(server, page):
    assert "OK\nfloat32[1024, 1024]\n" in run_blocks(server, page.read_text())


@pages("README.md", "formats.md", "operations.md", "stored-arrays.md")
def test_the_commands_of_other_pages_run(server, page):
    assert run_blocks(server, page.read_text())


def arrays_in(name):
    if name.endswith(".safetensors"):
        return [x for _, x in sorted(safetensors.numpy.load_file(name).items())]
    return [np.load(name) if name.endswith(".npy") else np.asarray(Image.open(name))]


@pages("command-line.md")
@pytest.mark.parametrize("where", ["server", "in process"])
def test_the_commands_give_the_same_answers(server, page, where):
    python("-c", code_of(page, "python", server), package=page.parent)
    known = answers(np.load("x.npy"))
    for command in filter(None, code_of(page, "sh", server).replace("\\\n", "").splitlines()):
        [answer] = [answer for words, answer in known.items() if words in command]
        remote = where == "server" or command == "restride health"
        variables = {"RESTRIDE_SERVER": server.address} if remote else {}
        printed = run("bash", "-o", "pipefail", "-c", command, **variables)
        if isinstance(answer, str):
            assert answer in printed, command
        elif isinstance(answer, re.Pattern):
            assert answer.fullmatch(printed), command
        elif isinstance(answer, dict):
            assert json.loads(printed).items() >= answer.items(), command
        else:
            expected = answer if isinstance(answer, list) else [answer]
            for actual, x in zip(arrays_in(command.split()[-1]), expected, strict=True):
                stock.assert_same(actual, x)
