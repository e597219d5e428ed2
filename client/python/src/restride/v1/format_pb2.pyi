from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from typing import ClassVar as _ClassVar

DESCRIPTOR: _descriptor.FileDescriptor
FORMAT_C4NHW4: Format
FORMAT_FRACTAL_NZ: Format
FORMAT_FRACTAL_NZ_C0_16: Format
FORMAT_FRACTAL_NZ_C0_2: Format
FORMAT_FRACTAL_NZ_C0_32: Format
FORMAT_FRACTAL_NZ_C0_4: Format
FORMAT_FRACTAL_NZ_C0_8: Format
FORMAT_FRACTAL_Z: Format
FORMAT_FRACTAL_Z_3D: Format
FORMAT_NC1HWC0: Format
FORMAT_NC4HW4: Format
FORMAT_NCDHW: Format
FORMAT_NCHW: Format
FORMAT_ND: Format
FORMAT_NDC1HWC0: Format
FORMAT_NDHWC: Format
FORMAT_NHWC: Format
FORMAT_QUERY_BASE_FORMAT: FormatQuery
FORMAT_QUERY_DEFINITE_AFTER_RESHAPE: FormatQuery
FORMAT_QUERY_FORMAT_UNIT: FormatQuery
FORMAT_QUERY_FORMAT_WHEN_CONTIGUOUS: FormatQuery
FORMAT_QUERY_STORAGE_FORMAT: FormatQuery
FORMAT_QUERY_STORAGE_SHAPE: FormatQuery
FORMAT_QUERY_STORAGE_SHAPE_FOR_CONVERSION: FormatQuery
FORMAT_QUERY_UNSPECIFIED: FormatQuery
FORMAT_UNSPECIFIED: Format

class Format(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class FormatQuery(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
