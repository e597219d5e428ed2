"""What the data sets share whose index can be saved."""

from __future__ import annotations

import abc
from typing import TYPE_CHECKING, ClassVar

from restride._arrays import Array
from restride._client import Client
from restride.data import _index_file
from restride.data._dataset import Dataset
from restride.data._strings import Strings

if TYPE_CHECKING:
    from typing_extensions import Self


class Indexed(Dataset):
    _KIND: ClassVar[str]  # in the saved file

    @classmethod
    def load(cls, client: Client, file: _index_file.File) -> Self:
        """What `save` wrote to a local file. It makes no call."""
        saved = _index_file.IndexFile(file, cls._KIND)
        dataset = cls.__new__(cls)
        Dataset.__init__(dataset, client)
        dataset._restore(saved)
        if "subset" in saved:
            return dataset.subset(saved.integers("subset", len(dataset)))
        return dataset

    def save(self, file: _index_file.File) -> None:
        """Writes the index to a local .npz file, which is replaced in one step."""
        content = self._arrays()
        if self._subset is not None:
            content["subset"] = self._subset
        _index_file.write(file, self._KIND, content)

    @abc.abstractmethod
    def _arrays(self) -> dict[str, Array | Strings]:
        """The index, in a new dict."""

    @abc.abstractmethod
    def _restore(self, saved: _index_file.IndexFile) -> None:
        """Takes the place of `__init__`."""
