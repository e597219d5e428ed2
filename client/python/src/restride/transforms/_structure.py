"""Transforms that hold others."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from restride.transforms import _arguments as arguments
from restride.transforms._base import Picture, Transform, as_one, shuffled, sometimes
from restride.v1.recipe_pb2 import GroupStep, Step


@dataclass(eq=False, repr=False)
class Identity(Transform):
    """Changes nothing."""

    def _steps(self, picture: Picture) -> list[Step]:
        return []


@dataclass(eq=False, repr=False)
class _Container(Transform):
    transforms: Sequence[Any]

    def __post_init__(self) -> None:
        self.transforms = self._parts()
        super().__post_init__()

    def _parts(self) -> list[Transform]:
        """Converted on each use, since people add to the list."""
        from restride.transforms._convert import convert_part  # which builds containers

        parts = self.transforms
        if type(parts).__name__ in ("ModuleList", "Sequential"):
            parts = list(parts)
        name = f"the transforms of {type(self).__name__}"
        if not arguments.sequence(name, parts):
            raise ValueError(f"{name} must not be empty")
        return [convert_part(part) for part in parts]

    def _in_order(self, picture: Picture) -> list[Step]:
        return [step for part in self._parts() for step in part._write(picture)]

    def _each_alone(self, picture: Picture) -> tuple[list[Step], list[Picture]]:
        """A step for each part, and what each leaves."""
        parts = self._parts()
        left = [dataclasses.replace(picture) for _ in parts]
        return [as_one(part._write(own)) for part, own in zip(parts, left, strict=True)], left


def _join(picture: Picture, outcomes: list[Picture]) -> None:
    """Later steps are written for one dtype, so it must not depend on a draw."""
    dtypes = {"uint8" if outcome.dtype is None else outcome.dtype.name for outcome in outcomes}
    if len(dtypes) > 1 and not picture.trial:
        raise ValueError(f"a draw would decide between {' and '.join(sorted(dtypes))}")
    if len({outcome.on_white for outcome in outcomes}) > 1 and not picture.trial:
        raise ValueError("a draw would decide whether the picture is laid on white")
    picture.holder, picture.dtype = outcomes[-1].holder, outcomes[-1].dtype
    picture.on_white = outcomes[-1].on_white


@dataclass(eq=False, repr=False)
class Compose(_Container):
    """Applies transforms in order. They may be anything that `convert` takes."""

    def _steps(self, picture: Picture) -> list[Step]:
        return self._in_order(picture)


@dataclass(eq=False, repr=False)
class RandomApply(_Container):
    """Applies all of the transforms with probability `p`, and otherwise none."""

    p: float = 0.5

    def _steps(self, picture: Picture) -> list[Step]:
        chance, before = arguments.probability(self.p), dataclasses.replace(picture)
        step = as_one(self._in_order(picture))
        if chance < 1:
            _join(picture, [picture, before])
        return [sometimes(chance, step)]


@dataclass(eq=False, repr=False)
class RandomChoice(_Container):
    """Applies one of the transforms. `p` weights them."""

    p: Sequence[float] | None = None

    def _steps(self, picture: Picture) -> list[Step]:
        steps, outcomes = self._each_alone(picture)
        _join(picture, outcomes)
        group = GroupStep(steps=steps, draws=1)
        if self.p is not None:
            weights = [
                arguments.number("p", p, 0) for p in arguments.sequence("p", self.p, len(steps))
            ]
            if not any(weights):
                raise ValueError(f"p must have a weight above 0, not {self.p!r}")
            if len(set(weights)) > 1:
                # Rounded, so that weights in the same proportions give the same recipe.
                group.weights.extend(float(f"{w / sum(weights):.12g}") for w in weights)
        return [Step(group=group)]


@dataclass(eq=False, repr=False)
class RandomOrder(_Container):
    """Applies all of the transforms, shuffled."""

    def _steps(self, picture: Picture) -> list[Step]:
        steps, outcomes = self._each_alone(picture)
        _join(picture, outcomes if len(steps) == 1 else [picture, *outcomes])
        return [shuffled(steps)]
