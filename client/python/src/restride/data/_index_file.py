"""A data set's saved index: an .npz file of flat arrays, with no pickle.

It is a format that every later release reads. Readers ignore arrays that they do not know, so an
array may be added if it can be absent. Any other change needs a new version.
"""

import os
import uuid
import zipfile
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import IO, Any

import numpy as np

from restride._arrays import Array
from restride._errors import invalid
from restride.data._order import Indices
from restride.data._strings import Strings

File = str | os.PathLike[str] | IO[bytes]

_VERSION = 1


def write(file: File, kind: str, content: Mapping[str, Array | Strings]) -> None:
    arrays: dict[str, Any] = {"version": np.int64(_VERSION), "kind": np.str_(kind)}
    for name, value in content.items():
        if isinstance(value, Strings):
            arrays |= {f"{name}_text": value.text, f"{name}_bounds": value.bounds}
        else:
            arrays[name] = value
    if not isinstance(file, str | os.PathLike):
        np.savez(file, **arrays)
        return
    # Every rank may save at once, while another is already loading.
    draft = Path(file).with_name(f".{uuid.uuid4().hex}.npz")
    try:
        np.savez(draft, **arrays)
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)


class IndexFile:
    """Gives only arrays that are safe to use. Its errors name the file."""

    def __init__(self, file: File, kind: str) -> None:
        self._name = repr(os.fspath(file) if isinstance(file, os.PathLike) else file)
        try:
            with zipfile.ZipFile(file) as archive:
                self._arrays: dict[str, Array] = {
                    name.removesuffix(".npy"): np.lib.format.read_array(archive.open(name))
                    for name in archive.namelist()
                }
        except (zipfile.BadZipFile, zlib.error, ValueError, EOFError) as error:
            raise invalid(f"{self._name} is not a saved index: {error}") from None
        if (version := self._array("version").tolist()) != _VERSION:
            raise invalid(
                f"{self._name} is an index of version {version}, and this release reads {_VERSION}"
            )
        if (found := self._array("kind").tolist()) != kind:
            raise invalid(f"{self._name} is an index of {found!r}, not of {kind!r}")

    def __contains__(self, name: str) -> bool:
        return name in self._arrays

    def integers(self, name: str, below: int, count: int | None = None) -> Indices:
        values = self._flat(name, np.int64)
        if count not in (None, len(values)):
            raise self.damaged(f"{name} has {len(values)} values, not {count}")
        if ((values < 0) | (values >= below)).any():
            raise self.damaged(f"{name} has a value that is not from 0 to {below - 1}")
        return values

    def strings(self, name: str, count: int | None = None) -> Strings:
        text = self._flat(f"{name}_text", np.uint8)
        bounds = self.integers(f"{name}_bounds", len(text) + 1, count and count + 1)
        if not len(bounds) or (np.diff(bounds) < 0).any():
            raise self.damaged(f"{name}_bounds does not ascend")
        return Strings(text, bounds)

    def damaged(self, cause: str) -> Exception:
        return invalid(f"the index {self._name} is damaged: {cause}")

    def _flat(self, name: str, dtype: type) -> Array:
        values = self._array(name)
        if values.ndim != 1 or values.dtype != dtype:
            raise self.damaged(f"{name} is {values.dtype} {values.shape}")
        return values

    def _array(self, name: str) -> Array:
        if name not in self._arrays:
            raise invalid(f"{self._name} is not a saved index: it lacks the array {name!r}")
        return self._arrays[name]
