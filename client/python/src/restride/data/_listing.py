"""The files on all levels below a folder of the server."""

import posixpath
import warnings
from collections.abc import Generator
from typing import NamedTuple

from restride._connection import Call, Connection
from restride._errors import NotFoundError, past_limit
from restride._queries import pages
from restride.data._ahead import Ahead
from restride.data._progress import Progress
from restride.v1 import service_pb2 as pb

_FOLDERS_AT_ONCE = 8
_FOLDERS_PER_WAVE = 256
_MAX_DEPTH = 32
_PAGE_SIZE = 10_000


class Folder(NamedTuple):
    path: str  # from the top, which itself is ""
    files: list[str]
    folders: list[str]
    left_out: int


def walk(connection: Connection, top: str) -> Generator[Folder, None, None]:
    """Every folder once, in no set order. Names that start with a dot are left out."""

    def list_one(call: Call, path: str) -> Folder:
        return _list(call, top, path)

    waiting, files, folders, left_out = [""], 0, 0, 0
    with Progress() as progress:
        while waiting:
            # The deepest go first, so that links in a loop soon reach the limit.
            wave = waiting[-_FOLDERS_PER_WAVE:]
            del waiting[-_FOLDERS_PER_WAVE:]
            with Ahead(connection, list_one, wave, _FOLDERS_AT_ONCE) as listed:
                for folder in listed:
                    waiting += [posixpath.join(folder.path, name) for name in folder.folders]
                    files, folders = files + len(folder.files), folders + 1
                    left_out += folder.left_out
                    progress.show(f"listing {top!r}: {files:,} files in {folders:,} folders")
                    yield folder
    if left_out:
        warnings.warn(
            f"{left_out} entries under {top!r} are left out, because they are links that lead "
            "nowhere or outside the server's data root, or their names are not UTF-8",
            stacklevel=4,
        )


def _list(call: Call, top: str, path: str) -> Folder:
    request = pb.ListTensorsRequest(path=posixpath.join(top, path) if path else top)
    request.page_size, request.without_sizes = _PAGE_SIZE, True
    if path.count("/") >= _MAX_DEPTH:
        raise past_limit(
            f"{request.path!r} is more than {_MAX_DEPTH} folders below {top!r}; is there a link "
            "to a folder above it?"
        )
    names: dict[int, list[str]] = {pb.ENTRY_KIND_FILE: [], pb.ENTRY_KIND_DIRECTORY: []}
    left_out = 0
    for page in pages(call, request):
        if page.entries and page.entries[0].source_version:
            raise NotFoundError(f"{request.path!r} is a file, not a folder", "FILE_NOT_FOUND")
        for entry in page.entries:
            if (name := entry.name)[:1] != ".":
                names[entry.kind].append(name)
        left_out += page.outside_links + page.unusable_entries
    return Folder(path, names[pb.ENTRY_KIND_FILE], names[pb.ENTRY_KIND_DIRECTORY], left_out)
