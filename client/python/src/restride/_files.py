"""Opening and listing what lies under the server's data root."""

import os
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from restride import _dtypes, _operations, _pictures, _places, _queries, _requests, _stored, _wire
from restride._arguments import Integers, Shape, integer, integers
from restride._batch import MAX_SOURCES
from restride._chain import Chain, File
from restride._connection import Call
from restride._dtypes import Dtype, DtypeLike
from restride._errors import FailedPreconditionError, invalid, misfit
from restride._settings import PathLike
from restride._steps import Spec
from restride._stored import Stored
from restride.v1 import service_pb2
from restride.v1.tensor_pb2 import FileSource

_Tensor = TypeVar("_Tensor")

_PAGE_SIZE = 10_000
_SAFETENSORS_DTYPE = re.compile(r"[A-Z0-9_]+")
_NOT_YET_KNOWN = Spec((), _dtypes.canonical("uint8"))


@dataclass(frozen=True, kw_only=True)
class Entry:
    """An item of a listing.

    Attributes:
        name: Within its directory, tar or file. Empty for the tensor of a .npy file.
        kind: "directory", "file" or "tensor".
        nbytes: Of the file, or of the tensor's data. 0 for a directory.
        shape: None except for a tensor.
        dtype: None except for a tensor of a dtype that the service has.
        foreign_dtype: What the file calls any other dtype, such as "F8_E8M0". Such a tensor of a
            .safetensors file opens as bytes, with `dtype="uint8"`. In other formats, whatever
            keeps the tensor from being read, such as text or a codec.
        offset: Where the data of a tar's member begins. None for anything else.
    """

    name: str
    kind: str
    nbytes: int
    shape: Shape | None
    dtype: Dtype | None
    foreign_dtype: str | None = None
    offset: int | None = None


class Options(NamedTuple):
    """The keywords of `Client.open`."""

    tensor: str | None = None
    dtype: DtypeLike | None = None
    shape: Integers | None = None
    offset: int = 0
    any_version: bool = False
    mode: str = "RGB"
    orient: bool | None = None
    draft: bool = False


def open_files(call: Call, paths: Iterable[PathLike], options: Options) -> list[Chain]:
    if isinstance(paths, str | bytes | os.PathLike):
        raise TypeError(f"paths is the single path {paths!r}; give a list, or use open")
    common = common_fields(options)
    files = [file_at(os.fsdecode(path), common) for path in paths]
    places: dict[File, int] = {}
    for place, file in enumerate(files):
        places.setdefault(file, place)
    distinct = list(places)
    chains: list[Chain] = []
    count = MAX_SOURCES
    while waiting := distinct[len(chains) : len(chains) + count]:
        first = _open_first(call, {file: places[file] for file in waiting}, options.any_version)
        chains += first
        # The server opens all that it is asked about, however few it then describes.
        count = min(2 * len(first), MAX_SOURCES)
    chain_of = dict(zip(distinct, chains, strict=True))
    return [chain_of[file] for file in files]


def _open_first(call: Call, places: dict[File, int], any_version: bool) -> list[Chain]:
    """Opens as many as fit one request, and whose attributes fit its reply: at least one."""
    job = _requests.jobs([Chain(file, (), _NOT_YET_KNOWN) for file in places])[0]
    with _places.explained(job, list(places.values())):
        reply = _queries.ask(call, "Explain", job.explain(), service_pb2.ExplainResponse)
    specs, versions = job.read_header(reply.batch if reply.HasField("batch") else reply.result)
    if (len(specs), len(versions)) != (len(job.results), len(job.sources)):
        raise misfit()
    series = _stored.series(reply.stored, specs) if reply.stored else [None] * len(specs)
    return [
        _opened(FileSource.FromString(file.message), spec, version, stored, any_version)
        for file, spec, version, stored in zip(places, specs, versions, series, strict=False)
    ]


def common_fields(options: Options) -> bytes:
    """An encoded `FileSource` without a path."""
    tensor, dtype, shape, offset, _, mode, orient, draft = options
    if (offset := integer(offset or 0)) and shape is None:
        raise invalid("offset is for a raw file, which also needs its shape and dtype")
    raw = None
    if shape is not None:
        is_swapped = dtype is not None and not _dtypes.as_numpy(dtype).isnative
        raw = {"shape": integers(shape), "offset": offset, "big_endian": is_swapped}
    number = None if dtype is None else _dtypes.to_wire(dtype)
    picture = _pictures.options(mode, orient, draft)
    return FileSource(tensor=tensor, dtype=number, raw=raw, picture=picture).SerializeToString()


def file_at(path: str, fields: bytes) -> File:
    try:
        encoded = path.encode()
    except UnicodeEncodeError:
        raise invalid(f"the path {path!r} is not UTF-8, so no request can name it") from None
    return File(path, _wire.field(FileSource.PATH_FIELD_NUMBER, encoded) + fields, False)


