from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
DTYPE_BFLOAT16: Dtype
DTYPE_BOOL: Dtype
DTYPE_COMPLEX128: Dtype
DTYPE_COMPLEX64: Dtype
DTYPE_FLOAT16: Dtype
DTYPE_FLOAT32: Dtype
DTYPE_FLOAT64: Dtype
DTYPE_FLOAT8_E4M3FN: Dtype
DTYPE_FLOAT8_E5M2: Dtype
DTYPE_INT16: Dtype
DTYPE_INT32: Dtype
DTYPE_INT64: Dtype
DTYPE_INT8: Dtype
DTYPE_UINT16: Dtype
DTYPE_UINT32: Dtype
DTYPE_UINT64: Dtype
DTYPE_UINT8: Dtype
DTYPE_UNSPECIFIED: Dtype
PICTURE_MODE_L: PictureMode
PICTURE_MODE_RGB: PictureMode
PICTURE_MODE_RGBA: PictureMode
PICTURE_MODE_UNCHANGED: PictureMode
PICTURE_MODE_UNSPECIFIED: PictureMode

class FileSource(_message.Message):
    __slots__ = ["dtype", "member", "path", "picture", "raw", "tensor", "version"]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    MEMBER_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    PICTURE_FIELD_NUMBER: _ClassVar[int]
    RAW_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    VERSION_FIELD_NUMBER: _ClassVar[int]
    dtype: Dtype
    member: TarMember
    path: str
    picture: PictureOptions
    raw: RawLayout
    tensor: str
    version: str
    def __init__(self, path: _Optional[str] = ..., tensor: _Optional[str] = ..., dtype: _Optional[_Union[Dtype, str]] = ..., raw: _Optional[_Union[RawLayout, _Mapping]] = ..., version: _Optional[str] = ..., picture: _Optional[_Union[PictureOptions, _Mapping]] = ..., member: _Optional[_Union[TarMember, _Mapping]] = ...) -> None: ...

class OutputRange(_message.Message):
    __slots__ = ["length", "offset"]
    LENGTH_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    length: int
    offset: int
    def __init__(self, offset: _Optional[int] = ..., length: _Optional[int] = ...) -> None: ...

class Picture(_message.Message):
    __slots__ = ["data", "options", "upload_bytes"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_BYTES_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    options: PictureOptions
    upload_bytes: int
    def __init__(self, options: _Optional[_Union[PictureOptions, _Mapping]] = ..., upload_bytes: _Optional[int] = ..., data: _Optional[bytes] = ...) -> None: ...

class PictureOptions(_message.Message):
    __slots__ = ["draft", "mode", "orient"]
    DRAFT_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    ORIENT_FIELD_NUMBER: _ClassVar[int]
    draft: bool
    mode: PictureMode
    orient: bool
    def __init__(self, mode: _Optional[_Union[PictureMode, str]] = ..., orient: bool = ..., draft: bool = ...) -> None: ...

class RawLayout(_message.Message):
    __slots__ = ["big_endian", "offset", "shape"]
    BIG_ENDIAN_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    big_endian: bool
    offset: int
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., offset: _Optional[int] = ..., big_endian: bool = ...) -> None: ...

class ResultHeader(_message.Message):
    __slots__ = ["byte_count", "dtype", "shape", "source_version"]
    BYTE_COUNT_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_VERSION_FIELD_NUMBER: _ClassVar[int]
    byte_count: int
    dtype: Dtype
    shape: _containers.RepeatedScalarFieldContainer[int]
    source_version: str
    def __init__(self, dtype: _Optional[_Union[Dtype, str]] = ..., shape: _Optional[_Iterable[int]] = ..., byte_count: _Optional[int] = ..., source_version: _Optional[str] = ...) -> None: ...

class Shape(_message.Message):
    __slots__ = ["extents"]
    EXTENTS_FIELD_NUMBER: _ClassVar[int]
    extents: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, extents: _Optional[_Iterable[int]] = ...) -> None: ...

class Source(_message.Message):
    __slots__ = ["file", "picture", "tensor", "upload"]
    FILE_FIELD_NUMBER: _ClassVar[int]
    PICTURE_FIELD_NUMBER: _ClassVar[int]
    TENSOR_FIELD_NUMBER: _ClassVar[int]
    UPLOAD_FIELD_NUMBER: _ClassVar[int]
    file: FileSource
    picture: Picture
    tensor: Tensor
    upload: TensorSpec
    def __init__(self, tensor: _Optional[_Union[Tensor, _Mapping]] = ..., file: _Optional[_Union[FileSource, _Mapping]] = ..., upload: _Optional[_Union[TensorSpec, _Mapping]] = ..., picture: _Optional[_Union[Picture, _Mapping]] = ...) -> None: ...

class TarMember(_message.Message):
    __slots__ = ["byte_count", "name", "offset"]
    BYTE_COUNT_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    byte_count: int
    name: str
    offset: int
    def __init__(self, name: _Optional[str] = ..., offset: _Optional[int] = ..., byte_count: _Optional[int] = ...) -> None: ...

class Tensor(_message.Message):
    __slots__ = ["data", "dtype", "shape"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    dtype: Dtype
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, dtype: _Optional[_Union[Dtype, str]] = ..., shape: _Optional[_Iterable[int]] = ..., data: _Optional[bytes] = ...) -> None: ...

class TensorSpec(_message.Message):
    __slots__ = ["dtype", "shape"]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    dtype: Dtype
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, dtype: _Optional[_Union[Dtype, str]] = ..., shape: _Optional[_Iterable[int]] = ...) -> None: ...

class Dtype(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class PictureMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
