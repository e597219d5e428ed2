"""The cases that every language's client must pass."""

import json

import numpy as np
import pytest
from google.protobuf import json_format
from translation import apply, format_name, optional

import restride
from restride.v1 import format_pb2
from restride.v1 import service_pb2 as pb
from tests.support import stock
from tests.support.processes import REPOSITORY

CASES = json.loads((REPOSITORY / "tests/conformance/cases.json").read_text())
# This client makes its own Batch messages, which test_batches.py and test_pictures.py check.
CASES = [case for case in CASES if case["method"] != "TransformBatch"]
KINDS = {"Slice": "slice", "Reverse": "reverse", "ReverseSequence": "reverse_sequence"}


def transform(client, request, kind):
    if request.source.HasField("file"):
        tensor = client.open(request.source.file.path)
    else:
        given = request.source.tensor
        array = np.frombuffer(given.data, stock.DTYPES[given.dtype]).reshape(given.shape)
        tensor = client.tensor(array)
    result = apply(tensor, kind, getattr(request, kind)).numpy()
    return {"header": {**stock.spec(result), "byte_count": result.nbytes}, "data": result.tobytes()}


def promote(client, request):
    fields = {"shape": client.promote_shapes(*(shape.extents for shape in request.shapes))}
    if request.dtypes:
        rules = "numpy" if request.rules == pb.PROMOTION_RULES_NUMPY else "torch"
        dtype = client.promote_dtypes(*(stock.DTYPES[n] for n in request.dtypes), rules=rules)
        fields["dtype"] = stock.NUMBERS[dtype]
    return fields


def infer_format(client, request):
    query = format_pb2.FormatQuery.Name(request.query).removeprefix("FORMAT_QUERY_").lower()
    info = client.infer_format(
        request.shape,
        stock.DTYPES.get(request.dtype),
        format_name(request.format or format_pb2.FORMAT_ND),
        query=query if request.query else None,
        base_shape=request.base_shape,
        has_data=optional(request, "has_data") is not False,
    )
    return {
        "base_format": info.base_format and f"FORMAT_{info.base_format}",
        "storage_format": info.storage_format and f"FORMAT_{info.storage_format}",
        "storage_shape": None if info.storage_shape is None else {"extents": info.storage_shape},
        "definite_after_reshape": info.definite_after_reshape,
    }


def response_fields(client, method, request):
    if method in KINDS:
        return transform(client, request, KINDS[method])
    return {"PromoteShapes": promote, "InferFormat": infer_format}[method](client, request)


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_case(client, server, case):
    method, error = case["method"], case.get("error")
    request = json_format.ParseDict(case["request"], getattr(pb, f"{method}Request")())
    # Before version 2, NumPy has no array of more than 32 axes.
    too_deep = method in KINDS and len(request.source.tensor.shape) > getattr(np, "MAXDIMS", 64)
    if case.get("stubs_only") or too_deep:
        with stock.refused(error["code"], reason=error["reason"]):
            reply = getattr(stock.connect(server.address), method)(request)
            if method in KINDS:
                list(reply)
    elif error:
        with pytest.raises(restride.Error) as caught:
            response_fields(client, method, request)
        assert {"code": caught.value.code, "reason": caught.value.reason} == error
    else:
        response = getattr(pb, f"{method}Response")
        expected = json_format.ParseDict(case["response"], response())
        assert response(**response_fields(client, method, request)) == expected
