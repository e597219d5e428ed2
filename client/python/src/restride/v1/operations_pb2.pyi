from restride.v1 import format_pb2 as _format_pb2
from restride.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

BINARY_FUNCTION_ADD: BinaryFunction
BINARY_FUNCTION_DIVIDE: BinaryFunction
BINARY_FUNCTION_MAXIMUM: BinaryFunction
BINARY_FUNCTION_MINIMUM: BinaryFunction
BINARY_FUNCTION_MULTIPLY: BinaryFunction
BINARY_FUNCTION_POWER: BinaryFunction
BINARY_FUNCTION_SUBTRACT: BinaryFunction
BINARY_FUNCTION_UNSPECIFIED: BinaryFunction
BLEND_BASE_BLACK: BlendBase
BLEND_BASE_GREY: BlendBase
BLEND_BASE_MEAN: BlendBase
BLEND_BASE_SMOOTH: BlendBase
BLEND_BASE_UNSPECIFIED: BlendBase
DESCRIPTOR: _descriptor.FileDescriptor
PAD_MODE_CONSTANT: PadMode
PAD_MODE_EDGE: PadMode
PAD_MODE_REFLECT: PadMode
PAD_MODE_SYMMETRIC: PadMode
PAD_MODE_UNSPECIFIED: PadMode
PAD_MODE_WRAP: PadMode
RESIZE_METHOD_CUBIC: ResizeMethod
RESIZE_METHOD_LANCZOS: ResizeMethod
RESIZE_METHOD_LINEAR: ResizeMethod
RESIZE_METHOD_NEAREST: ResizeMethod
RESIZE_METHOD_UNSPECIFIED: ResizeMethod
STATISTIC_MAX: Statistic
STATISTIC_MEAN: Statistic
STATISTIC_MIN: Statistic
STATISTIC_STD: Statistic
STATISTIC_SUM: Statistic
STATISTIC_UNSPECIFIED: Statistic
STATISTIC_VAR: Statistic
UNARY_FUNCTION_ABS: UnaryFunction
UNARY_FUNCTION_EXP: UnaryFunction
UNARY_FUNCTION_LOG: UnaryFunction
UNARY_FUNCTION_NEGATIVE: UnaryFunction
UNARY_FUNCTION_SQRT: UnaryFunction
UNARY_FUNCTION_UNSPECIFIED: UnaryFunction

class AddNoiseOp(_message.Message):
    __slots__ = ["seed", "stddev"]
    SEED_FIELD_NUMBER: _ClassVar[int]
    STDDEV_FIELD_NUMBER: _ClassVar[int]
    seed: int
    stddev: float
    def __init__(self, stddev: _Optional[float] = ..., seed: _Optional[int] = ...) -> None: ...

class AutocontrastOp(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class AxisRange(_message.Message):
    __slots__ = ["axis", "begin", "end", "step"]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    BEGIN_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    STEP_FIELD_NUMBER: _ClassVar[int]
    axis: int
    begin: int
    end: int
    step: int
    def __init__(self, axis: _Optional[int] = ..., begin: _Optional[int] = ..., end: _Optional[int] = ..., step: _Optional[int] = ...) -> None: ...

class BinaryOp(_message.Message):
    __slots__ = ["function", "number", "operand_first", "part"]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    NUMBER_FIELD_NUMBER: _ClassVar[int]
    OPERAND_FIRST_FIELD_NUMBER: _ClassVar[int]
    PART_FIELD_NUMBER: _ClassVar[int]
    function: BinaryFunction
    number: Scalar
    operand_first: bool
    part: int
    def __init__(self, function: _Optional[_Union[BinaryFunction, str]] = ..., number: _Optional[_Union[Scalar, _Mapping]] = ..., part: _Optional[int] = ..., operand_first: bool = ...) -> None: ...

class BlendOp(_message.Message):
    __slots__ = ["base", "factor"]
    BASE_FIELD_NUMBER: _ClassVar[int]
    FACTOR_FIELD_NUMBER: _ClassVar[int]
    base: BlendBase
    factor: float
    def __init__(self, base: _Optional[_Union[BlendBase, str]] = ..., factor: _Optional[float] = ...) -> None: ...

class BlurOp(_message.Message):
    __slots__ = ["axes", "radius", "sigma"]
    AXES_FIELD_NUMBER: _ClassVar[int]
    RADIUS_FIELD_NUMBER: _ClassVar[int]
    SIGMA_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedScalarFieldContainer[int]
    radius: _containers.RepeatedScalarFieldContainer[int]
    sigma: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, sigma: _Optional[_Iterable[float]] = ..., axes: _Optional[_Iterable[int]] = ..., radius: _Optional[_Iterable[int]] = ...) -> None: ...

