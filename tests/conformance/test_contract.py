"""`lint_contract` and `update_contract_image`, on a copy of the contract."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import REPOSITORY

FIELD = "  bool saturate = 2;\n"


@pytest.fixture
def checkout(tmp_path: Path) -> Path:
    shutil.copytree(REPOSITORY / "proto", tmp_path / "proto")
    return tmp_path


def run(function: str, checkout: Path) -> subprocess.CompletedProcess[str]:
    # buf is already on PATH, and need not be installed into the copy.
    script = f'source "$0"; need_buf() {{ :; }}; {function}'
    command = ["bash", "-c", script, str(REPOSITORY / "tools/examples.sh")]
    return subprocess.run(command, cwd=checkout, capture_output=True, text=True)


def edit(checkout: Path, old: str, new: str) -> None:
    file = checkout / "proto/restride/v1/operations.proto"
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))


def test_a_removed_field_is_caught(checkout: Path) -> None:
    edit(checkout, FIELD, "")
    result = run("lint_contract", checkout)
    assert result.returncode != 0
    assert '"saturate" on message "CastOp" was deleted' in result.stdout


def test_a_new_field_is_allowed_and_then_protected(checkout: Path) -> None:
    new_field = "  bool newcomer = 1000;\n"
    edit(checkout, FIELD, FIELD + new_field)
    assert run("lint_contract", checkout).returncode == 0
    assert run("update_contract_image", checkout).returncode == 0
    edit(checkout, new_field, "")
    assert '"newcomer" on message "CastOp" was deleted' in run("lint_contract", checkout).stdout
