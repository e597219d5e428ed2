"""What tools/client_libraries.sh does with the contract, on a copy of it."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import REPOSITORY, contents

GO = REPOSITORY / "client/go"
MODULE = re.findall(r"^module (.+)", (GO / "go.mod").read_text(), re.MULTILINE)[0]
FIELD = "  bool saturate = 2;\n"


@pytest.fixture
def checkout(tmp_path: Path) -> Path:
    shutil.copytree(REPOSITORY / "proto", tmp_path / "proto")
    shutil.copytree(GO, tmp_path / "client/go", ignore=shutil.ignore_patterns("bin"))
    return tmp_path


def run(function: str, checkout: Path) -> subprocess.CompletedProcess[str]:
    # The tools are already on PATH, and need not be installed into the copy.
    script = f'source "$0"; need_buf() {{ :; }}; need_go_generators() {{ :; }}; {function}'
    command = ["bash", "-c", script, str(REPOSITORY / "tools/client_libraries.sh")]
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


def test_stale_go_stubs_are_caught(checkout: Path) -> None:
    assert run("lint_go_stubs", checkout).returncode == 0
    edit(checkout, FIELD, "")
    result = run("lint_go_stubs", checkout)
    assert result.returncode != 0
    assert "stale" in result.stderr


def test_the_go_module_is_renamed_from_one_place(checkout: Path) -> None:
    (checkout / "docs").mkdir()
    shutil.copy(REPOSITORY / "docs/other-languages.md", checkout / "docs")
    (checkout / "client/go/go.mod").write_text(
        (GO / "go.mod").read_text().replace(MODULE, "example.org/renamed")
    )
    result = run("stubs_go && in_go_library go list -deps ./...", checkout)
    assert "example.org/renamed/restridepb\n" in result.stdout, result.stderr
    assert not [path for path, data in contents(checkout).items() if has_old_name(path, data)]


def has_old_name(path: Path, data: bytes) -> bool:
    return path.name != "released.binpb" and MODULE.encode() in data


def test_plain_protoc_makes_go_that_compiles(tmp_path: Path) -> None:
    files = sorted((REPOSITORY / "proto").rglob("*.proto"))
    command = ["protoc", f"--proto_path={REPOSITORY}/proto", f"--go_out={tmp_path}", *files]
    subprocess.run(command, check=True)
    assert len(list((tmp_path / MODULE / "restridepb").iterdir())) == len(files)
    for file in [*GO.glob("*.mod"), *GO.glob("*.sum")]:
        shutil.copy(file, tmp_path / MODULE)
    subprocess.run(["go", "build", "./restridepb"], cwd=tmp_path / MODULE, check=True)
