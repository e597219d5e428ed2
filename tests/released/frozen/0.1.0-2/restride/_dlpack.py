"""An array as a DLPack capsule, also in the dtypes that NumPy cannot export."""

import ctypes
from typing import Any

from restride._arrays import Array

CPU = (1, 0)

# DLDataTypeCode, in dlpack.h.
_TYPE_CODES = {"bfloat16": 4, "float8_e4m3fn": 10, "float8_e5m2": 12}
_POINTER_BYTES = ctypes.sizeof(ctypes.c_void_p)
# A DLTensor starts with a pointer, a device of two int32 and a rank, and a versioned capsule has a
# version, two pointers and flags before that.
_TYPE_CODE_OFFSETS = {
    b"dltensor": _POINTER_BYTES + 12,
    b"dltensor_versioned": 16 + 2 * _POINTER_BYTES + _POINTER_BYTES + 12,
}

_name_of = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_address_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def export(array: Array, **options: Any) -> Any:
    """`options` are those of `ndarray.__dlpack__`."""
    code = _TYPE_CODES.get(array.dtype.name)
    if code is None:
        return array.__dlpack__(**options)
    capsule = array.view(f"u{array.itemsize}").__dlpack__(**options)
    name = _name_of(capsule)
    ctypes.c_uint8.from_address(_address_of(capsule, name) + _TYPE_CODE_OFFSETS[name]).value = code
    return capsule