class BroadcastOp(_message.Message):
    __slots__ = ["shape"]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, shape: _Optional[_Iterable[int]] = ...) -> None: ...

class CastOp(_message.Message):
    __slots__ = ["dtype", "saturate"]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    SATURATE_FIELD_NUMBER: _ClassVar[int]
    dtype: _tensor_pb2.Dtype
    saturate: bool
    def __init__(self, dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ..., saturate: bool = ...) -> None: ...

class CenterCropOp(_message.Message):
    __slots__ = ["axes", "size"]
    AXES_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedScalarFieldContainer[int]
    size: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, size: _Optional[_Iterable[int]] = ..., axes: _Optional[_Iterable[int]] = ...) -> None: ...

class ClipOp(_message.Message):
    __slots__ = ["max", "min"]
    MAX_FIELD_NUMBER: _ClassVar[int]
    MIN_FIELD_NUMBER: _ClassVar[int]
    max: Scalar
    min: Scalar
    def __init__(self, min: _Optional[_Union[Scalar, _Mapping]] = ..., max: _Optional[_Union[Scalar, _Mapping]] = ...) -> None: ...

class EqualizeOp(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class EraseOp(_message.Message):
    __slots__ = ["axes", "begin", "fill", "noise_seed", "size"]
    AXES_FIELD_NUMBER: _ClassVar[int]
    BEGIN_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    NOISE_SEED_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedScalarFieldContainer[int]
    begin: _containers.RepeatedScalarFieldContainer[int]
    fill: _containers.RepeatedCompositeFieldContainer[Scalar]
    noise_seed: int
    size: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, begin: _Optional[_Iterable[int]] = ..., size: _Optional[_Iterable[int]] = ..., axes: _Optional[_Iterable[int]] = ..., fill: _Optional[_Iterable[_Union[Scalar, _Mapping]]] = ..., noise_seed: _Optional[int] = ...) -> None: ...

class ExpandDimsOp(_message.Message):
    __slots__ = ["axes"]
    AXES_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, axes: _Optional[_Iterable[int]] = ...) -> None: ...

class FromFormatOp(_message.Message):
    __slots__ = ["block_size", "format", "shape"]
    BLOCK_SIZE_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    block_size: int
    format: _format_pb2.Format
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, format: _Optional[_Union[_format_pb2.Format, str]] = ..., shape: _Optional[_Iterable[int]] = ..., block_size: _Optional[int] = ...) -> None: ...

class GatherOp(_message.Message):
    __slots__ = ["arrays"]
    ARRAYS_FIELD_NUMBER: _ClassVar[int]
    arrays: _containers.RepeatedCompositeFieldContainer[IndexArray]
    def __init__(self, arrays: _Optional[_Iterable[_Union[IndexArray, _Mapping]]] = ...) -> None: ...

class GreyOp(_message.Message):
    __slots__ = ["channels"]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    channels: int
    def __init__(self, channels: _Optional[int] = ...) -> None: ...

