"""The retry rules of docs/protocol.md as cases, and a server that plays them to any client.

The client sends INPUT inline and asks for it back. A case of retry_cases.json has:

    attempts    what the server does in each attempt; it repeats the last. A step is a number
                of bytes to send; "header", and perhaps a number of bytes to send beside it; or a
                status code to end with, and perhaps a reason.
    offsets     where the attempts must ask the result to begin; absent if their number may vary
    outcome     "OK", or the client's status code and any reason
    timeout, connect_timeout    the client's settings in seconds, if not the defaults
"""

import contextlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np

from restride.v1 import service_pb2 as pb
from restride.v1 import service_pb2_grpc

RETRY_CASES = json.loads(Path(__file__).with_suffix(".json").read_text())
INPUT = np.arange(10, dtype=np.uint8)
_SPEC = {"dtype": "DTYPE_UINT8", "shape": INPUT.shape}


@contextlib.contextmanager
def serving(servicer, options=()):
    """Yields the address of a mock of the service."""
    server = grpc.server(ThreadPoolExecutor(2), options=options)
    service_pb2_grpc.add_TensorTransformServiceServicer_to_server(servicer, server)
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        yield f"127.0.0.1:{port}"
    finally:
        server.stop(None).wait()


class _Player(service_pb2_grpc.TensorTransformServiceServicer):
    def __init__(self, attempts):
        self.attempts, self.offsets = attempts, []

    def Transform(self, request, context):
        return self._play(request, context, pb.TransformResponse, _SPEC)

    def TransformBatch(self, request, context):
        header = {"results": [_SPEC], "source_versions": [""]}
        return self._play(request, context, pb.TransformBatchResponse, header)

    def _play(self, request, context, response, header):
        steps = self.attempts[min(len(self.offsets), len(self.attempts) - 1)]
        at = request.range.offset
        self.offsets.append(at)
        for step in steps:
            if isinstance(step, int):
                yield response(data=bytes(range(at, at := at + step)))
            elif step.startswith("header"):
                first = {**header, "byte_count": INPUT.size - at}
                size = int(step.removeprefix("header") or 0)
                yield response(header=first, data=bytes(range(at, at := at + size)))
            else:
                code, *reason = step.split()
                context.set_trailing_metadata([("restride-reason", text) for text in reason])
                context.abort(grpc.StatusCode[code], "scripted")


def check(case, fetch):
    """`fetch(address, **settings)` returns the result's bytes, or the outcome as text."""
    player = _Player(case["attempts"])
    settings = {name: case[name] for name in ("timeout", "connect_timeout") if name in case}
    with serving(player) as address:
        outcome = fetch(address, **settings)
    assert outcome == (INPUT.tobytes() if case["outcome"] == "OK" else case["outcome"])
    assert player.offsets == case["offsets"] if "offsets" in case else len(player.offsets) > 1
