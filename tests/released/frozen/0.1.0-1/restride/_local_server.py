"""A server of one's own, for notebooks and tests."""

import contextlib
import os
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
    *, executable: PathLike = "restride-server", **flags: str | int | PathLike
) -> Iterator[str]:
    """Runs a server for the length of a `with` block, and gives its address.

    It listens on a Unix socket that only this user can reach, and ignores the RESTRIDE_* variables
    of the environment.

    Args:
        executable: The program, as a path or a name on PATH.
        flags: The server's flags: `data_root="."` is `--data-root .`.

    Raises:
        FileNotFoundError: There is no such program.
        RuntimeError: The server did not start. The message has its log.
    """
    program = shutil.which(executable)
    if program is None:
        raise FileNotFoundError(
            f"cannot find the program {executable}; build it with ./dev build in a checkout, then "
            "put build/bin on PATH or pass executable="
        )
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
                    raise RuntimeError(
                        f"{executable} did not start: {log_path.read_text().strip()}"
                    )
                time.sleep(0.005)
            yield address
        finally:
            process.kill()  # it has no state to lose
            process.wait()


def _accepts(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0
