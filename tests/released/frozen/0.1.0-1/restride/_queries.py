"""The calls that move no tensor data."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from google.protobuf.message import Message
from numpy.typing import DTypeLike

from restride import _dtypes, _formats
from restride._arguments import Integers, Shape, enum_name, integers
from restride._chain import Chain, wire_spec
from restride._connection import Call, Request
from restride._dtypes import Dtype
from restride._errors import DataLossError, invalid
from restride._operations import Spec
from restride._settings import PathLike
from restride._transfer import MAX_INLINE_BYTES
from restride.v1 import format_pb2, service_pb2, tensor_pb2

_Reply = TypeVar("_Reply", bound=Message)


@dataclass(frozen=True, kw_only=True)
class FormatInfo:
    """The answer of `infer_format`. What the query does not ask about is None."""

    base_format: str | None
    storage_format: str | None
    storage_shape: Shape | None
    definite_after_reshape: bool | None


@dataclass(frozen=True, kw_only=True)
class Explanation:
    """What fetching a tensor would take. All but the slice may change in any release.

    Attributes:
        memory_bytes: What the call would reserve of the server's memory budget.
        stage_count: Passes over memory.
        plan: The stages, in words.
        equivalent_slice: The index that the last `as_strided` amounts to, if there is one.
    """

    memory_bytes: int
    stage_count: int
    plan: str
    equivalent_slice: tuple[slice, ...] | None


@dataclass(frozen=True, kw_only=True)
class Entry:
    """An item of a listing.

    Attributes:
        name: Within its directory or file. Empty for the tensor of a .npy file.
        kind: "directory", "file" or "tensor".
        nbytes: Of the file, or of the tensor's data. 0 for a directory.
        shape: None except for a tensor.
        dtype: None except for a tensor of a dtype that the service has.
    """

    name: str
    kind: str
    nbytes: int
    shape: Shape | None
    dtype: Dtype | None


def _ask(call: Call, request: Message, reply_type: type[_Reply]) -> _Reply:
    method = type(request).__name__.removesuffix("Request")
    replies: list[bytes] = []
    call.run(lambda: Request(method, request.SerializeToString()), replies.append)
    if not replies:
        raise DataLossError("the server sent no reply")
    return reply_type.FromString(replies[-1])


def _known_dtype(number: int) -> Dtype:
    dtype = _dtypes.from_wire(number)
    if dtype is None:
        raise invalid(f"the server's dtype {number} is unknown to this version of the package")
    return dtype


def promote_shapes(call: Call, shapes: Sequence[Integers]) -> Shape:
    request = service_pb2.PromoteShapesRequest(shapes=[{"extents": integers(s)} for s in shapes])
    return tuple(_ask(call, request, service_pb2.PromoteShapesResponse).shape)


def promote_dtypes(call: Call, dtypes: Sequence[DTypeLike], rules: str) -> Dtype:
    if not dtypes:
        raise invalid("there is nothing to promote; give at least one dtype")
    request = service_pb2.PromoteShapesRequest(
        dtypes=[_dtypes.to_wire(dtype) for dtype in dtypes],
        rules=enum_name(service_pb2.PromotionRules, "PROMOTION_RULES_", rules, "rules"),
    )
    return _known_dtype(_ask(call, request, service_pb2.PromoteShapesResponse).dtype)


def infer_format(
    call: Call,
    shape: Integers,
    dtype: DTypeLike | None,
    format: str,
    query: str | None,
    base_shape: Integers,
    has_data: bool,
) -> FormatInfo:
    if query is not None:
        query = enum_name(format_pb2.FormatQuery, "FORMAT_QUERY_", query, "query")
    request = service_pb2.InferFormatRequest(
        query=query,
        shape=integers(shape),
        dtype=None if dtype is None else _dtypes.to_wire(dtype),
        format=_formats.to_wire(format),
        base_shape=integers(base_shape),
        has_data=has_data,
    )
    reply = _ask(call, request, service_pb2.InferFormatResponse)
    has = reply.HasField
    return FormatInfo(
        base_format=_formats.from_wire(reply.base_format),
        storage_format=_formats.from_wire(reply.storage_format),
        storage_shape=tuple(reply.storage_shape.extents) if has("storage_shape") else None,
        definite_after_reshape=(
            reply.definite_after_reshape if has("definite_after_reshape") else None
        ),
    )


def open_file(
    call: Call,
    path: PathLike,
    tensor: str | None,
    dtype: DTypeLike | None,
    shape: Integers | None,
    offset: int,
) -> Chain:
    if offset and shape is None:
        raise invalid("offset is for a raw file, which also needs its shape and dtype")
    file = tensor_pb2.FileSource(
        path=os.fspath(path),
        tensor=tensor,
        dtype=None if dtype is None else _dtypes.to_wire(dtype),
        raw=None if shape is None else {"shape": integers(shape), "offset": offset},
    )
    request = service_pb2.ExplainRequest(source={"file": file})
    header = _ask(call, request, service_pb2.ExplainResponse).result
    # Every read demands this version, so that no result mixes two states of the file.
    file.version = header.source_version
    return Chain(file, (), Spec(tuple(header.shape), _known_dtype(header.dtype)))


def explain(call: Call, chain: Chain) -> Explanation:
    request = service_pb2.ExplainRequest(operations=chain.operations)
    if isinstance(chain.source, tensor_pb2.FileSource):
        request.source.file.CopyFrom(chain.source)
    else:
        request.spec.CopyFrom(wire_spec(chain.source))
        request.overlap = chain.source.nbytes > MAX_INLINE_BYTES
    reply = _ask(call, request, service_pb2.ExplainResponse)
    index = tuple(slice(r.begin, r.end, r.step) for r in reply.equivalent_slice.ranges)
    return Explanation(
        memory_bytes=reply.memory_bytes,
        stage_count=reply.stage_count,
        plan=reply.plan,
        equivalent_slice=index if reply.HasField("equivalent_slice") else None,
    )


def list_tensors(call: Call, path: PathLike) -> list[Entry]:
    request = service_pb2.ListTensorsRequest(path=os.fspath(path))
    entries: list[Entry] = []
    while True:
        page = _ask(call, request, service_pb2.ListTensorsResponse)
        entries.extend(map(_entry, page.entries))
        if not page.next_page_token:
            return entries
        request.page_token = page.next_page_token


def _entry(entry: service_pb2.Entry) -> Entry:
    kind = service_pb2.EntryKind.Name(entry.kind).removeprefix("ENTRY_KIND_").lower()
    return Entry(
        name=entry.name,
        kind=kind,
        nbytes=entry.byte_count,
        shape=tuple(entry.shape) if kind == "tensor" else None,
        dtype=_dtypes.from_wire(entry.dtype),
    )
