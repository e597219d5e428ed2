"""Writes cases.json, which every client must pass: python -m tests.conformance.make_cases

A case has a `name`, the `method` to call and its `request` in proto3 JSON, and then either

- `response`, in proto3 JSON, with the messages of a streamed reply merged into one; or
- `error`, with the status `code` and the `reason` trailer.

`stubs_only` marks a malformed request that a typed client has no way to make. The server needs a
data root, which may be empty.

No answer comes from restride. Tensors, broadcast shapes and NumPy's promotions are NumPy's; pixels
are Pillow's; formats and PyTorch's promotions are the recorded answers of torch_npu and PyTorch in
tests/data.
"""

import base64
import hashlib
import io
import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tests.support import oracle, pictures

Json = dict[str, Any]

CASES_FILE = Path(__file__).with_name("cases.json")
RECORDED = Path(__file__).parents[1] / "data"
DTYPES = [
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *("float16", "bfloat16", "float32", "float64", "complex64", "complex128"),
    *("float8_e4m3fn", "float8_e5m2"),
]
COMMON_FORMATS = ["ND", "NCHW", "NCDHW", "NC1HWC0", "FRACTAL_NZ"]
INT64_MIN, INT64_MAX = -(2**63), 2**63 - 1
INVALID = {"error": {"code": "INVALID_ARGUMENT", "reason": "INVALID_REQUEST"}}


def int64s(values: Sequence[int]) -> list[str]:
    """Proto3 JSON quotes them, so that JavaScript reads them exactly."""
    return [str(value) for value in values]


def dtype_enum(name: str) -> str:
    return f"DTYPE_{name.upper()}"


def encoded(data: bytes) -> str:
    return base64.b64encode(data).decode()


def noise(name: str, *shape: int) -> NDArray[Any]:
    """Arbitrary bits, which unlike NumPy's random numbers are the same in every release."""
    dtype = np.dtype(getattr(ml_dtypes, name, name))
    data = hashlib.shake_128(name.encode()).digest(math.prod(shape) * dtype.itemsize)
    if name == "bool":
        data = bytes(byte & 1 for byte in data)
    return np.frombuffer(data, dtype).reshape(shape)


def spec(x: NDArray[Any]) -> Json:
    return {"dtype": dtype_enum(x.dtype.name), "shape": int64s(x.shape)}


def inline(x: NDArray[Any]) -> Json:
    return {"tensor": {**spec(x), "data": encoded(x.tobytes())}}


def gives(x: NDArray[Any]) -> Json:
    header = {**spec(x), "byteCount": str(x.nbytes)}
    return {"response": {"header": header, "data": encoded(x.tobytes())}}


def fails(code: str, reason: str) -> Json:
    return {"error": {"code": code, "reason": reason}}


def case(name: str, method: str, request: Json, outcome: Json) -> Json:
    return {"name": name, "method": method, "request": request, **outcome}


def slice_case(name: str, x: NDArray[Any], outcome: Json, **spelling: Any) -> Json:
    return case(f"slice {name}", "Slice", {"source": inline(x), "slice": spelling}, outcome)


def reverse_case(name: str, x: NDArray[Any], outcome: Json, axes: Sequence[int] | None) -> Json:
    reverse = {"allAxes": True} if axes is None else {"axes": int64s(axes)}
    return case(f"reverse {name}", "Reverse", {"source": inline(x), "reverse": reverse}, outcome)


def sequence_case(
    name: str, x: NDArray[Any], outcome: Json, lengths: Sequence[int], batch: int, seq: int
) -> Json:
    operation = {"lengths": int64s(lengths), "batchAxis": str(batch), "seqAxis": str(seq)}
    request = {"source": inline(x), "reverseSequence": operation}
    return case(f"reverse-sequence {name}", "ReverseSequence", request, outcome)


def bounds(*ranges: dict[str, int]) -> Json:
    return {"ranges": [{key: str(value) for key, value in r.items()} for r in ranges]}


def recorded(file: str) -> list[Json]:
    return [json.loads(line) for line in (RECORDED / file).read_text().splitlines()]


def dtype_cases() -> Iterator[Json]:
    for name in DTYPES:
        x = noise(name, 3, 4)
        yield slice_case(name, x, gives(x[1:, ::-2]), expression="1:, ::-2")
        yield reverse_case(name, x, gives(np.flip(x, -1)), [-1])
        arguments = ([4, 0, 3], 0, 1)
        yield sequence_case(name, x, gives(oracle.reverse_sequence(x, *arguments)), *arguments)


