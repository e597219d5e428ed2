"""Functions of elements, alone or in pairs. Each has the name and the dtypes of NumPy's ufunc."""

import functools
from typing import Any

import numpy as np

from restride import _dtypes
from restride._chain import MAX_DEPTH, Chain, Operand, refusal
from restride._dtypes import Dtype
from restride._errors import past_limit
from restride._steps import Spec, Step, require_real, step

Number = bool | int | float


def is_number(value: object) -> bool:
    """Python's own, which has no dtype. NumPy's float64 is a `float` too."""
    return isinstance(value, int | float | complex) and not isinstance(value, np.generic)


def unary(x: Spec, name: str) -> Step:
    require_real(x)
    result = Spec(x.shape, _result_dtype(name, x.dtype))
    return step(result, x.shape, by_row=True, unary={"function": f"UNARY_FUNCTION_{name.upper()}"})


def with_number(x: Spec, name: str, number: Number, number_first: bool) -> Step:
    require_real(x)
    if isinstance(number, complex):
        raise ValueError(f"the number is {number!r}; arithmetic takes no complex values")
    kind: Any = float if isinstance(number, float) else int
    if isinstance(number, bool) and x.dtype.kind == "b":
        kind = x.dtype  # beside any other dtype, True is 1
    dtype = _result_dtype(name, x.dtype, kind)
    scalar: dict[str, Any]
    if kind is x.dtype:
        scalar = {"raw_value": bytes([int(number)])}
    elif dtype.kind not in "iu":
        scalar = {"float_value": float(number)}
    elif not np.iinfo(dtype).min <= number <= np.iinfo(dtype).max:
        raise ValueError(f"the number {number} does not fit {dtype}; cast the tensor first")
    elif name == "power" and number < 0 and not number_first:
        raise ValueError(f"{x.dtype} has no power of {number}; cast it to a float first")
    else:
        scalar = {"int_value" if number < 1 << 63 else "uint_value": int(number)}
    fields = {"function": _binary_function(name), "number": scalar, "operand_first": number_first}
    return step(Spec(x.shape, dtype), x.shape, by_row=True, binary=fields)


def between(name: str, left: Chain, right: Chain) -> Chain:
    """Continues one of the two, with the other as an operand."""
    try:
        result = _promoted(name, left.result, right.result)
    except ValueError as error:
        raise refusal(name, error) from None
    # Only an operand is nested. So a sum that grows in a loop stays flat, on whichever side.
    is_swapped = (right.depth(), right.result.size) > (left.depth(), left.result.size)
    chain, other = (right, left) if is_swapped else (left, right)
    if other.depth() >= MAX_DEPTH:
        raise past_limit(
            f"{name}: the operands are nested {other.depth() + 1} deep; the limit is {MAX_DEPTH}, "
            "so fetch a result in between"
        )
    rank, other_shape = len(result.shape), other.result.shape
    by_row = len(chain.result.shape) == rank and (
        len(other_shape) < rank or other_shape[:1] == (1,)
    )
    operand = Operand(_binary_function(name), other, is_swapped)
    chain = chain.extended((operand,), result, by_row)
    return chain._replace(operand_depth=max(chain.operand_depth, other.depth() + 1))


def _promoted(name: str, left: Spec, right: Spec) -> Spec:
    require_real(left)
    require_real(right)
    try:
        shape = np.broadcast_shapes(left.shape, right.shape)
    except ValueError:
        raise ValueError(f"shapes {left.shape} and {right.shape} do not broadcast") from None
    return Spec(shape, _result_dtype(name, left.dtype, right.dtype))


def _binary_function(name: str) -> str:
    return f"BINARY_FUNCTION_{name.upper()}"


@functools.lru_cache(maxsize=1024, typed=True)  # since a dtype can equal `int` or `float`
def _result_dtype(name: str, *inputs: Any) -> Dtype:
    """An input is a dtype, or `int` or `float` for Python's numbers, also before NumPy 2."""
    dtypes = [each for each in inputs if isinstance(each, np.dtype)]
    if any(map(_dtypes.is_small_float, dtypes)):
        # Their rules are not NumPy's, and change with the version of ml_dtypes.
        if dtypes[0] != dtypes[-1]:
            raise ValueError(f"{dtypes[0]} and {dtypes[-1]} have no common dtype; cast one first")
        return dtypes[0]
    try:
        result: Dtype = getattr(np, name).resolve_dtypes((*inputs, None))[-1]
    except TypeError:
        raise ValueError(f"it is not defined for {dtypes[0]}; cast the tensor first") from None
    return result
