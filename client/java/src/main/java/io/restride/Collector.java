package io.restride;

import com.google.protobuf.ByteString;
import io.grpc.Status;
import io.restride.v1.BatchHeader;
import io.restride.v1.SampleReport;
import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;

/** Cuts a reply into its results. They take turns, each with an equal share of its bytes. */
final class Collector {
  private final int turns;
  private final List<SampleReport> reports = new ArrayList<>();
  private List<Result> results;
  private int shares; // how many have been begun
  private ByteBuffer current = ByteBuffer.allocate(0);

  Collector(int turns) {
    this.turns = turns;
  }

  void begin(BatchHeader header) {
    if (header.getByteCount() > Dtypes.MAX_ARRAY_BYTES) {
      throw RestrideException.of(
          Status.Code.RESOURCE_EXHAUSTED,
          "LIMIT_EXCEEDED",
          "the results have %s bytes; stream those of 2 GiB or more",
          header.getByteCount());
    }
    var shared = Collections.unmodifiableList(reports);
    results = header.getResultsList().stream().map(spec -> new Result(spec, shared)).toList();
  }

  void add(SampleReport report) {
    reports.add(report);
  }

  void write(ByteString chunk) {
    for (ByteString rest = chunk; !rest.isEmpty(); ) {
      if (!current.hasRemaining()) {
        current = nextShare();
      }
      int size = Math.min(rest.size(), current.remaining());
      rest.substring(0, size).copyTo(current);
      rest = rest.substring(size);
    }
  }

  List<Result> results() {
    return results;
  }

  private ByteBuffer nextShare() {
    int turn = shares / results.size();
    ByteBuffer data = results.get(shares++ % results.size()).bytes();
    int size = data.capacity() / turns;
    return data.slice(turn * size, size);
  }
}
