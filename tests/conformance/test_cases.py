"""cases.json itself, and its answers in Go, Node and Java."""

from pathlib import Path

import pytest

from restride.v1 import tensor_pb2
from tests.conformance import make_cases
from tests.conformance.cases import CASES, Case, expected_outcome, name_of
from tests.conformance.drivers import Driver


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


@pytest.mark.parametrize("case", CASES, ids=name_of)
def test_case(driver: Driver, case: Case, tmp_path: Path) -> None:
    output = tmp_path / "result.bin"
    outcome = driver.call(case["method"], case["request"], output=output)
    if data := output.read_bytes():
        outcome.data = data
    assert outcome == expected_outcome(case)
