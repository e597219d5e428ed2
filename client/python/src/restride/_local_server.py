"""A server of one's own, for notebooks and tests."""

import contextlib
import importlib
import os
import platform
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from restride._settings import PathLike

_START_SECONDS = 30


@contextlib.contextmanager
def local_server(
    *, executable: PathLike | None = None, **flags: str | int | PathLike
) -> Iterator[str]:
    """Runs a server for the length of a `with` block, and gives its address.

    It listens on a Unix socket that only this user can reach, and ignores the RESTRIDE_* variables
    of the environment.

    Args:
        executable: The program, as a path or a name on PATH. By default, the server of the
            restride-server wheel if that is installed, or else restride-server on PATH.
        flags: The server's flags: `data_root="."` is `--data-root .`. For a bucket, give
            `data_root="s3://bucket/prefix"` as a string, and `s3_anonymous=True` if it is public.

    Raises:
        FileNotFoundError: There is no such program.
        RuntimeError: This system is not Linux, or the server did not start, and the message has
            its log.
    """
    program = _find_program(executable)
    if "listen" in flags:
        raise TypeError("local_server chooses the address itself; leave out listen=")
    with tempfile.TemporaryDirectory(prefix="restride-") as directory:
        socket_path, log_path = Path(directory, "socket"), Path(directory, "log")
        address = f"unix:{socket_path}"
        flags = {"listen": address, "log_level": "warning", **flags}
        with log_path.open("wb") as log:
            process = subprocess.Popen(
                [
                    program,
                    *(f"--{name.replace('_', '-')}={value}" for name, value in flags.items()),
                ],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={k: v for k, v in os.environ.items() if not k.startswith("RESTRIDE_")},
                start_new_session=True,  # interrupting a notebook's cell must not end the server
            )
        try:
            deadline = time.monotonic() + _START_SECONDS
            while not _accepts(socket_path):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{program} did not start: {log_path.read_text().strip()}")
                time.sleep(0.005)
            yield address
        finally:
            process.kill()  # it has no state to lose
            process.wait()


def _find_program(executable: PathLike | None) -> str:
    if platform.system() != "Linux":
        raise RuntimeError(
            f"restride-server runs only on Linux, and this is {platform.system()}. Run it in a "
            "container, and give its address to restride.Client. In a checkout:\n"
            "  docker build -f docker/Dockerfile -t restride .\n"
            '  docker run --rm -p 127.0.0.1:50051:50051 -v "$PWD:/data:ro" restride '
            "--data-root /data"
        )
    name = _default_program() if executable is None else os.fspath(executable)
    program = shutil.which(name)
    if program is None:
        raise FileNotFoundError(
            f"cannot find the program {name}; in a checkout, run ./dev wheel and then pip install "
            "build/wheels/*.whl, or run ./dev build and put build/bin on PATH or pass executable="
        )
    return program


def _default_program() -> str:
    # The wheel's commands are on PATH only in an activated environment, which a notebook's is not.
    try:
        return os.path.join(importlib.import_module("restride_server").BIN, "restride-server")
    except ModuleNotFoundError:
        return "restride-server"


def _accepts(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0
