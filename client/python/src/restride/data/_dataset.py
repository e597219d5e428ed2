"""What all data sets share."""

from __future__ import annotations

import abc
import copy
import hashlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from restride._arguments import integer
from restride._arrays import Array
from restride._client import Client
from restride._connection import Call
from restride._errors import INVALID_REQUEST, Error, InvalidIndexError, invalid
from restride.data._ahead import Ahead, default_depth
from restride.data._batches import Checks
from restride.data._columns import Columns
from restride.data._order import Indices, Order, Seeds
from restride.data._progress import Progress

if TYPE_CHECKING:
    from typing_extensions import Self

_CHECKED_AT_ONCE = 256


class Digest:
    """A data set's fingerprint. Saved states hold it, so no release may change what goes in."""

    def __init__(self) -> None:
        self._hash = hashlib.blake2b(digest_size=6)  # JSON's readers keep 53 bits

    def add(self, *values: str | bytes | Array) -> None:
        for value in values:
            data = value.encode(errors="surrogatepass") if isinstance(value, str) else value
            view = memoryview(data.data if isinstance(data, np.ndarray) else data)
            self._hash.update(view.nbytes.to_bytes(8, "little"))
            self._hash.update(view)

    def number(self) -> int:
        return int.from_bytes(self._hash.digest(), "little")


class Dataset(abc.ABC):
    """Data sets are thread-safe, and can be pickled.

    A kind of data set has rows, and the three abstract methods. A sample's index is its row, or in
    a subset its place among the chosen rows.
    """

    def __init__(self, client: Client) -> None:
        if not isinstance(client, Client):
            raise TypeError(f"client is a {type(client).__name__}; it must be a restride.Client")
        self._connection = client._connection
        self._subset: Indices | None = None

    def __len__(self) -> int:
        return self._row_count() if self._subset is None else len(self._subset)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self):,} samples>"

    def subset(self, indices: Iterable[SupportsIndex]) -> Self:
        """These samples, in this order. Repeating one gives it more weight."""
        chosen = copy.copy(self)
        chosen._subset = self._rows(self._checked(indices))
        return chosen

    def check(self, **options: Any) -> dict[int, Error]:
        """Reads and decodes every sample, and returns the error of each bad one by its index.

        `options` are those of `Client.open`. If it is slow, it shows its progress.
        """
        count = len(self)
        order = Order(count, shuffle=False, seed=0, epoch=0)
        batches = Checks(self._columns, options)

        def check_some(call: Call, start: int) -> tuple[int, dict[int, Error]]:
            indices = order.indices(range(start, min(start + _CHECKED_AT_ONCE, count)))
            return start + len(indices), batches.errors(call, indices, order.seeds(indices))

        bad: dict[int, Error] = {}
        starts, depth = range(0, count, _CHECKED_AT_ONCE), default_depth(self._connection)
        with Progress() as progress, Ahead(self._connection, check_some, starts, depth) as results:
            for done, errors in results:
                bad.update(sorted(errors.items()))
                progress.show(f"checked {done:,} of {count:,} samples: {len(bad):,} bad")
        return bad

    def _columns(self, call: Call, indices: Indices, seeds: Seeds) -> Columns:
        return self._read(call, self._rows(indices), seeds)

    def _fingerprint(self) -> int:
        digest = Digest()
        self._describe(digest)
        if self._subset is not None:
            digest.add(self._subset)
        return digest.number()

    def _rows(self, indices: Indices) -> Indices:
        return indices if self._subset is None else self._subset[indices]

    def _checked(self, indices: Any) -> Indices:
        """A new array, in which none counts from the end."""
        values = np.asarray(indices if hasattr(indices, "__array__") else list(indices))
        if values.ndim != 1 or (values.size and values.dtype.kind not in "iu"):
            raise TypeError(
                f"the indices are {values.dtype} {values.shape}; they must be a list of integers"
            )
        count = len(self)
        if (outside := (values < -count) | (values >= count)).any():
            raise InvalidIndexError(
                f"index {values[outside][0]} is out of range for {count} samples", INVALID_REQUEST
            )
        return values.astype(np.int64) % count

    @abc.abstractmethod
    def _row_count(self) -> int: ...

    @abc.abstractmethod
    def _read(self, call: Call, rows: Indices, seeds: Seeds) -> Columns:
        """A new dict of the fields of at least one row, with pictures as sources for `map`.

        It runs on a fetching thread, and makes any requests through `call`.
        """

    @abc.abstractmethod
    def _describe(self, digest: Digest) -> None:
        """Adds what tells these rows from others, and is the same in every process."""


def whole_number(name: str, value: SupportsIndex, least: int, bits: int = 63) -> int:
    try:
        number = integer(value)
    except TypeError:
        raise TypeError(f"{name} is {value!r}; it must be an integer") from None
    if not least <= number < 1 << bits:
        raise invalid(f"{name} is {number}; it must be from {least} to 2**{bits} - 1")
    return number
