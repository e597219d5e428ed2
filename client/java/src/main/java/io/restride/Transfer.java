package io.restride;

import com.google.protobuf.ByteString;
import io.restride.v1.Batch;
import io.restride.v1.BatchHeader;
import io.restride.v1.BatchUploadHeader;
import io.restride.v1.OutputRange;
import io.restride.v1.SampleReport;
import io.restride.v1.TensorSpec;
import io.restride.v1.TensorTransformServiceGrpc;
import io.restride.v1.TransformBatchRequest;
import io.restride.v1.TransformBatchResponse;
import io.restride.v1.TransformBatchUploadRequest;
import io.restride.v1.TransformBatchUploadResponse;
import java.io.IOException;
import java.util.List;
import java.util.function.Function;

/** The attempts at one batch. It checks their replies, and joins them into one. */
final class Transfer {
  /** What takes the results' bytes. */
  interface Sink {
    void write(ByteString data) throws IOException;
  }

  private final Batch.Builder batch;
  private final Uploads uploads;
  private final StreamOptions options;
  private final Sink sink;
  private BatchHeader header; // of the first reply
  private ReportLog reports; // likewise
  private long received;

  Transfer(Batch batch, StreamOptions options, Sink sink) {
    this.batch = batch.toBuilder();
    this.uploads = new Uploads(this.batch, options.uploads);
    this.options = options;
    this.sink = sink;
  }

  BatchHeader header() {
    return header;
  }

  /** Asks for what is still missing. */
  Exchange<?, ?> nextAttempt() {
    var rest = options.range.toBuilder().setOffset(position());
    if (rest.hasLength()) {
      rest.setLength(rest.getLength() - received);
    }
    if (uploads.isEmpty()) {
      return new Exchange<>(
          TensorTransformServiceGrpc.getTransformBatchMethod(),
          TransformBatchRequest.newBuilder().setBatch(batch).setRange(rest).build(),
          null,
          new Replies<>(
              TransformBatchResponse::getHeader,
              TransformBatchResponse::getReportsList,
              TransformBatchResponse::getData));
    }
    var first = BatchUploadHeader.newBuilder().setBatch(batch).setRange(rest).setOverlap(true);
    return new Exchange<>(
        TensorTransformServiceGrpc.getTransformBatchUploadMethod(),
        TransformBatchUploadRequest.newBuilder().setHeader(first).build(),
        uploads.chunks(),
        new Replies<>(
            TransformBatchUploadResponse::getHeader,
            TransformBatchUploadResponse::getReportsList,
            TransformBatchUploadResponse::getData));
  }

  /** Returns that of the next byte, in the whole reply. */
  private long position() {
    return options.range.getOffset() + received;
  }

  private void onHeader(BatchHeader given) throws IOException {
    if (given.equals(BatchHeader.getDefaultInstance())) {
      throw noHeader();
    }
    if (!fits(given)) {
      throw RestrideException.dataLoss("the server's header does not fit the request");
    }
    if (header != null) {
      reports.resume(position());
      return;
    }
    header = given;
    reports = new ReportLog(batch, header, position());
    // A retry must read the same version of every file.
    for (int i = 0; i < batch.getSourcesCount(); i++) {
      if (batch.getSources(i).hasFile()) {
        batch.getSourcesBuilder(i).getFileBuilder().setVersion(header.getSourceVersions(i));
      }
    }
    options.onHeader.accept(header);
  }

  /** Tells whether a header could be the answer to the present attempt. */
  private boolean fits(BatchHeader given) {
    if (header != null) {
      return given.toBuilder().setByteCount(given.getByteCount() + received).build().equals(header);
    }
    long total = 0;
    for (TensorSpec spec : given.getResultsList()) {
      long size = Dtypes.byteCount(spec);
      total += size;
      if (size < 0 || total > Dtypes.MAX_TENSOR_BYTES) {
        return false;
      }
    }
    OutputRange range = options.range;
    long available = total - range.getOffset();
    long length = range.hasLength() ? range.getLength() : available;
    return Samples.areResultsOf(batch, given.getResultsList())
        && given.getSourceVersionsCount() == batch.getSourcesCount()
        && range.getOffset() >= 0
        && length >= 0
        && length <= available
        && given.getByteCount() == length;
  }

  private void onReports(List<SampleReport> given, boolean hasData) throws IOException {
    if (hasData && !given.isEmpty()) {
      throw RestrideException.dataLoss("the server sent reports and data in one message");
    }
    for (SampleReport report : given) {
      if (reports.add(report, position())) {
        options.onReport.accept(report);
      }
    }
  }

  private void onData(ByteString data) throws IOException {
    received += data.size();
    if (received > header.getByteCount()) {
      throw RestrideException.dataLoss(
          "the server sent more than the %s bytes that it announced", header.getByteCount());
    }
    if (!data.isEmpty()) {
      reports.checkNoneIsMissing(position());
      sink.write(data);
    }
  }

  private static RestrideException noHeader() {
    return RestrideException.dataLoss("the server's reply does not start with a header");
  }

  /** Each of the two RPCs has its own type of reply. */
  private final class Replies<R> implements Exchange.Receiver<R> {
    private final Function<R, BatchHeader> headerOf;
    private final Function<R, List<SampleReport>> reportsOf;
    private final Function<R, ByteString> dataOf;
    private final long receivedBefore = received;

    Replies(
        Function<R, BatchHeader> headerOf,
        Function<R, List<SampleReport>> reportsOf,
        Function<R, ByteString> dataOf) {
      this.headerOf = headerOf;
      this.reportsOf = reportsOf;
      this.dataOf = dataOf;
    }

    @Override
    public void onReply(R reply, boolean isFirst) throws IOException {
      if (isFirst) {
        onHeader(headerOf.apply(reply));
      }
      ByteString data = dataOf.apply(reply);
      onReports(reportsOf.apply(reply), !data.isEmpty());
      onData(data);
    }

    @Override
    public boolean gotData() {
      return received > receivedBefore;
    }

    @Override
    public void onEnd(int replies) {
      if (replies == 0) {
        throw noHeader();
      }
      if (received < header.getByteCount()) {
        throw RestrideException.dataLoss(
            "the server sent %s of the %s bytes that it announced",
            received, header.getByteCount());
      }
    }
  }
}
