"""Clients that press a server on loopback, politely or not. Each checks its own answer."""

import queue
import random
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np

from restride.v1 import service_pb2 as pb
from restride.v1 import service_pb2_grpc
from tests.support.processes import MIB

# It needs the whole input before the first byte of output.
FLIP = {"reverse": {"axes": [0]}}


def own_connection(address):
    """Channels to one address otherwise share a connection."""
    return grpc.insecure_channel(address, [("grpc.use_local_subchannel_pool", 1)])


def rows(mebibytes):
    return np.random.default_rng(0).integers(0, 256, (mebibytes * 16, MIB // 16), np.uint8)


def at_once(count, job):
    with ThreadPoolExecutor(count) as pool:
        list(pool.map(job, range(count)))


def retrying_only_unavailable(attempt, seconds=600):
    deadline = time.monotonic() + seconds
    while True:
        try:
            return attempt()
        except grpc.RpcError as error:
            if error.code() != grpc.StatusCode.UNAVAILABLE or time.monotonic() > deadline:
                raise
        time.sleep(random.uniform(0.1, 1))


def stock_flip(address, method, request, expected):
    """Sends an encoded request, or a list of them, without waiting to be admitted."""
    streams = isinstance(request, list)

    def attempt():
        at = 0
        for reply in call(iter(request) if streams else request):
            assert reply.data == expected[at : at + len(reply.data)]
            at += len(reply.data)
        assert at == len(expected)

    with own_connection(address) as channel:
        # The same kinds of call as the generated stub makes.
        call = (channel.stream_stream if streams else channel.unary_stream)(
            f"/restride.v1.TensorTransformService/{method}",
            response_deserializer=pb.TransformResponse.FromString,
        )
        retrying_only_unavailable(attempt)


class SilentUpload:
    """Sends its messages, and then neither writes nor reads."""

    def __init__(self, address, *messages):
        self._channel = own_connection(address)
        self._outbox = queue.Queue()
        for message in messages:
            self._outbox.put(message)
        stub = service_pb2_grpc.TensorTransformServiceStub(self._channel)
        self.call = stub.TransformUpload(iter(self._outbox.get, None))

    def close(self):
        self._outbox.put(None)
        self._channel.close()


def header_for(mebibytes):
    spec = {"dtype": "DTYPE_UINT8", "shape": [mebibytes * MIB]}
    return pb.TransformUploadRequest(header={"input": spec})
