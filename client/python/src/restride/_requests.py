"""The request that computes or explains some chains.

One chain on one source uses the RPCs for that, since operators see the method in metrics and logs,
and only a chain's `Explain` gives an equivalent slice. All else is a batch.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, cast

import numpy as np

from restride import _arrays, _batch, _dtypes, _wire
from restride._arrays import Array
from restride._batch import MAX_INLINE_BYTES, Batch
from restride._chain import MAX_PART_OPERATIONS, Chain, File, Join, Leaf, Picture
from restride._connection import Request
from restride._wire import field, repeated
from restride.v1 import service_pb2 as pb
from restride.v1 import tensor_pb2
from restride.v1.operations_pb2 import Operation
from restride.v1.tensor_pb2 import FileSource, OutputRange, Source, TensorSpec

_UPLOAD_CHUNK_BYTES = 1 << 20

# A chain of just one of these has an RPC of its own.
_OWN_METHODS = {
    Operation.SLICE_FIELD_NUMBER: "Slice",
    Operation.REVERSE_FIELD_NUMBER: "Reverse",
    Operation.REVERSE_SEQUENCE_FIELD_NUMBER: "ReverseSequence",
}

# The versions to demand of files that were opened without one.
Versions = Mapping[File, str]


class Single:
    def __init__(self, chain: Chain) -> None:
        assert not isinstance(chain.source, Join) and not chain.operand_depth
        self._operations = cast(tuple[bytes, ...], chain.operations)
        self.results: Sequence[Chain] = [chain]
        self.sources: Sequence[Leaf] = [chain.source]
        self.reply_type: Any = pb.TransformResponse  # the other RPCs' are laid out alike
        self.unexplained_bytes = 0  # which the server would hold, but `explain` does not show it

    def transform(self, offset: int, versions: Versions) -> Request:
        [source], operations = self.sources, self._operations
        rest = _range(pb.TransformRequest.RANGE_FIELD_NUMBER, offset)
        if isinstance(source, np.ndarray) and source.nbytes > MAX_INLINE_BYTES:
            header = pb.UploadHeader(input=_spec(source), overlap=True).SerializeToString()
            header += repeated(pb.UploadHeader.OPERATIONS_FIELD_NUMBER, operations) + rest
            first = field(pb.TransformUploadRequest.HEADER_FIELD_NUMBER, header)
            return Request("TransformUpload", first, _chunks([source]))

        start = field(pb.TransformRequest.SOURCE_FIELD_NUMBER, _source(source, versions, True))
        if len(operations) == 1 and (method := _OWN_METHODS.get(operations[0][0] >> 3)):
            # The request's second field is the operation's only one, under another tag.
            tag = field(pb.SliceRequest.SLICE_FIELD_NUMBER, b"")[:1]
            return Request(method, b"".join((start, tag, operations[0][1:], rest)))
        steps = repeated(pb.TransformRequest.OPERATIONS_FIELD_NUMBER, operations)
        return Request("Transform", b"".join((start, steps, rest)))

    def explain(self) -> bytes:
        [source], operations = self.sources, self._operations
        if isinstance(source, File | Picture):
            start = field(pb.ExplainRequest.SOURCE_FIELD_NUMBER, _source(source, {}, True))
        else:
            overlap = source.nbytes > MAX_INLINE_BYTES
            start = pb.ExplainRequest(spec=_spec(source), overlap=overlap).SerializeToString()
        return start + repeated(pb.ExplainRequest.OPERATIONS_FIELD_NUMBER, operations)

    def read_header(self, header: Any) -> tuple[Sequence[Any], Sequence[str]]:
        """The dtype and shape of each result, and the version of each source."""
        return [header], [header.source_version]


class Many:
    """As `Single`, for a batch."""

    def __init__(self, batch: Batch) -> None:
        self.results = batch.results
        self.sources: Sequence[Leaf] = batch.sources
        self.reply_type: Any = pb.TransformBatchResponse
        self._batch = batch
        self._is_upload = _batch.local_bytes(batch.sources) > MAX_INLINE_BYTES
        # Small pictures stay in the request, or the server would hold the whole upload.
        pictures = _batch.picture_bytes(self.sources)
        self._uploads_pictures = pictures > MAX_INLINE_BYTES
        self.unexplained_bytes = pictures if self._uploads_pictures else 0
        self._overlap = self._is_upload and not self._uploads_pictures

    def transform(self, offset: int, versions: Versions) -> Request:
        sources = [_source(source, versions, self._is_inline(source)) for source in self.sources]
        batch = self._batch.encode(sources)
        message = field(pb.TransformBatchRequest.BATCH_FIELD_NUMBER, batch)
        message += _range(pb.TransformBatchRequest.RANGE_FIELD_NUMBER, offset)
        if not self._is_upload:
            return Request("TransformBatch", message)
        # An upload's header has the same fields, and one more.
        message += pb.BatchUploadHeader(overlap=self._overlap).SerializeToString()
        first = field(pb.TransformBatchUploadRequest.HEADER_FIELD_NUMBER, message)
        arrays = [
            np.frombuffer(source.data, np.uint8) if isinstance(source, Picture) else source
            for source in self.sources
            if not isinstance(source, File) and not self._is_inline(source)
        ]
        return Request("TransformBatchUpload", first, _chunks(arrays))

    def explain(self) -> bytes:
        start = pb.ExplainRequest(overlap=self._overlap).SerializeToString()
        batch = self._batch.encode(map(self._explained, self.sources))
        return start + field(pb.ExplainRequest.BATCH_FIELD_NUMBER, batch)

    def read_header(self, header: Any) -> tuple[Sequence[Any], Sequence[str]]:
        return header.results, header.source_versions

    def _is_inline(self, source: Leaf) -> bool:
        return not (self._uploads_pictures if type(source) is Picture else self._is_upload)

    def _explained(self, source: Leaf) -> bytes:
        if not isinstance(source, Picture):
            return _source(source, {}, inline=False)
        # `Explain` takes no upload, and needs only a picture's header.
        return _picture(
            source, field(_wire.DATA, source.outline if self._uploads_pictures else source.data)
        )


Job = Single | Many


def jobs(chains: Sequence[Chain]) -> list[Job]:
    """The calls that give these results, in their order."""
    if len(chains) == 1 and not _needs_batch(chains[0]):
        return [Single(chains[0])]
    return [Many(batch) for batch in _batch.split(chains, Batch)]


def _needs_batch(chain: Chain) -> bool:
    source = chain.source
    if chain.operand_depth or len(chain.operations) > MAX_PART_OPERATIONS:
        return True
    if isinstance(source, Picture):
        return source.nbytes > MAX_INLINE_BYTES  # only a batch can upload one
    return isinstance(source, Join)


def _spec(array: Array) -> TensorSpec:
    return TensorSpec(dtype=_dtypes.to_wire(array.dtype), shape=array.shape)


def _source(source: Leaf, versions: Versions, inline: bool) -> bytes:
    if isinstance(source, File):
        message = source.message
        if not source.has_version and source in versions:
            message += field(FileSource.VERSION_FIELD_NUMBER, versions[source].encode())
        return field(Source.FILE_FIELD_NUMBER, message)
    if isinstance(source, Picture):
        if inline:
            return _picture(source, field(_wire.DATA, source.data))
        size = _wire.integer(tensor_pb2.Picture.UPLOAD_BYTES_FIELD_NUMBER, source.nbytes)
        return _picture(source, size)
    spec = _spec(source).SerializeToString()
    if not inline:
        return field(Source.UPLOAD_FIELD_NUMBER, spec)
    # A `Tensor` is a `TensorSpec` with data.
    data = field(_wire.DATA, b"".join(_arrays.pieces(source, MAX_INLINE_BYTES)))
    return field(Source.TENSOR_FIELD_NUMBER, spec + data)


def _picture(picture: Picture, content: bytes) -> bytes:
    return field(Source.PICTURE_FIELD_NUMBER, picture.fields + content)


def _range(number: int, offset: int) -> bytes:
    return field(number, OutputRange(offset=offset).SerializeToString()) if offset else b""


def _chunks(arrays: Sequence[Array]) -> Iterator[bytes]:
    pieces = (_arrays.pieces(array, _UPLOAD_CHUNK_BYTES) for array in arrays)
    return _wire.encode_chunks(itertools.chain.from_iterable(pieces), _UPLOAD_CHUNK_BYTES // 2)
