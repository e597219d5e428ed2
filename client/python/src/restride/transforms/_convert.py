"""Recipes from the transforms of other libraries."""

from restride.transforms._base import Steps, Transform
from restride.v1.recipe_pb2 import Recipe


def convert(x: object) -> Transform:
    return convert_part(x)


def convert_part(x: object) -> Transform:
    if isinstance(x, Transform):
        return x
    if isinstance(x, Recipe):
        return Steps(x.steps)
    raise TypeError(f"cannot convert {type(x).__qualname__}")
