"""The Python examples of each page, run in order as one program."""

import re

import pytest
from interpreters import run_on_source

from tests.support.processes import REPOSITORY, Server


@pytest.mark.parametrize("page", ["docs/python.md", "docs/dask.md"])
def test_examples(page, tmp_path):
    examples = re.findall(r"^```python\n(.*?)^```", (REPOSITORY / page).read_text(), re.M | re.S)
    assert examples
    with Server("--data-root", tmp_path) as server:
        program = re.sub(r"localhost:5005\d", server.address, "\n".join(examples))
        (tmp_path / "examples.py").write_text(program)
        run_on_source("examples.py", cwd=tmp_path)
