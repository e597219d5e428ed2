"""The steps at a recipe's end that run in the trainer, so that bytes travel instead of floats.

They give the server's bits: each is the same IEEE 754 arithmetic, with no fused step.
"""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from restride import _dtypes
from restride._dtypes import Dtype
from restride._errors import invalid
from restride._queries import known_dtype
from restride.data._devices import Device
from restride.v1 import tensor_pb2
from restride.v1.batch_pb2 import Trace
from restride.v1.recipe_pb2 import Recipe, Step

_WITH_ARITHMETIC = (tensor_pb2.DTYPE_FLOAT32, tensor_pb2.DTYPE_FLOAT64)
_FLOATS = (*_WITH_ARITHMETIC, tensor_pb2.DTYPE_FLOAT16, tensor_pb2.DTYPE_BFLOAT16)


class Box(NamedTuple):
    mark: int  # of the step that drew it
    sample: int
    rows: slice
    columns: slice


class _Moved(NamedTuple):
    step: Step
    dtype: Dtype  # of its result
    mark: int | None  # for an erase: what it fills with on the server, and no other step does


class Finish:
    """A recipe in two parts. It is immutable.

    Attributes:
        remote: What the server runs. An empty group keeps the place of each step that has moved,
            so the others draw as before. An erase stays as well, and the trace tells its boxes.
    """

    def __init__(self, recipe: Recipe, move: bool) -> None:
        self.remote = Recipe()
        self.remote.CopyFrom(recipe)
        steps = list(_in_sequence(self.remote.steps))
        self._channels_first = any(step.HasField("channels_first") for step in steps)
        everything = list(_all_levels(self.remote.steps))
        fills = {(s.erase.fill or [0])[0] for s in everything if s.HasField("erase")}
        marks = (mark for mark in itertools.count() if mark not in fills)
        self._moved: list[_Moved] = []
        for step, dtype in _movable(steps) if move else []:
            mark = next(marks) if step.HasField("erase") else None
            self._moved.append(_Moved(Step.FromString(step.SerializeToString()), dtype, mark))
            if mark is None:
                step.group.SetInParent()
            else:
                step.erase.fill[:] = [mark]
        self._marks = {moved.mark for moved in self._moved} - {None}

    @property
    def needs_trace(self) -> bool:
        return bool(self._marks)

    def boxes(self, traces: Iterable[Trace]) -> list[Box]:
        boxes = []
        for sample, trace in enumerate(traces):
            for operation in trace.operations:
                erase = operation.erase
                if not erase.fill:
                    continue
                mark = erase.fill[0].int_value or erase.fill[0].float_value
                if mark in self._marks:
                    (top, left), (height, width) = erase.begin, erase.size
                    rows, columns = slice(top, top + height), slice(left, left + width)
                    boxes.append(Box(int(mark), sample, rows, columns))
        return boxes

    def constants(self, device: Device) -> list[list[Any]]:
        """For `apply`, which then copies nothing to the device."""
        shape = (-1, 1, 1) if self._channels_first else (-1,)
        with np.errstate(all="ignore"):
            return [
                [
                    device.constant(np.array(values, np.float64).astype(dtype).reshape(shape))
                    for values in _operands(step)
                ]
                for step, dtype, _ in self._moved
            ]

    def apply(
        self, x: Any, boxes: Sequence[Box], device: Device, constants: list[list[Any]]
    ) -> Any:
        """Takes what `remote` gave for a batch, on `device`, and may overwrite it."""
        channels = x.shape[1 if self._channels_first else -1]
        for (step, dtype, mark), operands in zip(self._moved, constants, strict=True):
            kind = step.WhichOneof("kind")
            for values in operands:
                if len(values) not in (1, channels):
                    raise invalid(
                        f"the recipe's {kind} has {len(values)} values; it needs 1, or one for "
                        f"each of the {channels} channels"
                    )
            with np.errstate(all="ignore"):
                if kind == "cast":
                    x = device.cast(x, dtype)
                elif kind == "rescale":
                    x *= operands[0]
                    x += operands[1]
                elif kind == "normalize":
                    x -= operands[0]
                    x /= operands[1]
            for _, sample, rows, columns in (box for box in boxes if box.mark == mark):
                place = (..., rows, columns) if self._channels_first else (rows, columns)
                x[(sample, *place)] = operands[0]
        return x


def _operands(step: Step) -> list[Sequence[float]]:
    match step.WhichOneof("kind"):
        case "rescale":
            scale = step.rescale.scale if step.rescale.HasField("scale") else 1
            return [[scale], [step.rescale.offset]]
        case "normalize":
            return [step.normalize.mean, step.normalize.stddev]
        case "erase":
            return [step.erase.fill or [0]]
    return []


def _movable(steps: Sequence[Step]) -> list[tuple[Step, Dtype]]:
    """The longest end that starts with a cast to floats, with the dtype after each of its steps.

    It is empty if no fewer bytes would travel.
    """
    moved: list[tuple[Step, Dtype]] = []
    dtype = sent = tensor_pb2.DTYPE_UINT8  # after the steps so far, and before those in `moved`
    for step in steps:
        if step.HasField("channels_first"):
            continue  # it stays, and changes no value
        fits = _can_move(step, dtype) and (bool(moved) or step.HasField("cast"))
        if step.HasField("cast") and _dtypes.from_wire(step.cast.dtype) is not None:
            dtype = step.cast.dtype
        if fits:
            moved.append((step, known_dtype(dtype)))
        else:
            moved, sent = [], dtype
    return moved if known_dtype(sent).itemsize < known_dtype(dtype).itemsize else []


def _can_move(step: Step, dtype: int) -> bool:
    """One that the server would refuse stays there, to be refused in the server's words."""
    if not all(values and all(map(math.isfinite, values)) for values in _operands(step)):
        return False
    if step.HasField("erase"):
        return not step.erase.noise
    match step.WhichOneof("kind") if _is_certain(step) else None:
        case "cast":
            return step.cast.dtype in _FLOATS and not step.cast.saturate
        case "expect_dtype":
            return step.expect_dtype == dtype
        case "rescale" | "normalize":
            return dtype in _WITH_ARITHMETIC and 0 not in step.normalize.stddev
    return False


def _is_certain(step: Step) -> bool:
    return not step.HasField("chance") or step.chance == 1


def _in_sequence(steps: Iterable[Step]) -> Iterator[Step]:
    """Opens the groups that draw nothing."""
    for step in steps:
        if step.HasField("group") and _is_certain(step) and not step.group.HasField("draws"):
            yield from _in_sequence(step.group.steps)
        else:
            yield step


def _all_levels(steps: Iterable[Step]) -> Iterator[Step]:
    for step in steps:
        yield step
        yield from _all_levels(step.group.steps)
