package io.restride;

import com.google.protobuf.ByteString;
import io.grpc.Status;
import io.restride.v1.BatchHeader;
import java.nio.ByteBuffer;
import java.util.Iterator;
import java.util.List;

/** Cuts a reply into its results. */
final class Collector {
  private List<Result> results;
  private Iterator<Result> unfilled;
  private ByteBuffer current = ByteBuffer.allocate(0);

  void begin(BatchHeader header) {
    if (header.getByteCount() > Dtypes.MAX_ARRAY_BYTES) {
      throw RestrideException.of(
          Status.Code.RESOURCE_EXHAUSTED,
          "LIMIT_EXCEEDED",
          "the results have %s bytes; stream those of 2 GiB or more",
          header.getByteCount());
    }
    results = header.getResultsList().stream().map(Result::new).toList();
    unfilled = results.iterator();
  }

  void write(ByteString chunk) {
    for (ByteString rest = chunk; !rest.isEmpty(); ) {
      if (!current.hasRemaining()) {
        current = unfilled.next().bytes();
      }
      int size = Math.min(rest.size(), current.remaining());
      rest.substring(0, size).copyTo(current);
      rest = rest.substring(size);
    }
  }

  List<Result> results() {
    return results;
  }
}
