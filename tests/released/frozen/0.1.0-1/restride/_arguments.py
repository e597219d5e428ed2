"""Arguments as people write them, made fit for a request."""

import operator
from collections.abc import Iterable
from typing import Any, SupportsIndex

from restride._errors import invalid

Shape = tuple[int, ...]
Integers = SupportsIndex | Iterable[SupportsIndex]


def integers(values: Any) -> tuple[int, ...]:
    """One integer or several, of Python's or NumPy's types."""
    if hasattr(values, "tolist"):
        values = values.tolist()
    if isinstance(values, Iterable):
        return tuple(map(operator.index, values))
    return (operator.index(values),)


def enum_name(enum: Any, prefix: str, name: str, what: str) -> str:
    """The contract's spelling of `name`, which may be in any letter case."""
    known = [key.removeprefix(prefix) for key, number in enum.items() if number]
    if str(name).upper() not in known:
        raise invalid(f"{what} {name!r} is not supported; use one of {', '.join(known)}")
    return prefix + name.upper()
