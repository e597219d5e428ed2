from restride.v1 import operations_pb2 as _operations_pb2
from restride.v1 import tensor_pb2 as _tensor_pb2
from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
ERASE_NOISE_CHANNEL: EraseNoise
ERASE_NOISE_ELEMENT: EraseNoise
ERASE_NOISE_UNSPECIFIED: EraseNoise
SHIFT_UNIT_SIDE: ShiftUnit
SHIFT_UNIT_SIDE_ROUNDED: ShiftUnit
SHIFT_UNIT_SIDE_TRUNCATED: ShiftUnit
SHIFT_UNIT_UNSPECIFIED: ShiftUnit

class AffineStep(_message.Message):
    __slots__ = ["center", "degrees", "expand", "fill", "method", "scale", "shear_in_degrees", "shear_x", "shear_y", "shift_unit", "shift_x", "shift_y"]
    CENTER_FIELD_NUMBER: _ClassVar[int]
    DEGREES_FIELD_NUMBER: _ClassVar[int]
    EXPAND_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    SCALE_FIELD_NUMBER: _ClassVar[int]
    SHEAR_IN_DEGREES_FIELD_NUMBER: _ClassVar[int]
    SHEAR_X_FIELD_NUMBER: _ClassVar[int]
    SHEAR_Y_FIELD_NUMBER: _ClassVar[int]
    SHIFT_UNIT_FIELD_NUMBER: _ClassVar[int]
    SHIFT_X_FIELD_NUMBER: _ClassVar[int]
    SHIFT_Y_FIELD_NUMBER: _ClassVar[int]
    center: Point
    degrees: Amount
    expand: bool
    fill: _containers.RepeatedScalarFieldContainer[float]
    method: _operations_pb2.ResizeMethod
    scale: Amount
    shear_in_degrees: bool
    shear_x: Amount
    shear_y: Amount
    shift_unit: ShiftUnit
    shift_x: Amount
    shift_y: Amount
    def __init__(self, degrees: _Optional[_Union[Amount, _Mapping]] = ..., shift_x: _Optional[_Union[Amount, _Mapping]] = ..., shift_y: _Optional[_Union[Amount, _Mapping]] = ..., shift_unit: _Optional[_Union[ShiftUnit, str]] = ..., scale: _Optional[_Union[Amount, _Mapping]] = ..., shear_x: _Optional[_Union[Amount, _Mapping]] = ..., shear_y: _Optional[_Union[Amount, _Mapping]] = ..., shear_in_degrees: bool = ..., center: _Optional[_Union[Point, _Mapping]] = ..., expand: bool = ..., method: _Optional[_Union[_operations_pb2.ResizeMethod, str]] = ..., fill: _Optional[_Iterable[float]] = ...) -> None: ...

class Amount(_message.Message):
    __slots__ = ["constant", "either_sign", "max", "min", "normal", "offset", "one_of", "uniform", "whole"]
    CONSTANT_FIELD_NUMBER: _ClassVar[int]
    EITHER_SIGN_FIELD_NUMBER: _ClassVar[int]
    MAX_FIELD_NUMBER: _ClassVar[int]
    MIN_FIELD_NUMBER: _ClassVar[int]
    NORMAL_FIELD_NUMBER: _ClassVar[int]
    OFFSET_FIELD_NUMBER: _ClassVar[int]
    ONE_OF_FIELD_NUMBER: _ClassVar[int]
    UNIFORM_FIELD_NUMBER: _ClassVar[int]
    WHOLE_FIELD_NUMBER: _ClassVar[int]
    constant: float
    either_sign: bool
    max: float
    min: float
    normal: Normal
    offset: float
    one_of: Values
    uniform: Interval
    whole: bool
    def __init__(self, constant: _Optional[float] = ..., uniform: _Optional[_Union[Interval, _Mapping]] = ..., normal: _Optional[_Union[Normal, _Mapping]] = ..., one_of: _Optional[_Union[Values, _Mapping]] = ..., min: _Optional[float] = ..., max: _Optional[float] = ..., whole: bool = ..., either_sign: bool = ..., offset: _Optional[float] = ...) -> None: ...

class BlurStep(_message.Message):
    __slots__ = ["sigma", "size"]
    SIGMA_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    sigma: Amount
    size: Size
    def __init__(self, size: _Optional[_Union[Size, _Mapping]] = ..., sigma: _Optional[_Union[Amount, _Mapping]] = ...) -> None: ...

