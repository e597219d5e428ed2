"""Samples that the user lists."""

import os
from collections.abc import Mapping
from typing import Any, Protocol

import numpy as np

from restride._client import Client
from restride._connection import Call
from restride.data import _columns
from restride.data._columns import Columns
from restride.data._dataset import Dataset, Digest
from restride.data._order import Indices, Seeds

_FINGERPRINTED_ITEMS = 64  # reading all of them may take hours


class _Items(Protocol):
    def __len__(self) -> int: ...

    def __getitem__(self, index: int, /) -> Mapping[str, Any]: ...


class Samples(Dataset):
    """Any sequence of dicts, such as a list or a Hugging Face `Dataset`.

    `image` and `mask` are paths on the server, encoded bytes, or Hugging Face's dicts of `bytes`
    and `path`. The sequence is not copied, and several threads read it at once.
    """

    def __init__(self, client: Client, items: _Items) -> None:
        super().__init__(client)
        if isinstance(items, Mapping | str | bytes) or not hasattr(items, "__getitem__"):
            raise TypeError(f"items is a {type(items).__name__}; it must be a sequence of dicts")
        self._items = items

    def _row_count(self) -> int:
        return len(self._items)

    def _read(self, call: Call, rows: Indices, seeds: Seeds) -> Columns:
        return _columns.gather(call, rows, lambda place: self._items[int(rows[place])])

    def _describe(self, digest: Digest) -> None:
        count = min(len(self._items), _FINGERPRINTED_ITEMS)
        for i in range(count):
            row = i * (len(self._items) - 1) // max(1, count - 1)
            item = _columns.checked_sample(self._items[row], row)
            for name in sorted(item, key=str):
                value = item[name]
                value = _columns.unwrapped(value) if name in _columns.PICTURES else value
                if isinstance(value, os.PathLike):
                    digest.add(os.fspath(value))
                elif isinstance(value, str | bytes):
                    digest.add(value)
                elif isinstance(value, int | np.integer):
                    digest.add(str(int(value)))
