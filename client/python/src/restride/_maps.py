"""Runs recipes on samples, and stacks what the server sends sample by sample."""

import functools
import itertools
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any, SupportsIndex

import numpy as np

from restride import _arrays, _batch, _files, _places, _samples
from restride._arguments import Shape
from restride._arrays import Array
from restride._chain import File
from restride._channels import CODE_NAMES
from restride._connection import Call
from restride._dtypes import Dtype
from restride._errors import DataLossError, Error, from_status, invalid, misfit
from restride._mapped import Mapped
from restride._requests import Many
from restride._samples import MapBatch, Opener, Sample
from restride._steps import Spec
from restride._transfer import Transfer
from restride.v1.batch_pb2 import Mapping, SampleError, SampleReport
from restride.v1.operations_pb2 import Scalar
from restride.v1.recipe_pb2 import Recipe

# Gives a writable, C-contiguous array.
Allocate = Callable[[Shape, Dtype], Array]

_MOST_NAMED_SAMPLES = 5


class Plan:
    """The arguments of `map` that are not about samples, checked and encoded. It is immutable."""

    def __init__(
        self,
        recipe: Any,
        on_error: str = "raise",
        trace: bool = False,
        mask_fill: float = 255,
        **options: Any,
    ) -> None:
        if on_error not in ("raise", "zero"):
            raise invalid(f"on_error is {on_error!r}; it must be 'raise' or 'zero'")
        if unknown := options.keys() - _files.Options._fields:
            raise TypeError(
                f"{min(unknown)!r} is not an option; those of open are "
                + ", ".join(_files.Options._fields)
            )
        self.is_list = isinstance(recipe, list | tuple)
        recipes = [_message(each) for each in (recipe if self.is_list else [recipe])]
        if not recipes:
            raise invalid("the list of recipes is empty; give at least one")
        self.view_count = len(recipes)
        self.raises = on_error == "raise"
        self.trace = bool(trace)
        chosen = _files.Options(**options)
        self.pictures = Opener("sources", chosen)
        self.masks = Opener("masks", _files.Options(mode="unchanged", orient=chosen.orient))
        # Bad samples never end the call, so that one error can name them all.
        self.fields: bytes = Mapping(
            recipes=recipes, mask_fill=_fill(mask_fill), zero_bad_samples=True, trace=self.trace
        ).SerializeToString()


def _message(recipe: Any) -> Recipe:
    if isinstance(recipe, Recipe):
        return recipe
    from restride.transforms import convert  # which most programs never need

    return convert(recipe)._recipe()


def _fill(value: Any) -> Scalar:
    if isinstance(value, numbers.Integral) and -(1 << 63) <= int(value) < 1 << 63:
        return Scalar(int_value=int(value))
    if isinstance(value, numbers.Real):
        return Scalar(float_value=float(value))
    raise TypeError(f"mask_fill is {value!r}; it must be one number")


def run(
    call: Call,
    plan: Plan,
    sources: Iterable[Any],
    seeds: Iterable[SupportsIndex] | None = None,
    masks: Iterable[Any] | None = None,
    allocate: Allocate = np.empty,
) -> Mapped:
    """`allocate` is called on this thread for each result, when its shape is known."""
    samples = _samples.samples(
        plan.pictures.inputs(call.connection, sources),
        None if masks is None else plan.masks.inputs(call.connection, masks),
        seeds,
    )
    views = plan.view_count
    results = _Results(len(samples), views * (1 if masks is None else 2), allocate)
    make = functools.partial(MapBatch, fields=plan.fields, result_count=results.result_count)
    for batch in _batch.split(samples, make):
        results.receive(call, batch)
    if results.errors and plan.raises:
        raise summary(results.errors, len(samples))
    if plan.trace and len(results.reports) < len(samples):
        raise DataLossError("the server sent no trace for some samples")
    reports = results.reports if plan.trace else None
    arrays = results.arrays
    return Mapped(arrays[:views], arrays[views:], results.errors, reports, plan.is_list)


