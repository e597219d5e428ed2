from restride.v1 import batch_pb2 as _batch_pb2
from restride.v1 import format_pb2 as _format_pb2
from restride.v1 import operations_pb2 as _operations_pb2
from restride.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
ENTRY_KIND_DIRECTORY: EntryKind
ENTRY_KIND_FILE: EntryKind
ENTRY_KIND_TENSOR: EntryKind
ENTRY_KIND_UNSPECIFIED: EntryKind
PROMOTION_RULES_NUMPY: PromotionRules
PROMOTION_RULES_TORCH: PromotionRules
PROMOTION_RULES_UNSPECIFIED: PromotionRules

class Attribute(_message.Message):
    __slots__ = ["is_list", "name", "values"]
    IS_LIST_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    is_list: bool
    name: str
    values: _containers.RepeatedCompositeFieldContainer[AttributeValue]
    def __init__(self, name: _Optional[str] = ..., values: _Optional[_Iterable[_Union[AttributeValue, _Mapping]]] = ..., is_list: bool = ...) -> None: ...

class AttributeValue(_message.Message):
    __slots__ = ["bool_value", "float_value", "int_value", "text_value", "uint_value"]
    BOOL_VALUE_FIELD_NUMBER: _ClassVar[int]
    FLOAT_VALUE_FIELD_NUMBER: _ClassVar[int]
    INT_VALUE_FIELD_NUMBER: _ClassVar[int]
    TEXT_VALUE_FIELD_NUMBER: _ClassVar[int]
    UINT_VALUE_FIELD_NUMBER: _ClassVar[int]
    bool_value: bool
    float_value: float
    int_value: int
    text_value: str
    uint_value: int
    def __init__(self, bool_value: bool = ..., int_value: _Optional[int] = ..., uint_value: _Optional[int] = ..., float_value: _Optional[float] = ..., text_value: _Optional[str] = ...) -> None: ...

class BatchUploadHeader(_message.Message):
    __slots__ = ["batch", "overlap", "range"]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    OVERLAP_FIELD_NUMBER: _ClassVar[int]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    batch: _batch_pb2.Batch
    overlap: bool
    range: _tensor_pb2.OutputRange
    def __init__(self, batch: _Optional[_Union[_batch_pb2.Batch, _Mapping]] = ..., range: _Optional[_Union[_tensor_pb2.OutputRange, _Mapping]] = ..., overlap: bool = ...) -> None: ...

class Entry(_message.Message):
    __slots__ = ["byte_count", "content", "dtype", "foreign_dtype", "kind", "name", "offset", "shape", "source_version", "stored"]
    BYTE_COUNT_FIELD_NUMBER: _ClassVar[int]
    CONTENT_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    FOREIGN_DTYPE_FIELD_NUMBER: _ClassVar[int]
    KIND_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_VERSION_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    byte_count: int
    content: bytes
    dtype: _tensor_pb2.Dtype
    foreign_dtype: str
    kind: EntryKind
    name: str
    offset: int
    shape: _containers.RepeatedScalarFieldContainer[int]
    source_version: str
    stored: StoredInfo
    def __init__(self, name: _Optional[str] = ..., kind: _Optional[_Union[EntryKind, str]] = ..., byte_count: _Optional[int] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., shape: _Optional[_Iterable[int]] = ..., foreign_dtype: _Optional[str] = ..., source_version: _Optional[str] = ..., stored: _Optional[_Union[StoredInfo, _Mapping]] = ..., offset: _Optional[int] = ..., content: _Optional[bytes] = ...) -> None: ...

class ExplainRequest(_message.Message):
    __slots__ = ["batch", "operations", "overlap", "source", "spec"]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    OVERLAP_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    SPEC_FIELD_NUMBER: _ClassVar[int]
    batch: _batch_pb2.Batch
    operations: _containers.RepeatedCompositeFieldContainer[_operations_pb2.Operation]
    overlap: bool
    source: _tensor_pb2.Source
    spec: _tensor_pb2.TensorSpec
    def __init__(self, source: _Optional[_Union[_tensor_pb2.Source, _Mapping]] = ..., spec: _Optional[_Union[_tensor_pb2.TensorSpec, _Mapping]] = ..., batch: _Optional[_Union[_batch_pb2.Batch, _Mapping]] = ..., operations: _Optional[_Iterable[_Union[_operations_pb2.Operation, _Mapping]]] = ..., overlap: bool = ...) -> None: ...

