"""Which beginnings of chains are parts of their own in a batch.

The server fuses operations only within a part, and computes only a part once for all its users. So
a beginning is shared if it is costly to send or to compute again: a join, an index array, or
anything that leads to a reduction or to arithmetic between tensors.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable

import numpy as np

from restride import _wire
from restride._chain import Chain, Join, Leaf, Operand, Operations
from restride.v1.operations_pb2 import Operation

# A smaller operation is cheaper to repeat than to share.
_LARGE_OPERATION_BYTES = 512
_REDUCTION_TAGS = tuple(
    _wire.field(number, b"")[:-1]
    for number in (Operation.REDUCE_FIELD_NUMBER, Operation.HISTOGRAM_FIELD_NUMBER)
)


def key_of(source: Leaf | Join) -> Hashable:
    return id(source) if isinstance(source, np.ndarray) else source


class _Beginning:
    """A node in the tree of the chains on one source."""

    __slots__ = ("is_counted", "longer", "users")

    def __init__(self) -> None:
        self.longer: dict[bytes | Operand, _Beginning] = {}
        self.users = 0  # the distinct chains that would share it
        self.is_counted = False  # as a whole chain


class Beginnings:
    """Of some chains, and of all that they are made of."""

    def __init__(self, chains: Iterable[Chain] = ()) -> None:
        self._roots: dict[Hashable, _Beginning] = {}
        self._seen: set[Join | Operand] = set()
        for chain in chains:
            self._add(chain)

    def shared_length(self, source: Leaf | Join, operations: Operations) -> int | None:
        """The operations of the longest beginning that other chains have too. None: no such."""
        node = self._roots.get(key_of(source)) if self._roots else None
        users: list[int] = []
        while node is not None:
            users.append(node.users)
            length = len(users) - 1
            node = node.longer.get(operations[length]) if length < len(operations) else None
        own = users[-1] if len(users) > len(operations) else 0
        return next((n for n in reversed(range(len(users))) if users[n] > max(1, own)), None)

    def _add(self, chain: Chain, is_operand: bool = False) -> None:
        source, operations = chain.source, chain.operations
        lengths = _lengths_worth_sharing(chain, is_operand)
        if not lengths:
            return
        path = [self._roots.setdefault(key_of(source), _Beginning())]
        for operation in operations:
            longer = path[-1].longer
            path.append(longer.get(operation) or longer.setdefault(operation, _Beginning()))
        if path[-1].is_counted:
            return
        path[-1].is_counted = True
        for length in lengths:
            path[length].users += 1
        if isinstance(source, Join) and source not in self._seen:
            self._seen.add(source)
            for part in source.parts:
                self._add(part)
        for operand in chain.operands():
            if operand not in self._seen:
                self._seen.add(operand)
                self._add(operand.chain, is_operand=True)


def _lengths_worth_sharing(chain: Chain, is_operand: bool) -> list[int]:
    """How many operations each such beginning has."""
    lengths = [0] if type(chain.source) is Join else []
    all_lengths = range(1, len(chain.operations) + 1)
    large = []
    for length, operation in zip(all_lengths, chain.operations, strict=True):
        if is_operand or isinstance(operation, Operand) or operation.startswith(_REDUCTION_TAGS):
            return [*lengths, *all_lengths]
        if len(operation) >= _LARGE_OPERATION_BYTES:
            large.append(length)
    return lengths + large
