package io.restride;

import static org.junit.jupiter.api.Assertions.assertArrayEquals;
import static org.junit.jupiter.api.Assertions.assertEquals;
import static org.junit.jupiter.api.Assertions.assertNull;
import static org.junit.jupiter.api.Assertions.assertThrows;
import static org.junit.jupiter.api.Assertions.assertTrue;

import io.grpc.Status;
import io.restride.v1.Dtype;
import io.restride.v1.Source;
import io.restride.v1.Tensor;
import io.restride.v1.TensorSpec;
import java.io.File;
import java.nio.ByteBuffer;
import java.nio.file.Path;
import java.util.HexFormat;
import java.util.List;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;

/** What is particular to Java. The tests in tests/conformance make the calls. */
class RestrideTest {
  /** Checks a source, and returns it as the server would. */
  private static Result echo(Source source, Dtype dtype, String hex) {
    Tensor tensor = source.getTensor();
    assertEquals(dtype, tensor.getDtype());
    assertEquals(hex, HexFormat.of().formatHex(tensor.getData().toByteArray()));
    var spec = TensorSpec.newBuilder().setDtype(dtype).addAllShape(tensor.getShapeList());
    var result = new Result(spec.build(), List.of());
    tensor.getData().copyTo(result.bytes());
    return result;
  }

  @Test
  void everyArrayGoesBothWays() {
    var shorts = echo(Sources.tensor(new short[] {-2, 1}, 1, 2), Dtype.DTYPE_INT16, "feff0100");
    assertArrayEquals(new long[] {1, 2}, shorts.shape());
    assertEquals(1, shorts.shorts().get(1));
    var ints = echo(Sources.tensor(new int[] {-2}), Dtype.DTYPE_INT32, "feffffff");
    assertEquals(-2, ints.ints().get());
    var longs = echo(Sources.tensor(new long[] {1}), Dtype.DTYPE_INT64, "0100000000000000");
    assertEquals(1, longs.longs().get());
    var floats = echo(Sources.tensor(new float[] {1}), Dtype.DTYPE_FLOAT32, "0000803f");
    assertEquals(1, floats.floats().get());
    var doubles = echo(Sources.tensor(new double[] {1}), Dtype.DTYPE_FLOAT64, "000000000000f03f");
    assertEquals(1, doubles.doubles().get());
  }

  @Test
  void otherDtypesComeAsBits() {
    var data = ByteBuffer.wrap(new byte[] {9, 0, 0x3c}).position(1);
    var half = echo(Sources.tensor(Dtype.DTYPE_FLOAT16, data), Dtype.DTYPE_FLOAT16, "003c");
    assertEquals(0x3c00, half.shorts().get());
    var error = assertThrows(IllegalStateException.class, half::floats);
    assertEquals("the result is DTYPE_FLOAT16, which cannot be read as floats", error.getMessage());
  }

  /** The examples import these packages whole, so a name in two of them could not be used. */
  @Test
  void noMessageHasTheNameOfAnotherClass() {
    String[] generated = new File("target/classes/io/restride/v1").list();
    assertTrue(List.of(generated).contains("Recipe.class"));
    for (String name : generated) {
      for (String other : List.of("java/lang/", "java/util/", "java/nio/file/", "io/restride/")) {
        assertNull(getClass().getResource("/" + other + name));
      }
    }
  }

  @Test
  void anInterruptCancelsAndStaysSet(@TempDir Path folder) {
    try (var client = RestrideClient.builder("unix:" + folder.resolve("absent")).build()) {
      var view = client.withHeader("X-Request-Id", "job-7");
      Thread.currentThread().interrupt();
      var error = assertThrows(RestrideException.class, () -> view.transform(Sources.file("x")));
      assertTrue(Thread.interrupted());
      assertEquals(Status.Code.CANCELLED, error.code());
      assertEquals("CANCELLED: the thread was interrupted [request job-7]", error.getMessage());
    }
  }
}
