"""Which positions of an epoch each rank takes at each step."""

import sys
from collections.abc import Iterator
from typing import NamedTuple

from restride._errors import invalid


class Step(NamedTuple):
    positions: range  # this rank's
    end: int  # where the epoch goes on after this step, for all ranks


class Ranks(NamedTuple):
    rank: int
    world_size: int

    @staticmethod
    def find(rank: int | None, world_size: int | None) -> "Ranks":
        """What is not given comes from torch.distributed, as it is now."""
        if rank is None and world_size == 1:
            rank = 0
        group = sys.modules.get("torch.distributed")
        if group is not None and group.is_available() and group.is_initialized():
            rank = group.get_rank() if rank is None else rank
            world_size = group.get_world_size() if world_size is None else world_size
        elif rank is None and world_size is None:
            rank, world_size = 0, 1
        if rank is None or world_size is None:
            raise invalid("torch.distributed is not set up, so give both rank and world_size")
        if rank >= world_size:
            raise invalid(f"rank is {rank}; it must be less than world_size, which is {world_size}")
        return Ranks(rank, world_size)


class Schedule:
    """The steps from position `start` to the end of an epoch. Every rank has as many."""

    def __init__(
        self, samples: int, start: int, batch_size: int, ranks: Ranks, drop_last: bool
    ) -> None:
        if not samples:
            raise invalid("the data set is empty")
        if samples < ranks.world_size:
            raise invalid(
                f"the data set has {samples} samples, which is fewer than the "
                f"{ranks.world_size} ranks"
            )
        self._samples, self._start, self._ranks = samples, start, ranks
        self._full_size = batch_size * ranks.world_size
        self._full_steps, rest = divmod(samples - start, self._full_size)
        self._last_sizes = [] if drop_last or not rest else [rest]
        if self._last_sizes and rest < ranks.world_size:
            if not self._full_steps:
                raise invalid(
                    f"the state leaves {rest} samples of its epoch, which is fewer than the "
                    f"{ranks.world_size} ranks; resume on fewer, or go on with set_epoch"
                )
            # Some rank would get nothing, so the step before is shared out as well.
            self._full_steps -= 1
            rest += self._full_size
            self._last_sizes = [rest] if batch_size == 1 else [rest - rest // 2, rest // 2]

    def __len__(self) -> int:
        return self._full_steps + len(self._last_sizes)

    def __iter__(self) -> Iterator[Step]:
        rank, world_size = self._ranks
        begin, count = self._start, len(self)
        for step in range(count):
            is_full = step < self._full_steps
            size = self._full_size if is_full else self._last_sizes[step - self._full_steps]
            share, larger_shares = divmod(size, world_size)
            first = begin + rank * share + min(rank, larger_shares)
            begin += size
            positions = range(first, first + share + (rank < larger_shares))
            yield Step(positions, begin if step + 1 < count else self._samples)
