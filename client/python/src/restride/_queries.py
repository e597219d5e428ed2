"""The calls that move no tensor data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from google.protobuf.message import Message

from restride import _dtypes, _formats, _requests
from restride._arguments import Integers, Shape, enum_name, integers
from restride._chain import Chain
from restride._connection import Call, Request
from restride._dtypes import Dtype, DtypeLike
from restride._errors import DataLossError, invalid
from restride.v1 import format_pb2, service_pb2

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


def ask(call: Call, method: str, request: bytes, reply_type: type[_Reply]) -> _Reply:
    replies: list[bytes] = []
    call.run(lambda: Request(method, request), lambda reply: replies.append(bytes(reply)))
    if not replies:
        raise DataLossError("the server sent no reply")
    return reply_type.FromString(replies[-1])


def _ask(call: Call, request: Message, reply_type: type[_Reply]) -> _Reply:
    method = type(request).__name__.removesuffix("Request")
    return ask(call, method, request.SerializeToString(), reply_type)


def pages(
    call: Call, request: service_pb2.ListTensorsRequest
) -> Iterator[service_pb2.ListTensorsResponse]:
    """Asks for each page when it is wanted, and leaves its token in `request`."""
    while True:
        page = _ask(call, request, service_pb2.ListTensorsResponse)
        yield page
        if not page.next_page_token:
            return
        request.page_token = page.next_page_token


def known_dtype(number: int) -> Dtype:
    dtype = _dtypes.from_wire(number)
    if dtype is None:
        raise invalid(f"the server's dtype {number} is unknown to this version of the package")
    return dtype


def promote_shapes(call: Call, shapes: Sequence[Integers]) -> Shape:
    request = service_pb2.PromoteShapesRequest(shapes=[{"extents": integers(s)} for s in shapes])
    return tuple(_ask(call, request, service_pb2.PromoteShapesResponse).shape)


def promote_dtypes(call: Call, dtypes: Sequence[DtypeLike], rules: str) -> Dtype:
    if not dtypes:
        raise invalid("there is nothing to promote; give at least one dtype")
    request = service_pb2.PromoteShapesRequest(
        dtypes=[_dtypes.to_wire(dtype) for dtype in dtypes],
        rules=enum_name(service_pb2.PromotionRules, "PROMOTION_RULES_", rules, "rules"),
    )
    return known_dtype(_ask(call, request, service_pb2.PromoteShapesResponse).dtype)


def infer_format(
    call: Call,
    shape: Integers,
    dtype: DtypeLike | None,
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


def explain(call: Call, chain: Chain) -> Explanation:
    [job] = _requests.jobs([chain])
    reply = ask(call, "Explain", job.explain(), service_pb2.ExplainResponse)
    index = tuple(slice(r.begin, r.end, r.step) for r in reply.equivalent_slice.ranges)
    return Explanation(
        memory_bytes=reply.memory_bytes + job.unexplained_bytes,
        stage_count=reply.stage_count,
        plan=reply.plan,
        equivalent_slice=index if reply.HasField("equivalent_slice") else None,
    )