class _Results:
    """What the requests of one map have given so far.

    A request without a good sample can only guess at shapes and dtypes, so the others overrule it.
    """

    def __init__(self, sample_count: int, result_count: int, allocate: Allocate) -> None:
        self.result_count = result_count
        self.arrays: list[Array] = []
        self.errors: dict[int, Error] = {}
        self.reports: dict[int, SampleReport] = {}
        self._sample_count = sample_count
        self._allocate = allocate
        self._versions: dict[File, str] = {}
        self._done = 0  # samples
        self._specs: list[Spec] = []  # of one sample in each of `arrays`
        self._latest_specs: list[Spec] = []  # and in the latest request

    def receive(self, call: Call, batch: MapBatch) -> None:
        """Takes the batches in the order of their samples."""
        count, errors_before = len(batch.samples), len(self.errors)
        destinations = functools.partial(self._destinations, count)
        transfer = Transfer(Many(batch), destinations, self._versions)
        try:
            transfer.run(call)
        except Error as error:
            if self._done:
                error.args = (f"{error} (in a request whose first sample is {self._done})",)
            raise
        for place, report in sorted(transfer.reports.items()):
            if not 0 <= place < count:
                raise DataLossError(f"the server reports on sample {place} of {count}")
            position = self._done + place
            self.reports[position] = report
            if report.HasField("error"):
                self.errors[position] = _error(report.error, batch.samples[place], position, call)
        for ours, theirs in zip(self._specs, self._latest_specs, strict=True):
            if ours != theirs and len(self.errors) - errors_before < count:
                raise invalid(
                    f"the samples do not stack: some give {ours.dtype} {ours.shape}, and others "
                    f"{theirs.dtype} {theirs.shape}; give the recipe a step that sets one size"
                )
        self._done += count

    def _destinations(self, count: int, specs: Sequence[Spec]) -> Iterable[Array]:
        if [spec.shape[:1] for spec in specs] != [(count,)] * self.result_count:
            raise misfit()
        self._latest_specs = [Spec(shape[1:], dtype) for shape, dtype in specs]
        if self._latest_specs != self._specs and len(self.errors) == self._done:
            self._specs = self._latest_specs
            self.arrays = [self._allocate((self._sample_count, *s), d) for s, d in self._specs]
            for array in self.arrays:
                array[: self._done] = 0
        rows = [array[self._done : self._done + count] for array in self.arrays]
        if self._latest_specs != self._specs:
            for each in rows:
                each[...] = 0
            rows = [np.empty(*spec) for spec in specs]
        if len(rows) == 1:
            return [_arrays.bytes_of(rows[0])]
        by_sample = [_arrays.bytes_of(each).reshape(count, -1) for each in rows if each.size]
        return itertools.chain.from_iterable(zip(*by_sample, strict=True))


def _error(reported: SampleError, sample: Sample, position: int, call: Call) -> Error:
    name, source = ("masks", sample.mask) if reported.of_mask else ("sources", sample.picture)
    message, path = reported.message, _samples.path_of(source)
    if path is None:
        message = _places.renamed(message, f"{name}[{position}]")
    code = CODE_NAMES.get(reported.code, Error.code)
    error = from_status(code, message, reported.reason, call.request_id)
    error.path = path
    return error


def summary(errors: dict[int, Error], sample_count: int) -> Error:
    """One error for all bad samples, of the kind of the first."""
    lines = [f"{len(errors)} of {sample_count} samples failed:"]
    for position, error in itertools.islice(errors.items(), _MOST_NAMED_SAMPLES):
        is_named = error.path is None or error.path in str(error)
        lines.append(f"sample {position}{'' if is_named else f', {error.path!r}'}: {error}")
    if len(errors) > _MOST_NAMED_SAMPLES:
        lines.append(f"and {len(errors) - _MOST_NAMED_SAMPLES} more, in this error's `errors`")
    first = next(iter(errors.values()))
    whole = from_status(first.code, "\n  ".join(lines), first.reason, first.request_id)
    whole.path, whole.errors = first.path, errors
    return whole
