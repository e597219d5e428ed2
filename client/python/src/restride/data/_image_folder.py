"""Pictures in a folder for each class."""

from __future__ import annotations

import contextlib
import os
import posixpath
from typing import Any, NamedTuple, SupportsIndex

import numpy as np

from restride._arrays import Array
from restride._client import Client
from restride._connection import Call, Connection
from restride._errors import NotFoundError
from restride._settings import PathLike
from restride.data import _index_file, _listing
from restride.data._columns import Columns
from restride.data._dataset import Digest
from restride.data._indexed import Indexed
from restride.data._order import Indices, Seeds
from restride.data._strings import Strings, StringsBuilder, packed

_EXTENSIONS = (".jpg", ".jpeg", ".png", ".ppm", ".bmp", ".pgm", ".tif", ".tiff", ".webp")


class _Index(NamedTuple):
    """Samples go folder by folder. The fields' names are those of the saved arrays."""

    path: Strings  # only one
    classes: Strings
    folders: Strings  # those with pictures, from `path`
    folder_labels: Indices
    folder_sizes: Indices
    folder_names: Indices  # where its names begin in `names`
    names: Strings


class ImageFolder(Indexed):
    """Samples of `image` and `label`, in the order of torchvision's class of this name.

    Attributes:
        classes: The names of the folders, sorted.
        class_to_idx: The label of each.
    """

    _KIND = "ImageFolder"

    def __init__(self, client: Client, path: PathLike) -> None:
        """Lists `path`, which is relative to the server's data root. It opens no picture."""
        super().__init__(client)
        self._use(_build(client._connection, os.fsdecode(path)))

    @property
    def targets(self) -> Indices:
        """The label of each sample, in a new array."""
        labels = np.repeat(self._index.folder_labels, self._index.folder_sizes)
        return labels if self._subset is None else labels[self._subset]

    @property
    def samples(self) -> list[tuple[str, int]]:
        """The path on the server and the label of each sample, in a new list."""
        paths, labels = self._look_up(self._rows(np.arange(len(self))))
        return list(zip(paths, labels.tolist(), strict=True))

    def __getitem__(self, index: SupportsIndex) -> dict[str, Any]:
        """The path on the server as `image`, and `label`."""
        [path], [label] = self._look_up(self._rows(self._checked([index])))
        return {"image": path, "label": int(label)}

    def _arrays(self) -> dict[str, Array | Strings]:
        return self._index._asdict()

    def _restore(self, saved: _index_file.IndexFile) -> None:
        self._use(_restore(saved))

    def _use(self, index: _Index) -> None:
        self._index = index
        self._folder_starts = np.cumsum(index.folder_sizes) - index.folder_sizes
        self.classes = index.classes.all()
        self.class_to_idx = {name: label for label, name in enumerate(self.classes)}

    def _row_count(self) -> int:
        return self._index.names.size

    def _read(self, call: Call, rows: Indices, seeds: Seeds) -> Columns:
        paths, labels = self._look_up(rows)
        return {"image": paths, "label": labels}

    def _look_up(self, rows: Indices) -> tuple[list[str], Indices]:
        index = self._index
        folders = np.searchsorted(self._folder_starts, rows, "right") - 1
        names = index.names.take(index.folder_names[folders] + rows - self._folder_starts[folders])
        top = posixpath.join(index.path.all()[0], "")
        pairs = zip(index.folders.take(folders), names, strict=True)
        return [f"{top}{folder}/{name}" for folder, name in pairs], index.folder_labels[folders]

    def _describe(self, digest: Digest) -> None:
        index = self._index
        digest.add(posixpath.normpath(index.path.all()[0]), *index.folders.all())
        for first, size in zip(index.folder_names, index.folder_sizes, strict=True):
            bounds = index.names.bounds[first : first + size + 1]
            digest.add(np.diff(bounds), index.names.text[bounds[0] : bounds[-1]])


def _build(connection: Connection, path: str) -> _Index:
    classes: list[str] = []
    names, count = StringsBuilder(), 0
    found: list[tuple[str, str, int, int]] = []
    with contextlib.closing(_listing.walk(connection, path)) as walk:
        for folder in walk:
            if not folder.path:
                classes = sorted(folder.folders)
            elif pictures := sorted([n for n in folder.files if n.lower().endswith(_EXTENSIONS)]):
                found.append((folder.path.partition("/")[0], folder.path, len(pictures), count))
                names.extend(pictures)
                count += len(pictures)
    _refuse_empty(path, classes, {name for name, *_ in found})
    owners, folders, sizes, firsts = zip(*sorted(found), strict=True)
    label_of = {name: label for label, name in enumerate(classes)}
    return _Index(
        path=packed([path]),
        classes=packed(classes),
        folders=packed(folders),
        folder_labels=np.array([label_of[name] for name in owners], np.int64),
        folder_sizes=np.array(sizes, np.int64),
        folder_names=np.array(firsts, np.int64),
        names=names.finish(),
    )


def _refuse_empty(path: str, classes: list[str], with_pictures: set[str]) -> None:
    if not classes:
        raise NotFoundError(
            f"{path or '.'!r} has no folders; it must have a folder of pictures for each class",
            "FILE_NOT_FOUND",
        )
    if empty := [name for name in classes if name not in with_pictures]:
        others = f", nor have {len(empty) - 1} other classes" if len(empty) > 1 else ""
        raise NotFoundError(
            f"{posixpath.join(path, empty[0])!r} has no pictures{others}; their names must end "
            f"with one of {', '.join(_EXTENSIONS)}",
            "FILE_NOT_FOUND",
        )


def _restore(saved: _index_file.IndexFile) -> _Index:
    classes, folders, names = map(saved.strings, ("classes", "folders", "names"))
    sizes = saved.integers("folder_sizes", names.size + 1, folders.size)
    firsts = saved.integers("folder_names", names.size, folders.size)
    if sizes.sum() != names.size or (firsts + sizes > names.size).any():
        raise saved.damaged(f"its folders do not add up to its {names.size} names")
    labels = saved.integers("folder_labels", classes.size, folders.size)
    return _Index(saved.strings("path", 1), classes, folders, labels, sizes, firsts, names)
