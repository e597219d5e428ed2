"""usage: run_cases.py ADDRESS CASES

Sends the released cases through whichever stubs are on the path. It is a program of its own because
one interpreter cannot hold two versions of the contract.
"""

import json
import sys
from pathlib import Path

import grpc
from google.protobuf import json_format

from restride.v1 import service_pb2, service_pb2_grpc


def outcome(stub, case):
    method = case["method"]
    request = json_format.ParseDict(case["request"], getattr(service_pb2, f"{method}Request")())
    try:
        response = getattr(stub, method)(request)
        if isinstance(response, grpc.Call):
            first, *rest = response
            first.data += b"".join(reply.data for reply in rest)
            response = first
    except grpc.RpcError as error:
        reason = dict(error.trailing_metadata()).get("restride-reason")
        return {"code": error.code().name, "reason": reason}
    response.DiscardUnknownFields()  # a newer server may say more
    return response


def expected(case):
    response = getattr(service_pb2, f"{case['method']}Response")()
    return case.get("error") or json_format.ParseDict(case["response"], response)


def main(address, path):
    stub = service_pb2_grpc.TensorTransformServiceStub(grpc.insecure_channel(address))
    cases = json.loads(Path(path).read_text())
    for case in cases:
        actual = outcome(stub, case)
        assert actual == expected(case), f"{case['name']}: {actual}"
    print(len(cases), "cases through", service_pb2.__file__)


if __name__ == "__main__":
    main(*sys.argv[1:])
