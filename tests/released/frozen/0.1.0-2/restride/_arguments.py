"""Arguments as people write them, made fit for a request."""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

from numpy.ma import MaskedArray, is_masked

from restride._errors import invalid

Shape = tuple[int, ...]
Integers = SupportsIndex | Iterable[SupportsIndex]


def refuse_masked(value: Any) -> None:
    """NumPy's conversions would drop the mask, also of an array inside a list."""
    if isinstance(value, MaskedArray):
        if is_masked(value):
            raise invalid(
                "a masked array has masked elements, and a tensor has no mask; give them a value "
                "with .filled()"
            )
    elif isinstance(value, list | tuple) and any(
        issubclass(kind, MaskedArray | list | tuple) for kind in set(map(type, value))
    ):
        for item in value:
            refuse_masked(item)


def integer(value: SupportsIndex) -> int:
    if isinstance(value, MaskedArray):
        refuse_masked(value)
    return operator.index(value)


def integers(values: Any) -> tuple[int, ...]:
    """One integer or several, of Python's or NumPy's types."""
    if type(values) is int:
        return (values,)
    if hasattr(values, "tolist"):
        refuse_masked(values)
        values = values.tolist()
    if isinstance(values, Iterable):
        return tuple([item if type(item) is int else integer(item) for item in values])
    return (integer(values),)


def enum_name(enum: Any, prefix: str, name: str, what: str) -> str:
    """The contract's spelling of `name`, which may be in any letter case."""
    known = [key.removeprefix(prefix) for key, number in enum.items() if number]
    if str(name).upper() not in known:
        raise invalid(f"{what} {name!r} is not supported; use one of {', '.join(known)}")
    return prefix + name.upper()
