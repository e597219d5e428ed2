"""The Python examples of each page, run in order as one program."""

import re
import shutil

import pytest
from interpreters import run_on_source

from tests.support.processes import REPOSITORY, Server


def examples_of(page):
    examples = re.findall(r"^```python\n(.*?)^```", (REPOSITORY / page).read_text(), re.M | re.S)
    assert examples
    return examples


def run_examples(examples, folder):
    shutil.copytree(REPOSITORY / "docs/photos", folder / "docs/photos")
    with Server("--data-root", folder) as server:
        program = re.sub(r"localhost:5005\d", server.address, "\n".join(examples))
        (folder / "examples.py").write_text(program)
        return run_on_source("examples.py", cwd=folder)


def needs_pytorch(example):
    return re.search(r"^(import|from) torch", example, re.M)


@pytest.mark.parametrize("page", ["docs/python.md", "docs/dask.md", "docs/transforms.md"])
def test_examples(page, tmp_path):
    run_examples([code for code in examples_of(page) if not needs_pytorch(code)], tmp_path)


@pytest.mark.torch
def test_examples_with_pytorch(tmp_path):
    examples = examples_of("docs/transforms.md")
    assert any(map(needs_pytorch, examples))
    run_examples(examples, tmp_path)


@pytest.mark.torch
def test_the_first_example_takes_the_compose_of_torchvision(tmp_path):
    ours = examples_of("README.md")[0]
    theirs, count = re.subn(r"^.* # or keep yours: ", "", ours, flags=re.M)
    assert count == 1
    digest = "import zlib; print(zlib.crc32(batch['image']))"
    printed = run_examples([theirs, digest], tmp_path / "theirs")
    assert printed.startswith("(6, 3, 224, 224)")
    assert printed == run_examples([ours, digest], tmp_path / "ours")