class ExplainResponse(_message.Message):
    __slots__ = ["batch", "equivalent_slice", "memory_bytes", "plan", "result", "stage_count", "stored"]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    EQUIVALENT_SLICE_FIELD_NUMBER: _ClassVar[int]
    MEMORY_BYTES_FIELD_NUMBER: _ClassVar[int]
    PLAN_FIELD_NUMBER: _ClassVar[int]
    RESULT_FIELD_NUMBER: _ClassVar[int]
    STAGE_COUNT_FIELD_NUMBER: _ClassVar[int]
    STORED_FIELD_NUMBER: _ClassVar[int]
    batch: _batch_pb2.BatchHeader
    equivalent_slice: _operations_pb2.SliceBounds
    memory_bytes: int
    plan: str
    result: _tensor_pb2.ResultHeader
    stage_count: int
    stored: _containers.RepeatedCompositeFieldContainer[StoredInfo]
    def __init__(self, result: _Optional[_Union[_tensor_pb2.ResultHeader, _Mapping]] = ..., memory_bytes: _Optional[int] = ..., stage_count: _Optional[int] = ..., plan: _Optional[str] = ..., equivalent_slice: _Optional[_Union[_operations_pb2.SliceBounds, _Mapping]] = ..., batch: _Optional[_Union[_batch_pb2.BatchHeader, _Mapping]] = ..., stored: _Optional[_Iterable[_Union[StoredInfo, _Mapping]]] = ...) -> None: ...

class InferFormatRequest(_message.Message):
    __slots__ = ["base_shape", "dtype", "format", "has_data", "query", "shape"]
    BASE_SHAPE_FIELD_NUMBER: _ClassVar[int]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    HAS_DATA_FIELD_NUMBER: _ClassVar[int]
    QUERY_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    base_shape: _containers.RepeatedScalarFieldContainer[int]
    dtype: _tensor_pb2.Dtype
    format: _format_pb2.Format
    has_data: bool
    query: _format_pb2.FormatQuery
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, query: _Optional[_Union[_format_pb2.FormatQuery, str]] = ..., shape: _Optional[_Iterable[int]] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., format: _Optional[_Union[_format_pb2.Format, str]] = ..., base_shape: _Optional[_Iterable[int]] = ..., has_data: bool = ...) -> None: ...

class InferFormatResponse(_message.Message):
    __slots__ = ["base_format", "definite_after_reshape", "storage_format", "storage_shape"]
    BASE_FORMAT_FIELD_NUMBER: _ClassVar[int]
    DEFINITE_AFTER_RESHAPE_FIELD_NUMBER: _ClassVar[int]
    STORAGE_FORMAT_FIELD_NUMBER: _ClassVar[int]
    STORAGE_SHAPE_FIELD_NUMBER: _ClassVar[int]
    base_format: _format_pb2.Format
    definite_after_reshape: bool
    storage_format: _format_pb2.Format
    storage_shape: _tensor_pb2.Shape
    def __init__(self, base_format: _Optional[_Union[_format_pb2.Format, str]] = ..., storage_format: _Optional[_Union[_format_pb2.Format, str]] = ..., storage_shape: _Optional[_Union[_tensor_pb2.Shape, _Mapping]] = ..., definite_after_reshape: bool = ...) -> None: ...

class ListTensorsRequest(_message.Message):
    __slots__ = ["all_levels", "page_size", "page_token", "path", "tensors", "without_sizes"]
    ALL_LEVELS_FIELD_NUMBER: _ClassVar[int]
    PAGE_SIZE_FIELD_NUMBER: _ClassVar[int]
    PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    TENSORS_FIELD_NUMBER: _ClassVar[int]
    WITHOUT_SIZES_FIELD_NUMBER: _ClassVar[int]
    all_levels: bool
    page_size: int
    page_token: str
    path: str
    tensors: bool
    without_sizes: bool
    def __init__(self, path: _Optional[str] = ..., page_size: _Optional[int] = ..., page_token: _Optional[str] = ..., tensors: bool = ..., all_levels: bool = ..., without_sizes: bool = ...) -> None: ...