class HistogramOp(_message.Message):
    __slots__ = ["bins", "high", "low"]
    BINS_FIELD_NUMBER: _ClassVar[int]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    bins: int
    high: float
    low: float
    def __init__(self, bins: _Optional[int] = ..., low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...

class IndexArray(_message.Message):
    __slots__ = ["axis", "indices", "mask", "shape"]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    INDICES_FIELD_NUMBER: _ClassVar[int]
    MASK_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    axis: int
    indices: _containers.RepeatedScalarFieldContainer[int]
    mask: Mask
    shape: _tensor_pb2.Shape
    def __init__(self, axis: _Optional[int] = ..., indices: _Optional[_Iterable[int]] = ..., mask: _Optional[_Union[Mask, _Mapping]] = ..., shape: _Optional[_Union[_tensor_pb2.Shape, _Mapping]] = ...) -> None: ...

class LookupOp(_message.Message):
    __slots__ = ["table"]
    TABLE_FIELD_NUMBER: _ClassVar[int]
    table: bytes
    def __init__(self, table: _Optional[bytes] = ...) -> None: ...

class Mask(_message.Message):
    __slots__ = ["flags"]
    FLAGS_FIELD_NUMBER: _ClassVar[int]
    flags: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, flags: _Optional[_Iterable[bool]] = ...) -> None: ...

class NormalizeOp(_message.Message):
    __slots__ = ["axis", "mean", "stddev"]
    AXIS_FIELD_NUMBER: _ClassVar[int]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    STDDEV_FIELD_NUMBER: _ClassVar[int]
    axis: int
    mean: _containers.RepeatedScalarFieldContainer[float]
    stddev: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, mean: _Optional[_Iterable[float]] = ..., stddev: _Optional[_Iterable[float]] = ..., axis: _Optional[int] = ...) -> None: ...

