package io.restride;

import com.google.protobuf.UnsafeByteOperations;
import io.restride.v1.Dtype;
import io.restride.v1.FileSource;
import io.restride.v1.Picture;
import io.restride.v1.Source;
import io.restride.v1.Tensor;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** Makes the common sources. Values are row-major, and a tensor without a shape is a scalar. */
public final class Sources {
  private Sources() {}

  /** Returns the source at a path under the server's data root. */
  public static Source file(String path) {
    return Source.newBuilder().setFile(FileSource.newBuilder().setPath(path)).build();
  }

  /** Returns the pixels of a picture. The bytes are not copied, so leave them alone. */
  public static Source picture(byte[] encoded) {
    var picture = Picture.newBuilder().setData(UnsafeByteOperations.unsafeWrap(encoded));
    return Source.newBuilder().setPicture(picture).build();
  }

  /**
   * Returns a tensor of any dtype, from the remaining bytes of a buffer, which are little-endian
   * whatever its order. They are not copied, so leave them alone.
   */
  public static Source tensor(Dtype dtype, ByteBuffer data, long... shape) {
    var tensor = Tensor.newBuilder().setDtype(dtype).setData(UnsafeByteOperations.unsafeWrap(data));
    for (long extent : shape) {
      tensor.addShape(extent);
    }
    return Source.newBuilder().setTensor(tensor).build();
  }

  /** Returns a copy of some values as a tensor of int16. */
  public static Source tensor(short[] values, long... shape) {
    ByteBuffer data = allocate(values.length, Short.BYTES);
    data.asShortBuffer().put(values);
    return tensor(Dtype.DTYPE_INT16, data, shape);
  }

  /** Returns a copy of some values as a tensor of int32. */
  public static Source tensor(int[] values, long... shape) {
    ByteBuffer data = allocate(values.length, Integer.BYTES);
    data.asIntBuffer().put(values);
    return tensor(Dtype.DTYPE_INT32, data, shape);
  }

  /** Returns a copy of some values as a tensor of int64. */
  public static Source tensor(long[] values, long... shape) {
    ByteBuffer data = allocate(values.length, Long.BYTES);
    data.asLongBuffer().put(values);
    return tensor(Dtype.DTYPE_INT64, data, shape);
  }

  /** Returns a copy of some values as a tensor of float32. */
  public static Source tensor(float[] values, long... shape) {
    ByteBuffer data = allocate(values.length, Float.BYTES);
    data.asFloatBuffer().put(values);
    return tensor(Dtype.DTYPE_FLOAT32, data, shape);
  }

  /** Returns a copy of some values as a tensor of float64. */
  public static Source tensor(double[] values, long... shape) {
    ByteBuffer data = allocate(values.length, Double.BYTES);
    data.asDoubleBuffer().put(values);
    return tensor(Dtype.DTYPE_FLOAT64, data, shape);
  }

  private static ByteBuffer allocate(long count, int itemSize) {
    long size = count * itemSize;
    if (size > Dtypes.MAX_ARRAY_BYTES) {
      throw RestrideException.invalid("the values have %s bytes; stream 2 GiB or more", size);
    }
    return ByteBuffer.allocate((int) size).order(ByteOrder.LITTLE_ENDIAN);
  }
}