class CenterCropStep(_message.Message):
    __slots__ = ["round_down", "size"]
    ROUND_DOWN_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    round_down: bool
    size: Size
    def __init__(self, size: _Optional[_Union[Size, _Mapping]] = ..., round_down: bool = ...) -> None: ...

class EraseStep(_message.Message):
    __slots__ = ["area", "count", "fill", "noise", "ratio"]
    AREA_FIELD_NUMBER: _ClassVar[int]
    COUNT_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    NOISE_FIELD_NUMBER: _ClassVar[int]
    RATIO_FIELD_NUMBER: _ClassVar[int]
    area: Interval
    count: Amount
    fill: _containers.RepeatedScalarFieldContainer[float]
    noise: EraseNoise
    ratio: Interval
    def __init__(self, area: _Optional[_Union[Interval, _Mapping]] = ..., ratio: _Optional[_Union[Interval, _Mapping]] = ..., count: _Optional[_Union[Amount, _Mapping]] = ..., fill: _Optional[_Iterable[float]] = ..., noise: _Optional[_Union[EraseNoise, str]] = ...) -> None: ...

class FlipStep(_message.Message):
    __slots__ = ["vertical"]
    VERTICAL_FIELD_NUMBER: _ClassVar[int]
    vertical: bool
    def __init__(self, vertical: bool = ...) -> None: ...

class GreyStep(_message.Message):
    __slots__ = ["channels"]
    CHANNELS_FIELD_NUMBER: _ClassVar[int]
    channels: int
    def __init__(self, channels: _Optional[int] = ...) -> None: ...

class GroupStep(_message.Message):
    __slots__ = ["distinct", "draws", "steps", "weights"]
    DISTINCT_FIELD_NUMBER: _ClassVar[int]
    DRAWS_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    WEIGHTS_FIELD_NUMBER: _ClassVar[int]
    distinct: bool
    draws: int
    steps: _containers.RepeatedCompositeFieldContainer[Step]
    weights: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, steps: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., draws: _Optional[int] = ..., distinct: bool = ..., weights: _Optional[_Iterable[float]] = ...) -> None: ...

class Interval(_message.Message):
    __slots__ = ["high", "low"]
    HIGH_FIELD_NUMBER: _ClassVar[int]
    LOW_FIELD_NUMBER: _ClassVar[int]
    high: float
    low: float
    def __init__(self, low: _Optional[float] = ..., high: _Optional[float] = ...) -> None: ...

class Normal(_message.Message):
    __slots__ = ["mean", "stddev"]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    STDDEV_FIELD_NUMBER: _ClassVar[int]
    mean: float
    stddev: float
    def __init__(self, mean: _Optional[float] = ..., stddev: _Optional[float] = ...) -> None: ...

class NormalizeStep(_message.Message):
    __slots__ = ["mean", "stddev"]
    MEAN_FIELD_NUMBER: _ClassVar[int]
    STDDEV_FIELD_NUMBER: _ClassVar[int]
    mean: _containers.RepeatedScalarFieldContainer[float]
    stddev: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, mean: _Optional[_Iterable[float]] = ..., stddev: _Optional[_Iterable[float]] = ...) -> None: ...

class PadStep(_message.Message):
    __slots__ = ["bottom", "fill", "left", "mode", "right", "top"]
    BOTTOM_FIELD_NUMBER: _ClassVar[int]
    FILL_FIELD_NUMBER: _ClassVar[int]
    LEFT_FIELD_NUMBER: _ClassVar[int]
    MODE_FIELD_NUMBER: _ClassVar[int]
    RIGHT_FIELD_NUMBER: _ClassVar[int]
    TOP_FIELD_NUMBER: _ClassVar[int]
    bottom: int
    fill: _containers.RepeatedScalarFieldContainer[float]
    left: int
    mode: _operations_pb2.PadMode
    right: int
    top: int
    def __init__(self, top: _Optional[int] = ..., bottom: _Optional[int] = ..., left: _Optional[int] = ..., right: _Optional[int] = ..., mode: _Optional[_Union[_operations_pb2.PadMode, str]] = ..., fill: _Optional[_Iterable[float]] = ...) -> None: ...

class PlainStep(_message.Message):
    __slots__ = []
    def __init__(self) -> None: ...

class Point(_message.Message):
    __slots__ = ["x", "y"]
    X_FIELD_NUMBER: _ClassVar[int]
    Y_FIELD_NUMBER: _ClassVar[int]
    x: float
    y: float
    def __init__(self, x: _Optional[float] = ..., y: _Optional[float] = ...) -> None: ...