class ListTensorsResponse(_message.Message):
    __slots__ = ["entries", "next_page_token", "outside_links", "unusable_entries"]
    ENTRIES_FIELD_NUMBER: _ClassVar[int]
    NEXT_PAGE_TOKEN_FIELD_NUMBER: _ClassVar[int]
    OUTSIDE_LINKS_FIELD_NUMBER: _ClassVar[int]
    UNUSABLE_ENTRIES_FIELD_NUMBER: _ClassVar[int]
    entries: _containers.RepeatedCompositeFieldContainer[Entry]
    next_page_token: str
    outside_links: int
    unusable_entries: int
    def __init__(self, entries: _Optional[_Iterable[_Union[Entry, _Mapping]]] = ..., next_page_token: _Optional[str] = ..., outside_links: _Optional[int] = ..., unusable_entries: _Optional[int] = ...) -> None: ...

class PromoteShapesRequest(_message.Message):
    __slots__ = ["dtypes", "rules", "shapes"]
    DTYPES_FIELD_NUMBER: _ClassVar[int]
    RULES_FIELD_NUMBER: _ClassVar[int]
    SHAPES_FIELD_NUMBER: _ClassVar[int]
    dtypes: _containers.RepeatedScalarFieldContainer[_tensor_pb2.Dtype]
    rules: PromotionRules
    shapes: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.Shape]
    def __init__(self, shapes: _Optional[_Iterable[_Union[_tensor_pb2.Shape, _Mapping]]] = ..., dtypes: _Optional[_Iterable[_Union[_tensor_pb2.Dtype, str]]] = ..., rules: _Optional[_Union[PromotionRules, str]] = ...) -> None: ...

class PromoteShapesResponse(_message.Message):
    __slots__ = ["dtype", "shape"]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    dtype: _tensor_pb2.Dtype
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ...) -> None: ...

class ReverseRequest(_message.Message):
    __slots__ = ["range", "reverse", "source"]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    REVERSE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    range: _tensor_pb2.OutputRange
    reverse: _operations_pb2.ReverseOp
    source: _tensor_pb2.Source
    def __init__(self, source: _Optional[_Union[_tensor_pb2.Source, _Mapping]] = ..., reverse: _Optional[_Union[_operations_pb2.ReverseOp, _Mapping]] = ..., range: _Optional[_Union[_tensor_pb2.OutputRange, _Mapping]] = ...) -> None: ...

