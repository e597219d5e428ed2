"""What a file says of a tensor, beside its values."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from restride._arguments import Shape
from restride.v1.service_pb2 import StoredInfo


class Stored(NamedTuple):
    shape: Shape = ()
    chunks: Shape | None = None
    attributes: bytes = b""  # an encoded `StoredInfo`, which the tensors of a file may share

    def attrs(self) -> dict[str, Any]:
        attrs = {}
        for attribute in StoredInfo.FromString(self.attributes).attributes:
            values = [value for item in attribute.values for _, value in item.ListFields()]
            attrs[attribute.name] = values if attribute.is_list else values[0]
        return attrs


def series(infos: Iterable[StoredInfo], tensors: Iterable[Any]) -> Iterator[Stored | None]:
    """From one reply, for as many of its tensors as it has `infos`."""
    attributes = b""
    for info, tensor in zip(infos, tensors, strict=False):
        if info.attributes:
            attributes = StoredInfo(attributes=info.attributes).SerializeToString()
        elif not info.attributes_as_before:
            attributes = b""
        if info.HasField("chunks"):
            yield Stored(tuple(tensor.shape), tuple(info.chunks.extents), attributes)
        else:
            yield Stored(attributes=attributes) if attributes else None
