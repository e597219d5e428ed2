from restride.v1 import operations_pb2 as _operations_pb2
from restride.v1 import recipe_pb2 as _recipe_pb2
from restride.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Batch(_message.Message):
    __slots__ = ["map", "parts", "results", "sources"]
    MAP_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    SOURCES_FIELD_NUMBER: _ClassVar[int]
    map: Mapping
    parts: _containers.RepeatedCompositeFieldContainer[Part]
    results: _containers.RepeatedScalarFieldContainer[int]
    sources: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.Source]
    def __init__(self, sources: _Optional[_Iterable[_Union[_tensor_pb2.Source, _Mapping]]] = ..., parts: _Optional[_Iterable[_Union[Part, _Mapping]]] = ..., results: _Optional[_Iterable[int]] = ..., map: _Optional[_Union[Mapping, _Mapping]] = ...) -> None: ...

class BatchHeader(_message.Message):
    __slots__ = ["byte_count", "results", "source_versions"]
    BYTE_COUNT_FIELD_NUMBER: _ClassVar[int]
    RESULTS_FIELD_NUMBER: _ClassVar[int]
    SOURCE_VERSIONS_FIELD_NUMBER: _ClassVar[int]
    byte_count: int
    results: _containers.RepeatedCompositeFieldContainer[_tensor_pb2.TensorSpec]
    source_versions: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, results: _Optional[_Iterable[_Union[_tensor_pb2.TensorSpec, _Mapping]]] = ..., byte_count: _Optional[int] = ..., source_versions: _Optional[_Iterable[str]] = ...) -> None: ...

class Join(_message.Message):
    __slots__ = ["axis", "parts"]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    PARTS_FIELD_NUMBER: _ClassVar[int]
    axis: int
    parts: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, parts: _Optional[_Iterable[int]] = ..., axis: _Optional[int] = ...) -> None: ...

class Mapping(_message.Message):
    __slots__ = ["mask_fill", "recipes", "samples", "trace", "zero_bad_samples"]
    MASK_FILL_FIELD_NUMBER: _ClassVar[int]
    RECIPES_FIELD_NUMBER: _ClassVar[int]
    SAMPLES_FIELD_NUMBER: _ClassVar[int]
    TRACE_FIELD_NUMBER: _ClassVar[int]
    ZERO_BAD_SAMPLES_FIELD_NUMBER: _ClassVar[int]
    mask_fill: _operations_pb2.Scalar
    recipes: _containers.RepeatedCompositeFieldContainer[_recipe_pb2.Recipe]
    samples: _containers.RepeatedCompositeFieldContainer[Sample]
    trace: bool
    zero_bad_samples: bool
    def __init__(self, recipes: _Optional[_Iterable[_Union[_recipe_pb2.Recipe, _Mapping]]] = ..., samples: _Optional[_Iterable[_Union[Sample, _Mapping]]] = ..., mask_fill: _Optional[_Union[_operations_pb2.Scalar, _Mapping]] = ..., zero_bad_samples: bool = ..., trace: bool = ...) -> None: ...

class Part(_message.Message):
    __slots__ = ["concatenate", "operations", "part", "source", "stack"]
    CONCATENATE_FIELD_NUMBER: _ClassVar[int]
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    STACK_FIELD_NUMBER: _ClassVar[int]
    concatenate: Join
    operations: _containers.RepeatedCompositeFieldContainer[_operations_pb2.Operation]
    part: int
    source: int
    stack: Join
    def __init__(self, source: _Optional[int] = ..., part: _Optional[int] = ..., stack: _Optional[_Union[Join, _Mapping]] = ..., concatenate: _Optional[_Union[Join, _Mapping]] = ..., operations: _Optional[_Iterable[_Union[_operations_pb2.Operation, _Mapping]]] = ...) -> None: ...

class Sample(_message.Message):
    __slots__ = ["mask", "picture", "seed"]
    MASK_FIELD_NUMBER: _ClassVar[int]
    PICTURE_FIELD_NUMBER: _ClassVar[int]
    SEED_FIELD_NUMBER: _ClassVar[int]
    mask: SampleInput
    picture: SampleInput
    seed: int
    def __init__(self, picture: _Optional[_Union[SampleInput, _Mapping]] = ..., mask: _Optional[_Union[SampleInput, _Mapping]] = ..., seed: _Optional[int] = ...) -> None: ...

class SampleError(_message.Message):
    __slots__ = ["code", "message", "of_mask", "reason"]
    CODE_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    OF_MASK_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    code: int
    message: str
    of_mask: bool
    reason: str
    def __init__(self, code: _Optional[int] = ..., reason: _Optional[str] = ..., message: _Optional[str] = ..., of_mask: bool = ...) -> None: ...

class SampleInput(_message.Message):
    __slots__ = ["part", "source"]
    PART_FIELD_NUMBER: _ClassVar[int]
    SOURCE_FIELD_NUMBER: _ClassVar[int]
    part: int
    source: int
    def __init__(self, source: _Optional[int] = ..., part: _Optional[int] = ...) -> None: ...

class SampleReport(_message.Message):
    __slots__ = ["error", "sample", "traces"]
    ERROR_FIELD_NUMBER: _ClassVar[int]
    SAMPLE_FIELD_NUMBER: _ClassVar[int]
    TRACES_FIELD_NUMBER: _ClassVar[int]
    error: SampleError
    sample: int
    traces: _containers.RepeatedCompositeFieldContainer[Trace]
    def __init__(self, sample: _Optional[int] = ..., error: _Optional[_Union[SampleError, _Mapping]] = ..., traces: _Optional[_Iterable[_Union[Trace, _Mapping]]] = ...) -> None: ...

class Trace(_message.Message):
    __slots__ = ["matrix", "operations"]
    MATRIX_FIELD_NUMBER: _ClassVar[int]
    OPERATIONS_FIELD_NUMBER: _ClassVar[int]
    matrix: _containers.RepeatedScalarFieldContainer[float]
    operations: _containers.RepeatedCompositeFieldContainer[_operations_pb2.Operation]
    def __init__(self, operations: _Optional[_Iterable[_Union[_operations_pb2.Operation, _Mapping]]] = ..., matrix: _Optional[_Iterable[float]] = ...) -> None: ...