class ReverseResponse(_message.Message):
    __slots__ = ["data", "header"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    header: _tensor_pb2.ResultHeader
    def __init__(self, header: _Optional[_Union[_tensor_pb2.ResultHeader, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class ReverseSequenceRequest(_message.Message):
    __slots__ = ["range", "reverse_sequence", "source"]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    REVERSE_SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    range: _tensor_pb2.OutputRange
    reverse_sequence: _operations_pb2.ReverseSequenceOp
    source: _tensor_pb2.Source
    def __init__(self, source: _Optional[_Union[_tensor_pb2.Source, _Mapping]] = ..., reverse_sequence: _Optional[_Union[_operations_pb2.ReverseSequenceOp, _Mapping]] = ..., range: _Optional[_Union[_tensor_pb2.OutputRange, _Mapping]] = ...) -> None: ...

class ReverseSequenceResponse(_message.Message):
    __slots__ = ["data", "header"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    header: _tensor_pb2.ResultHeader
    def __init__(self, header: _Optional[_Union[_tensor_pb2.ResultHeader, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class SliceRequest(_message.Message):
    __slots__ = ["range", "slice", "source"]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    SLICE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    range: _tensor_pb2.OutputRange
    slice: _operations_pb2.SliceOp
    source: _tensor_pb2.Source
    def __init__(self, source: _Optional[_Union[_tensor_pb2.Source, _Mapping]] = ..., slice: _Optional[_Union[_operations_pb2.SliceOp, _Mapping]] = ..., range: _Optional[_Union[_tensor_pb2.OutputRange, _Mapping]] = ...) -> None: ...

class SliceResponse(_message.Message):
    __slots__ = ["data", "header"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    header: _tensor_pb2.ResultHeader
    def __init__(self, header: _Optional[_Union[_tensor_pb2.ResultHeader, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class StoredInfo(_message.Message):
    __slots__ = ["attributes", "attributes_as_before", "chunks"]
    ATTRIBUTES_AS_BEFORE_FIELD_NUMBER: _ClassVar[int]
    ATTRIBUTES_FIELD_NUMBER: _ClassVar[int]
    CHUNKS_FIELD_NUMBER: _ClassVar[int]
    attributes: _containers.RepeatedCompositeFieldContainer[Attribute]
    attributes_as_before: bool
    chunks: _tensor_pb2.Shape
    def __init__(self, chunks: _Optional[_Union[_tensor_pb2.Shape, _Mapping]] = ..., attributes: _Optional[_Iterable[_Union[Attribute, _Mapping]]] = ..., attributes_as_before: bool = ...) -> None: ...

class TransformBatchRequest(_message.Message):
    __slots__ = ["batch", "range"]
    BATCH_FIELD_NUMBER: _ClassVar[int]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    batch: _batch_pb2.Batch
    range: _tensor_pb2.OutputRange
    def __init__(self, batch: _Optional[_Union[_batch_pb2.Batch, _Mapping]] = ..., range: _Optional[_Union[_tensor_pb2.OutputRange, _Mapping]] = ...) -> None: ...

class TransformBatchResponse(_message.Message):
    __slots__ = ["data", "header", "reports"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    header: _batch_pb2.BatchHeader
    reports: _containers.RepeatedCompositeFieldContainer[_batch_pb2.SampleReport]
    def __init__(self, header: _Optional[_Union[_batch_pb2.BatchHeader, _Mapping]] = ..., reports: _Optional[_Iterable[_Union[_batch_pb2.SampleReport, _Mapping]]] = ..., data: _Optional[bytes] = ...) -> None: ...

class TransformBatchUploadRequest(_message.Message):
    __slots__ = ["data", "header"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    header: BatchUploadHeader
    def __init__(self, header: _Optional[_Union[BatchUploadHeader, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class TransformBatchUploadResponse(_message.Message):
    __slots__ = ["data", "header", "reports"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    REPORTS_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    header: _batch_pb2.BatchHeader
    reports: _containers.RepeatedCompositeFieldContainer[_batch_pb2.SampleReport]
    def __init__(self, header: _Optional[_Union[_batch_pb2.BatchHeader, _Mapping]] = ..., reports: _Optional[_Iterable[_Union[_batch_pb2.SampleReport, _Mapping]]] = ..., data: _Optional[bytes] = ...) -> None: ...

class TransformRequest(_message.Message):
    __slots__ = ["operations", "range", "source"]
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    operations: _containers.RepeatedCompositeFieldContainer[_operations_pb2.Operation]
    range: _tensor_pb2.OutputRange
    source: _tensor_pb2.Source
    def __init__(self, source: _Optional[_Union[_tensor_pb2.Source, _Mapping]] = ..., operations: _Optional[_Iterable[_Union[_operations_pb2.Operation, _Mapping]]] = ..., range: _Optional[_Union[_tensor_pb2.OutputRange, _Mapping]] = ...) -> None: ...

class TransformResponse(_message.Message):
    __slots__ = ["data", "header"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    header: _tensor_pb2.ResultHeader
    def __init__(self, header: _Optional[_Union[_tensor_pb2.ResultHeader, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class TransformUploadRequest(_message.Message):
    __slots__ = ["data", "header"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    header: UploadHeader
    def __init__(self, header: _Optional[_Union[UploadHeader, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class TransformUploadResponse(_message.Message):
    __slots__ = ["data", "header"]
    DATA_FIELD_NUMBER: _ClassVar[int]
    HEADER_FIELD_NUMBER: _ClassVar[int]
    data: bytes
    header: _tensor_pb2.ResultHeader
    def __init__(self, header: _Optional[_Union[_tensor_pb2.ResultHeader, _Mapping]] = ..., data: _Optional[bytes] = ...) -> None: ...

class UploadHeader(_message.Message):
    __slots__ = ["input", "operations", "overlap", "range"]
    INPUT_FIELD_NUMBER: _ClassVar[int]
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    OVERLAP_FIELD_NUMBER: _ClassVar[int]
    RANGE_FIELD_NUMBER: _ClassVar[int]
    input: _tensor_pb2.TensorSpec
    operations: _containers.RepeatedCompositeFieldContainer[_operations_pb2.Operation]
    overlap: bool
    range: _tensor_pb2.OutputRange
    def __init__(self, input: _Optional[_Union[_tensor_pb2.TensorSpec, _Mapping]] = ..., operations: _Optional[_Iterable[_Union[_operations_pb2.Operation, _Mapping]]] = ..., range: _Optional[_Union[_tensor_pb2.OutputRange, _Mapping]] = ..., overlap: bool = ...) -> None: ...

class PromotionRules(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class EntryKind(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
