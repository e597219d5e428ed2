"""What all transforms share. A transform only writes steps; the server draws and runs them."""

import contextlib
import dataclasses
import enum
import json
from collections.abc import Iterable, Iterator
from typing import Any, Literal, NoReturn

import numpy as np
from google.protobuf import json_format

from restride import _dtypes
from restride.v1.recipe_pb2 import GroupStep, Recipe, Step
from restride.v1.tensor_pb2 import DTYPE_UINT8

Holder = Literal["pillow", "tensor", "image"]


@dataclasses.dataclass
class Picture:
    """What torchvision would hold between two steps, on which the meaning of the next depends."""

    # Pillow's picture, a plain tensor, or a `tv_tensors.Image`.
    holder: Holder = "pillow"
    # None until a step casts the source.
    dtype: _dtypes.Dtype | None = None
    # True while a constructor checks its arguments, before the transform has a place.
    trial: bool = False
    # Set while a transform writes steps that are right only if the source is uint8.
    assumes_bytes: bool = False
    # Whether a transform wants the file laid on white, which happens before all steps.
    on_white: bool = False

    @property
    def is_pillow(self) -> bool:
        return self.holder == "pillow" and self.dtype is None

    @property
    def has_integers(self) -> bool:
        return self.dtype is None or np.issubdtype(self.dtype, np.integer)


@contextlib.contextmanager
def named_errors(name: str) -> Iterator[None]:
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name}: {error}") from None


class Transform:
    """A recipe, or a part of one. Give it to `Client.map` or to a `Loader`."""

    # Subclasses are dataclasses whose fields are torchvision's arguments.

    def __init_subclass__(cls) -> None:
        for method in ("forward", "transform", "make_params", "get_params", "__call__"):
            if method in vars(cls):
                raise TypeError(
                    f"{cls.__qualname__}.{method} would never be called, because a recipe runs on "
                    "the server; apply it to the batch instead"
                )

    def __post_init__(self) -> None:
        self._write(Picture(trial=True))

    def _steps(self, picture: Picture) -> list[Step]:
        """Checks the arguments, and updates `picture` to what the new steps leave."""
        raise TypeError("it has no steps; build a recipe from those of restride.transforms")

    def _write(self, picture: Picture) -> list[Step]:
        with named_errors(type(self).__name__):
            steps = self._steps(picture)
        if picture.assumes_bytes:
            picture.assumes_bytes = False
            steps.insert(0, Step(expect_dtype=DTYPE_UINT8))
        return steps

    def _recipe(self) -> Recipe:
        """A new message each time."""
        picture = Picture()
        steps = self._write(picture)
        return Recipe(steps=steps, on_white=picture.on_white)

    def to_json(self) -> str:
        """The recipe as every client library and the command line take it."""
        fields = json_format.MessageToDict(self._recipe(), preserving_proto_field_name=True)
        lines = ",".join(f"\n  {json.dumps(step)}" for step in fields.get("steps", []))
        on_white = '"on_white": true, ' if fields.get("on_white") else ""
        return f'{{{on_white}"steps": [{lines}\n]}}\n'

    def __call__(self, *inputs: object) -> NoReturn:
        raise TypeError("a recipe runs on the server: call client.map(recipe, sources)")

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Transform):
            return NotImplemented
        return self._recipe() == other._recipe()

    def __hash__(self) -> int:
        return hash(self._recipe().SerializeToString(deterministic=True))

    def __repr__(self) -> str:
        shown = []
        fields: Any = dataclasses.fields(self) if dataclasses.is_dataclass(self) else ()
        for field in fields:
            text = _show(getattr(self, field.name))
            if field.default is dataclasses.MISSING:
                shown.append(text)
            elif text != _show(field.default):
                shown.append(f"{field.name}={text}")
        return f"{type(self).__name__}({', '.join(shown)})"


def _show(value: Any) -> str:
    if isinstance(value, list) and value and isinstance(value[0], Transform):
        lines = "".join(f"\n{item!r}," for item in value)
        return "[" + lines.replace("\n", "\n    ") + "\n]"
    if isinstance(value, np.dtype):
        return repr(value.name)
    return repr(value.value if isinstance(value, enum.Enum) else value)


class Steps(Transform):
    """Steps that are written already."""

    def __init__(
        self, steps: Iterable[Step], label: str | None = None, on_white: bool = False
    ) -> None:
        self._bytes = Recipe(steps=steps, on_white=on_white).SerializeToString()
        self._label = label

    def _steps(self, picture: Picture) -> list[Step]:
        recipe = Recipe.FromString(self._bytes)
        picture.on_white |= recipe.on_white
        _follow(recipe.steps, picture)
        return list(recipe.steps)

    def __repr__(self) -> str:
        recipe = self._recipe()
        kinds = ["on_white"] if recipe.on_white else []
        kinds += [str(step.WhichOneof("kind")) for step in recipe.steps]
        return f"<{self._label or 'Recipe: ' + ', '.join(kinds)}>"


def _follow(steps: Iterable[Step], picture: Picture) -> None:
    for step in steps:
        if step.HasField("channels_first"):
            picture.holder = "tensor"
        elif step.HasField("cast"):
            picture.dtype = _dtypes.from_wire(step.cast.dtype)
        _follow(step.group.steps, picture)


def as_one(steps: list[Step]) -> Step:
    return steps[0] if len(steps) == 1 else Step(group=GroupStep(steps=steps))


def sometimes(chance: float, step: Step) -> Step:
    if chance == 1:
        return step
    if step.HasField("chance"):
        return Step(chance=chance, group=GroupStep(steps=[step]))
    step.chance = chance
    return step


def one_of(steps: list[Step]) -> Step:
    return steps[0] if len(steps) == 1 else Step(group=GroupStep(steps=steps, draws=1))


def shuffled(steps: list[Step]) -> Step:
    if len(steps) == 1:
        return steps[0]
    return Step(group=GroupStep(steps=steps, draws=len(steps), distinct=True))
