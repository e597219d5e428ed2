"""Whether writing to one array could change another, or other elements of its own."""

import contextlib
import mmap
import os
from typing import Any, NamedTuple

import numpy as np

from restride._arrays import Array


class _Mapped(NamedTuple):
    """The bytes of a file that an array spans."""

    whole: "np.memmap[Any, Any]"
    begin: int
    end: int


def repeats_elements(array: Array) -> bool:
    """As a tensor from PyTorch's `expand` does."""
    axes = zip(array.shape, array.strides, strict=True)
    return array.size > 0 and any(extent > 1 and stride == 0 for extent, stride in axes)


def may_overwrite(out: Array, other: Array) -> bool:
    """In memory, or through two mappings of one file, whose addresses differ."""
    if np.may_share_memory(out, other):
        return True
    written, read = _mapped(out), _mapped(other)
    if written is None or read is None or written.whole.mode == "c":  # copied on write
        return False
    paths = written.whole.filename, read.whole.filename
    if paths[0] and paths[1] and written.begin < read.end and read.begin < written.end:
        with contextlib.suppress(OSError):  # a mapping can outlive its name
            return os.path.samefile(paths[0], paths[1])
    return False


def _mapped(array: Array) -> _Mapped | None:
    whole = array
    while isinstance(whole.base, np.ndarray):
        whole = whole.base
    if not (array.size and isinstance(whole, np.memmap) and isinstance(whole.base, mmap.mmap)):
        return None
    first = whole.offset + array.ctypes.data - whole.ctypes.data
    spans = [(n - 1) * stride for n, stride in zip(array.shape, array.strides, strict=True)]
    before, after = sum(min(span, 0) for span in spans), sum(max(span, 0) for span in spans)
    return _Mapped(whole, first + before, first + after + array.itemsize)