class RandomCropStep(_message.Message):
    __slots__ = ["pad_if_needed", "padding", "size"]
    PADDING_FIELD_NUMBER: _ClassVar[int]
    PAD_IF_NEEDED_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    pad_if_needed: bool
    padding: PadStep
    size: Size
    def __init__(self, size: _Optional[_Union[Size, _Mapping]] = ..., padding: _Optional[_Union[PadStep, _Mapping]] = ..., pad_if_needed: bool = ...) -> None: ...

class RandomResizedCropStep(_message.Message):
    __slots__ = ["antialias", "area", "method", "ratio", "size"]
    ANTIALIAS_FIELD_NUMBER: _ClassVar[int]
    AREA_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    RATIO_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    antialias: bool
    area: Interval
    method: _operations_pb2.ResizeMethod
    ratio: Interval
    size: Size
    def __init__(self, size: _Optional[_Union[Size, _Mapping]] = ..., area: _Optional[_Union[Interval, _Mapping]] = ..., ratio: _Optional[_Union[Interval, _Mapping]] = ..., method: _Optional[_Union[_operations_pb2.ResizeMethod, str]] = ..., antialias: bool = ...) -> None: ...

class Recipe(_message.Message):
    __slots__ = ["on_white", "steps"]
    ON_WHITE_FIELD_NUMBER: _ClassVar[int]
    STEPS_FIELD_NUMBER: _ClassVar[int]
    on_white: bool
    steps: _containers.RepeatedCompositeFieldContainer[Step]
    def __init__(self, steps: _Optional[_Iterable[_Union[Step, _Mapping]]] = ..., on_white: bool = ...) -> None: ...

class ResizeStep(_message.Message):
    __slots__ = ["antialias", "longer", "method", "shorter", "size"]
    ANTIALIAS_FIELD_NUMBER: _ClassVar[int]
    LONGER_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    SHORTER_FIELD_NUMBER: _ClassVar[int]
    SIZE_FIELD_NUMBER: _ClassVar[int]
    antialias: bool
    longer: int
    method: _operations_pb2.ResizeMethod
    shorter: Amount
    size: Size
    def __init__(self, size: _Optional[_Union[Size, _Mapping]] = ..., shorter: _Optional[_Union[Amount, _Mapping]] = ..., longer: _Optional[int] = ..., method: _Optional[_Union[_operations_pb2.ResizeMethod, str]] = ..., antialias: bool = ...) -> None: ...

class Size(_message.Message):
    __slots__ = ["height", "width"]
    HEIGHT_FIELD_NUMBER: _ClassVar[int]
    WIDTH_FIELD_NUMBER: _ClassVar[int]
    height: int
    width: int
    def __init__(self, height: _Optional[int] = ..., width: _Optional[int] = ...) -> None: ...

