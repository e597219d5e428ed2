"""The names of storage formats, and the shapes that conversions to them give."""

from restride._arguments import Shape, enum_name, refuse_masked
from restride._dtypes import Dtype
from restride._errors import invalid
from restride.v1 import format_pb2

_PREFIX = "FORMAT_"
_CUBE_ROWS = 16
_MAX_BLOCK_SIZE = 1 << 16
_VOLUMES = {"NCDHW", "NDHWC", "NDC1HWC0", "FRACTAL_Z_3D"}
_LIFTED_TO_RANK_4 = {"NC1HWC0", "FRACTAL_Z"}
_BLOCK_SIZES = {
    **dict.fromkeys(["NC1HWC0", "NDC1HWC0", "FRACTAL_Z", "FRACTAL_Z_3D", "FRACTAL_NZ"], 16),
    **dict.fromkeys(["NC4HW4", "C4NHW4"], 4),
    **{f"FRACTAL_NZ_C0_{size}": size for size in (2, 4, 16, 32)},
}


def to_wire(name: str) -> str:
    return enum_name(format_pb2.Format, _PREFIX, name, "format")


def from_wire(number: int) -> str | None:
    return format_pb2.Format.Name(number).removeprefix(_PREFIX) if number else None


def converted_shape(shape: Shape, dtype: Dtype, format: str, block_size: int | None) -> Shape:
    name = to_wire(format).removeprefix(_PREFIX)
    c0 = _block_size(name, dtype, block_size)
    if name == "ND":
        return shape
    if name == "NCHW":
        return _lifted(shape)
    if name.startswith("FRACTAL_NZ"):
        if len(shape) < 2:
            raise invalid(f"shape {shape} has rank {len(shape)}; {name} needs rank 2 or more")
        *batch, rows, columns = shape
        return (*batch, _blocks(columns, c0), _blocks(rows, _CUBE_ROWS), _CUBE_ROWS, c0)

    if name in _LIFTED_TO_RANK_4:
        shape = _lifted(shape)
    rank = 5 if name in _VOLUMES else 4
    if len(shape) != rank:
        slack = " or less" if name in _LIFTED_TO_RANK_4 else ""
        raise invalid(f"shape {shape} has rank {len(shape)}; {name} needs rank {rank}{slack}")
    n, c, d, h, w = shape if rank == 5 else (*shape[:2], 1, *shape[2:])
    c1 = _blocks(c, c0)
    fractal = (d * c1 * h * w, _blocks(n, _CUBE_ROWS), _CUBE_ROWS, c0)
    return {
        "NHWC": (n, h, w, c),
        "NCDHW": (n, c, d, h, w),
        "NDHWC": (n, d, h, w, c),
        "NC1HWC0": (n, c1, h, w, c0),
        "NC4HW4": (n, c1, h, w, c0),
        "C4NHW4": (c1, n, h, w, c0),
        "NDC1HWC0": (n, d, c1, h, w, c0),
        "FRACTAL_Z": fractal,
        "FRACTAL_Z_3D": fractal,
    }[name]


def _lifted(shape: Shape) -> Shape:
    return shape if len(shape) >= 4 else (1, *shape, 1, 1, 1)[:4]


def _blocks(extent: int, size: int) -> int:
    return -(-extent // size)


def _block_size(name: str, dtype: Dtype, requested: int | None) -> int:
    if name == "FRACTAL_NZ_C0_8":
        raise invalid(f"{name} has no storage shape; use FRACTAL_NZ with block_size=8")
    refuse_masked(requested)
    if requested is None:
        return 32 if name == "FRACTAL_NZ" and dtype.itemsize == 1 else _BLOCK_SIZES.get(name, 1)
    if name not in _BLOCK_SIZES:
        raise invalid(f"block_size is {requested}, but {name} has no blocks; leave it out")
    if name.startswith("FRACTAL_NZ_C0_") and requested != _BLOCK_SIZES[name]:
        raise invalid(
            f"block_size is {requested}, but that of {name} is in its name; use FRACTAL_NZ"
        )
    if not 1 <= requested <= _MAX_BLOCK_SIZE:
        raise invalid(f"block_size is {requested}; it must be 1 to {_MAX_BLOCK_SIZE}")
    return int(requested)