class Operation(_message.Message):
    __slots__ = ["add_noise", "autocontrast", "binary", "blend", "blur", "broadcast", "cast", "center_crop", "clip", "equalize", "erase", "expand_dims", "from_format", "gather", "grey", "histogram", "lookup", "normalize", "pad", "reduce", "rescale", "reshape", "resize", "reverse", "reverse_sequence", "reverse_where", "shift_hue", "slice", "squeeze", "swap_axes", "to_format", "transpose", "unary", "unpack", "warp", "windows"]
    ADD_NOISE_FIELD_NUMBER: _ClassVar[int]
    AUTOCONTRAST_FIELD_NUMBER: _ClassVar[int]
    BINARY_FIELD_NUMBER: _ClassVar[int]
    BLEND_FIELD_NUMBER: _ClassVar[int]
    BLUR_FIELD_NUMBER: _ClassVar[int]
    BROADCAST_FIELD_NUMBER: _ClassVar[int]
    CAST_FIELD_NUMBER: _ClassVar[int]
    CENTER_CROP_FIELD_NUMBER: _ClassVar[int]
    CLIP_FIELD_NUMBER: _ClassVar[int]
    EQUALIZE_FIELD_NUMBER: _ClassVar[int]
    ERASE_FIELD_NUMBER: _ClassVar[int]
    EXPAND_DIMS_FIELD_NUMBER: _ClassVar[int]
    FROM_FORMAT_FIELD_NUMBER: _ClassVar[int]
    GATHER_FIELD_NUMBER: _ClassVar[int]
    GREY_FIELD_NUMBER: _ClassVar[int]
    HISTOGRAM_FIELD_NUMBER: _ClassVar[int]
    LOOKUP_FIELD_NUMBER: _ClassVar[int]
    NORMALIZE_FIELD_NUMBER: _ClassVar[int]
    PAD_FIELD_NUMBER: _ClassVar[int]
    REDUCE_FIELD_NUMBER: _ClassVar[int]
    RESCALE_FIELD_NUMBER: _ClassVar[int]
    RESHAPE_FIELD_NUMBER: _ClassVar[int]
    RESIZE_FIELD_NUMBER: _ClassVar[int]
    REVERSE_FIELD_NUMBER: _ClassVar[int]
    REVERSE_SEQUENCE_FIELD_NUMBER: _ClassVar[int]
    REVERSE_WHERE_FIELD_NUMBER: _ClassVar[int]
    SHIFT_HUE_FIELD_NUMBER: _ClassVar[int]
    SLICE_FIELD_NUMBER: _ClassVar[int]
    SQUEEZE_FIELD_NUMBER: _ClassVar[int]
    SWAP_AXES_FIELD_NUMBER: _ClassVar[int]
    TO_FORMAT_FIELD_NUMBER: _ClassVar[int]
    TRANSPOSE_FIELD_NUMBER: _ClassVar[int]
    UNARY_FIELD_NUMBER: _ClassVar[int]
    UNPACK_FIELD_NUMBER: _ClassVar[int]
    WARP_FIELD_NUMBER: _ClassVar[int]
    WINDOWS_FIELD_NUMBER: _ClassVar[int]
    add_noise: AddNoiseOp
    autocontrast: AutocontrastOp
    binary: BinaryOp
    blend: BlendOp
    blur: BlurOp
    broadcast: BroadcastOp
    cast: CastOp
    center_crop: CenterCropOp
    clip: ClipOp
    equalize: EqualizeOp
    erase: EraseOp
    expand_dims: ExpandDimsOp
    from_format: FromFormatOp
    gather: GatherOp
    grey: GreyOp
    histogram: HistogramOp
    lookup: LookupOp
    normalize: NormalizeOp
    pad: PadOp
    reduce: ReduceOp
    rescale: RescaleOp
    reshape: ReshapeOp
    resize: ResizeOp
    reverse: ReverseOp
    reverse_sequence: ReverseSequenceOp
    reverse_where: ReverseWhereOp
    shift_hue: ShiftHueOp
    slice: SliceOp
    squeeze: SqueezeOp
    swap_axes: SwapAxesOp
    to_format: ToFormatOp
    transpose: TransposeOp
    unary: UnaryOp
    unpack: UnpackOp
    warp: WarpOp
    windows: WindowsOp
    def __init__(self, slice: _Optional[_Union[SliceOp, _Mapping]] = ..., reverse: _Optional[_Union[ReverseOp, _Mapping]] = ..., reverse_sequence: _Optional[_Union[ReverseSequenceOp, _Mapping]] = ..., transpose: _Optional[_Union[TransposeOp, _Mapping]] = ..., swap_axes: _Optional[_Union[SwapAxesOp, _Mapping]] = ..., reshape: _Optional[_Union[ReshapeOp, _Mapping]] = ..., squeeze: _Optional[_Union[SqueezeOp, _Mapping]] = ..., expand_dims: _Optional[_Union[ExpandDimsOp, _Mapping]] = ..., broadcast: _Optional[_Union[BroadcastOp, _Mapping]] = ..., pad: _Optional[_Union[PadOp, _Mapping]] = ..., to_format: _Optional[_Union[ToFormatOp, _Mapping]] = ..., from_format: _Optional[_Union[FromFormatOp, _Mapping]] = ..., cast: _Optional[_Union[CastOp, _Mapping]] = ..., normalize: _Optional[_Union[NormalizeOp, _Mapping]] = ..., gather: _Optional[_Union[GatherOp, _Mapping]] = ..., windows: _Optional[_Union[WindowsOp, _Mapping]] = ..., reverse_where: _Optional[_Union[ReverseWhereOp, _Mapping]] = ..., clip: _Optional[_Union[ClipOp, _Mapping]] = ..., rescale: _Optional[_Union[RescaleOp, _Mapping]] = ..., resize: _Optional[_Union[ResizeOp, _Mapping]] = ..., center_crop: _Optional[_Union[CenterCropOp, _Mapping]] = ..., warp: _Optional[_Union[WarpOp, _Mapping]] = ..., lookup: _Optional[_Union[LookupOp, _Mapping]] = ..., autocontrast: _Optional[_Union[AutocontrastOp, _Mapping]] = ..., equalize: _Optional[_Union[EqualizeOp, _Mapping]] = ..., grey: _Optional[_Union[GreyOp, _Mapping]] = ..., blend: _Optional[_Union[BlendOp, _Mapping]] = ..., shift_hue: _Optional[_Union[ShiftHueOp, _Mapping]] = ..., blur: _Optional[_Union[BlurOp, _Mapping]] = ..., erase: _Optional[_Union[EraseOp, _Mapping]] = ..., reduce: _Optional[_Union[ReduceOp, _Mapping]] = ..., histogram: _Optional[_Union[HistogramOp, _Mapping]] = ..., unary: _Optional[_Union[UnaryOp, _Mapping]] = ..., binary: _Optional[_Union[BinaryOp, _Mapping]] = ..., add_noise: _Optional[_Union[AddNoiseOp, _Mapping]] = ..., unpack: _Optional[_Union[UnpackOp, _Mapping]] = ...) -> None: ...

