package io.restride;

import io.restride.v1.BatchHeader;
import io.restride.v1.OutputRange;
import io.restride.v1.SampleReport;
import java.io.IOException;
import java.io.InputStream;
import java.util.List;
import java.util.Objects;

/** The settings of one call of {@link RestrideClient#stream}. They are immutable. */
public final class StreamOptions {
  /** The data of a source. */
  @FunctionalInterface
  public interface Upload {
    /** Opens the data from its start, once for each attempt. The client closes the stream. */
    InputStream open() throws IOException;
  }

  /** What learns the dtypes and shapes of the results. */
  @FunctionalInterface
  public interface HeaderHandler {
    /** Is called once, before any data is written. If it throws, the call ends. */
    void accept(BatchHeader header) throws IOException;
  }

  /** What learns of a map's bad samples, or with its trace of all. */
  @FunctionalInterface
  public interface ReportHandler {
    /** Is called once for each, in order and before its bytes. If it throws, the call ends. */
    void accept(SampleReport report) throws IOException;
  }

  final List<Upload> uploads;
  final OutputRange range;
  final HeaderHandler onHeader;
  final ReportHandler onReport;

  /** Makes the defaults: no uploads, and all of the results. */
  public StreamOptions() {
    this(List.of(), OutputRange.getDefaultInstance(), header -> {}, report -> {});
  }

  private StreamOptions(
      List<Upload> uploads, OutputRange range, HeaderHandler onHeader, ReportHandler onReport) {
    this.uploads = uploads;
    this.range = Objects.requireNonNull(range, "range");
    this.onHeader = Objects.requireNonNull(onHeader, "onHeader");
    this.onReport = Objects.requireNonNull(onReport, "onReport");
  }

  /** Gives the data of each source that is an upload, or a picture with upload_bytes, in order. */
  public StreamOptions withUploads(Upload... uploads) {
    return new StreamOptions(List.of(uploads), range, onHeader, onReport);
  }

  /** Asks for part of the results' bytes. */
  public StreamOptions withRange(OutputRange range) {
    return new StreamOptions(uploads, range, onHeader, onReport);
  }

  /** Passes the header on as soon as it arrives. */
  public StreamOptions withOnHeader(HeaderHandler onHeader) {
    return new StreamOptions(uploads, range, onHeader, onReport);
  }

  /** Passes each report of a map on as soon as it arrives. */
  public StreamOptions withOnReport(ReportHandler onReport) {
    return new StreamOptions(uploads, range, onHeader, onReport);
  }
}
