"""Which beginnings of chains are parts of their own in a batch.

The server fuses operations only within a part, and computes only a part once for all its users. So
a beginning is shared if it is costly to send or to compute again: a join, an index array, or
anything that leads to a reduction or to arithmetic between tensors.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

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
        self._reduced: set[Hashable] = set()  # the sources that lead to a reduction
        self._operands: set[Operand] = set()
        everything: list[Chain] = []
        self._gather(chains, everything, set())
        operand_ids = {id(operand.chain) for operand in self._operands}
        for chain in everything:
            is_reduced = bool(self._reduced) and key_of(chain.source) in self._reduced
            if is_reduced or chain.operand_depth or id(chain) in operand_ids:
                # The server can keep a part for a reduction and its other readers, but no source.
                first = 0 if is_reduced or type(chain.source) is Join else 1
                self._count(chain, range(first, len(chain.operations) + 1))
            elif lengths := _large_lengths(chain):
                self._count(chain, lengths)

    def shared_length(self, source: Leaf | Join, operations: Operations) -> int | None:
        """The operations of the longest beginning that other chains have too. None: no such."""
        node = self._roots.get(key_of(source)) if self._roots else None
        if node is None:
            return None
        users = [node.users]
        for operation in operations:
            if (node := node.longer.get(operation)) is None:
                break
            users.append(node.users)
        own = 0 if node is None else node.users
        return next((n for n in reversed(range(len(users))) if users[n] > max(1, own)), None)

    def _gather(self, chains: Iterable[Chain], everything: list[Chain], joins: set[Join]) -> None:
        for chain in chains:
            everything.append(chain)
            if type(source := chain.source) is Join and source not in joins:
                joins.add(source)
                self._gather(source.parts, everything, joins)
            for operation in chain.operations:
                if isinstance(operation, bytes):
                    if operation.startswith(_REDUCTION_TAGS):
                        self._reduced.add(key_of(source))
                elif operation not in self._operands:
                    self._operands.add(operation)
                    self._gather([operation.chain], everything, joins)

    def _count(self, chain: Chain, lengths: Sequence[int]) -> None:
        """`lengths` are the operations of each beginning that it would share."""
        path = [self._roots.setdefault(key_of(chain.source), _Beginning())]
        for operation in chain.operations:
            longer = path[-1].longer
            path.append(longer.get(operation) or longer.setdefault(operation, _Beginning()))
        if not path[-1].is_counted:
            path[-1].is_counted = True
            for length in lengths:
                path[length].users += 1


def _large_lengths(chain: Chain) -> list[int]:
    """How many operations each beginning has that is costly to send."""
    lengths = [0] if type(chain.source) is Join else []
    for length, operation in enumerate(chain.operations, 1):
        if isinstance(operation, bytes) and len(operation) >= _LARGE_OPERATION_BYTES:
            lengths.append(length)
    return lengths
