"""The real programs, as processes."""

import atexit
import contextlib
import ctypes
import functools
import json
import os
import re
import socket
import subprocess
import tempfile
import time
import urllib.request
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("RESTRIDE_BIN", REPOSITORY / "build/bin"))
MIB = 1 << 20


@functools.cache
def _closed_port():
    """A socket that refuses connections, and keeps its port from others."""
    bound = socket.socket()
    bound.bind(("127.0.0.1", 0))
    atexit.register(bound.close)
    return bound


def environment(**extra):
    """This process's environment, less any settings of the developer's own. None unsets a name.

    Unless `extra` says otherwise, AWS has no credentials and an address that refuses connections.
    """
    ours = ("RESTRIDE_", "AWS_")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    nowhere = f"http://127.0.0.1:{_closed_port().getsockname()[1]}"
    no_aws = {
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
        "AWS_ENDPOINT_URL": nowhere,
        "AWS_EC2_METADATA_SERVICE_ENDPOINT": nowhere,
    }
    merged = {**kept, **no_aws, "PATH": f"{BIN}:{os.environ['PATH']}", **extra}
    return {name: value for name, value in merged.items() if value is not None}


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return result


def cpu_clock(pid):
    clock = ctypes.c_int()
    assert ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)) == 0
    return lambda: time.clock_gettime(clock.value)


def cli(*arguments, status=0, env=None, limit=None, **options):
    """Runs the command line and checks its exit status, unless that is None."""
    # Not preexec_fn, which would run gRPC's fork handlers in the child, and they can abort it.
    launcher = ["prlimit", limit] if limit else []
    result = subprocess.run(
        [*launcher, BIN / "restride", *map(str, arguments)],
        capture_output=True,
        text=True,
        env=environment(**(env or {})),
        timeout=600,
        **options,
    )
    assert status in (None, result.returncode), result.stderr
    return result


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def failed_start(*flags, status=1, env=None):
    """What a server that refuses to start has to say."""
    result = subprocess.run(
        [BIN / "restride-server", *map(str, flags)],
        capture_output=True,
        text=True,
        env=environment(**{"RESTRIDE_LISTEN": "127.0.0.1:0", **(env or {})}),
        timeout=20,
    )
    assert result.returncode == status, result.stderr
    return result.stderr


class Server:
    """A restride-server on a free loopback port, with metrics on another."""

    def __init__(self, *flags, listen="127.0.0.1:0", env=None):
        self._log = tempfile.NamedTemporaryFile(suffix=".log")  # noqa: SIM115
        defaults = {"RESTRIDE_LOG_FORMAT": "json", "RESTRIDE_METRICS_LISTEN": "127.0.0.1:0"}
        self.process = subprocess.Popen(
            [BIN / "restride-server", "--listen", listen, *map(str, flags)],
            stderr=self._log,
            env=environment(**{**defaults, **(env or {})}),
        )
        self.address = wait_until(lambda: self._announced("address"))
        self._metrics_address = self._announced("metrics")

    def _announced(self, key):
        assert self.process.poll() is None, self.log()
        found = re.search(rf'listening.*{key}"?[:=]"([^"]+)"', self.log())
        return found and found[1]

    def __enter__(self):
        return self

    def __exit__(self, *_):
        crashed = self.process.poll() not in (None, 0, -9)
        self.process.kill()
        self.process.wait()
        assert not crashed, self.log()[-4000:]
        self._log.close()

    def log(self):
        return Path(self._log.name).read_text()

    def events(self, name):
        """The JSON log's lines for one kind of event."""
        lines = [json.loads(line) for line in self.log().splitlines() if line.startswith("{")]
        return [line for line in lines if line["event"] == name]

    def calls(self, count):
        """The calls' log lines, once there are this many.

        A success is logged after its reply, so the next call's line may overtake it. They are put
        in order by the server's ids, which count up as calls end, unless a client has set its own.
        """
        wait_until(lambda: len(self.events("call")) >= count)
        calls = self.events("call")
        if all(re.fullmatch("[0-9a-f]{16}", call["id"]) for call in calls):
            calls.sort(key=lambda call: call["id"])
        return calls

    def call(self, request_id):
        """The log line of the only call with this id, once it is there."""
        [line] = wait_until(lambda: [c for c in self.events("call") if c["id"] == request_id])
        return line

    def metrics_text(self):
        with urllib.request.urlopen(f"http://{self._metrics_address}/metrics") as page:
            return page.read().decode()

    def metric(self, series):
        """The value of a series such as `reserved_bytes`; 0 if it has not appeared yet."""
        found = re.search(rf"^restride_{re.escape(series)} (.+)$", self.metrics_text(), re.M)
        return float(found[1]) if found else 0

    def proc_field(self, file, name):
        text = Path(f"/proc/{self.process.pid}/{file}").read_text()
        return int(re.search(rf"^{name}:\s*(\d+)", text, re.M)[1])

    def peak_resident_bytes(self):
        return self.proc_field("status", "VmHWM") * 1024

    def cpu_seconds(self):
        """Of all its threads, past and present, and of its helpers that are running."""
        tasks = Path(f"/proc/{self.process.pid}/task")
        helpers = []
        for children in tasks.glob("*/children"):
            with contextlib.suppress(OSError):  # the thread has ended
                helpers += children.read_text().split()
        return sum(cpu_clock(int(pid))() for pid in {self.process.pid, *helpers})

    def file_bytes_read(self):
        return self.proc_field("io", "rchar")
