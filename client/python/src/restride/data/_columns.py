"""The fields of some samples, each as one column."""

import os
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from restride import _arrays, _dtypes, _torch
from restride._arrays import Array
from restride._connection import Call
from restride._errors import InvalidArgumentError, from_status, invalid
from restride.data._order import Indices

Column = list[Any] | Array
Columns = dict[str, Column]

PICTURES = ("image", "mask")

_NUMBERS_AND_ARRAYS = (int, float, complex, np.generic, np.ndarray)
_PATHS_AND_BYTES = (str, os.PathLike, bytes, bytearray, memoryview)


def gather(call: Call, rows: Indices, sample_at: Callable[[int], Mapping[str, Any]]) -> Columns:
    """Of samples that come one by one, from code of the user's. It takes a place in `rows`."""
    samples: list[Mapping[str, Any]] = []
    for place, row in enumerate(rows.tolist()):
        if call.cancellation.is_cancelled():
            raise from_status("CANCELLED", "the call was cancelled")
        samples.append(sample := checked_sample(sample_at(place), row))
        refuse_other_fields(rows[0], samples[0], row, sample)
    return {name: [sample[name] for sample in samples] for name in samples[0]}


def checked_sample(sample: object, row: int) -> Mapping[str, Any]:
    if not isinstance(sample, Mapping):
        raise TypeError(f"sample {row} is a {type(sample).__name__}; it must be a dict")
    if "index" in sample:
        raise invalid(f"sample {row} has a field 'index', which the loader adds itself; rename it")
    return sample


def refuse_other_fields(
    first_row: int, first: Mapping[str, Any], row: int, sample: Mapping[str, Any]
) -> None:
    if sample.keys() == first.keys():
        return
    name = min(sample.keys() ^ first.keys(), key=str)
    if name in sample:
        first_row, row, sample = row, first_row, first
    picture = unwrapped(sample.get("image"))
    path = f" ({os.fspath(picture)!r})" if isinstance(picture, str | os.PathLike) else ""
    raise invalid(f"sample {row}{path} lacks the field {name!r}, which sample {first_row} has")


def unwrapped(picture: Any) -> Any:
    """The bytes, or else the path, in a picture as Hugging Face stores it."""
    if not isinstance(picture, dict):
        return picture
    return picture.get("path") if picture.get("bytes") is None else picture["bytes"]


def is_absent(picture: object) -> bool:
    """As in Hugging Face's data sets, where a picture could not be had."""
    if isinstance(picture, dict) and picture.keys() & {"bytes", "path"}:
        return unwrapped(picture) is None
    return picture is None


def is_encoded(picture: object) -> bool:
    return isinstance(picture, _PATHS_AND_BYTES)


def is_decoded(picture: object) -> bool:
    """By Pillow, which is what Hugging Face's data sets do unless they are told not to."""
    return type(picture).__module__.startswith("PIL.")


def is_local_data(value: object) -> bool:
    return isinstance(value, _NUMBERS_AND_ARRAYS) or _torch.is_tensor(value)


def stacked(name: str, column: Column, indices: Indices) -> Column:
    """One array of numbers or of arrays. Any other values stay as they are."""
    if isinstance(column, np.ndarray) or not all(map(is_local_data, column)):
        return column
    if set(map(type, column)) <= {bool, int, float}:
        result = np.array(column)
        if result.dtype.kind == "f" and float not in map(type, column):
            # NumPy takes integers on both sides of 2**63 for floats.
            result = np.array(column, np.uint64 if min(column) >= 0 else object)
    else:
        arrays = list(map(_arrays.as_array, column))
        for index, array in zip(indices, arrays, strict=True):
            if array.shape != arrays[0].shape:
                raise invalid(
                    f"the field {name!r} has the shape {array.shape} in sample {index}, but "
                    f"{arrays[0].shape} in sample {indices[0]}; they must be equal"
                )
        result = np.stack(arrays)
    try:
        return result.astype(_dtypes.canonical(result.dtype), copy=False)
    except InvalidArgumentError:
        return column  # such as NumPy's strings and dates