class PadOp(_message.Message):
    __slots__ = ["channel_constants", "constant", "mode", "widths"]
    CHANNEL_CONSTANTS_FIELD_NUMBER: _ClassVar[int]
    CONSTANT_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    WIDTHS_FIELD_NUMBER: _ClassVar[int]
    channel_constants: _containers.RepeatedCompositeFieldContainer[Scalar]
    constant: Scalar
    mode: PadMode
    widths: _containers.RepeatedCompositeFieldContainer[PadWidth]
    def __init__(self, widths: _Optional[_Iterable[_Union[PadWidth, _Mapping]]] = ..., mode: _Optional[_Union[PadMode, str]] = ..., constant: _Optional[_Union[Scalar, _Mapping]] = ..., channel_constants: _Optional[_Iterable[_Union[Scalar, _Mapping]]] = ...) -> None: ...

class PadWidth(_message.Message):
    __slots__ = ["after", "before"]
    AFTER_FIELD_NUMBER: _ClassVar[int]
    BEFORE_FIELD_NUMBER: _ClassVar[int]
    after: int
    before: int
    def __init__(self, before: _Optional[int] = ..., after: _Optional[int] = ...) -> None: ...

class ReduceOp(_message.Message):
    __slots__ = ["all_axes", "axes", "ddof", "keep_dims", "skip_nan", "statistic"]
    ALL_AXES_FIELD_NUMBER: _ClassVar[int]
    AXES_FIELD_NUMBER: _ClassVar[int]
    DDOF_FIELD_NUMBER: _ClassVar[int]
    KEEP_DIMS_FIELD_NUMBER: _ClassVar[int]
    SKIP_NAN_FIELD_NUMBER: _ClassVar[int]
    STATISTIC_FIELD_NUMBER: _ClassVar[int]
    all_axes: bool
    axes: _containers.RepeatedScalarFieldContainer[int]
    ddof: float
    keep_dims: bool
    skip_nan: bool
    statistic: Statistic
    def __init__(self, statistic: _Optional[_Union[Statistic, str]] = ..., axes: _Optional[_Iterable[int]] = ..., all_axes: bool = ..., keep_dims: bool = ..., skip_nan: bool = ..., ddof: _Optional[float] = ...) -> None: ...

class RescaleOp(_message.Message):
    __slots__ = ["offset", "scale"]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    offset: float
    scale: float
    def __init__(self, scale: _Optional[float] = ..., offset: _Optional[float] = ...) -> None: ...

class ReshapeOp(_message.Message):
    __slots__ = ["shape"]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    shape: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, shape: _Optional[_Iterable[int]] = ...) -> None: ...

class ResizeOp(_message.Message):
    __slots__ = ["antialias", "axes", "method", "shorter", "size"]
    ANTIALIAS_FIELD_NUMBER: _ClassVar[int]
    AXES_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    SHORTER_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    antialias: bool
    axes: _containers.RepeatedScalarFieldContainer[int]
    method: ResizeMethod
    shorter: int
    size: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, size: _Optional[_Iterable[int]] = ..., shorter: _Optional[int] = ..., axes: _Optional[_Iterable[int]] = ..., method: _Optional[_Union[ResizeMethod, str]] = ..., antialias: bool = ...) -> None: ...

