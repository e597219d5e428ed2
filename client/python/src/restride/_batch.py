"""Chains as the flat lists of a `Batch` message."""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

from restride import _wire
from restride._chain import (
    MAX_DEPTH,
    MAX_PART_OPERATIONS,
    Chain,
    File,
    Join,
    Leaf,
    Operand,
    Operations,
    Picture,
)
from restride._errors import past_limit
from restride._sharing import Beginnings, key_of
from restride.v1 import batch_pb2
from restride.v1.batch_pb2 import Part
from restride.v1.operations_pb2 import Operation

# The limits in batch.proto, and of a server with default flags.
MAX_SOURCES = MAX_RESULTS = 32_768
MAX_PARTS = 131_072
_MAX_MESSAGE_BYTES = 16 << 20
_MAX_OPERATIONS = 1 << 18  # a request holds 2^21 messages, and an operation is a few

# Local data up to this size travels in the request, since waiting to be admitted would cost more
# than it saves.
MAX_INLINE_BYTES = 1 << 20
# The server holds all of a call's uploaded pictures at once.
_MAX_PICTURE_BYTES = 32 << 20
# What a source takes beyond its `FileSource`, at most: framing, and a version or a shape.
_SOURCE_OVERHEAD_BYTES = 128

_Source = Leaf | Join
_Item = TypeVar("_Item")
_Batch = TypeVar("_Batch", bound="Batch")


class _TooDeepError(Exception):
    pass


class Batch:
    """Each source is listed once, and so is each chain.

    A chain is one part, unless it is too long for one, or `_sharing` takes out its beginning.
    """

    def __init__(self, results: Sequence[Chain]) -> None:
        self.results = results
        self.sources: list[Leaf] = []
        self._parts: list[bytes] = []
        self._depths: list[int] = []  # of each part
        self._source_places: dict[Hashable, int] = {}
        # By source and then operations, since a pair for each would busy the garbage collector.
        self._part_places: defaultdict[Hashable, dict[Operations, int]] = defaultdict(dict)
        self._operation_count = 0
        self._beginnings = Beginnings()
        # The fields that say what to send.
        self._wanted = batch_pb2.Batch(results=self._add(results)).SerializeToString()

    def encode(self, sources: Iterable[bytes]) -> bytes:
        """Takes a `Source` message for each of `self.sources`."""
        return b"".join(
            (
                _wire.repeated(batch_pb2.Batch.SOURCES_FIELD_NUMBER, sources),
                _wire.repeated(batch_pb2.Batch.PARTS_FIELD_NUMBER, self._parts),
                self._wanted,
            )
        )

    def fits_one_call(self) -> bool:
        size = sum(map(len, self._parts)) + 8 * len(self._parts) + len(self._wanted)
        size += sum(len(source.message) for source in self.sources if type(source) is File)
        size += _SOURCE_OVERHEAD_BYTES * len(self.sources) + MAX_INLINE_BYTES
        return (
            len(self.sources) <= MAX_SOURCES
            and len(self._parts) <= MAX_PARTS
            and self._operation_count <= _MAX_OPERATIONS
            and size <= _MAX_MESSAGE_BYTES
            and picture_bytes(self.sources) <= _MAX_PICTURE_BYTES
        )

    def _add(self, chains: Sequence[Chain]) -> list[int]:
        """Adds parts that share nothing with earlier ones, and returns the places of `chains`."""
        part_count, operation_count = len(self._parts), self._operation_count
        # Sharing makes parts deeper, as when each of many running totals builds on the last.
        for self._beginnings in Beginnings(chains), Beginnings():
            self._part_places.clear()
            with contextlib.suppress(_TooDeepError):
                return self._places(chains, 0)
            del self._parts[part_count:], self._depths[part_count:]
            self._operation_count = operation_count
        raise past_limit(
            f"the tensor needs parts that are nested more than {MAX_DEPTH} deep, counting one for "
            f"each join, each operand and every {MAX_PART_OPERATIONS} operations; fetch a result "
            "in between"
        )

    def _places(self, chains: Iterable[Chain], level: int) -> list[int]:
        return [self._place(chain.source, chain.operations, level) for chain in chains]

    def _place(self, source: _Source, operations: Operations, level: int) -> int:
        """`level` counts the parts that wait for this one."""
        if level > MAX_DEPTH:
            raise _TooDeepError
        places = self._part_places[key_of(source)]
        place = places.get(operations)
        if place is None:
            place = places[operations] = self._add_part(source, operations, level + 1)
        if level + self._depths[place] > MAX_DEPTH:
            raise _TooDeepError
        return place

    def _add_part(self, source: _Source, operations: Operations, level: int) -> int:
        length = self._beginnings.shared_length(source, operations)
        if (own := len(operations) - (length or 0)) > MAX_PART_OPERATIONS:
            length = len(operations) - (own % MAX_PART_OPERATIONS or MAX_PART_OPERATIONS)
        if length is not None:
            inputs = [self._place(source, operations[:length], level)]
            start = _wire.integer(Part.PART_FIELD_NUMBER, inputs[0])
        elif isinstance(source, Join):
            inputs = self._places(source.parts, level)
            join = batch_pb2.Join(parts=inputs, axis=source.axis)
            number = Part.DESCRIPTOR.fields_by_name[source.kind].number
            start = _wire.field(number, join.SerializeToString())
        else:
            inputs = []
            start = _wire.integer(Part.SOURCE_FIELD_NUMBER, self._source_place(source))
        fields = [start]
        for operation in operations[length:]:
            if isinstance(operation, Operand):
                inputs += self._places([operation.chain], level)
                operation = _binary(operation, inputs[-1])
            fields.append(_wire.field(Part.OPERATIONS_FIELD_NUMBER, operation))
        self._parts.append(b"".join(fields))
        self._depths.append(1 + max([self._depths[place] for place in inputs]) if inputs else 0)
        self._operation_count += len(fields) - 1
        return len(self._parts) - 1

    def _source_place(self, source: Leaf) -> int:
        place = self._source_places.setdefault(key_of(source), len(self.sources))
        if place == len(self.sources):
            self.sources.append(source)
        return place


def split(
    items: Sequence[_Item], make: Callable[[Sequence[_Item]], _Batch], most: int = MAX_RESULTS
) -> Iterator[_Batch]:
    """Batches that each fit one call. A single item is left for the server to judge."""
    for start in range(0, len(items), most):
        some = items[start : start + most]
        batch = make(some)
        if len(some) == 1 or batch.fits_one_call():
            yield batch
        else:
            yield from split(some, make, (len(some) + 1) // 2)


def local_bytes(sources: Iterable[Leaf]) -> int:
    return sum([source.nbytes for source in sources if not isinstance(source, File)])


def picture_bytes(sources: Iterable[Leaf]) -> int:
    return sum([source.nbytes for source in sources if type(source) is Picture])


def _binary(operand: Operand, place: int) -> bytes:
    fields = {"function": operand.function, "part": place, "operand_first": operand.is_first}
    return Operation(binary=fields).SerializeToString()
