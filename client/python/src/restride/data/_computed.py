"""Samples that a function makes."""

from collections.abc import Callable, Mapping
from typing import Any, SupportsIndex

import numpy as np

from restride._client import Client
from restride._connection import Call
from restride.data import _columns
from restride.data._columns import Columns
from restride.data._dataset import Dataset, Digest, whole_number
from restride.data._order import Indices, Seeds


class Computed(Dataset):
    """`function(index, rng)` gives a sample, as a dict of lazy tensors and plain values.

    `rng` is a NumPy generator for that sample and epoch. Several threads call the function at once,
    and it may be called again for a sample.
    """

    def __init__(
        self,
        client: Client,
        length: SupportsIndex,
        function: Callable[[int, np.random.Generator], Mapping[str, Any]],
    ) -> None:
        super().__init__(client)
        if not callable(function):
            raise TypeError(f"function is a {type(function).__name__}; it must be callable")
        self._length = whole_number("length", length, 0)
        self._function = function

    def _row_count(self) -> int:
        return self._length

    def _read(self, call: Call, rows: Indices, seeds: Seeds) -> Columns:
        def sample(place: int) -> Mapping[str, Any]:
            rng = np.random.Generator(np.random.PCG64(int(seeds[place])))
            return self._function(int(rows[place]), rng)

        return _columns.gather(call, rows, sample)

    def _describe(self, digest: Digest) -> None:
        digest.add(str(self._length))  # nothing about a function stays the same between runs
