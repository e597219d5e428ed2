"""The samples of a map: from the caller's lists to the flat lists of a `Batch` message."""

import dataclasses
import itertools
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from restride import _batch, _files, _pictures, _torch, _wire
from restride._arguments import integers
from restride._chain import Chain, File, Leaf, Picture
from restride._connection import Connection
from restride._errors import invalid
from restride._lazy_tensor import LazyTensor
from restride._members import Member
from restride.v1 import batch_pb2, tensor_pb2
from restride.v1.batch_pb2 import SampleInput

Input = File | Picture | Chain

_UPRIGHT_FILE = tensor_pb2.FileSource(picture={"orient": True}).SerializeToString()
_UPRIGHT_PICTURE = tensor_pb2.Picture(options={"orient": True}).SerializeToString()


class Sample(NamedTuple):
    picture: Input
    mask: Input | None
    seed: int


class Opener:
    """Turns the caller's sources into inputs, without a call and without looking into any bytes."""

    def __init__(self, name: str, options: _files.Options) -> None:
        self._name = name
        self._says_upright = bool(options.orient)
        self._file_fields = _files.common_fields(options)
        chosen = _pictures.options(options.mode, options.orient, options.draft)
        self._picture_fields = tensor_pb2.Picture(options=chosen).SerializeToString()

    def inputs(self, connection: Connection, sources: Iterable[Any]) -> list[Input]:
        if isinstance(sources, str | bytes | bytearray | os.PathLike | LazyTensor | Mapping):
            raise TypeError(
                f"{self._name} is a {type(sources).__name__}; give a list with one for each sample"
            )
        return [self._input(connection, i, source) for i, source in enumerate(sources)]

    def _input(self, connection: Connection, position: int, source: Any) -> Input:
        if type(source) is Member:
            return source.file(self._file_fields)
        if isinstance(source, (str, os.PathLike)):
            return _files.file_at(os.fsdecode(source), self._file_fields)
        if _is_encoded(source):
            return Picture(_pictures.as_bytes(source), b"", self._picture_fields)
        if not isinstance(source, LazyTensor):
            raise TypeError(
                f"{self._name}[{position}] is a {type(source).__name__}; give a path, the bytes of "
                "a file, or a lazy tensor, which client.tensor makes of pixels"
            )
        if source._connection.identity != connection.identity:
            raise invalid(
                f"{self._name}[{position}], from {source._chain.origin()}, belongs to another "
                "client; one call cannot use the tensors of different clients"
            )
        return self._bare(source._chain)

    def _bare(self, chain: Chain) -> Input:
        """Only of a source itself does the server know that it is turned, or may be a draft."""
        leaf = chain.source
        if chain.operations or not isinstance(leaf, File | Picture):
            return chain
        if not self._says_upright:
            return leaf
        # A later field overrides an earlier one, so the tensor's own choice stands.
        if isinstance(leaf, File):
            return leaf._replace(message=_UPRIGHT_FILE + leaf.message)
        return dataclasses.replace(leaf, fields=_UPRIGHT_PICTURE + leaf.fields)


def _is_encoded(source: Any) -> bool:
    if isinstance(source, np.ndarray) or _torch.is_tensor(source):
        return bool(source.ndim == 1 and str(source.dtype).endswith("uint8"))
    return isinstance(source, (bytes, bytearray, memoryview))


def samples(
    pictures: Sequence[Input], masks: Sequence[Input] | None, seeds: Iterable[SupportsIndex] | None
) -> list[Sample]:
    if not pictures:
        raise invalid("sources is empty; give at least one")
    if seeds is None:
        # Neither disturbs a seeded program, nor repeats itself in forked workers.
        seeds = np.frombuffer(os.urandom(8 * len(pictures)), np.uint64)
    if not isinstance(seeds, Iterable):
        raise TypeError(f"seeds is {seeds!r}; give one for each source, as range(n) does")
    numbers = integers(seeds)
    for name, given in [("seeds", numbers), ("masks", masks)]:
        if given is not None and len(given) != len(pictures):
            raise invalid(f"{name} has {len(given)} items, but sources has {len(pictures)}")
    for seed in min(numbers), max(numbers):
        if not 0 <= seed < 1 << 64:
            raise invalid(f"seeds[{numbers.index(seed)}] is {seed}; it must be 0 to 2**64 - 1")
    return list(map(Sample, pictures, masks or itertools.repeat(None), numbers))


def path_of(source: Input | None) -> str | None:
    leaf = source.source if isinstance(source, Chain) else source
    return leaf.path if isinstance(leaf, File) else None


class MapBatch(_batch.Batch):
    """Samples share no file and no picture, so that each fails, and is decoded, by itself.

    They do share a local array, of which each may be a small part.
    """

    def __init__(self, samples: Sequence[Sample], fields: bytes, result_count: int) -> None:
        """`fields` is an encoded `Mapping` without samples."""
        super().__init__([])
        self.samples = samples
        self._view_count = len(samples) * result_count
        self._array_places: dict[int, int] = {}
        encoded = _wire.repeated(batch_pb2.Mapping.SAMPLES_FIELD_NUMBER, map(self._sample, samples))
        self._wanted = _wire.field(batch_pb2.Batch.MAP_FIELD_NUMBER, fields + encoded)

    def fits_one_call(self) -> bool:
        return len(self._parts) + self._view_count <= _batch.MAX_PARTS and super().fits_one_call()

    def _sample(self, sample: Sample) -> bytes:
        message = _wire.field(batch_pb2.Sample.PICTURE_FIELD_NUMBER, self._input(sample.picture))
        if sample.mask is not None:
            message += _wire.field(batch_pb2.Sample.MASK_FIELD_NUMBER, self._input(sample.mask))
        return message + _wire.integer(batch_pb2.Sample.SEED_FIELD_NUMBER, sample.seed)

    def _input(self, source: Input) -> bytes:
        if not isinstance(source, Chain):
            self.sources.append(source)
            return _wire.integer(SampleInput.SOURCE_FIELD_NUMBER, len(self.sources) - 1)
        self._source_places.clear()
        [place] = self._add([source])
        return _wire.integer(SampleInput.PART_FIELD_NUMBER, place)

    def _source_place(self, source: Leaf) -> int:
        if not isinstance(source, np.ndarray):
            return super()._source_place(source)
        if id(source) not in self._array_places:
            self._array_places[id(source)] = super()._source_place(source)
        return self._array_places[id(source)]
