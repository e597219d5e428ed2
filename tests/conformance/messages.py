"""Requests for the libraries' tests. Sources and operations are a message's fields, as dicts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from restride.v1 import service_pb2 as pb
from tests.conformance.make_cases import dtype_enum

Fields = dict[str, Any]


def tensor(x: NDArray[Any]) -> Fields:
    return {"tensor": {"dtype": dtype_enum(x.dtype.name), "shape": x.shape, "data": x.tobytes()}}


def upload(*shape: int, dtype: str = "uint8") -> Fields:
    return {"upload": {"dtype": dtype_enum(dtype), "shape": shape}}


def file(path: str) -> Fields:
    return {"file": {"path": path}}


def picture(encoded: bytes) -> Fields:
    return {"picture": {"data": encoded}}


def chain(source: Fields, *operations: Fields, **byte_range: int) -> pb.TransformBatchRequest:
    batch = {"sources": [source], "parts": [{"source": 0, "operations": operations}]}
    return pb.TransformBatchRequest(batch=batch, range=byte_range)


def each(*sources: Fields) -> pb.TransformBatchRequest:
    """Asks for every source as it is."""
    places = range(len(sources))
    parts = [{"source": place} for place in places]
    return pb.TransformBatchRequest(batch={"sources": sources, "parts": parts, "results": places})


def repeated(*shape: int) -> pb.TransformBatchRequest:
    """A short request for many bytes."""
    return chain(tensor(np.ones(1, "uint8")), {"broadcast": {"shape": shape}})


def has_data(response: Any, *arrays: NDArray[Any] | bytes) -> bool:
    """A function, or pytest would diff the bytes."""
    assert isinstance(response, pb.TransformBatchResponse), response
    return response.data == b"".join(x if isinstance(x, bytes) else x.tobytes() for x in arrays)
