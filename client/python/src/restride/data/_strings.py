"""Very many strings in two arrays."""

import array
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from restride.data._order import Indices


class Strings(NamedTuple):
    text: NDArray[np.uint8]  # UTF-8, end to end
    bounds: Indices  # string i is text[bounds[i] : bounds[i + 1]]

    @property
    def size(self) -> int:
        return len(self.bounds) - 1

    def take(self, indices: Indices) -> list[str]:
        return list(map(bytes.decode, self.take_bytes(indices)))

    def take_bytes(self, indices: Indices) -> list[bytes]:
        text = self.text.data
        spans = zip(self.bounds[indices].tolist(), self.bounds[indices + 1].tolist(), strict=True)
        return [text[begin:end].tobytes() for begin, end in spans]

    def all(self) -> list[str]:
        return self.take(np.arange(self.size))


def packed(strings: Sequence[str]) -> Strings:
    builder = StringsBuilder()
    builder.extend(strings)
    return builder.finish()


class StringsBuilder:
    def __init__(self) -> None:
        self._text = bytearray()
        self._bounds = array.array("q", [0])

    def extend(self, strings: Sequence[str]) -> None:
        self.extend_bytes(list(map(str.encode, strings)))

    def extend_bytes(self, encoded: Sequence[bytes]) -> None:
        lengths = np.fromiter(map(len, encoded), np.int64, len(encoded))
        self._bounds.frombytes((len(self._text) + lengths.cumsum()).tobytes())
        self._text += b"".join(encoded)

    def finish(self) -> Strings:
        return Strings(np.frombuffer(self._text, np.uint8), np.frombuffer(self._bounds, np.int64))
