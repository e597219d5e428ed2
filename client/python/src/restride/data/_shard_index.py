"""Where the fields of each sample lie in some tar files."""

import itertools
import re
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from restride._arrays import Array
from restride._chain import Chain
from restride._connection import Call, Connection
from restride._dtypes import canonical
from restride._errors import FailedPreconditionError, NotFoundError, PermissionDeniedError
from restride._members import Member, Tar
from restride._queries import explain, pages
from restride._steps import Spec
from restride.data._ahead import Ahead, default_depth
from restride.data._index_file import IndexFile
from restride.data._order import Indices
from restride.data._progress import Progress
from restride.data._strings import Strings, StringsBuilder, packed
from restride.v1 import service_pb2 as pb
from restride.v1.tensor_pb2 import DTYPE_UINT8, FileSource

# For each field, its extensions in lower case, with the best first.
Fields = Mapping[str, Sequence[str]]

_BYTE = canonical("uint8")
_PAGE_SIZE = 20_000
_METADATA = re.compile(r"__[^/]*__($|/)")


class Index(NamedTuple):
    """Samples go shard by shard, and members sample by sample, one for each field.

    The names here are those of the saved arrays.
    """

    shards: Strings
    versions: Strings
    shard_sizes: Indices  # in samples
    fields: Strings
    extensions: Strings  # as the tars spell them
    keys: Strings
    # Of each member. The numbers are of the narrowest dtype that holds them.
    member_extensions: Array
    member_offsets: Array
    member_sizes: Array
    member_contents: Strings  # not text: all the bytes of a very small member, or none


class _Shard(NamedTuple):
    path: str
    version: str
    keys: list[str]
    members: list[tuple[str, int, int, bytes]]  # extension, offset, size and content
    left_out: int


def build(connection: Connection, paths: Iterable[str], fields: Fields) -> Index:
    def read(call: Call, path: str) -> _Shard:
        return _read_shard(call, path, fields)

    shards: list[tuple[str, str, int]] = []
    numbers: list[list[Array]] = []
    places: dict[str, int] = {}  # of extensions
    incomplete: dict[str, int] = {}
    keys, contents, count = StringsBuilder(), StringsBuilder(), 0
    with Progress() as progress, Ahead(connection, read, paths, default_depth(connection)) as found:
        for shard in found:
            shards.append((shard.path, shard.version, len(shard.keys)))
            if not shard.keys:
                raise NotFoundError(
                    f"{shard.path!r} has no samples{_hint(shard)}", "FILE_NOT_FOUND"
                )
            if shard.left_out:
                incomplete[shard.path] = shard.left_out
            extensions, offsets, sizes, small = zip(*shard.members, strict=True)
            chosen = [places.setdefault(extension, len(places)) for extension in extensions]
            numbers.append([_narrow(np.array(each)) for each in (chosen, offsets, sizes)])
            keys.extend(shard.keys)
            contents.extend_bytes(small)
            count += len(shard.keys)
            progress.show(f"listing shards: {count:,} samples in {len(shards):,} shards")
    if incomplete:
        others = f" and {len(incomplete) - 1} other shards" if len(incomplete) > 1 else ""
        where = f"{next(iter(incomplete))!r}{others}"
        warnings.warn(_left_out(sum(incomplete.values()), where), stacklevel=3)
    names, versions, shard_sizes = zip(*shards, strict=True)
    member_extensions, member_offsets, member_sizes = map(
        np.concatenate, zip(*numbers, strict=True)
    )
    return Index(
        shards=packed(names),
        versions=packed(versions),
        shard_sizes=np.array(shard_sizes, np.int64),
        fields=packed(list(fields)),
        extensions=packed(list(places)),
        keys=keys.finish(),
        member_extensions=member_extensions,
        member_offsets=member_offsets,
        member_sizes=member_sizes,
        member_contents=contents.finish(),
    )


def to_arrays(index: Index) -> dict[str, Array | Strings]:
    return {
        name: value if isinstance(value, Strings) else value.astype(np.int64)
        for name, value in index._asdict().items()
    }