def slice_cases() -> Iterator[Json]:
    x = noise("int16", 2, 3, 5)
    yield slice_case("with new axis", x, gives(x[None, ..., -1]), expression="None, ..., -1")
    yield slice_case("to a scalar", x, gives(x[1, 2, 3, ...]), expression="1, 2, 3")
    yield slice_case("to nothing", x, gives(x[:, 0:3:-1]), expression=":, 0:3:-1")
    yield slice_case("that clamps", x, gives(x[-7:9]), bounds=bounds({"begin": -7, "end": 9}))
    # An encoder that drops a zero, or invents one, swaps these two answers.
    backwards = {"axis": -1, "step": -1}
    yield slice_case("with an open end", x, gives(x[..., ::-1]), bounds=bounds(backwards))
    to_zero = bounds({**backwards, "end": 0})
    yield slice_case("with an end of zero", x, gives(x[..., :0:-1]), bounds=to_zero)
    extremes = bounds({**backwards, "begin": INT64_MAX, "end": INT64_MIN})
    yield slice_case("with int64 limits", x, gives(x[..., INT64_MAX:INT64_MIN:-1]), bounds=extremes)
    window = {"begin": int64s([1, 0, -3]), "size": int64s([1, -1, 2])}
    yield slice_case("by window", x, gives(x[1:2, :, 2:4]), window=window)
    view = {"shape": int64s([3, 2]), "strides": int64s([7, -1]), "offset": "4"}
    strided = np.lib.stride_tricks.as_strided(x.reshape(-1)[4:], (3, 2), (14, -2))
    yield slice_case("by view", x, gives(strided), view=view)

    yield slice_case("with step zero", x, INVALID, bounds=bounds({"step": 0}))
    yield slice_case("with an index out of range", x, INVALID, expression="2")
    yield slice_case("with too many indices", x, INVALID, expression="0, 0, 0, 0")
    overrun = {"begin": int64s([0, 0, 4]), "size": int64s([1, 1, 2])}
    yield slice_case("with a window that overruns", x, INVALID, window=overrun)
    yield slice_case("with a view outside", x, INVALID, view={**view, "offset": "0"})


def reverse_cases() -> Iterator[Json]:
    x = noise("float32", 2, 3, 4)
    yield reverse_case("two axes", x, gives(np.flip(x, (0, -1))), [0, -1])
    yield reverse_case("all axes", x, gives(np.flip(x)), None)
    yield reverse_case("no axes", x, gives(x), [])
    scalar, empty = noise("float64"), noise("uint8", 0, 3)
    yield reverse_case("a scalar", scalar, gives(scalar), [])
    yield reverse_case("an empty tensor", empty, gives(np.flip(empty, 1)), [1])
    vast = noise("uint8", 0, 2**53 + 1)
    yield reverse_case("an empty tensor with an extent past 2^53", vast, gives(vast), [1])

    yield reverse_case("an axis out of range", x, INVALID, [3])
    yield reverse_case("an axis twice", x, INVALID, [2, -1])
    too_deep = fails("RESOURCE_EXHAUSTED", "LIMIT_EXCEEDED")
    yield reverse_case("rank 33", noise("uint8", *[1] * 33), too_deep, [0])


def sequence_cases() -> Iterator[Json]:
    x = noise("int32", 4, 2, 3)
    for name, arguments in [
        ("time first", ([4, 2], 1, 0)),
        ("on negative axes", ([1, 0, 4], -1, -3)),
    ]:
        yield sequence_case(name, x, gives(oracle.reverse_sequence(x, *arguments)), *arguments)
    yield sequence_case("with a length too long", x, INVALID, [5, 2], 1, 0)
    yield sequence_case("with a negative length", x, INVALID, [-1, 2], 1, 0)
    yield sequence_case("with too few lengths", x, INVALID, [1], 1, 0)
    yield sequence_case("on one axis twice", x, INVALID, [1, 1], 1, 1)


