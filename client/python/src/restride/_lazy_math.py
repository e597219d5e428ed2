"""The statistics and the arithmetic of a lazy tensor."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from restride import _arithmetic, _statistics
from restride._arguments import Integers
from restride._chain import Chain
from restride._connection import Connection
from restride._errors import invalid
from restride._steps import Step

if TYPE_CHECKING:
    from typing_extensions import Self

_Method = TypeVar("_Method", bound=Callable[..., Any])
_Tensor = TypeVar("_Tensor", bound="LazyMath")


def _eager_for_numpy(method: _Method) -> _Method:
    """`numpy.sum(t)` calls `t.sum`, and must give NumPy's own value. It always passes `out`."""

    @functools.wraps(method)
    def dispatch(self: Any, *arguments: Any, **keywords: Any) -> Any:
        if "out" in keywords:
            return getattr(np.asarray(self), method.__name__)(*arguments, **keywords)
        return method(self, *arguments, **keywords)

    return cast(_Method, dispatch)


def binary(name: str, tensor: _Tensor, other: Any, other_first: bool) -> _Tensor:
    """`other` is a lazy tensor, one of Python's numbers, or local data."""
    if _arithmetic.is_number(other):
        return tensor._then(_arithmetic.with_number, name, other, other_first, name=name)
    if not isinstance(other, LazyMath):
        chain = Chain.of_array(other)
    elif other._connection.identity == tensor._connection.identity:
        chain = other._chain
    else:
        raise invalid(
            f"{name}: the tensors from {tensor._chain.origin()} and {other._chain.origin()} belong "
            "to different clients, and one call cannot use both"
        )
    left, right = (chain, tensor._chain) if other_first else (tensor._chain, chain)
    return type(tensor)(tensor._connection, _arithmetic.between(name, left, right))


class LazyMath:
    """The base of `LazyTensor`. Shapes and dtypes are those of NumPy 2."""

    def __init__(self, connection: Connection, chain: Chain) -> None:
        self._connection = connection
        self._chain = chain

    def _then(self, make_step: Callable[..., Step], *arguments: Any, name: str = "") -> Self:
        return type(self)(self._connection, self._chain.then(make_step, *arguments, name=name))

    def _reduce(self, name: str, axis: Integers | None, keepdims: bool, ddof: float = 0) -> Self:
        return self._then(_statistics.reduce, name, axis, keepdims, ddof, name=name)

    def _unary(self, name: str) -> Self:
        return self._then(_arithmetic.unary, name, name=name)

    def _operator(self, name: str, other: object, other_first: bool = False) -> Self:
        if isinstance(other, LazyMath) or _arithmetic.is_number(other):
            return binary(name, self, other, other_first)
        return cast("Self", NotImplemented)  # an array then fetches this tensor, and does the rest

    @_eager_for_numpy
    def sum(self, axis: Integers | None = None, *, keepdims: bool = False) -> Self:
        """The sum along `axis`, or of all. It is exact for integers, and in float64 for floats."""
        return self._reduce("sum", axis, keepdims)

    @_eager_for_numpy
    def mean(self, axis: Integers | None = None, *, keepdims: bool = False) -> Self:
        """The mean along `axis`, or of all."""
        return self._reduce("mean", axis, keepdims)

    @_eager_for_numpy
    def var(self, axis: Integers | None = None, *, ddof: float = 0, keepdims: bool = False) -> Self:
        """The variance along `axis`, or of all. Its divisor is the count less `ddof`."""
        return self._reduce("var", axis, keepdims, ddof)

    @_eager_for_numpy
    def std(self, axis: Integers | None = None, *, ddof: float = 0, keepdims: bool = False) -> Self:
        """The square root of `var`."""
        return self._reduce("std", axis, keepdims, ddof)

    @_eager_for_numpy
    def min(self, axis: Integers | None = None, *, keepdims: bool = False) -> Self:
        """The lowest value along `axis`, or of all. An empty axis is an error."""
        return self._reduce("min", axis, keepdims)

    @_eager_for_numpy
    def max(self, axis: Integers | None = None, *, keepdims: bool = False) -> Self:
        """The highest value along `axis`, or of all. An empty axis is an error."""
        return self._reduce("max", axis, keepdims)

    def nansum(self, axis: Integers | None = None, *, keepdims: bool = False) -> Self:
        """`sum`, without the NaNs."""
        return self._reduce("nansum", axis, keepdims)

    def nanmean(self, axis: Integers | None = None, *, keepdims: bool = False) -> Self:
        """`mean`, without the NaNs."""
        return self._reduce("nanmean", axis, keepdims)

    def nanvar(
        self, axis: Integers | None = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Self:
        """`var`, without the NaNs."""
        return self._reduce("nanvar", axis, keepdims, ddof)

    def nanstd(
        self, axis: Integers | None = None, *, ddof: float = 0, keepdims: bool = False
    ) -> Self:
        """`std`, without the NaNs."""
        return self._reduce("nanstd", axis, keepdims, ddof)

    def nanmin(self, axis: Integers | None = None, *, keepdims: bool = False) -> Self:
        """`min`, without the NaNs."""
        return self._reduce("nanmin", axis, keepdims)

    def nanmax(self, axis: Integers | None = None, *, keepdims: bool = False) -> Self:
        """`max`, without the NaNs."""
        return self._reduce("nanmax", axis, keepdims)

    def histogram(self, bins: SupportsIndex, range: ArrayLike) -> Self:
        """The counts of `numpy.histogram`, for `bins` of one width between the two of `range`."""
        return self._then(_statistics.histogram, bins, range)

    def sqrt(self) -> Self:
        """The square root of each element."""
        return self._unary("sqrt")

    def exp(self) -> Self:
        """`e ** x` for each element, within 4 units in the last place of NumPy's."""
        return self._unary("exp")

    def log(self) -> Self:
        """The natural logarithm of each element, within 4 units in the last place of NumPy's."""
        return self._unary("log")

    def __neg__(self) -> Self:
        return self._unary("negative")

    def __abs__(self) -> Self:
        return self._unary("abs")

    def __add__(self, other: LazyMath | float) -> Self:
        return self._operator("add", other)

    def __radd__(self, other: float) -> Self:
        return self._operator("add", other, other_first=True)

    def __sub__(self, other: LazyMath | float) -> Self:
        return self._operator("subtract", other)

    def __rsub__(self, other: float) -> Self:
        return self._operator("subtract", other, other_first=True)

    def __mul__(self, other: LazyMath | float) -> Self:
        return self._operator("multiply", other)

    def __rmul__(self, other: float) -> Self:
        return self._operator("multiply", other, other_first=True)

    def __truediv__(self, other: LazyMath | float) -> Self:
        return self._operator("divide", other)

    def __rtruediv__(self, other: float) -> Self:
        return self._operator("divide", other, other_first=True)

    def __pow__(self, other: LazyMath | float) -> Self:
        return self._operator("power", other)

    def __rpow__(self, other: float) -> Self:
        return self._operator("power", other, other_first=True)
