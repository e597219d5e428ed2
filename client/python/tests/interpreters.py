"""Programs in interpreters of their own, and new virtual environments for them."""

import subprocess
import sys
from pathlib import Path

from tests.support.processes import REPOSITORY, environment

PACKAGE = REPOSITORY / "client/python"
PROGRAMS = Path(__file__).with_name("programs")


def run(*command, cwd=None, seconds=120, **variables):
    """Returns what the command printed. A hang is a failure."""
    result = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=environment(**{"PYTHONPATH": "", **variables}),
        capture_output=True,
        text=True,
        timeout=seconds,
    )
    assert result.returncode == 0, result.stdout[-4000:] + result.stderr[-4000:]
    return result.stdout


def run_on_source(*arguments, python=sys.executable, **options):
    return run(python, *arguments, PYTHONPATH=str(PACKAGE / "src"), **options)


def new_environment(directory, *requirements):
    """Returns the interpreter of a virtual environment that has only these."""
    python = directory / "bin/python"
    run(sys.executable, "-m", "venv", "--without-pip", directory)
    pip = (sys.executable, "-m", "pip", "--python", python)
    run(*pip, "install", "--no-compile", *requirements, seconds=1800)
    return python