def promote_cases() -> Iterator[Json]:
    def promote(name: str, outcome: Json, **request: Any) -> Json:
        return case(f"promote {name}", "PromoteShapes", request, outcome)

    operands: dict[str, list[list[int]]] = {
        "three shapes": [[8, 1, 6], [7, 1], []],
        "an empty axis": [[2, 0], [2, 1]],
        "an extent past 2^31": [[2**31 + 1, 1], [1, 2]],
        "an extent past 2^53": [[2**53 + 1, 1], [3]],
        "shapes that disagree": [[2, 3], [4, 3]],
    }
    for name, shapes in operands.items():
        try:
            outcome: Json = {"response": {"shape": int64s(np.broadcast_shapes(*shapes))}}
        except ValueError:
            outcome = INVALID
        yield promote(name, outcome, shapes=[{"extents": int64s(shape)} for shape in shapes])

    for names in [("int32", "float32"), ("uint64", "int8"), ("int8", "uint8", "float16")]:
        outcome = {"response": {"dtype": dtype_enum(np.result_type(*names).name)}}
        dtypes = [dtype_enum(name) for name in names]
        title = f"{', '.join(names)} as NumPy does"
        yield promote(title, outcome, dtypes=dtypes, rules="PROMOTION_RULES_NUMPY")

    for line in recorded("promotion.jsonl"):
        if line["rules"] == "torch" and line["dtypes"][1:] == ["int32"]:
            expected = line.get("expect")
            outcome = {"response": {"dtype": dtype_enum(expected)}} if expected else INVALID
            dtypes = [dtype_enum(name) for name in line["dtypes"]]
            yield promote(f"{', '.join(line['dtypes'])} as PyTorch does", outcome, dtypes=dtypes)


def format_request(line: Json) -> Json:
    shape = next(line[key] for key in ("shape", "view_shape", "new_shape") if key in line)
    request = {"query": f"FORMAT_QUERY_{line['query'].upper()}", "shape": int64s(shape)}
    if name := line.get("format", line.get("origin_format")):
        request["format"] = f"FORMAT_{name}"
    if "item_size" in line:
        request["dtype"] = dtype_enum(f"uint{8 * line['item_size']}")
    if "base_shape" in line:
        request |= {"baseShape": int64s(line["base_shape"]), "hasData": line["has_data"]}
    return request


def format_response(line: Json) -> Json:
    match line["query"], line["expect"]:
        case "base_format", name:
            return {"baseFormat": f"FORMAT_{name}"}
        case "format_unit", {"base_format": base, "storage_format": storage}:
            return {"baseFormat": f"FORMAT_{base}", "storageFormat": f"FORMAT_{storage}"}
        case "storage_format" | "format_when_contiguous", name:
            return {"storageFormat": f"FORMAT_{name}"}
        case "definite_after_reshape", answer:
            return {"definiteAfterReshape": answer}
        case _, shape:
            return {"storageShape": {"extents": int64s(shape)}}


def format_cases() -> Iterator[Json]:
    """The last recorded line of each kind, where a kind is a query and a sort of answer."""
    chosen = {}
    for line in recorded("format_inference.jsonl"):
        name = line.get("format", line.get("origin_format", "ND"))
        if name not in COMMON_FORMATS or line.get("item_size", 1) not in (1, 2, 4, 8):
            continue
        answer = line.get("expect")
        if answer is None or line.get("drops_axes"):
            kind = "refused"
        elif isinstance(answer, list):
            kind = name
        else:
            kind = answer["storage_format"] if isinstance(answer, dict) else str(answer)
        outcome = INVALID if kind == "refused" else {"response": format_response(line)}
        chosen[f"infer-format {line['query']} {kind}"] = format_request(line), outcome
    for name, (request, outcome) in chosen.items():
        yield case(name, "InferFormat", request, outcome)


def new_tensor_cases() -> Iterator[Json]:
    """torch_npu makes a tensor by applying three rules in turn, so all three must be on record."""
    answers = {
        (line["query"], line.get("format"), tuple(line.get("shape", ()))): line["expect"]
        for line in recorded("format_inference.jsonl")
        if "expect" in line and line.get("item_size", 2) == 2 and not line.get("drops_axes")
    }
    for (query, name, shape), adjusted in answers.items():
        if query != "storage_format" or name not in COMMON_FORMATS:
            continue
        unit = answers.get(("format_unit", adjusted, shape))
        extents = unit and answers.get(("storage_shape", unit["storage_format"], shape))
        if unit is None or extents is None:
            continue
        request = {"shape": int64s(shape), "dtype": "DTYPE_FLOAT16", "format": f"FORMAT_{name}"}
        response = {
            "baseFormat": f"FORMAT_{unit['base_format']}",
            "storageFormat": f"FORMAT_{unit['storage_format']}",
            "storageShape": {"extents": int64s(extents)},
        }
        title = f"infer-format new tensor {name} {list(shape)}"
        yield case(title, "InferFormat", request, {"response": response})