class ReverseOp(_message.Message):
    __slots__ = ["all_axes", "axes"]
    ALL_AXES_FIELD_NUMBER: _ClassVar[int]
    AXES_FIELD_NUMBER: _ClassVar[int]
    all_axes: bool
    axes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, axes: _Optional[_Iterable[int]] = ..., all_axes: bool = ...) -> None: ...

class ReverseSequenceOp(_message.Message):
    __slots__ = ["batch_axis", "lengths", "seq_axis"]
    BATCH_AXIS_FIELD_NUMBER: _ClassVar[int]
    LENGTHS_FIELD_NUMBER: _ClassVar[int]
    SEQ_AXIS_FIELD_NUMBER: _ClassVar[int]
    batch_axis: int
    lengths: _containers.RepeatedScalarFieldContainer[int]
    seq_axis: int
    def __init__(self, lengths: _Optional[_Iterable[int]] = ..., batch_axis: _Optional[int] = ..., seq_axis: _Optional[int] = ...) -> None: ...

class ReverseWhereOp(_message.Message):
    __slots__ = ["axes", "where"]
    AXES_FIELD_NUMBER: _ClassVar[int]
    WHERE_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedScalarFieldContainer[int]
    where: _containers.RepeatedScalarFieldContainer[bool]
    def __init__(self, axes: _Optional[_Iterable[int]] = ..., where: _Optional[_Iterable[bool]] = ...) -> None: ...

class Scalar(_message.Message):
    __slots__ = ["float_value", "int_value", "raw_value", "uint_value"]
    FLOAT_VALUE_FIELD_NUMBER: _ClassVar[int]
    INT_VALUE_FIELD_NUMBER: _ClassVar[int]
    RAW_VALUE_FIELD_NUMBER: _ClassVar[int]
    UINT_VALUE_FIELD_NUMBER: _ClassVar[int]
    float_value: float
    int_value: int
    raw_value: bytes
    uint_value: int
    def __init__(self, int_value: _Optional[int] = ..., uint_value: _Optional[int] = ..., float_value: _Optional[float] = ..., raw_value: _Optional[bytes] = ...) -> None: ...

class ShiftHueOp(_message.Message):
    __slots__ = ["shift"]
    SHIFT_FIELD_NUMBER: _ClassVar[int]
    shift: float
    def __init__(self, shift: _Optional[float] = ...) -> None: ...

class SliceBounds(_message.Message):
    __slots__ = ["ranges"]
    RANGES_FIELD_NUMBER: _ClassVar[int]
    ranges: _containers.RepeatedCompositeFieldContainer[AxisRange]
    def __init__(self, ranges: _Optional[_Iterable[_Union[AxisRange, _Mapping]]] = ...) -> None: ...

class SliceOp(_message.Message):
    __slots__ = ["bounds", "expression", "view", "window"]
    BOUNDS_FIELD_NUMBER: _ClassVar[int]
    EXPRESSION_FIELD_NUMBER: _ClassVar[int]
    VIEW_FIELD_NUMBER: _ClassVar[int]
    WINDOW_FIELD_NUMBER: _ClassVar[int]
    bounds: SliceBounds
    expression: str
    view: StridedView
    window: SliceWindow
    def __init__(self, expression: _Optional[str] = ..., bounds: _Optional[_Union[SliceBounds, _Mapping]] = ..., window: _Optional[_Union[SliceWindow, _Mapping]] = ..., view: _Optional[_Union[StridedView, _Mapping]] = ...) -> None: ...

class SliceWindow(_message.Message):
    __slots__ = ["begin", "size"]
    BEGIN_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    begin: _containers.RepeatedScalarFieldContainer[int]
    size: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, begin: _Optional[_Iterable[int]] = ..., size: _Optional[_Iterable[int]] = ...) -> None: ...