def _opened(
    source: FileSource, found: Any, version: str, stored: Stored | None, any_version: bool = False
) -> Chain:
    """A chain on a file in which the server has `found` a dtype and a shape."""
    spec = Spec(tuple(found.shape), _queries.known_dtype(found.dtype))
    if not any_version:
        # Every read demands this version, so that no result mixes two states of the file.
        source.version = version
        return Chain(File(source.path, source.SerializeToString(), True, stored), (), spec)
    # The file may grow, but the tensor does not: its last row stays the same row.
    source.dtype = found.dtype
    if source.HasField("raw"):
        source.raw.shape[:] = spec.shape
    file = File(source.path, source.SerializeToString(), False, stored, seen_version=version)
    return Chain(file, (), spec).then(_operations.window, [0] * len(spec.shape), spec.shape)


class Store(Mapping[str, _Tensor]):
    """The tensors of a file or folder by name, as they were when it was listed."""

    def __init__(
        self, path: str, chains: dict[str, Chain | str], wrap: Callable[[Chain], _Tensor]
    ) -> None:
        self._path = path
        self._chains = chains  # or why there is none
        self._wrap = wrap

    def __getitem__(self, name: str) -> _Tensor:
        chain = self._chains[name]
        if isinstance(chain, str):
            raise FailedPreconditionError(chain, "FILE_UNREADABLE")
        return self._wrap(chain)

    def __contains__(self, name: object) -> bool:
        return name in self._chains

    def __iter__(self) -> Iterator[str]:
        return iter(self._chains)

    def __len__(self) -> int:
        return len(self._chains)

    def __repr__(self) -> str:
        return f"<{len(self)} tensors of {self._path!r}>"


def open_tensors(call: Call, path: PathLike, wrap: Callable[[Chain], _Tensor]) -> Store[_Tensor]:
    path = os.fsdecode(path)
    pages = _listing(call, path, tensors=True)
    entries = [entry for page in pages for entry in page]
    series = (each for page in pages for each in _stored.series([e.stored for e in page], page))
    chains: dict[str, Chain | str] = {}
    for entry, stored in zip(entries, series, strict=True):
        name = entry.name
        if _dtypes.from_wire(entry.dtype) is not None:
            source = FileSource(path=path, tensor=name if name or len(entries) > 1 else None)
            chains[name] = _opened(source, entry, entry.source_version, stored)
        elif _SAFETENSORS_DTYPE.fullmatch(entry.foreign_dtype):
            chains[name] = (
                f"tensor {name!r} of {path!r} has the unsupported dtype {entry.foreign_dtype}; "
                f"open({path!r}, tensor={name!r}, dtype='uint8') gives its bytes"
            )
        elif entry.foreign_dtype:
            chains[name] = (
                f"tensor {name!r} of {path!r} cannot be read ({entry.foreign_dtype}); "
                f"open({path!r}, tensor={name!r}) says how to convert it"
            )
        elif entry.offset:
            chains[name] = f"{path!r} is a tar; use open({path!r}, tensor={name!r})"
        else:
            chains[name] = f"{path!r} names no supported dtype for tensor {name!r}; use open"
    return Store(path, chains, wrap)


def list_tensors(call: Call, path: PathLike) -> list[Entry]:
    pages = _listing(call, os.fsdecode(path), tensors=False)
    return [_entry(entry) for page in pages for entry in page]


def _listing(call: Call, path: str, tensors: bool) -> list[Sequence[service_pb2.Entry]]:
    """The entries of each page."""
    request = service_pb2.ListTensorsRequest(path=path, page_size=_PAGE_SIZE, tensors=tensors)
    pages = list(_queries.pages(call, request))
    outside_links = sum(page.outside_links for page in pages)
    kinds = (entry.kind for page in pages for entry in page.entries)
    if outside_links and all(kind == service_pb2.ENTRY_KIND_DIRECTORY for kind in kinds):
        warnings.warn(
            f"{path or '.'!r} lists no file, because {outside_links} of its links lead outside the "
            "server's data root; for a Hugging Face cache, the root must be the whole 'hub' folder",
            stacklevel=4,
        )
    return [page.entries for page in pages]


def _entry(entry: service_pb2.Entry) -> Entry:
    kind = service_pb2.EntryKind.Name(entry.kind).removeprefix("ENTRY_KIND_").lower()
    return Entry(
        name=entry.name,
        kind=kind,
        nbytes=entry.byte_count,
        shape=tuple(entry.shape) if kind == "tensor" else None,
        dtype=_dtypes.from_wire(entry.dtype),
        foreign_dtype=entry.foreign_dtype or None,
        offset=entry.offset or None,
    )
