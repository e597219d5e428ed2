"""What a new user does first, on new Debian systems. These tests need root, or sudo."""

import os
import re
import shutil
from pathlib import Path

import pytest

from tests.deploy.tools import run
from tests.deploy.wheels import JOB_OUTPUT, WHEELS, prepare_job
from tests.support.processes import REPOSITORY

ROOTS = Path(os.environ.get("RESTRIDE_ROOTS", REPOSITORY / "build/roots"))

# Runs example.py beside a server of its own, in case it does not start one.
RUN_EXAMPLE = """
import pathlib, restride
with restride.local_server(data_root=".") as address:
    exec(pathlib.Path("example.py").read_text().replace("localhost:50051", address))
"""

FIRST_USE = """
export DEBIAN_FRONTEND=noninteractive
apt-get update -qq
apt-get install -y -qq --no-install-recommends python3-venv >/dev/null
if command -v cc c++ gcc; then exit 1; fi
cp -r /given /work && cd /work
date +start=%s.%N
python3 -m venv /venv
/venv/bin/pip install --quiet /wheels/*.whl
date +installed=%s.%N
printed=$(/venv/bin/python run_example.py)
echo "example=$printed"
date +result=%s.%N
/venv/bin/python job.py
tar -xf /wheels/*.tar.gz
restride-*/bin/restride slice volume.h5 3 -o plane.npy
"""


def in_bare_root(suite, script, **shares):
    """Each keyword is a folder at the top of the root."""
    options = [word for name, path in shares.items() for word in ("--share", f"{path}:/{name}")]
    command = [REPOSITORY / "tools/bare-root.sh", *options, suite, "bash", "-euc", script]
    return run(*command, env={"RESTRIDE_ROOTS": str(ROOTS)})


def first_example():
    """The README's first block of Python that uses restride, after those that prepare for it."""
    blocks = re.findall(
        r"^```python\n(.*?)^```", (REPOSITORY / "README.md").read_text(), re.M | re.S
    )
    first = next(index for index, code in enumerate(blocks) if "restride" in code)
    return "\n".join(blocks[: first + 1])


@pytest.mark.wheels
@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_the_wheels_need_only_python(suite, tmp_path):
    prepare_job(tmp_path)
    shutil.copytree(REPOSITORY / "docs/photos", tmp_path / "docs/photos")
    (tmp_path / "example.py").write_text(first_example())
    (tmp_path / "run_example.py").write_text(RUN_EXAMPLE)
    printed = in_bare_root(suite, FIRST_USE, given=tmp_path, wheels=WHEELS)
    assert JOB_OUTPUT in printed.splitlines()
    facts = dict(re.findall(r"^(\w+)=(.*)$", printed, re.M))
    assert facts["example"], "the example printed nothing"
    start, installed, result = (float(facts[name]) for name in ("start", "installed", "result"))
    print(
        f"\n{suite}: {installed - start:.1f} s to install, and {result - installed:.1f} s more "
        f"to print {facts['example']}"
    )


@pytest.mark.large
def test_the_demo_on_debian_13(tmp_path):
    listing = run("git", "ls-files", "-z", "-co", "--exclude-standard", cwd=REPOSITORY)
    archive = tmp_path / "sources.tar"
    run("tar", "-cf", archive, "--null", "--files-from=-", input=listing, cwd=REPOSITORY)
    prepare_job(tmp_path)
    cache = ROOTS / "trixie-ccache"
    cache.mkdir(parents=True, exist_ok=True)
    script = """
        export CCACHE_DIR=/ccache
        mkdir /restride && cd /restride && tar -xf /given/sources.tar
        ./dev demo
        build/bin/restride slice /given/volume.h5 3 -o plane.npy
        build/bin/restride slice /given/volume.npy 3 -o expected.npy
        cmp plane.npy expected.npy
    """
    assert "(6, 3, 224, 224) [" in in_bare_root("trixie", script, given=tmp_path, ccache=cache)
