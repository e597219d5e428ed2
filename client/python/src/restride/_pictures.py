"""Chains that start from the bytes of a picture."""

from typing import Any

from restride import _dtypes, _picture_headers, _torch
from restride._arguments import enum_name
from restride._chain import Chain, Picture
from restride._errors import invalid
from restride._steps import Spec
from restride.v1 import tensor_pb2
from restride.v1.tensor_pb2 import PictureMode, PictureOptions

_CHANNELS = {
    tensor_pb2.PICTURE_MODE_RGB: 3,
    tensor_pb2.PICTURE_MODE_RGBA: 4,
    tensor_pb2.PICTURE_MODE_L: 1,
}
_FIRST_SIDEWAYS_ORIENTATION = 5


def options(mode: str, orient: bool | None, draft: bool) -> PictureOptions | None:
    """None for the defaults, so that opening any other file asks nothing about pictures."""
    name = enum_name(PictureMode, "PICTURE_MODE_", mode, "mode")
    if name == "PICTURE_MODE_RGB" and orient is None and not draft:
        return None
    chosen = PictureOptions(mode=name, draft=bool(draft))
    if orient is not None:
        chosen.orient = bool(orient)
    return chosen


def decode(data: Any, mode: str, orient: bool | None, draft: bool) -> Chain:
    chosen = options(mode, orient, draft)
    encoded = as_bytes(data)
    header = _picture_headers.read(encoded)
    sides = header.height, header.width
    if (orient is None or orient) and header.orientation >= _FIRST_SIDEWAYS_ORIENTATION:
        sides = header.width, header.height
    channels = _CHANNELS.get(tensor_pb2.PICTURE_MODE_RGB if chosen is None else chosen.mode)
    if channels and header.is_16_bit and header.channels <= 2:
        raise invalid(
            "decode: the PNG is 16-bit grey, whose values a mode of 8 bits would lose; read it "
            'with mode="unchanged"'
        )
    dtype = _dtypes.canonical("uint16" if header.is_16_bit and not channels else "uint8")
    fields = tensor_pb2.Picture(options=chosen).SerializeToString()
    spec = Spec((*sides, channels or header.channels), dtype)
    return Chain(Picture(encoded, header.outline, fields), (), spec)


def as_bytes(data: Any) -> bytes:
    """A copy of what could change, since the shape is read now and the pixels later."""
    if type(data) is bytes:
        return data
    try:
        return (_torch.to_array(data) if _torch.is_tensor(data) else memoryview(data)).tobytes()
    except TypeError:
        raise TypeError(
            f"data is a {type(data).__name__}; give the bytes of the file, or use open for a file "
            "beside the server"
        ) from None
