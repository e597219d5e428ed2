"""What a new user does first, on new Debian systems. These tests need root, or sudo."""

import os
import re
from pathlib import Path

import pytest

from tests.deploy.tools import run
from tests.deploy.wheels import JOB_OUTPUT, WHEELS, prepare_job
from tests.support import first_example
from tests.support.processes import REPOSITORY

ROOTS = Path(os.environ.get("RESTRIDE_ROOTS", REPOSITORY / "build/roots"))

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
printed=$(/venv/bin/python example.py)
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


@pytest.mark.wheels
@pytest.mark.parametrize("suite", ["bookworm", "trixie"])
def test_the_wheels_need_only_python(suite, tmp_path):
    prepare_job(tmp_path)
    first_example.prepare(tmp_path)
    printed = in_bare_root(suite, FIRST_USE, given=tmp_path, wheels=WHEELS)
    assert JOB_OUTPUT in printed.splitlines()
    facts = dict(re.findall(r"^(\w+)=(.*)$", printed, re.M))
    first_example.check(facts["example"])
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
