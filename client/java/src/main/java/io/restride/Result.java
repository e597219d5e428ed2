package io.restride;

import io.restride.v1.Dtype;
import io.restride.v1.SampleReport;
import io.restride.v1.TensorSpec;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.nio.DoubleBuffer;
import java.nio.FloatBuffer;
import java.nio.IntBuffer;
import java.nio.LongBuffer;
import java.nio.ShortBuffer;
import java.util.List;

/**
 * A row-major tensor that the caller owns. Each buffer is a new view of the same memory. Asking for
 * one that does not fit the dtype throws an {@link IllegalStateException}.
 */
public final class Result {
  private final TensorSpec spec;
  private final byte[] data;
  private final List<SampleReport> reports;

  Result(TensorSpec spec, List<SampleReport> reports) {
    this.reports = reports;
    this.spec = spec;
    this.data = new byte[Math.toIntExact(Dtypes.byteCount(spec))];
  }

  /** Returns the type of the elements. */
  public Dtype dtype() {
    return spec.getDtype();
  }

  /** Returns a copy of the extents. */
  public long[] shape() {
    return spec.getShapeList().stream().mapToLong(Long::longValue).toArray();
  }

  /** Returns the reports of a map's bad samples, or with its trace of all, in order. */
  public List<SampleReport> reports() {
    return reports;
  }

  /** Views any dtype, little-endian. The buffer's array is exactly the data. */
  public ByteBuffer bytes() {
    return ByteBuffer.wrap(data).order(ByteOrder.LITTLE_ENDIAN);
  }

  /** Views int16, or the bits of uint16, float16 or bfloat16. */
  public ShortBuffer shorts() {
    Dtype[] dtypes = {
      Dtype.DTYPE_INT16, Dtype.DTYPE_UINT16, Dtype.DTYPE_FLOAT16, Dtype.DTYPE_BFLOAT16
    };
    return checked("shorts", dtypes).asShortBuffer();
  }

  /** Views int32, or the bits of uint32. */
  public IntBuffer ints() {
    return checked("ints", Dtype.DTYPE_INT32, Dtype.DTYPE_UINT32).asIntBuffer();
  }

  /** Views int64, or the bits of uint64. */
  public LongBuffer longs() {
    return checked("longs", Dtype.DTYPE_INT64, Dtype.DTYPE_UINT64).asLongBuffer();
  }

  /** Views float32, or complex64 as pairs. */
  public FloatBuffer floats() {
    return checked("floats", Dtype.DTYPE_FLOAT32, Dtype.DTYPE_COMPLEX64).asFloatBuffer();
  }

  /** Views float64, or complex128 as pairs. */
  public DoubleBuffer doubles() {
    return checked("doubles", Dtype.DTYPE_FLOAT64, Dtype.DTYPE_COMPLEX128).asDoubleBuffer();
  }

  @Override
  public String toString() {
    return dtype() + " " + spec.getShapeList();
  }

  private ByteBuffer checked(String name, Dtype... allowed) {
    if (!List.of(allowed).contains(dtype())) {
      throw new IllegalStateException(
          "the result is " + dtype() + ", which cannot be read as " + name);
    }
    return bytes();
  }
}
