"""The paths that a pattern of shards stands for."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator

from restride import _files
from restride._connection import Call, Connection
from restride._errors import NotFoundError, invalid
from restride._settings import PathLike

_BRACES = re.compile(r"\{(?:([0-9]+)\.\.([0-9]+)|([^{}]*,[^{}]*))\}")


def expand(connection: Connection, shards: PathLike | Iterable[PathLike]) -> Iterator[str]:
    """It is lazy, so that a range that is far too long fails at its first missing shard."""
    patterns = [shards] if isinstance(shards, str | bytes | os.PathLike) else list(shards)
    if not patterns:
        raise invalid("shards is empty; give at least one tar file")
    for pattern in patterns:
        for path in _without_braces(os.fsdecode(pattern)):
            if "*" not in path:
                yield path
            elif matches := _matches(connection, "", path):
                yield from matches
            else:
                raise NotFoundError(f"no file matches {path!r}", "FILE_NOT_FOUND")


def _without_braces(pattern: str) -> Iterator[str]:
    """As a shell expands {08..11} and {a,b}."""
    braces = _BRACES.search(pattern)
    if braces is None:
        yield pattern
        return
    first, last, listed = braces.groups()
    choices: Iterable[str]
    if listed:
        choices = listed.split(",")
    else:
        is_padded = any(len(end) > 1 and end[0] == "0" for end in (first, last))
        width = max(len(first), len(last)) if is_padded else 0
        step = 1 if int(first) <= int(last) else -1
        choices = (str(n).zfill(width) for n in range(int(first), int(last) + step, step))
    for choice in choices:
        for rest in _without_braces(pattern[braces.end() :]):
            yield pattern[: braces.start()] + choice + rest


def _matches(connection: Connection, folder: str, pattern: str) -> list[str]:
    """The files, in order of name. As in a shell, `*` takes neither a slash nor a leading dot."""
    part, _, rest = pattern.partition("/")
    if rest and "*" not in part:
        return _matches(connection, posixpath.join(folder, part or "/"), rest)
    try:
        entries = [e for e in _files.list_tensors(Call(connection), folder) if not e.offset]
    except NotFoundError:
        return []
    wanted = re.compile(
        r"(?!\.)" * part.startswith("*") + ".*".join(map(re.escape, part.split("*")))
    )
    kind = "directory" if rest else "file"
    names = [entry.name for entry in entries if entry.kind == kind and wanted.fullmatch(entry.name)]
    paths = [posixpath.join(folder, name) for name in names]
    return (
        [match for path in paths for match in _matches(connection, path, rest)] if rest else paths
    )
