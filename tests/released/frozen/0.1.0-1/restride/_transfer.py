"""Runs a chain on a server, and joins the replies of all attempts into one array."""

from collections.abc import Callable
from typing import Any

import numpy as np

from restride import _arrays, _dtypes, _frames
from restride._arrays import Array
from restride._chain import Chain, wire_spec
from restride._connection import Call, Request
from restride._errors import DataLossError, invalid
from restride._operations import Spec
from restride.v1 import service_pb2
from restride.v1.tensor_pb2 import FileSource, OutputRange, ResultHeader

Progress = Callable[[int], object]

# Below this, waiting to be admitted would cost more than it saves.
MAX_INLINE_BYTES = 1 << 20
_UPLOAD_CHUNK_BYTES = 512 << 10

# A chain of just one of these has an RPC of its own, which operators then see in metrics.
_OWN_METHODS = {"slice": "Slice", "reverse": "Reverse", "reverse_sequence": "ReverseSequence"}


def fetch(call: Call, chain: Chain, out: Array | None, progress: Progress | None) -> Array:
    if out is not None:
        _check_out(out, chain)
    is_direct = out is not None and out.flags.c_contiguous and out.dtype.isnative
    result = out if out is not None and is_direct else np.empty(*chain.result)
    receiver = _Receiver(chain.result, _arrays.bytes_of(np.asarray(result)), progress)
    call.run(lambda: _request(chain, receiver.begin_attempt()), receiver.on_reply)
    receiver.finish()
    if out is None or is_direct:
        return result
    out[...] = result
    return out


def _check_out(out: Array, chain: Chain) -> None:
    if not isinstance(out, np.ndarray):
        raise TypeError(f"out is a {type(out).__name__}; it must be a NumPy array")
    shape, dtype = chain.result
    if out.shape != shape or _dtypes.canonical(out.dtype) != dtype:
        raise invalid(f"out is {out.dtype} {out.shape}, but the result is {dtype} {shape}")
    if not out.flags.writeable:
        raise invalid("out is read-only")
    if isinstance(chain.source, np.ndarray) and np.may_share_memory(out, chain.source):
        raise invalid("out overlaps the input, which is still being read when the result arrives")


def _request(chain: Chain, offset: int) -> Request:
    source, operations = chain.source, chain.operations
    rest = OutputRange(offset=offset) if offset else None
    if isinstance(source, np.ndarray) and source.nbytes > MAX_INLINE_BYTES:
        header = service_pb2.UploadHeader(
            input=wire_spec(source), operations=operations, range=rest, overlap=True
        )
        first = service_pb2.TransformUploadRequest(header=header)
        chunks = map(_frames.encode_chunk, _arrays.pieces(source, _UPLOAD_CHUNK_BYTES))
        return Request("TransformUpload", first.SerializeToString(), chunks)

    kind = operations[0].WhichOneof("kind") if len(operations) == 1 else None
    fields: dict[str, Any]
    if kind in _OWN_METHODS:
        method, fields = _OWN_METHODS[kind], {kind: getattr(operations[0], kind)}
    else:
        method, fields = "Transform", {"operations": operations}
    request = getattr(service_pb2, f"{method}Request")(range=rest, **fields)
    if isinstance(source, FileSource):
        request.source.file.CopyFrom(source)
    else:
        tensor = request.source.tensor
        tensor.dtype = _dtypes.to_wire(source.dtype)
        tensor.shape.extend(source.shape)
        tensor.data = b"".join(_arrays.pieces(source, MAX_INLINE_BYTES))
    return Request(method, request.SerializeToString())


class _Receiver:
    def __init__(self, spec: Spec, output: Array, progress: Progress | None) -> None:
        self._spec = spec
        self._output = output
        self._progress = progress
        self._received = 0
        self._expects_header = True

    def begin_attempt(self) -> int:
        """The offset at which to resume."""
        self._expects_header = True
        return self._received

    def on_reply(self, message: bytes) -> None:
        header, data = _frames.decode_reply(message)
        if self._expects_header:
            self._check(header)
            self._expects_header = False
        end = self._received + len(data)
        if end > len(self._output):
            raise DataLossError("the server sent more data than its header announced")
        # NumPy copies without the GIL, which the uploading thread needs.
        self._output[self._received : end] = np.frombuffer(data, np.uint8)
        self._received = end
        if self._progress is not None and data:
            self._progress(len(data))

    def finish(self) -> None:
        if self._expects_header or self._received < len(self._output):
            raise DataLossError("the server sent less data than the result has")

    def _check(self, header: ResultHeader | None) -> None:
        if header is None:
            raise DataLossError("the server's reply does not start with a header")
        announced = (tuple(header.shape), header.dtype, header.byte_count)
        rest = len(self._output) - self._received
        if announced != (self._spec.shape, _dtypes.to_wire(self._spec.dtype), rest):
            raise DataLossError("the server's header does not fit the request")
