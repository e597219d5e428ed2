"""./dev on a system that cannot run the server."""

import shutil

import pytest

from tests.deploy.tools import run
from tests.support.processes import REPOSITORY


@pytest.mark.parametrize("arguments", [[], ["demo"], ["wheel"]])
def test_on_macos_it_points_to_the_container_at_once(arguments, tmp_path):
    # No readlink and no tools/, and a shell with none of bash's features, new or old.
    (tmp_path / "uname").write_text("#!/bin/sh\necho Darwin\n")
    (tmp_path / "uname").chmod(0o755)
    (tmp_path / "cat").symlink_to(shutil.which("cat"))
    dev = shutil.copy(REPOSITORY / "dev", tmp_path)
    said = run("/bin/sh", dev, *arguments, succeeds=False, env={"PATH": str(tmp_path)})
    assert said.startswith("dev: restride builds and runs only on Linux, and this is Darwin.")
    assert "docker build -f docker/Dockerfile" in said
