"""An epoch's order and its samples' seeds.

A saved state is only a place in this order, so no release may change what these functions give.
"""

import math

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.int64]
Seeds = NDArray[np.uint64]

_ROUNDS = 12
_LEAST_SIDE = 4  # a smaller grid favours some orders


class Order:
    """Immutable, and of the same size for any number of samples."""

    def __init__(self, samples: int, shuffle: bool, seed: int, epoch: int) -> None:
        self._samples = np.uint64(samples)
        self._shuffle = shuffle
        [key] = _mixed(_mixed(np.array([seed], np.uint64)) + np.uint64(epoch))
        counts = np.arange(1 + _ROUNDS, dtype=np.uint64)
        self._seed_key, *self._round_keys = _mixed(counts + key)
        rows = max(_LEAST_SIDE, math.isqrt(samples))
        self._sides = np.uint64(rows), np.uint64(max(_LEAST_SIDE, -(-samples // rows)))

    def indices(self, positions: range) -> Indices:
        """Of the samples at these positions of the epoch."""
        cells = np.arange(positions.start, positions.stop, dtype=np.uint64)
        if self._shuffle:
            cells = self._permuted(cells)
            # The grid has some cells too many. Going on from one leads back to a sample.
            while (outside := cells >= self._samples).any():
                cells[outside] = self._permuted(cells[outside])
        return cells.astype(np.int64)

    def seeds(self, indices: Indices) -> Seeds:
        return _mixed(_mixed(indices.astype(np.uint64)) ^ self._seed_key)

    def _permuted(self, cells: Seeds) -> Seeds:
        """A Feistel network on a grid. A round shifts each row by a hash, and transposes."""
        rows, columns = self._sides
        row, column = np.divmod(cells, columns)
        for key in self._round_keys:
            row, column = (column + (_mixed(row ^ key) >> np.uint64(1))) % columns, row
            rows, columns = columns, rows
        permuted: Seeds = row * columns + column
        return permuted


def _mixed(x: Seeds) -> Seeds:
    """SplitMix64's output for the state `x`."""
    x = x + np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))
