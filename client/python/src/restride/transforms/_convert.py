"""Recipes from the transforms of other libraries, which are never imported."""

from collections.abc import Mapping

from restride.transforms import _from_hugging_face, _from_timm, _from_torchvision
from restride.transforms._base import Picture, Steps, Transform, named_errors
from restride.v1.recipe_pb2 import Recipe

_LIBRARIES = {
    "torch": _from_torchvision.convert,
    "torchvision": _from_torchvision.convert,
    "timm": _from_timm.convert,
    "transformers": _from_hugging_face.convert,
}
# With any of these of its own, an object does something else than its class.
_BEHAVIOUR = (
    "forward",
    "transform",
    "make_params",
    "get_params",
    "_augmentation_space",
    "_AUGMENTATION_SPACE",
    "_forward_hooks",
    "_forward_pre_hooks",
)


def convert(x: object) -> Transform:
    """The recipe that does what `x` does.

    It takes torchvision's transforms and the presets of its weights, those of timm's
    `create_transform`, and a Hugging Face image processor or its settings as a dict. A recipe is
    returned as it is.

    Raises:
        TypeError: A step is of a class that is not supported. So is any subclass.
        ValueError: An argument cannot be honoured.
    """
    recipe = convert_part(x)
    if recipe is not x:
        recipe._write(Picture())  # some arguments are refused only in some places
    return recipe


def convert_part(x: object) -> Transform:
    if isinstance(x, Transform):
        return x
    if isinstance(x, Recipe):
        return Steps(x.steps, on_white=x.on_white)
    if isinstance(x, Mapping):
        return _from_hugging_face.from_settings(x)
    library = _LIBRARIES.get(type(x).__module__.partition(".")[0])
    recipe = None
    if library is not None:
        with named_errors(type(x).__name__):
            for name in _BEHAVIOUR:
                if getattr(x, "__dict__", {}).get(name):
                    raise TypeError(f"its own {name} cannot run on the server")
        recipe = library(x)
    if recipe is None:
        raise TypeError(_refusal(x))
    return recipe


def _refusal(x: object) -> str:
    kind = type(x)
    name = f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
    if isinstance(maker := getattr(x, "func", x), type):  # the presets of weights are partials
        return f"{maker.__name__} is a class; call it to make a transform"
    if isinstance(x, str | bytes):
        return f"a {name} is not a recipe; read JSON with from_json"
    if isinstance(x, list | tuple):
        return f"a {name} is not a recipe; put it in a Compose"
    if hasattr(x, "image_processor"):
        return f"{name} is not supported; give its image_processor"
    if hasattr(x, "__qualname__"):
        name = f"the function {x.__qualname__}"
    elif kind.__module__.partition(".")[0] not in _LIBRARIES:
        bases = [base for base in kind.__mro__ if base.__module__.partition(".")[0] in _LIBRARIES]
        name += f", a subclass of {bases[0].__name__}," if bases else ""
    return f"{name} cannot run on the server; leave it out, or apply it to the batch afterwards"
