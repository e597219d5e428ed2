"""Samples in tar files, as the webdataset package writes them."""

from __future__ import annotations

import io
import json
import posixpath
import tokenize
from collections.abc import Callable, Iterable
from typing import Any, SupportsIndex

import numpy as np

from restride import _transfer
from restride._arrays import Array
from restride._client import Client
from restride._connection import Call
from restride._errors import FailedPreconditionError, invalid
from restride._members import Member, Tar
from restride._settings import PathLike
from restride.data import _index_file, _shard_index, _shard_names
from restride.data._columns import PICTURES, Columns
from restride.data._dataset import Digest
from restride.data._indexed import Indexed
from restride.data._order import Indices, Seeds
from restride.data._shard_index import Fields, Index
from restride.data._strings import Strings

_DECODERS: dict[str, Callable[[bytes], Any]] = {
    "txt": bytes.decode,
    "cls": int,
    "json": json.loads,
    "npy": lambda data: np.lib.format.read_array(io.BytesIO(data), allow_pickle=False),
}
# NumPy and json let all of these out of damaged data.
_DECODING_ERRORS = (
    ValueError,
    TypeError,
    SyntaxError,
    OverflowError,
    RecursionError,
    MemoryError,
    tokenize.TokenError,
)


class WebDataset(Indexed):
    """A sample is a run of members whose names agree up to the first dot of their last part."""

    _KIND = "WebDataset"

    def __init__(
        self, client: Client, shards: PathLike | Iterable[PathLike], **fields: str
    ) -> None:
        """Lists the shards, whose paths are relative to the server's data root.

        Args:
            shards: A path or a list, where each may have `*`, `{000..099}` or `{a,b}`.
            fields: The extensions of each, of which the first that a sample has is taken, as in
                `image="jpg;png"`. `image` and `mask` go through the recipe. In other fields, `txt`
                gives text, `cls` an integer, `json` its value, `npy` an array, and the rest bytes.
        """
        super().__init__(client)
        paths = _shard_names.expand(self._connection, shards)
        self._use(_shard_index.build(self._connection, paths, _checked_fields(fields)))

    def locate(self, index: SupportsIndex) -> tuple[str, str]:
        """The path of a sample's shard, and its key: its members' name without the extension."""
        rows = self._rows(self._checked([index]))
        return self._tars_of(rows)[0].path, self._index.keys.take(rows)[0]

    def _arrays(self) -> dict[str, Array | Strings]:
        return _shard_index.to_arrays(self._index)

    def _restore(self, saved: _index_file.IndexFile) -> None:
        self._use(_shard_index.restore(saved))

    def _use(self, index: Index) -> None:
        self._index = index
        self._tars = list(map(Tar.of_version, index.shards.all(), index.versions.all()))
        self._shard_ends = np.cumsum(index.shard_sizes)
        self._fields = index.fields.all()
        self._extensions = index.extensions.all()

    def _row_count(self) -> int:
        return self._index.keys.size

    def _tars_of(self, rows: Indices) -> list[Tar]:
        return [self._tars[i] for i in np.searchsorted(self._shard_ends, rows, "right").tolist()]

    def _read(self, call: Call, rows: Indices, seeds: Seeds) -> Columns:
        index, tars, keys = self._index, self._tars_of(rows), self._index.keys.take(rows)
        columns: dict[str, list[Any]] = {}
        unread: list[tuple[list[Any], int]] = []  # places that still hold a member, not its value
        for number, field in enumerate(self._fields):
            places = rows * len(self._fields) + number
            extensions = [self._extensions[i] for i in index.member_extensions[places].tolist()]
            names = map(".".join, zip(keys, extensions, strict=True))
            spans = index.member_offsets[places].tolist(), index.member_sizes[places].tolist()
            column = columns[field] = list(map(Member, tars, names, *spans))
            if field in PICTURES:
                continue
            for i, content in enumerate(index.member_contents.take_bytes(places)):
                if len(content) == column[i].nbytes:
                    column[i] = _decoded(column[i], content)
                else:
                    unread.append((column, i))
        if unread:
            chains = [_shard_index.bytes_of(column[i]) for column, i in unread]
            fetched = _transfer.fetch_all(call, None, chains, as_torch=False, progress=None)
            for (column, i), data in zip(unread, fetched, strict=True):
                column[i] = _decoded(column[i], data.tobytes())
        return dict(columns)

    def _describe(self, digest: Digest) -> None:
        index = self._index
        digest.add(*map(posixpath.normpath, index.shards.all()))
        digest.add(index.shard_sizes, index.keys.bounds, index.keys.text)


def _checked_fields(fields: dict[str, str]) -> Fields:
    if not fields:
        raise invalid('there are no fields; name their extensions, as in image="jpg", label="cls"')
    if "index" in fields:
        raise invalid("there is a field 'index', which the loader adds itself; rename it")
    checked = {}
    for name, text in fields.items():
        if not isinstance(text, str):
            raise TypeError(f'{name} is {text!r}; it must be extensions, such as "jpg;png"')
        checked[name] = [part.strip().removeprefix(".") for part in text.lower().split(";")]
        if not all(checked[name]):
            raise invalid(f'{name} is {text!r}; it must be extensions, such as "jpg;png"')
    return checked


def _decoded(member: Member, data: bytes) -> Any:
    extension = member.name.rpartition(".")[2].lower()
    try:
        return _DECODERS.get(extension, bytes)(data)
    except _DECODING_ERRORS as cause:
        error = FailedPreconditionError(
            f"{member.tar.path!r}: member {member.name!r} is not valid as {extension}: {cause}",
            "FILE_UNREADABLE",
        )
        error.path = member.tar.path
        raise error from None
