"""Resize and centre crop, which name their axes in the same way, as `_steps` describes them."""

import functools
from typing import SupportsIndex

from restride._arguments import Integers, Shape, enum_name, integer, integers
from restride._dtypes import Dtype
from restride._steps import Spec, Step, counted_axes, step
from restride.v1.operations_pb2 import Operation, ResizeMethod

_BLENDED_DTYPES = ("uint8", "uint16", "int16", "float32", "float64")
_MOST_CHANNELS = 4
_PILLOW_NAMES = {"bilinear": "linear", "bicubic": "cubic"}


def resize(
    x: Spec,
    size: Integers | None,
    axes: Integers | None,
    method: str | None,
    antialias: bool,
    shorter: SupportsIndex | None,
) -> Step:
    """A method of None leaves the choice to the server."""
    if (size is None) == (shorter is None):
        raise ValueError("give either size or shorter")
    size = () if size is None else integers(size)
    axes = spatial_axes(x.shape, axes, len(size) if shorter is None else 2)
    for axis in axes:
        if x.shape[axis] == 0:
            raise ValueError(f"axis {axis} of shape {x.shape} is empty")
    if shorter is not None:
        if (shorter := integer(shorter)) < 1:
            raise ValueError(f"shorter is {shorter}; it must be 1 or more")
        sides = [x.shape[axis] for axis in axes]
        size = tuple([shorter * side // min(sides) for side in sides])
    if min(size) < 1:
        raise ValueError(f"size is {size}; each extent must be 1 or more")
    operation = _encoded_resize(x.dtype, size, axes, method, bool(antialias))
    # The server's choice depends on all the parts of a join, so an index may leave none out.
    by_row = 0 not in axes and method is not None
    return Step((operation,), Spec(with_extents(x.shape, axes, size), x.dtype), by_row)


def center_crop(x: Spec, size: Integers, axes: Integers | None) -> Step:
    size = integers(size)
    axes = spatial_axes(x.shape, axes, len(size))
    if min(size) < 0:
        raise ValueError(f"size is {size}; no extent may be negative")
    shape = with_extents(x.shape, axes, size)
    return step(x, shape, by_row=0 not in axes, center_crop={"size": size, "axes": axes})


@functools.lru_cache(maxsize=256)  # the pictures of a batch all ask for the same
def _encoded_resize(
    dtype: Dtype, size: Shape, axes: Shape, method: str | None, antialias: bool
) -> bytes:
    name = None if method is None else _method_name(method, dtype)
    fields = {"size": size, "axes": axes, "method": name, "antialias": antialias}
    return Operation(resize=fields).SerializeToString()


def _method_name(method: str, dtype: Dtype) -> str:
    name = enum_name(ResizeMethod, "RESIZE_METHOD_", _PILLOW_NAMES.get(method, method), "method")
    if name != "RESIZE_METHOD_NEAREST" and dtype.name not in _BLENDED_DTYPES:
        raise ValueError(
            f"the input is {dtype}; method {method!r} takes {', '.join(_BLENDED_DTYPES)}, so cast "
            "it first, or use 'nearest'"
        )
    return name


def _ends_in_channels(shape: Shape, count: int) -> bool:
    """Only a picture is known to have few. The frames of a sound may have many features."""
    return shape[-1] <= _MOST_CHANNELS or (count != 2 and shape[0] > _MOST_CHANNELS)


def spatial_axes(shape: Shape, axes: Integers | None, count: int) -> Shape:
    """The axes of a picture, a sound or a volume, which may have one more for channels."""
    if not 1 <= count <= len(shape):
        raise ValueError(f"it is for {count} axes; shape {shape} allows 1 to {len(shape)}")
    if axes is None:
        if len(shape) > count + 1:
            raise ValueError(
                f"shape {shape} has several axes besides the {count} meant; name those, as in "
                f"axes={tuple(range(1, count + 1))}"
                + (", or give a size for both height and width" if count == 1 else "")
            )
        if len(shape) > count and not _ends_in_channels(shape, count):
            raise ValueError(
                f"shape {shape} does not seem to end in channels; give "
                f"axes={tuple(range(1, count + 1))} if they or the items of a batch come first, "
                f"and axes={tuple(range(count))} if they come last"
            )
        return tuple(range(count))
    if isinstance(axes, str):
        raise ValueError(f"axes is {axes!r}; for a method, write method={axes!r}")
    if count == 1 and isinstance(axes, int) and axes >= len(shape):
        raise ValueError(f"axis {axes} is out of range; give a size as one tuple, as in (224, 224)")
    counted = counted_axes(shape, axes)
    if len(counted) != count:
        raise ValueError(f"axes has {len(counted)} items; it needs {count}")
    return tuple(counted)


def with_extents(shape: Shape, axes: Shape, size: Shape) -> Shape:
    extents = list(shape)
    for axis, extent in zip(axes, size, strict=True):
        extents[axis] = extent
    return tuple(extents)
