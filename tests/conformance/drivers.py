"""Makes calls from Go, Node and Java, through the code of their examples.

Each language has a driver, which takes the server's address as its argument. It reads one call from
each line of its input, with tabs between the fields:

    METHOD  REQUEST  INPUT_PATH  OUTPUT_PATH

The request is in proto3 JSON. For TransformUpload it is the UploadHeader, and the file at
INPUT_PATH holds the data. Result data goes to OUTPUT_PATH. The driver answers with one of:

    ok       the unary response or the ResultHeader, in proto3 JSON
    status   CODE_NUMBER  REASON
    failure  the message of an error on the client's side
"""

import contextlib
import json
import os
import subprocess
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import grpc
from google.protobuf import json_format

from tests.conformance.cases import Status, new_response
from tests.support.processes import REPOSITORY

LANGUAGES = ["go", "node", "java"]
CODE_NAMES = {code.value[0]: code.name for code in grpc.StatusCode}
PATIENCE_SECONDS = 300


@dataclass
class Failure:
    """An error that the client itself raised."""

    message: str


def driver_command(language: str) -> list[str | Path]:
    home = REPOSITORY / "client" / language
    if language == "go":
        return [home / "bin/conformance"]
    if language == "node":
        return ["node", home / "dist/test/driver.js"]
    classpath = (home / "target/classpath.txt").read_text().strip()
    return ["java", "-cp", classpath, "example.Driver"]


class Driver:
    def __init__(self, process: subprocess.Popen[str]) -> None:
        self._process = process

    def call(
        self,
        method: str,
        request: dict[str, Any],
        source: Path = Path(os.devnull),
        output: Path = Path(os.devnull),
    ) -> Any:
        """Returns a Status, a Failure, or the method's response without its data."""
        line = self._exchange(f"{method}\t{json.dumps(request)}\t{source}\t{output}")
        match line.split("\t"):
            case "ok", text:
                response = new_response(method)
                json_format.Parse(text, getattr(response, "header", response))
                return response
            case "status", code, reason:
                return Status(CODE_NAMES[int(code)], reason)
            case "failure", message:
                return Failure(message)
        raise AssertionError(f"the driver crashed or hung, and answered {line!r}")

    def _exchange(self, line: str) -> str:
        assert self._process.stdin and self._process.stdout
        watchdog = threading.Timer(PATIENCE_SECONDS, self._process.kill)
        watchdog.start()
        try:
            print(line, file=self._process.stdin, flush=True)
            return self._process.stdout.readline().removesuffix("\n")
        finally:
            watchdog.cancel()


@contextlib.contextmanager
def start_driver(language: str, address: str) -> Iterator[Driver]:
    command = [*driver_command(language), address]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as process:
        try:
            yield Driver(process)
        finally:
            process.kill()