class Step(_message.Message):
    __slots__ = ["affine", "autocontrast", "blur", "brightness", "cast", "center_crop", "chance", "channels_first", "contrast", "equalize", "erase", "expect_dtype", "flip", "grey", "group", "hue", "invert", "normalize", "pad", "posterize", "random_crop", "random_resized_crop", "rescale", "resize", "rgb", "saturation", "sharpness", "solarize", "solarize_add"]
    AFFINE_FIELD_NUMBER: _ClassVar[int]
    AUTOCONTRAST_FIELD_NUMBER: _ClassVar[int]
    BLUR_FIELD_NUMBER: _ClassVar[int]
    BRIGHTNESS_FIELD_NUMBER: _ClassVar[int]
    CAST_FIELD_NUMBER: _ClassVar[int]
    CENTER_CROP_FIELD_NUMBER: _ClassVar[int]
    CHANCE_FIELD_NUMBER: _ClassVar[int]
    CHANNELS_FIRST_FIELD_NUMBER: _ClassVar[int]
    CONTRAST_FIELD_NUMBER: _ClassVar[int]
    EQUALIZE_FIELD_NUMBER: _ClassVar[int]
    ERASE_FIELD_NUMBER: _ClassVar[int]
    EXPECT_DTYPE_FIELD_NUMBER: _ClassVar[int]
    FLIP_FIELD_NUMBER: _ClassVar[int]
    GREY_FIELD_NUMBER: _ClassVar[int]
    GROUP_FIELD_NUMBER: _ClassVar[int]
    HUE_FIELD_NUMBER: _ClassVar[int]
    INVERT_FIELD_NUMBER: _ClassVar[int]
    NORMALIZE_FIELD_NUMBER: _ClassVar[int]
    PAD_FIELD_NUMBER: _ClassVar[int]
    POSTERIZE_FIELD_NUMBER: _ClassVar[int]
    RANDOM_CROP_FIELD_NUMBER: _ClassVar[int]
    RANDOM_RESIZED_CROP_FIELD_NUMBER: _ClassVar[int]
    RESCALE_FIELD_NUMBER: _ClassVar[int]
    RESIZE_FIELD_NUMBER: _ClassVar[int]
    RGB_FIELD_NUMBER: _ClassVar[int]
    SATURATION_FIELD_NUMBER: _ClassVar[int]
    SHARPNESS_FIELD_NUMBER: _ClassVar[int]
    SOLARIZE_ADD_FIELD_NUMBER: _ClassVar[int]
    SOLARIZE_FIELD_NUMBER: _ClassVar[int]
    affine: AffineStep
    autocontrast: PlainStep
    blur: BlurStep
    brightness: Amount
    cast: _operations_pb2.CastOp
    center_crop: CenterCropStep
    chance: float
    channels_first: PlainStep
    contrast: Amount
    equalize: PlainStep
    erase: EraseStep
    expect_dtype: _tensor_pb2.Dtype
    flip: FlipStep
    grey: GreyStep
    group: GroupStep
    hue: Amount
    invert: PlainStep
    normalize: NormalizeStep
    pad: PadStep
    posterize: Amount
    random_crop: RandomCropStep
    random_resized_crop: RandomResizedCropStep
    rescale: _operations_pb2.RescaleOp
    resize: ResizeStep
    rgb: PlainStep
    saturation: Amount
    sharpness: Amount
    solarize: Amount
    solarize_add: Amount
    def __init__(self, chance: _Optional[float] = ..., group: _Optional[_Union[GroupStep, _Mapping]] = ..., resize: _Optional[_Union[ResizeStep, _Mapping]] = ..., center_crop: _Optional[_Union[CenterCropStep, _Mapping]] = ..., pad: _Optional[_Union[PadStep, _Mapping]] = ..., random_crop: _Optional[_Union[RandomCropStep, _Mapping]] = ..., random_resized_crop: _Optional[_Union[RandomResizedCropStep, _Mapping]] = ..., flip: _Optional[_Union[FlipStep, _Mapping]] = ..., affine: _Optional[_Union[AffineStep, _Mapping]] = ..., brightness: _Optional[_Union[Amount, _Mapping]] = ..., contrast: _Optional[_Union[Amount, _Mapping]] = ..., saturation: _Optional[_Union[Amount, _Mapping]] = ..., sharpness: _Optional[_Union[Amount, _Mapping]] = ..., hue: _Optional[_Union[Amount, _Mapping]] = ..., grey: _Optional[_Union[GreyStep, _Mapping]] = ..., invert: _Optional[_Union[PlainStep, _Mapping]] = ..., posterize: _Optional[_Union[Amount, _Mapping]] = ..., solarize: _Optional[_Union[Amount, _Mapping]] = ..., solarize_add: _Optional[_Union[Amount, _Mapping]] = ..., autocontrast: _Optional[_Union[PlainStep, _Mapping]] = ..., equalize: _Optional[_Union[PlainStep, _Mapping]] = ..., blur: _Optional[_Union[BlurStep, _Mapping]] = ..., erase: _Optional[_Union[EraseStep, _Mapping]] = ..., rgb: _Optional[_Union[PlainStep, _Mapping]] = ..., channels_first: _Optional[_Union[PlainStep, _Mapping]] = ..., cast: _Optional[_Union[_operations_pb2.CastOp, _Mapping]] = ..., rescale: _Optional[_Union[_operations_pb2.RescaleOp, _Mapping]] = ..., normalize: _Optional[_Union[NormalizeStep, _Mapping]] = ..., expect_dtype: _Optional[_Union[_tensor_pb2.Dtype, str]] = ...) -> None: ...

class Values(_message.Message):
    __slots__ = ["values"]
    VALUES_FIELD_NUMBER: _ClassVar[int]
    values: _containers.RepeatedScalarFieldContainer[float]
    def __init__(self, values: _Optional[_Iterable[float]] = ...) -> None: ...

class ShiftUnit(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []

class EraseNoise(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = []
