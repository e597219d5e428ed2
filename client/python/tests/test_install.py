"""The package as users get it, in new environments outside the checkout."""

import importlib.metadata
import re
import shutil
import sys

import pytest
from interpreters import PACKAGE, PROGRAMS, new_environment, run

from tests.support import first_example
from tests.support.processes import BIN, Server

LOWER_BOUNDS = re.findall(r'"(\w+)>=(\d+\.\d+\.\d+)"', (PACKAGE / "pyproject.toml").read_text())
OLDEST = [f"{name}=={version}" for name, version in LOWER_BOUNDS]


def as_installed_here(*names):
    return [f"{name}=={importlib.metadata.version(name)}" for name in names]


def assert_runs_the_main_job(python, directory):
    assert run(python, PROGRAMS / "main_job.py", cwd=directory).startswith(str(directory))


def test_from_a_wheel_beside_the_oldest_libraries(tmp_path):
    assert {name for name, _ in LOWER_BOUNDS} == {"grpcio", "ml_dtypes", "numpy", "protobuf"}
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", tmp_path, PACKAGE)
    [wheel] = tmp_path.glob("restride-*-py3-none-any.whl")
    assert_runs_the_main_job(new_environment(tmp_path / "venv", wheel, *OLDEST), tmp_path)


def test_from_a_git_url_beside_the_newest_libraries(tmp_path):
    # A repository of its own, so that the test sees changes that are not committed yet.
    clone = tmp_path / "clone"
    shutil.copytree(PACKAGE, clone / "client/python", ignore=shutil.ignore_patterns(".*", "__pyc*"))
    git = ("git", "-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (["init"], ["add", "."], ["commit", "--message", "Copy the package"]):
        run(*git, *arguments, cwd=clone, GIT_CONFIG_GLOBAL="/dev/null")
    url = f"git+{clone.as_uri()}#subdirectory=client/python"
    newest = as_installed_here(*(name for name, _ in LOWER_BOUNDS))
    python = new_environment(tmp_path / "venv", url, *newest)
    assert_runs_the_main_job(python, tmp_path)
    # The client alone brings no server, so the README's example takes the address of one.
    (data := tmp_path / "data").mkdir()
    with Server("--data-root", data) as server:
        example = first_example.prepare(data, address=server.address)
        first_example.check(run(python, example, cwd=tmp_path))


@pytest.mark.download
def test_the_suite_on_the_oldest_libraries(tmp_path):
    others = as_installed_here(
        "pytest", "h5py", "hypothesis", "pillow", "safetensors", "webdataset"
    )
    python = new_environment(tmp_path, *OLDEST, *others)
    left_out = "install", "dask", "docs", "stored_arrays"
    elsewhere = [f"--ignore=tests/test_{name}.py" for name in left_out]
    pytest_run = python, "-m", "pytest", *elsewhere, "-k", "not on_bucket"  # that needs moto
    run(*pytest_run, cwd=PACKAGE, seconds=600, RESTRIDE_BIN=str(BIN))
