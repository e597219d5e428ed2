"""From the indices of some samples to their batch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from restride import _collections, _maps, _torch, _transfer
from restride._arrays import Array
from restride._client import RemoteTensor
from restride._connection import Call
from restride._errors import Error, InvalidArgumentError, invalid
from restride._lazy_tensor import LazyTensor, chain_of
from restride.data import _columns
from restride.data._columns import Column, Columns
from restride.data._devices import Device
from restride.data._finish import Box, Finish
from restride.data._order import Indices, Seeds
from restride.transforms import convert
from restride.v1.recipe_pb2 import Recipe

# Those with which a call fails because of one sample's file.
_REASONS_OF_SAMPLES = {"FILE_NOT_FOUND", "TENSOR_NOT_FOUND", "FILE_UNREADABLE", "OUTSIDE_DATA_ROOT"}
# It needs every pixel, gives one size, and sends next to nothing.
_CHECK = Recipe(steps=[{"resize": {"size": {"height": 1, "width": 1}}}])


Read = Callable[[Call, Indices, Seeds], Columns]


class Pictures:
    """What becomes of `image` and `mask`. It is immutable.

    Args:
        recipe: One, or a list.
        all_kinds: False: it is only for paths and encoded bytes, and tensors stay as they are.
        finish_locally: Whether the recipes' last steps leave the server.
    """

    def __init__(
        self, recipe: Any, all_kinds: bool, finish_locally: bool, options: Mapping[str, Any]
    ) -> None:
        self.all_kinds = all_kinds
        self.is_list = isinstance(recipe, list | tuple)
        recipes = map(convert, recipe if self.is_list else [recipe])
        self.finishes = [Finish(each._recipe(), finish_locally) for each in recipes]
        trace = any(finish.needs_trace for finish in self.finishes)
        self.plan = _maps.Plan([f.remote for f in self.finishes], "zero", trace, **options)


class Fetched(NamedTuple):
    """A batch on its way to the trainer."""

    indices: Indices  # all that were asked for
    errors: dict[int, Error]  # by index
    arrays: dict[str, list[Any]]  # of the good samples; one for each recipe, or just one
    lists: dict[str, list[Any]]
    boxes: list[list[Box]] | None  # for each recipe, if `image` went through the recipes
    names: list[str]  # the fields in their order


class Batches:
    """`fetch` is thread-safe, and the rest belongs to the trainer's thread."""

    def __init__(self, read: Read, pictures: Pictures, device: Device) -> None:
        self._read, self._pictures, self._device = read, pictures, device
        self._constants = [finish.constants(device) for finish in pictures.finishes]

    def fetch(self, call: Call, indices: Indices, seeds: Seeds) -> Fetched:
        try:
            fetched = self._fetch(call, indices, seeds)
        except Error as error:
            errors = self._blame(call, indices, seeds, error)
            if not errors:
                raise
            return _without(errors, self.fetch, call, indices, seeds)
        for arrays in fetched.arrays.values():
            arrays[:] = map(self._device.send, arrays)
        if not self._device.is_accelerator:
            self._finish(fetched)
        return fetched

    def deliver(self, fetched: Fetched) -> dict[str, Any]:
        """Of a batch with a good sample."""
        if self._device.is_accelerator:
            self._finish(fetched)
        batch: dict[str, Any] = dict.fromkeys(fetched.names) | fetched.lists
        has_views = self._pictures.is_list and fetched.boxes is not None
        for name, arrays in fetched.arrays.items():
            batch[name] = arrays if has_views and name in _columns.PICTURES else arrays[0]
        return batch

    def _finish(self, fetched: Fetched) -> None:
        for arrays in fetched.arrays.values():
            arrays[:] = map(self._device.receive, arrays)
        for view, boxes in enumerate(fetched.boxes or []):
            images, finish = fetched.arrays["image"], self._pictures.finishes[view]
            images[view] = finish.apply(images[view], boxes, self._device, self._constants[view])

    def _blame(self, call: Call, indices: Indices, seeds: Seeds, error: Error) -> dict[int, Error]:
        """Finds the bad samples by halving, after they have failed a whole call with `error`."""
        if error.reason not in _REASONS_OF_SAMPLES:
            raise error
        if len(indices) == 1:
            return {int(indices[0]): error.with_traceback(None)}  # which would hold the batch
        errors: dict[int, Error] = {}
        for half in zip(np.array_split(indices, 2), np.array_split(seeds, 2), strict=True):
            try:
                errors |= self._fetch(call, *half).errors
            except Error as narrower:
                errors |= self._blame(call, *half, narrower)
        return errors

    def _fetch(self, call: Call, indices: Indices, seeds: Seeds) -> Fetched:
        columns = self._read(call, indices, seeds) | {"index": indices}
        if absent := self._absent(columns, indices):
            return _without(absent, self._fetch, call, indices, seeds)
        names = list(columns)
        arrays: dict[str, list[Array]] = {}
        errors: dict[int, Error] = {}
        good, boxes = list(range(len(indices))), None
        if self._has_pictures(columns):
            sources = {
                name: _sources(call, name, columns.pop(name), indices)
                for name in _columns.PICTURES
                if name in columns
            }
            plan, allocate = self._pictures.plan, self._device.allocate
            mapped = _maps.run(call, plan, sources["image"], seeds, sources.get("mask"), allocate)
            errors = {int(indices[place]): error for place, error in mapped.errors.items()}
            good = [place for place in good if place not in mapped.errors]
            if not good:
                return Fetched(indices, errors, {}, {}, None, [])
            for name, views in zip(sources, (mapped.values, mapped.masks), strict=False):
                arrays[name] = [_only(good, view) for view in views]
            traces = mapped._traces()
            boxes = [
                finish.boxes(traces[view][place] for place in good) if finish.needs_trace else []
                for view, finish in enumerate(self._pictures.finishes)
            ]
        lists: dict[str, list[Any]] = {}
        for name, column in columns.items():
            if errors:
                column = (
                    column[good] if isinstance(column, np.ndarray) else [column[i] for i in good]
                )
            column = self._stacked(call, name, column, indices[good])
            if isinstance(column, list):
                lists[name] = column
            elif name == "label" and column.dtype.kind in "iub":
                arrays[name] = [column.astype(np.int64, copy=False)]
            else:
                arrays[name] = [column]
        return Fetched(indices, errors, arrays, lists, boxes, names)

    def _absent(self, columns: Columns, indices: Indices) -> dict[int, Error]:
        """The samples that lack their picture, or a mask that would follow it."""
        names = _columns.PICTURES if self._has_pictures(columns) else ("image",)
        return {
            int(indices[place]): invalid(f"the {name} of sample {indices[place]} is None")
            for name in reversed(names)
            for place, picture in enumerate(columns.get(name, []))
            if _columns.is_absent(picture)
        }

    def _has_pictures(self, columns: Columns) -> bool:
        if not self._pictures.all_kinds:
            images = map(_columns.unwrapped, columns.get("image", []))
            return any(_columns.is_encoded(x) or _columns.is_decoded(x) for x in images)
        if "image" not in columns:
            fields = ", ".join(repr(name) for name in columns if name != "index")
            raise invalid(f"a recipe needs the field 'image', and the samples have {fields}")
        return True

    def _stacked(self, call: Call, name: str, column: Column, indices: Indices) -> Column:
        if isinstance(column, np.ndarray) or not any(isinstance(x, LazyTensor) for x in column):
            return _columns.stacked(name, column, indices)
        try:
            joined: Any = _collections.stack(column)
        except InvalidArgumentError as error:
            raise invalid(f"the field {name!r}, from sample {indices[0]} on: {error}") from None
        [chain] = _collections.names_and_chains(call.connection, [joined])[1]
        return _transfer.fetch(call, chain, self._device.allocate(*chain.result), None)