def restore(saved: IndexFile) -> Index:
    shards, fields, extensions, keys = map(
        saved.strings, ("shards", "fields", "extensions", "keys")
    )
    sizes = saved.integers("shard_sizes", keys.size + 1, shards.size)
    members = keys.size * fields.size
    if sizes.sum() != keys.size or not members:
        raise saved.damaged(f"its shards and fields do not add up to its {keys.size} samples")
    return Index(
        shards=shards,
        versions=saved.strings("versions", shards.size),
        shard_sizes=sizes,
        fields=fields,
        extensions=extensions,
        keys=keys,
        member_extensions=_narrow(saved.integers("member_extensions", extensions.size, members)),
        member_offsets=_narrow(saved.integers("member_offsets", 1 << 62, members)),
        member_sizes=_narrow(saved.integers("member_sizes", 1 << 62, members)),
        member_contents=saved.strings("member_contents", members),
    )


def _narrow(numbers: Array) -> Array:
    return numbers.astype(np.min_scalar_type(numbers.max()))


def bytes_of(member: Member) -> Chain:
    raw = FileSource(dtype=DTYPE_UINT8, raw={"shape": [member.nbytes]})
    return Chain(member.file(raw.SerializeToString()), (), Spec((member.nbytes,), _BYTE))


def _left_out(count: int, where: str) -> str:
    return (
        f"{count} members of {where} are left out, because they are symbolic links, devices or "
        "hard links to no earlier file, or their names are not UTF-8"
    )


def _hint(shard: _Shard) -> str:
    return f"; {_left_out(shard.left_out, 'it')}" if shard.left_out else ""


def _refuse_hidden(call: Call, path: str, entries: Sequence[pb.Entry]) -> None:
    """Every sample of such a tar would be bad."""
    if not entries or any(entry.content for entry in entries):  # which it would not give
        return
    first = entries[0]
    tar = Tar.of_version(path, first.source_version)
    try:
        explain(call, bytes_of(Member(tar, first.name, first.offset, first.byte_count)))
    except PermissionDeniedError as error:
        error.args = (f"{error}; rename or move it to use it as a shard",)
        raise


def _read_shard(call: Call, path: str, fields: Fields) -> _Shard:
    entries, left_out = _list(call, path)
    _refuse_hidden(call, path, entries)
    shard = _Shard(path, entries[0].source_version if entries else "", [], [], left_out)
    for key, run in itertools.groupby(_named(entries), lambda named: named[0]):
        sample: dict[str, tuple[str, int, int, bytes]] = {}
        for _, extension, entry in run:
            if extension.lower() in sample:
                raise FailedPreconditionError(
                    f"{path!r}: sample {key!r} has the extension {extension!r} twice",
                    "FILE_UNREADABLE",
                )
            sample[extension.lower()] = extension, entry.offset, entry.byte_count, entry.content
        shard.keys.append(key)
        for field, extensions in fields.items():
            found = next(filter(None, map(sample.get, extensions)), None)
            if found is None:
                raise NotFoundError(
                    f"{path!r}: sample {key!r} lacks the field {field!r}: it has "
                    f"{', '.join(map(repr, sample))}, and no {' or '.join(map(repr, extensions))}; "
                    "a sample's members must be neighbours, as tar --sort=name makes them"
                    + _hint(shard),
                    "TENSOR_NOT_FOUND",
                )
            shard.members.append(found)
    return shard


def _named(entries: Iterable[pb.Entry]) -> Iterator[tuple[str, str, pb.Entry]]:
    """The key and extension of each member that belongs to a sample. macOS's ._ files do not."""
    for entry in entries:
        name = entry.name
        start = name.rfind("/") + 1
        dot = name.find(".", start)
        if dot > start and not _METADATA.match(name):
            yield name[:dot], name[dot + 1 :], entry


def _list(call: Call, path: str) -> tuple[list[pb.Entry], int]:
    """The members, and how many others are left out."""
    entries: list[pb.Entry] = []
    left_out = 0
    for page in pages(call, pb.ListTensorsRequest(path=path, page_size=_PAGE_SIZE)):
        entries += page.entries
        left_out += page.unusable_entries
        if entries and not entries[-1].offset:
            raise FailedPreconditionError(
                f"{path!r} is not a tar file; for those in a folder, give a pattern with *",
                "FILE_UNREADABLE",
            )
        if entries and entries[-1].source_version != entries[0].source_version:
            raise FailedPreconditionError(f"{path!r} changed while it was listed", "SOURCE_CHANGED")
    return entries, left_out
