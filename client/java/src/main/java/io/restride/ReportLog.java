package io.restride;

import io.grpc.Status;
import io.restride.v1.BatchHeader;
import io.restride.v1.BatchOrBuilder;
import io.restride.v1.Mapping;
import io.restride.v1.SampleError;
import io.restride.v1.SampleReport;
import java.util.ArrayList;
import java.util.List;
import java.util.OptionalLong;

/**
 * Checks the reports of all attempts against the request, the bytes and each other. Positions count
 * the bytes of the whole reply, as a range does.
 */
final class ReportLog {
  private final Mapping request; // empty if the batch has none
  private final long sampleBytes;
  private final long begin; // with end, the caller's range
  private final long end;
  private final List<SampleReport> seen = new ArrayList<>();
  private int next; // the place in seen that the present attempt has reached

  ReportLog(BatchOrBuilder batch, BatchHeader header, long begin) {
    long total = header.getResultsList().stream().mapToLong(Dtypes::byteCount).sum();
    this.request = batch.getMap();
    this.sampleBytes = total / Samples.turns(batch);
    this.begin = begin;
    this.end = begin + header.getByteCount();
  }

  /** Expects again the reports of the samples that end after a position. */
  void resume(long position) {
    while (next > 0 && (sampleBytes == 0 || (sampleAt(next - 1) + 1) * sampleBytes > position)) {
      next--;
    }
  }

  /** Takes a report that came at a position, and tells whether it is new. */
  boolean add(SampleReport report, long position) {
    boolean isNew = next == seen.size();
    if (isNew) {
      require(fits(report), report, "does not fit the request");
      require(isInTurn(report.getSample(), position), report, "is out of place");
      seen.add(report);
    } else {
      require(report.equals(seen.get(next)), report, "differs from the last attempt's");
    }
    next++;
    return isNew;
  }

  /** Is for when data has come up to a position. */
  void checkNoneIsMissing(long position) {
    OptionalLong due = due();
    if (due.isPresent() && due.getAsLong() * sampleBytes < position) {
      throw RestrideException.dataLoss(
          "the server sent no report of sample %s before its bytes", due.getAsLong());
    }
  }

  private long sampleAt(int place) {
    return seen.get(place).getSample();
  }

  /** Returns the sample that the next report must be about, if that is known. */
  private OptionalLong due() {
    if (next < seen.size()) {
      return OptionalLong.of(sampleAt(next));
    }
    if (!request.getTrace() || sampleBytes == 0) {
      return OptionalLong.empty();
    }
    return OptionalLong.of(begin / sampleBytes + seen.size());
  }

  private boolean isInTurn(long sample, long position) {
    if (sample != due().orElse(sample) || !seen.isEmpty() && sample <= sampleAt(seen.size() - 1)) {
      return false;
    }
    long start = sample * sampleBytes;
    boolean isInRange = start < end && start + sampleBytes > begin;
    return sampleBytes == 0 || isInRange && (position <= start || position == begin);
  }

  private boolean fits(SampleReport report) {
    if (report.getSample() < 0 || report.getSample() >= request.getSamplesCount()) {
      return false;
    }
    if (!report.hasError()) {
      return request.getTrace()
          && report.getTracesCount() == request.getRecipesCount()
          && report.getTracesList().stream().allMatch(trace -> trace.getMatrixCount() == 6);
    }
    SampleError error = report.getError();
    return request.getZeroBadSamples()
        && report.getTracesCount() == 0
        && (!error.getOfMask() || Samples.hasMasks(request))
        && error.getCode() > Status.Code.OK.value()
        && error.getCode() <= Status.Code.UNAUTHENTICATED.value()
        && !error.getReason().isEmpty()
        && !error.getMessage().isEmpty();
  }

  private static void require(boolean holds, SampleReport report, String fault) {
    if (!holds) {
      throw RestrideException.dataLoss(
          "the server's report of sample %s %s", report.getSample(), fault);
    }
  }
}
