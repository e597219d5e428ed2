"""What `map` gives."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from google.protobuf import text_format

from restride._arrays import Array
from restride._errors import Error
from restride.v1.batch_pb2 import SampleReport, Trace
from restride.v1.operations_pb2 import Operation


class Mapped:
    """The result of `Client.map`. It can be pickled.

    For a list of recipes, all but `errors` are lists with an item for each recipe.

    Attributes:
        values: The samples, stacked.
        masks: Their masks, of shape (N, H, W). None without masks.
        errors: The error of each bad sample, by its position. Its values, mask and matrix are
            zeros, and it has no operations.
    """

    def __init__(
        self,
        values: list[Array],
        masks: list[Array],
        errors: dict[int, Error],
        reports: Mapping[int, SampleReport] | None,
        is_list: bool,
    ) -> None:
        """`reports` has one for each sample, or is None without a trace."""
        self._arrays = values
        self._reports = reports
        self._is_list = is_list
        self.values: Any = self._as_given(values)
        self.masks: Any = self._as_given(masks)
        self.errors = errors

    @functools.cached_property
    def operations(self) -> Any:
        """For each sample, the list of `Operation` messages that it drew. None without `trace`."""
        views = self._traces()
        return self._as_given([[Operations(t.operations) for t in traces] for traces in views])

    @functools.cached_property
    def matrices(self) -> Any:
        """Of shape (N, 2, 3), or None without `trace`.

        Each takes (x, y, 1) in a source to its place in the result, both in pixels from the top
        left corner.
        """
        views = [[list(t.matrix) or [0.0] * 6 for t in traces] for traces in self._traces()]
        return self._as_given([np.reshape(rows, (-1, 2, 3)) for rows in views])

    def __repr__(self) -> str:
        specs = ", ".join(f"{array.dtype} {array.shape}" for array in self._arrays)
        return f"<Mapped {specs}, {len(self.errors)} bad>"

    def _traces(self) -> list[Sequence[Trace]]:
        """By recipe and then by sample. A bad sample's are empty."""
        if self._reports is None:
            return []
        empty = [Trace()] * len(self._arrays)
        by_sample = [self._reports[i].traces or empty for i in range(len(self._reports))]
        return list(zip(*by_sample, strict=True))

    def _as_given(self, items: list[Any]) -> Any:
        """Takes one item for each recipe, or none."""
        return (items if self._is_list else items[0]) if items else None


class Operations(list[Operation]):
    """Prints each on one line, where protobuf would take one for each number."""

    def __repr__(self) -> str:
        return "[" + ",\n ".join(map(_one_line, self)) + "]"


def _one_line(operation: Operation) -> str:
    if operation.HasField("lookup"):
        return f"lookup {{ table: <{len(operation.lookup.table)} bytes> }}"
    return text_format.MessageToString(
        operation, as_one_line=True, use_short_repeated_primitives=True
    )
