"""Recipes from their files."""

import json
from typing import Any

from google.protobuf import json_format

from restride.transforms._base import Steps, Transform
from restride.v1.recipe_pb2 import Recipe


def from_json(text: str | bytes) -> Transform:
    """The recipe in proto3 JSON, as `to_json` writes it. Bytes may be UTF-8, UTF-16 or UTF-32.

    Raises:
        ValueError: It is not JSON, or has a step or field that is unknown or repeated.
    """
    if not isinstance(text, str | bytes | bytearray):
        raise TypeError(f"from_json takes the text or bytes of a file, not a {type(text).__name__}")
    try:
        text = text.removeprefix("\ufeff") if isinstance(text, str) else text
        fields = json.loads(text, object_pairs_hook=_without_repeats)
        if not isinstance(fields, dict):
            raise ValueError('it must be an object, such as {"steps": [...]}')
        recipe = json_format.ParseDict(fields, Recipe())
        return Steps(recipe.steps, on_white=recipe.on_white)
    except (ValueError, TypeError, RecursionError, json_format.ParseError) as error:
        raise ValueError(f"the JSON is not a recipe: {error}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    seen = set()
    for name, _ in pairs:
        spelling = name.replace("_", "").lower()  # proto3 has both center_crop and centerCrop
        if spelling in seen:
            raise ValueError(f"an object has {name!r} twice")
        seen.add(spelling)
    return dict(pairs)
