"""Members of a tar, named by where a listing found them, so that the server need not search."""

from typing import NamedTuple

from restride import _wire
from restride._chain import File
from restride.v1.tensor_pb2 import FileSource, TarMember


class Tar(NamedTuple):
    path: str
    fields: bytes  # an encoded `FileSource` with the path and the version

    @classmethod
    def of_version(cls, path: str, version: str) -> "Tar":
        return cls(path, FileSource(path=path, version=version).SerializeToString())


class Member(NamedTuple):
    """It stands where a path would, as a source of `map`."""

    tar: Tar
    name: str
    offset: int
    nbytes: int

    def __fspath__(self) -> str:
        return f"{self.tar.path}/{self.name}"

    def file(self, fields: bytes) -> File:
        """`fields` is an encoded `FileSource` that says how to read it."""
        place = TarMember(name=self.name, offset=self.offset, byte_count=self.nbytes)
        member = _wire.field(FileSource.MEMBER_FIELD_NUMBER, place.SerializeToString())
        return File(self.tar.path, self.tar.fields + member + fields, has_version=True)
