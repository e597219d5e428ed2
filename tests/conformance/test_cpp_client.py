"""The shared cases from the C++ client, by way of the command line, which is built on it."""

import base64
import json
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
from google.protobuf import json_format

from tests.conformance.cases import CASES, Case, expected_outcome, name_of, new_response
from tests.conformance.make_cases import dtype_enum, noise
from tests.support.processes import Server, cli

Json = dict[str, Any]

# The command line cannot spell every batch; tests/client and tests/e2e cover those in C++.
SPELLABLE = [c for c in CASES if not c.get("stubs_only") and c["method"] != "TransformBatch"]


def listed(values: list[Any]) -> str:
    return f"[{','.join(map(str, values))}]"


def flags(fields: Json, prefix: str = "") -> list[str]:
    """One flag for each field, which has the field's name."""
    return [
        f"--{prefix}{name}={listed(value) if isinstance(value, list) else value}"
        for name, value in fields.items()
    ]


def without_prefix(enum_value: str, prefix: str) -> str:
    return enum_value.removeprefix(f"{prefix}_").lower()


def source_arguments(source: Json, directory: Path) -> list[str]:
    if "file" in source:
        return [f"remote:{source['file']['path']}"]
    tensor, path = source["tensor"], directory / "x.bin"
    path.write_bytes(base64.b64decode(tensor["data"]))
    dtype = without_prefix(tensor["dtype"], "DTYPE")
    return [str(path), *flags({"dtype": dtype, "shape": tensor["shape"]})]


def slice_arguments(spelling: Json) -> list[str]:
    match spelling:
        case {"expression": expression}:
            return [f"[{expression}]"]
        case {"window": window}:
            return flags(window)
        case {"view": view}:
            return flags(view, "view-")
    ranges = spelling["bounds"]["ranges"]
    return flags(
        {
            "axes": [r.get("axis", place) for place, r in enumerate(ranges)],
            "begin": [r.get("begin") for r in ranges],
            "end": [r.get("end") for r in ranges],
            "strides": [r.get("step", 1) for r in ranges],
        }
    )


def promote_arguments(request: Json) -> list[str]:
    return [
        *(f"--shape={listed(shape['extents'])}" for shape in request.get("shapes", [])),
        *(f"--dtype={without_prefix(dtype, 'DTYPE')}" for dtype in request.get("dtypes", [])),
        f"--rules={without_prefix(request.get('rules', 'TORCH'), 'PROMOTION_RULES')}",
    ]


def format_arguments(request: Json) -> list[str]:
    fields = {"shape": request["shape"]}
    for name, prefix in [("query", "FORMAT_QUERY"), ("dtype", "DTYPE"), ("format", "FORMAT")]:
        if name in request:
            fields[name] = without_prefix(request[name], prefix)
    if "baseShape" in request:
        fields["base-shape"] = request["baseShape"]
    return flags(fields) + ([] if request.get("hasData", True) else ["--no-data"])


def command_line(case: Case, directory: Path) -> list[str]:
    request = case["request"]
    if case["method"] == "PromoteShapes":
        return ["promote", *promote_arguments(request)]
    if case["method"] == "InferFormat":
        return ["infer-format", *format_arguments(request)]
    files = [*source_arguments(request["source"], directory), f"--output={directory}/y.bin"]
    if case["method"] == "Slice":
        return ["slice", *files, *slice_arguments(request["slice"])]
    if case["method"] == "Reverse":
        return ["reverse", *files, *flags({"axes": request["reverse"].get("axes", "all")})]
    rows = request["reverseSequence"]
    axes = {"batch-axis": rows["batchAxis"], "seq-axis": rows["seqAxis"]}
    return ["reverse-sequence", *files, *flags({"lengths": rows["lengths"], **axes})]


def to_response(method: str, printed: Json, directory: Path) -> Any:
    """What --json printed and --output wrote, as the message that they came from."""
    spellings = {
        "dtype": dtype_enum,
        "base_format": "FORMAT_{}".format,
        "storage_format": "FORMAT_{}".format,
        "storage_shape": lambda shape: {"extents": shape},
    }
    fields = {key: spellings[key](v) if key in spellings else v for key, v in printed.items()}
    response = new_response(method)
    json_format.ParseDict(fields, getattr(response, "header", response))
    if hasattr(response, "data"):
        response.data = (directory / "y.bin").read_bytes()
    return response


def run(server: Server, arguments: list[str], status: int = 0) -> subprocess.CompletedProcess[str]:
    return cli(*arguments, "--json", "--server", server.address, status=status)


@pytest.mark.parametrize("case", SPELLABLE, ids=name_of)
def test_case(server: Server, case: Case, tmp_path: Path) -> None:
    arguments = command_line(case, tmp_path)
    if "error" in case:
        # The command prints the code, but not the reason.
        assert f"restride: {case['error']['code']}" in run(server, arguments, status=1).stderr
    else:
        printed = json.loads(run(server, arguments).stdout)
        assert to_response(case["method"], printed, tmp_path) == expected_outcome(case)


def test_64_mib(server: Server, tmp_path: Path) -> None:
    x = noise("float32", 2048, 8192)
    source, output = tmp_path / "x.npy", tmp_path / "y.bin"
    np.save(source, x)
    run(server, ["transform", str(source), "--reverse=0", "--transpose=1,0", f"--output={output}"])
    same_bytes = output.read_bytes() == x[::-1].T.tobytes()  # named, or pytest would diff them
    assert same_bytes