def source_cases() -> Iterator[Json]:
    def reverse(name: str, source: Json, outcome: Json) -> Json:
        request = {"source": source, "reverse": {"axes": ["0"]}}
        return case(f"reverse {name}", "Reverse", request, outcome)

    missing = fails("NOT_FOUND", "FILE_NOT_FOUND")
    yield reverse("a missing file", {"file": {"path": "missing.npy"}}, missing)
    outside = fails("PERMISSION_DENIED", "OUTSIDE_DATA_ROOT")
    yield reverse("a file outside the data root", {"file": {"path": "../missing.npy"}}, outside)

    x = noise("int16", 2, 3)
    tensor = inline(x)["tensor"]
    short = {"tensor": {**tensor, "data": encoded(x.tobytes()[:-1])}}
    untyped = {"tensor": {"shape": tensor["shape"], "data": tensor["data"]}}
    no_axes = {"source": inline(x), "reverseSequence": {"lengths": int64s([1, 2])}}
    for malformed in [
        reverse("too few bytes", short, fails("INVALID_ARGUMENT", "SIZE_MISMATCH")),
        reverse("without a dtype", untyped, INVALID),
        reverse("without a source", {}, INVALID),
        case("slice without a spelling", "Slice", {"source": inline(x)}, INVALID),
        case("reverse-sequence without axes", "ReverseSequence", no_axes, INVALID),
        case(
            "promote a dtype from the future",
            "PromoteShapes",
            {"dtypes": [999]},
            fails("INVALID_ARGUMENT", "UNKNOWN_FIELD"),
        ),
    ]:
        yield {**malformed, "stubs_only": True}


def batch_case(name: str, expected: Json | list[NDArray[Any]], **batch: Any) -> Json:
    """`expected` is the results, or an error."""
    if isinstance(expected, list):
        data = b"".join(x.tobytes() for x in expected)
        header = {
            "results": [spec(x) for x in expected],
            "byteCount": str(len(data)),
            "sourceVersions": [""] * len(batch["sources"]),
        }
        expected = {"response": {"header": header, "data": encoded(data)}}
    return case(name, "TransformBatch", {"batch": batch}, expected)


def part(source: int, *operations: Json) -> Json:
    return {"source": str(source), "operations": list(operations)}


def join(kind: str, parts: Sequence[int], axis: int = 0) -> Json:
    return {kind: {"parts": int64s(parts), "axis": str(axis)}}


def batch_cases() -> Iterator[Json]:
    x, y, z = noise("int16", 2, 3), noise("int16", 4, 3)[2:], noise("float64", 5)

    def batch(name: str, expected: Any, *parts: Json, results: Sequence[int] = ()) -> Json:
        fields = {"parts": list(parts), "results": int64s(results)}
        return batch_case(f"batch {name}", expected, sources=list(map(inline, (x, y, z))), **fields)

    mirrored = part(1, {"reverse": {"axes": ["1"]}})
    stacked = np.stack([x, y[:, ::-1]], -1)
    yield batch("stacked", [stacked], part(0), mirrored, join("stack", [0, 1], -1))
    joined = np.concatenate([y, x, y])
    yield batch("concatenated", [joined], part(0), part(1), join("concatenate", [1, 0, 1]))
    # An encoder that drops a zero loses this part's input.
    on_part = {"part": "0", "operations": [{"transpose": {}}]}
    yield batch("on part zero", [y[:, ::-1].T], mirrored, on_part)
    rows = {"gather": {"arrays": [{"indices": int64s([1, -2, 1])}]}}
    yield batch("gathered", [x[[1, -2, 1]]], part(0, rows))
    boxes = {"windows": {"begins": int64s([3, 0]), "size": ["2"]}}
    yield batch("of windows", [np.stack([z[3:5], z[:2]])], part(2, boxes))

    # The float64s start at byte 6 of the reply, and empty results lie first, between and last.
    parts = [part(0, {"slice": {"expression": text}}) for text in ("0", ":0", "1, 2")]
    results = [x[:0], x[0], z, x[:0], x[1, 2, ...], x[:0]]
    yield batch("with several results", results, *parts, part(2), results=[1, 0, 3, 1, 2, 1])

    yield batch("that joins two dtypes", INVALID, part(0), part(2), join("concatenate", [0, 1]))
    yield batch("with a source out of range", INVALID, part(3))
    yield batch("with a result out of range", INVALID, part(0), results=[1])
    yield batch("without parts", INVALID)


