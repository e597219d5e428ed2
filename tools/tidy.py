"""Runs clang-tidy on the given files, skipping those that passed before and have not changed."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

TIDY = "clang-tidy-19"
BUILD = Path("build")
PASSED = BUILD / "tidy-passed"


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
    entries = {Path(entry["file"]).resolve(): entry for entry in database}
    files = [Path(name).resolve() for name in sys.argv[1:]]
    if missing := [str(file) for file in files if file not in entries]:
        print(f"no target of the build has these files: {', '.join(missing)}")
        return 1
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(check, [entries[file] for file in files]))
    print(f"clang-tidy: {results.count(True)} of {len(results)} files are clean")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
