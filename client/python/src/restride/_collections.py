"""Several lazy tensors at once."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, SupportsIndex, TypeVar

from numpy.typing import ArrayLike

from restride import _joins, _operations
from restride._chain import Chain, refusal
from restride._connection import Connection
from restride._errors import InvalidArgumentError, invalid
from restride._lazy_math import binary
from restride._lazy_tensor import LazyTensor

_Tensor = TypeVar("_Tensor", bound=LazyTensor)

Tensors = Iterable[Any] | Mapping[Any, Any]


def stack(tensors: Iterable[_Tensor | ArrayLike], axis: SupportsIndex = 0) -> _Tensor:
    """`numpy.stack`, lazily, of one client's tensors and of local arrays with the same dtype."""
    first, parts = _parts("stack", list(tensors))
    return type(first)(first._connection, _joins.stack(parts, axis))


def concatenate(tensors: Iterable[_Tensor | ArrayLike], axis: SupportsIndex | None = 0) -> _Tensor:
    """`numpy.concatenate`, lazily, of the same as `stack` takes."""
    first, parts = _parts("concatenate", list(tensors))
    if axis is None:
        parts, axis = [part.then(_operations.reshape, -1) for part in parts], 0
    return type(first)(first._connection, _joins.concatenate(parts, axis))


def minimum(a: _Tensor | ArrayLike, b: _Tensor | ArrayLike) -> _Tensor:
    """`numpy.minimum`, lazily, of a tensor and another, a number or a local array."""
    return _of_pair("minimum", a, b)


def maximum(a: _Tensor | ArrayLike, b: _Tensor | ArrayLike) -> _Tensor:
    """`numpy.maximum`, lazily, of the same as `minimum` takes."""
    return _of_pair("maximum", a, b)


def names_and_chains(
    connection: Connection, tensors: Tensors
) -> tuple[list[Any] | None, list[Chain]]:
    """For `fetch`. Only a mapping has names."""
    if isinstance(tensors, LazyTensor):
        raise TypeError("fetch takes a list or a dict of tensors; for one, use tensor.numpy()")
    if isinstance(tensors, Mapping):
        return list(tensors), _chains("fetch", connection, tensors.items())
    return None, _chains("fetch", connection, enumerate(tensors))


def named(names: list[Any] | None, results: list[Any]) -> Any:
    return results if names is None else dict(zip(names, results, strict=True))


def _of_pair(name: str, a: _Tensor | ArrayLike, b: _Tensor | ArrayLike) -> _Tensor:
    is_swapped = not isinstance(a, LazyTensor)
    tensor, other = (b, a) if is_swapped else (a, b)
    if not isinstance(tensor, LazyTensor):
        raise invalid(f"{name}: at least one must be a client's tensor; wrap one in client.tensor")
    return binary(name, tensor, other, is_swapped)


def _parts(operation: str, tensors: Sequence[_Tensor | ArrayLike]) -> tuple[_Tensor, list[Chain]]:
    first: Any = next((tensor for tensor in tensors if isinstance(tensor, LazyTensor)), None)
    if first is None:
        raise invalid(
            f"{operation}: at least one part must be a client's tensor; wrap one in client.tensor"
            if tensors
            else f"{operation}: there is nothing to join; give at least one tensor"
        )
    return first, _chains(operation, first._connection, enumerate(tensors))


def _chains(
    operation: str, connection: Connection, parts: Iterable[tuple[Any, Any]]
) -> list[Chain]:
    chains = []
    for name, part in parts:
        if isinstance(part, list | tuple) and any(isinstance(x, LazyTensor) for x in part):
            raise invalid(
                f"{operation}: part {name!r} is a {type(part).__name__} that holds a tensor; give "
                "the tensors themselves"
            )
        if not isinstance(part, LazyTensor):
            try:
                chains.append(Chain.of_array(part))
            except InvalidArgumentError as error:
                raise refusal(f"{operation}: part {name!r}", error) from None
        elif part._connection.identity == connection.identity:
            chains.append(part._chain)
        else:
            raise invalid(
                f"{operation}: part {name!r}, from {part._chain.origin()}, belongs to another "
                "client; one call cannot use the tensors of different clients"
            )
    return chains