def arithmetic_cases() -> Iterator[Json]:
    x, row = noise("int16", 2, 3), noise("uint8", 3)

    def batch(name: str, expected: Any, *operations: Json) -> Json:
        parts = [part(0), part(1, *operations)]
        results = expected if expected is INVALID else [np.asarray(expected)]
        return batch_case(name, results, sources=[inline(row), inline(x)], parts=parts)

    def reduce(statistic: str, **fields: Any) -> Json:
        return {"reduce": {"statistic": f"STATISTIC_{statistic}", **fields}}

    def binary(function: str, **fields: Any) -> Json:
        return {"binary": {"function": f"BINARY_FUNCTION_{function}", **fields}}

    yield batch("reduce to a scalar", x.sum(), reduce("SUM", allAxes=True))
    yield batch("reduce an axis", x.max(0, keepdims=True), reduce("MAX", axes=["0"], keepDims=True))
    yield batch("reduce an axis out of range", INVALID, reduce("MEAN", axes=["2"]))
    counts, _ = np.histogram(x, 3, (0, 30000))
    yield batch("histogram from zero", counts, {"histogram": {"bins": "3", "high": 30000}})
    yield batch("unary abs", abs(x), {"unary": {"function": "UNARY_FUNCTION_ABS"}})
    # An encoder that drops a zero loses the operand of these two.
    yield batch("binary with part zero", row - x, binary("SUBTRACT", part="0", operandFirst=True))
    yield batch("binary with zero", np.maximum(x, 0), binary("MAXIMUM", number={"intValue": "0"}))
    yield batch("binary with its own part", INVALID, binary("ADD", part="1"))
    yield batch("unpack without attributes", x.astype("float32"), {"unpack": {}})


def picture_cases() -> Iterator[Json]:
    def picture(name: str, data: bytes, expected: Any, *operations: Json, **options: Any) -> Json:
        source = {"picture": {"data": encoded(data), "options": options}}
        fields = {"sources": [source], "parts": [part(0, *operations)]}
        return batch_case(f"picture {name}", expected, **fields)

    def saved(kind: str, pixels: NDArray[Any], **options: Any) -> bytes:
        out = io.BytesIO()
        Image.fromarray(pixels).save(out, kind, **options)
        return out.getvalue()

    jpeg = saved("JPEG", noise("uint8", 6, 9, 3), exif=pictures.exif(6))
    png = saved("PNG", noise("uint8", 3, 5, 4), compress_level=0)
    deep = saved("PNG", noise("uint16", 3, 5), compress_level=0)
    yield picture("JPEG, turned upright", jpeg, [pictures.expected(jpeg)])
    # An encoder that drops a false turns this one too.
    yield picture("JPEG as stored", jpeg, [pictures.expected(jpeg, orient=False)], orient=False)
    for name, data, mode in [
        ("RGBA", png, "RGBA"),
        ("grey", png, "L"),
        ("deep", deep, "unchanged"),
    ]:
        expected = [pictures.expected(data, mode)]
        yield picture(f"PNG, {name}", data, expected, mode=f"PICTURE_MODE_{mode.upper()}")

    small = Image.fromarray(pictures.expected(jpeg)).resize((4, 6), Image.Resampling.BILINEAR)
    pixels = oracle.normalize(np.asarray(small)[1:5].astype("float32"), [127.5], [64], None)
    yield picture(
        "to a model's input",
        jpeg,
        [pixels.transpose(2, 0, 1)],
        {"resize": {"shorter": "4"}},
        {"centerCrop": {"size": int64s([4, 4])}},
        {"transpose": {"axes": int64s([2, 0, 1])}},
        {"cast": {"dtype": "DTYPE_FLOAT32"}},
        {"normalize": {"mean": [127.5], "stddev": [64]}},
    )
    yield picture("that is text", b"no picture", fails("FAILED_PRECONDITION", "FILE_UNREADABLE"))


def cases_text() -> str:
    """A JSON array with one case on each line."""
    groups = [dtype_cases, slice_cases, reverse_cases, sequence_cases]
    groups += [promote_cases, format_cases, new_tensor_cases, source_cases]
    groups += [batch_cases, arithmetic_cases, picture_cases]
    return "[\n" + ",\n".join(json.dumps(case) for group in groups for case in group()) + "\n]\n"


if __name__ == "__main__":
    CASES_FILE.write_text(cases_text())
