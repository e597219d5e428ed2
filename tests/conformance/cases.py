"""The shared cases, and the form in which the tests compare outcomes."""

import json
from dataclasses import dataclass, field
from typing import Any

from google.protobuf import json_format
from google.protobuf.message import Message

from restride.v1 import service_pb2
from tests.conformance.make_cases import CASES_FILE

Case = dict[str, Any]

CASES: list[Case] = json.loads(CASES_FILE.read_text())


@dataclass
class Status:
    """A call that ended with a status other than OK."""

    code: str
    reason: str = ""
    message: str = field(default="", compare=False)
    request_id: str = field(default="", compare=False)


def name_of(case: Case) -> str:
    return str(case["name"])


def new_response(method: str) -> Any:
    return getattr(service_pb2, f"{method}Response")()


def expected_outcome(case: Case) -> Message | Status:
    if "error" in case:
        return Status(**case["error"])
    return json_format.ParseDict(case["response"], new_response(case["method"]))
