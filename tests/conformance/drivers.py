"""Makes calls through the Go, Node and Java libraries.

Each language has a driver, which reads one order from each line of its input, as a JSON object:

    method      Connect, which replaces the driver's client; or the library's method to call
    request     a file with the encoded request. Stream takes a TransformBatchRequest.
    output      the file for the results' bytes
    uploads     for Stream, the files with their data
    recipes     for TransformBatch and Stream, files of JSON. The library makes the batch from them,
                the request's sources, and the seeds and settings of the request's map.
    pictures    with recipes, how many of the sources are pictures. The rest are masks.
    headers     of the client or the call
    timeout, cancelAfter, closeAfter    seconds until the deadline, a cancellation, or a close
    addresses, token, allowPlaintextToken, connectTimeout    for Connect
    tls {caFile, certFile, keyFile, serverName}    likewise

It answers with one line, which has one of:

    reply       the response in base64; for results, a BatchHeader, and beside it
                `reports`, each SampleReport that the library gave, in base64
    code, reason, requestId, message    of the library's own type of error
    failure     any other error, as text
"""

import base64
import contextlib
import json
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import json_format

from restride.v1 import service_pb2 as pb
from tests.conformance.cases import Status, new_response
from tests.conformance.messages import has_data, repeated
from tests.support.processes import REPOSITORY, Server, environment

LANGUAGES = ["go", "node", "java"]
CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}
PATIENCE_SECONDS = 120


@dataclass
class Failure:
    """An error of the caller's own input or output."""

    message: str


def driver_command(language: str) -> list[str | Path]:
    home = REPOSITORY / "client" / language
    if language == "go":
        return [home / "bin/driver"]
    if language == "node":
        return ["node", home / "dist/test/driver.js"]
    classpath = (home / "target/classpath.txt").read_text().strip()
    return ["java", "-cp", classpath, "io.restride.Driver"]


class Driver:
    def __init__(self, process: subprocess.Popen[str], scratch: Path) -> None:
        self._process, self._scratch = process, scratch
        self.seconds = 0.0  # of the last order
        self._reports: list[str] = []  # likewise

    def try_to_connect(self, addresses: str, **settings: Any) -> Any:
        """Returns a Status if the settings are refused."""
        return self._order(method="Connect", addresses=addresses, **settings)

    def connect(self, addresses: str, **settings: Any) -> "Driver":
        assert self.try_to_connect(addresses, **settings) == b""
        return self

    def call(self, method: str, request: Any, output: Path | None = None, **options: Any) -> Any:
        """Returns a Status, a Failure or the response, which has the data unless `output` does.

        The request is a message, or proto3 JSON.
        """
        if isinstance(request, dict):
            name = "TransformBatch" if method == "Stream" else method
            request = json_format.ParseDict(request, getattr(pb, f"{name}Request")())
        files = {"request": self._scratch / "request", "output": output or self._scratch / "output"}
        files["request"].write_bytes(request.SerializeToString())
        reply = self._order(method=method, **files, **options)
        if not isinstance(reply, bytes):
            return reply
        if method not in ("Transform", "TransformBatch", "Stream"):
            return new_response(method).FromString(reply)
        response = pb.TransformBatchResponse(data=b"" if output else files["output"].read_bytes())
        response.header.MergeFromString(reply)
        for report in self._reports:
            response.reports.add().MergeFromString(base64.b64decode(report))
        return response

    def bytes_read(self) -> int:
        """By the process so far, from files and sockets."""
        return int(Path(f"/proc/{self._process.pid}/io").read_text().split()[1])

    def _order(self, **order: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        watchdog = threading.Timer(PATIENCE_SECONDS, self._process.kill)
        watchdog.start()
        start = time.perf_counter()
        try:
            print(json.dumps(order, default=str), file=self._process.stdin, flush=True)
            line = self._process.stdout.readline()
        finally:
            self.seconds = time.perf_counter() - start
            watchdog.cancel()
        assert line, "the driver crashed or hung"
        answer = json.loads(line)
        self._reports = answer.get("reports") or []
        match answer:
            case {"reply": reply}:
                return base64.b64decode(reply or "")
            case {"failure": message}:
                return Failure(message)
            case error:
                code = CODE_NAMES[error["code"]]
                return Status(code, error["reason"], error["message"], error["requestId"])


@contextlib.contextmanager
def start_driver(language: str, **variables: str) -> Iterator[Driver]:
    """It uses no proxy of the developer's, since all its servers are on this machine.

    It has made a call already. A JVM's first one loads classes, which on a busy machine takes
    longer than many tests' timeouts.
    """
    env = {name: value for name, value in environment().items() if "_proxy" not in name.lower()}
    command, pipe = driver_command(language), subprocess.PIPE
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(
            command, stdin=pipe, stdout=pipe, text=True, env=env | variables
        ) as process,
    ):
        try:
            driver = Driver(process, Path(scratch))
            with Server() as server:
                driver.connect(server.address, connectTimeout=PATIENCE_SECONDS)
                assert has_data(driver.call("TransformBatch", repeated(1)), b"\1")
            yield driver
        finally:
            process.kill()