class Checks(Batches):
    """Reads samples only for their errors, so their sizes need not agree."""

    def __init__(self, read: Read, options: Mapping[str, Any]) -> None:
        pictures = Pictures(_CHECK, all_kinds=False, finish_locally=False, options=options)
        super().__init__(read, pictures, Device())

    def errors(self, call: Call, indices: Indices, seeds: Seeds) -> dict[int, Error]:
        try:
            return self.fetch(call, indices, seeds).errors
        except InvalidArgumentError:
            if len(indices) == 1:
                raise
        # Good samples may differ in channels or dtype, and then do not stack.
        first, second = zip(np.array_split(indices, 2), np.array_split(seeds, 2), strict=True)
        return self.errors(call, *first) | self.errors(call, *second)

    def _stacked(self, call: Call, name: str, column: Column, indices: Indices) -> Column:
        for_server = [x for x in column if isinstance(x, LazyTensor)]
        names, chains = _collections.names_and_chains(call.connection, for_server)
        _transfer.fetch_all(call, names, chains, as_torch=False, progress=None)
        return []


def _without(
    errors: dict[int, Error],
    fetch: Callable[[Call, Indices, Seeds], Fetched],
    call: Call,
    indices: Indices,
    seeds: Seeds,
) -> Fetched:
    """Fetches the samples that are not yet known to be bad."""
    good = np.isin(indices, list(errors), invert=True)
    if not good.any():
        return Fetched(indices, errors, {}, {}, None, [])
    rest = fetch(call, indices[good], seeds[good])
    return rest._replace(indices=indices, errors=errors | rest.errors)


def _sources(call: Call, name: str, column: Column, indices: Indices) -> list[Any]:
    """As `map` takes them."""
    sources = list(map(_columns.unwrapped, column))
    for place, source in enumerate(sources):
        if _columns.is_encoded(source) or isinstance(source, LazyTensor):
            continue
        if not (isinstance(source, np.ndarray) or _torch.is_tensor(source)):
            hint = f"; with Hugging Face, use cast_column({name!r}, Image(decode=False))"
            raise TypeError(
                f"the {name} of sample {indices[place]} is a {type(source).__name__}; it must be a "
                "path, encoded bytes or a tensor" + (hint if _columns.is_decoded(source) else "")
            )
        if source.ndim != 1:  # which would be encoded bytes
            sources[place] = RemoteTensor(call.connection, chain_of(source))
    return sources


def _only(rows: Sequence[int], array: Array) -> Array:
    """In place, since the memory may be pinned."""
    for to, row in enumerate(rows):
        if to != row:
            array[to] = array[row]
    return array if len(rows) == len(array) else array[: len(rows)]
