"""Runs clang-tidy on the given files, skipping those that passed before and have not changed."""

import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-19"
BUILD = Path("build")
PASSED = BUILD / "tidy-passed"


def sources_in(entry: dict[str, str]) -> set[Path]:
    """The file itself, and if it is a batch of a unity build, those in it."""
    file = Path(entry["file"])
    batched = re.findall(r'^#include "(.+\.cc)"', file.read_text(), re.M) if file.exists() else []
    return {Path(name).resolve() for name in [file, *batched]}


def fingerprint(directory: str, command: str) -> str:
    """Covers the source, the project's headers that it includes, its flags and the checks."""
    arguments = shlex.split(command)
    at = arguments.index("-o")
    arguments[at : at + 2] = ["-MM"]
    rule = subprocess.run(arguments, cwd=directory, capture_output=True, text=True, check=True)
    inputs = [Path(directory, word) for word in shlex.split(rule.stdout.replace("\\\n", ""))[1:]]
    digest = hashlib.sha256(command.encode())
    for path in [*inputs, Path(".clang-tidy")]:
        digest.update(path.read_bytes())
    return digest.hexdigest()


def check(entry: dict[str, str]) -> bool:
    stamp = PASSED / fingerprint(entry["directory"], entry["command"])
    if stamp.exists():
        return True
    # The commands are GCC's, and Clang does not know all of its warnings.
    options = ["--quiet", "-p", str(BUILD), "--extra-arg=-Wno-unknown-warning-option"]
    result = subprocess.run([TIDY, *options, entry["file"]], capture_output=True, text=True)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout or result.stderr, flush=True)
    return result.returncode == 0


def main() -> int:
    PASSED.mkdir(exist_ok=True)
    database = json.loads((BUILD / "compile_commands.json").read_text())
    wanted = {Path(name).resolve() for name in sys.argv[1:]}
    entries = [entry for entry in database if sources_in(entry) & wanted]
    if missing := wanted.difference(*map(sources_in, entries)):
        print(f"no target of the build has these files: {', '.join(map(str, missing))}")
        return 1
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, entries))
    print(f"clang-tidy: {results.count(True)} of {len(results)} translation units are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
