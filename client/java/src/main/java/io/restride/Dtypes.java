package io.restride;

import io.restride.v1.Dtype;
import io.restride.v1.TensorSpec;
import java.util.List;

/** The sizes of tensors. */
final class Dtypes {
  static final long MAX_TENSOR_BYTES = 1L << 60;
  static final long MAX_ARRAY_BYTES = (1L << 31) - 16;

  private Dtypes() {}

  /** Is negative for an unknown dtype, a negative extent, or a size past the limit. */
  static long byteCount(TensorSpec spec) {
    List<Long> shape = spec.getShapeList();
    long size = itemSize(spec.getDtype());
    if (size == 0 || shape.stream().anyMatch(extent -> extent < 0)) {
      return -1;
    }
    if (shape.contains(0L)) {
      return 0;
    }
    for (long extent : shape) {
      if (size > MAX_TENSOR_BYTES / extent) {
        return -1;
      }
      size *= extent;
    }
    return size;
  }

  /** Has no default, so that a new dtype does not compile until it is here. */
  private static int itemSize(Dtype dtype) {
    return switch (dtype) {
      case DTYPE_UNSPECIFIED, UNRECOGNIZED -> 0;
      case DTYPE_BOOL, DTYPE_INT8, DTYPE_UINT8, DTYPE_FLOAT8_E4M3FN, DTYPE_FLOAT8_E5M2 -> 1;
      case DTYPE_INT16, DTYPE_UINT16, DTYPE_FLOAT16, DTYPE_BFLOAT16 -> 2;
      case DTYPE_INT32, DTYPE_UINT32, DTYPE_FLOAT32 -> 4;
      case DTYPE_INT64, DTYPE_UINT64, DTYPE_FLOAT64, DTYPE_COMPLEX64 -> 8;
      case DTYPE_COMPLEX128 -> 16;
    };
  }
}