class SqueezeOp(_message.Message):
    __slots__ = ["all_axes", "axes"]
    ALL_AXES_FIELD_NUMBER: _ClassVar[int]
    AXES_FIELD_NUMBER: _ClassVar[int]
    all_axes: bool
    axes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, axes: _Optional[_Iterable[int]] = ..., all_axes: bool = ...) -> None: ...

class StridedView(_message.Message):
    __slots__ = ["offset", "shape", "strides"]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    SHAPE_FIELD_NUMBER: _ClassVar[int]
    STRIDES_FIELD_NUMBER: _ClassVar[int]
    offset: int
    shape: _containers.RepeatedScalarFieldContainer[int]
    strides: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, shape: _Optional[_Iterable[int]] = ..., strides: _Optional[_Iterable[int]] = ..., offset: _Optional[int] = ...) -> None: ...

class SwapAxesOp(_message.Message):
    __slots__ = ["first", "second"]
    FIRST_FIELD_NUMBER: _ClassVar[int]
    SECOND_FIELD_NUMBER: _ClassVar[int]
    first: int
    second: int
    def __init__(self, first: _Optional[int] = ..., second: _Optional[int] = ...) -> None: ...

class ToFormatOp(_message.Message):
    __slots__ = ["block_size", "format"]
    BLOCK_SIZE_FIELD_NUMBER: _ClassVar[int]
    FORMAT_FIELD_NUMBER: _ClassVar[int]
    block_size: int
    format: _format_pb2.Format
    def __init__(self, format: _Optional[_Union[_format_pb2.Format, str]] = ..., block_size: _Optional[int] = ...) -> None: ...

class TransposeOp(_message.Message):
    __slots__ = ["axes"]
    AXES_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, axes: _Optional[_Iterable[int]] = ...) -> None: ...

class UnaryOp(_message.Message):
    __slots__ = ["function"]
    FUNCTION_FIELD_NUMBER: _ClassVar[int]
    function: UnaryFunction
    def __init__(self, function: _Optional[_Union[UnaryFunction, str]] = ...) -> None: ...

class UnpackOp(_message.Message):
    __slots__ = ["dtype"]
    DTYPE_FIELD_NUMBER: _ClassVar[int]
    dtype: _tensor_pb2.Dtype
    def __init__(self, dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ...) -> None: ...

class WarpOp(_message.Message):
    __slots__ = ["axes", "fill", "matrix", "method", "size", "truncate"]
    AXES_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    MATRIX_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    TRUNCATE_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedScalarFieldContainer[int]
    fill: _containers.RepeatedCompositeFieldContainer[Scalar]
    matrix: _containers.RepeatedScalarFieldContainer[float]
    method: ResizeMethod
    size: _containers.RepeatedScalarFieldContainer[int]
    truncate: bool
    def __init__(self, matrix: _Optional[_Iterable[float]] = ..., size: _Optional[_Iterable[int]] = ..., axes: _Optional[_Iterable[int]] = ..., method: _Optional[_Union[ResizeMethod, str]] = ..., fill: _Optional[_Iterable[_Union[Scalar, _Mapping]]] = ..., truncate: bool = ...) -> None: ...

class WindowsOp(_message.Message):
    __slots__ = ["axes", "begins", "fill", "size"]
    AXES_FIELD_NUMBER: _ClassVar[int]
    BEGINS_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    axes: _containers.RepeatedScalarFieldContainer[int]
    begins: _containers.RepeatedScalarFieldContainer[int]
    fill: Scalar
    size: _containers.RepeatedScalarFieldContainer[int]
    def __init__(self, begins: _Optional[_Iterable[int]] = ..., size: _Optional[_Iterable[int]] = ..., axes: _Optional[_Iterable[int]] = ..., fill: _Optional[_Union[Scalar, _Mapping]] = ...) -> None: ...

class PadMode(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class ResizeMethod(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class BlendBase(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class Statistic(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class UnaryFunction(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class BinaryFunction(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
