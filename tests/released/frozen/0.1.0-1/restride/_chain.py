"""A source and the operations to apply to it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

from restride import _dtypes
from restride._arguments import Shape
from restride._arrays import Array, as_array
from restride._errors import INVALID_REQUEST, InvalidIndexError, ResourceExhaustedError, invalid
from restride._operations import Spec, Step
from restride.v1.operations_pb2 import Operation
from restride.v1.tensor_pb2 import FileSource, TensorSpec

_MAX_RANK = 32


class Chain(NamedTuple):
    source: Array | FileSource
    operations: tuple[Operation, ...]
    result: Spec

    @classmethod
    def of_array(cls, x: Any) -> Chain:
        array = as_array(x)
        _check_rank(array.shape)
        return cls(array, (), Spec(array.shape, _dtypes.canonical(array.dtype)))

    def then(self, make_step: Callable[..., Step], *arguments: Any) -> Chain:
        """The chain with one more step, from a function of `_operations`."""
        try:
            operation, result = make_step(self.result, *arguments)
        except IndexError as error:
            raise InvalidIndexError(f"{make_step.__name__}: {error}", INVALID_REQUEST) from None
        except (ValueError, OverflowError) as error:
            raise invalid(f"{make_step.__name__}: {error}") from None
        _check_rank(result.shape)
        return Chain(self.source, (*self.operations, operation), result)


def _check_rank(shape: Shape) -> None:
    if len(shape) > _MAX_RANK:
        message = f"the tensor has {len(shape)} axes; the limit is {_MAX_RANK}"
        raise ResourceExhaustedError(message, "LIMIT_EXCEEDED")


def wire_spec(array: Array) -> TensorSpec:
    return TensorSpec(dtype=_dtypes.to_wire(array.dtype), shape=array.shape)
