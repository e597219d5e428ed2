"""S3 servers on loopback, each of which shows a folder as a bucket, as it is at the time."""

import contextlib
import json
import subprocess
import sys
import threading
from dataclasses import dataclass
from pathlib import Path

from tests.support.processes import REPOSITORY, Server, cpu_clock, environment

ACCESS_KEY = "restride-tests"
SECRET_KEY = "not/a+real/secret"


class BucketServer(Server):
    def file_bytes_read(self):
        return int(self.metric("bucket_received_bytes_total"))


class Bucket(contextlib.ExitStack):
    name = "bucket"
    scheme = "http"

    def url(self, prefix=""):
        return f"s3://{self.name}/{prefix}".rstrip("/")

    @property
    def endpoint(self):
        return f"{self.scheme}://127.0.0.1:{self.port}"

    def env(self, **extra):
        """For the `env` of `Server`, `cli` and `failed_start`, where None unsets a variable."""
        return {**_credentials(), "AWS_ENDPOINT_URL": self.endpoint, **extra}

    def server(self, prefix="", *flags, env=None, **options):
        env = self.env(**(env or {}))
        return BucketServer("--data-root", self.url(prefix), *flags, env=env, **options)

    def _start(self, *command, env=None, **options):
        env = environment(**_credentials(), **(env or {}))
        process = self.enter_context(subprocess.Popen([*map(str, command)], env=env, **options))
        self.callback(process.kill)
        return process

    def _start_module(self, module, *arguments):
        """Its process ends with its standard input, so it does not outlive the tests."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = sys.executable, "-m", f"tests.support.{module}", *arguments
        self.process = self._start(*command, cwd=REPOSITORY, **pipes)
        self.port = int(self.process.stdout.readline())


def _credentials():
    return {
        "AWS_REGION": "us-east-1",
        "AWS_ACCESS_KEY_ID": ACCESS_KEY,
        "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
        "no_proxy": "127.0.0.1,localhost",
    }


@dataclass
class Request:
    operation: str  # get, head or list
    method: str
    target: str  # as it was sent
    bucket: str
    key: str  # decoded; a listing's prefix
    query: dict
    headers: dict  # by names in lower case
    connection: int
    in_flight: int  # when it came, itself included
    status: int | None
    sent: int  # bytes of the body
    fault: str | None


class FolderBucket(Bucket):
    """Our own server: quick, with a log and faults. With a `certificates.Authority`, it has TLS."""

    def __init__(self, folder, authority=None, **settings):
        super().__init__()
        self.folder = Path(folder).resolve()
        self._authority = authority
        self._lock = threading.Lock()
        identity = ()
        if authority:
            self.scheme = "https"
            issued = authority.issue("bucket")
            identity = issued.cert, issued.key
        self._start_module("bucket_server", self.folder, self.name, *identity)
        self.configure(**settings)

    def env(self, **extra):
        trust = {"AWS_CA_BUNDLE": str(self._authority.cert)} if self._authority else {}
        return super().env(**{**trust, **extra})

    def _call(self, method, **arguments):
        with self._lock:
            print(json.dumps([method, arguments], default=str), file=self.process.stdin, flush=True)
            return json.loads(self.process.stdout.readline())

    def configure(self, **settings):
        """Changes any of these.

        delay: seconds before each answer
        keys: {access key: {"secret", "token", "expires"}}, of which the last two are optional,
            to have botocore check signatures; `KEYS` has those of `env`
        region: the one that signatures must have and errors name
        may_list: if false, listings and missing keys are 403
        page_size: the most entries in a page of a listing
        clock_offset: seconds by which the dates in errors are ahead
        objects: {key: bytes} beside the folder's, for keys that no file can have
        """
        if "objects" in settings:
            settings["objects"] = {key: data.hex() for key, data in settings["objects"].items()}
        self._call("configure", **settings)

    def fail(self, kind, share=1, *, key="", on=None, after=0, times=None, seed=0, **details):
        """Adds a fault to a share of the requests whose key has a match of the pattern `key`.

        It strikes only the operation `on`, spares the first `after`, and ends after `times`.
        The kinds are the errors in `bucket_server.ERRORS`, and:

        cut, stall: half of the body, and then the connection closes or is silent
        silence, reset: no answer
        slow: answers after `seconds`, by default 1
        trickle: the body comes at 640 KiB a second
        hold: answers after `heal`
        ignore_range, ignore_condition: as if there were no Range or If-Match
        empty_page: a page of a listing that has no entries and goes on
        replace: first moves the file `source` over the object
        answer: with this `status`, `headers` and `body`, which it `repeats`
        """
        rule = {"key": key, "on": on, "after": after, "times": times, "seed": seed}
        self._call("add_fault", kind=kind, share=share, **rule, **details)

    def heal(self):
        """Ends all faults, and answers the requests that are held."""
        self._call("heal")

    def reset(self):
        """Back to no faults, default settings and an empty log."""
        self.heal()
        self._call("reset")

    def requests(self, clear=False):
        """All that have come, answered or not, since the log was last cleared."""
        return [Request(**entry) for entry in self._call("requests", clear=clear)]

    def cpu_seconds(self):
        return cpu_clock(self.process.pid)()


KEYS = {ACCESS_KEY: {"secret": SECRET_KEY}}
