"""cases.json itself, and its answers in Go, Node and Java."""

import grpc
import pytest
from google.protobuf import json_format

from restride.v1 import service_pb2, service_pb2_grpc, tensor_pb2
from tests.conformance import make_cases
from tests.conformance.cases import CASES, Case, Status, expected_outcome, name_of
from tests.conformance.drivers import Driver
from tests.support.processes import Server

KINDS = {"Slice": "slice", "Reverse": "reverse", "ReverseSequence": "reverseSequence"}


def test_the_file_is_what_its_generator_writes() -> None:
    is_current = make_cases.CASES_FILE.read_text() == make_cases.cases_text()
    assert is_current, "run: build/venv/bin/python -m tests.conformance.make_cases"


@pytest.mark.parametrize("method", ["Slice", "Reverse", "ReverseSequence"])
def test_every_dtype_of_the_contract_has_a_case(method: str) -> None:
    answers = [
        case["response"] for case in CASES if case["method"] == method and "response" in case
    ]
    dtypes = {answer["header"]["dtype"] for answer in answers}
    assert dtypes == set(tensor_pb2.Dtype.keys()) - {"DTYPE_UNSPECIFIED"}


@pytest.mark.parametrize("case", [c for c in CASES if c["method"] == "TransformBatch"], ids=name_of)
def test_stock_stubs_get_the_whole_answer_to_a_batch(server: Server, case: Case) -> None:
    request = json_format.ParseDict(case["request"], service_pb2.TransformBatchRequest())
    with grpc.insecure_channel(server.address) as channel:
        try:
            [outcome] = service_pb2_grpc.TensorTransformServiceStub(channel).TransformBatch(request)
        except grpc.RpcError as error:
            outcome = Status(error.code().name, dict(error.trailing_metadata())["restride-reason"])
    assert outcome == expected_outcome(case)


def in_library_terms(case: Case) -> Case:
    """A library has one method for any chain, and its results have no source versions."""
    method, request, response = case["method"], case["request"], case.get("response")
    if method in KINDS:
        operation = {KINDS[method]: request.get(KINDS[method], {})}
        request = {"source": request["source"], "operations": [operation]}
        method = "Transform"
    if response and "header" in response:
        header = response["header"]
        results = header.get("results") or [{key: header[key] for key in ("dtype", "shape")}]
        response = {**response, "header": {"results": results, "byteCount": header["byteCount"]}}
    return {**case, "method": method, "request": request, "response": response}


@pytest.mark.parametrize("case", [in_library_terms(c) for c in CASES], ids=name_of)
def test_case(client: Driver, case: Case) -> None:
    outcome = client.call(case["method"], case["request"])
    answered_as = "TransformBatch" if case["method"] == "Transform" else case["method"]
    assert outcome == expected_outcome({**case, "method": answered_as})
