"""Chains as the flat lists of a `Batch` message."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from restride import _wire
from restride._chain import Chain, File, Join, Leaf, Picture
from restride.v1 import batch_pb2
from restride.v1.batch_pb2 import Part

# The limits in batch.proto, and of a server with default flags.
MAX_SOURCES = MAX_RESULTS = 32_768
MAX_PARTS = 131_072
MAX_DEPTH = 32
_MAX_MESSAGE_BYTES = 16 << 20
_MAX_OPERATIONS = 1 << 18  # a request holds 2^21 messages, and an operation is a few

# Local data up to this size travels in the request, since waiting to be admitted would cost more
# than it saves.
MAX_INLINE_BYTES = 1 << 20
# The server holds all of a call's uploaded pictures at once.
_MAX_PICTURE_BYTES = 32 << 20
# What a source takes beyond its `FileSource`, at most: framing, and a version or a shape.
_SOURCE_OVERHEAD_BYTES = 128
# A smaller operation is cheaper to repeat than to share.
_LARGE_OPERATION_BYTES = 512

_Source = Leaf | Join
_Operations = tuple[bytes, ...]
_Item = TypeVar("_Item")
_Batch = TypeVar("_Batch", bound="Batch")


class Batch:
    """Each source is listed once, and so is each chain.

    The server fuses operations only within a part. So a chain is one part, unless it begins with
    something that is costly to repeat and that others begin with too: a join, or an index array.
    """

    def __init__(self, results: Sequence[Chain]) -> None:
        self.results = results
        self.sources: list[Leaf] = []
        self._parts: list[bytes] = []
        self._source_places: dict[Hashable, int] = {}
        # By source and then operations, since a pair for each would busy the garbage collector.
        self._part_places: defaultdict[Hashable, dict[_Operations, int]] = defaultdict(dict)
        self._operation_count = 0
        self._users: Counter[tuple[Hashable, _Operations]] = Counter()
        self._count_users(results, set())
        # The fields that say what to send.
        self._wanted = batch_pb2.Batch(results=self._places(results)).SerializeToString()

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

    def _count_users(self, chains: Iterable[Chain], seen: set[Hashable]) -> None:
        """Counts the distinct chains that have each costly beginning."""
        for source, operations, _, _ in chains:
            lengths = _costly_lengths(source, operations)
            if lengths and (chain := (_key(source), operations)) not in seen:
                seen.add(chain)
                self._users.update([(chain[0], operations[:length]) for length in lengths])
                if isinstance(source, Join) and source not in seen:
                    seen.add(source)
                    self._count_users(source.parts, seen)

    def _places(self, chains: Iterable[Chain]) -> list[int]:
        return [self._place(chain.source, chain.operations) for chain in chains]

    def _place(self, source: _Source, operations: _Operations) -> int:
        key = _key(source)
        places = self._part_places[key]
        place = places.get(operations)
        if place is None:
            part = self._encode_part(source, key, operations)
            place = places[operations] = len(self._parts)
            self._parts.append(part)
            self._operation_count += len(operations)
        return place

    def _encode_part(self, source: _Source, key: Hashable, operations: _Operations) -> bytes:
        for length in reversed(_costly_lengths(source, operations)):
            if self._users[key, operations[:length]] > max(1, self._users[key, operations]):
                shared = self._place(source, operations[:length])
                start = _wire.integer(Part.PART_FIELD_NUMBER, shared)
                return start + _wire.repeated(Part.OPERATIONS_FIELD_NUMBER, operations[length:])
        if isinstance(source, Join):
            join = batch_pb2.Join(parts=self._places(source.parts), axis=source.axis)
            number = Part.DESCRIPTOR.fields_by_name[source.kind].number
            start = _wire.field(number, join.SerializeToString())
        else:
            start = _wire.integer(Part.SOURCE_FIELD_NUMBER, self._source_place(source))
        return start + _wire.repeated(Part.OPERATIONS_FIELD_NUMBER, operations)

    def _source_place(self, source: Leaf) -> int:
        place = self._source_places.setdefault(_key(source), len(self.sources))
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


def _key(source: _Source) -> Hashable:
    return id(source) if isinstance(source, np.ndarray) else source


def _costly_lengths(source: _Source, operations: _Operations) -> list[int]:
    """How many operations each beginning of a chain has that may be worth sharing."""
    lengths = [0] if type(source) is Join else []
    for length, operation in enumerate(operations, 1):
        if len(operation) >= _LARGE_OPERATION_BYTES:
            lengths.append(length)
    return lengths
