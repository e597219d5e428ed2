package io.restride;

import io.grpc.Status;
import java.util.Optional;

/** A failed call, or a request that the client refused to send. */
public final class RestrideException extends RuntimeException {
  private static final long serialVersionUID = 1;

  private final Status.Code code;
  private final String reason;
  private String requestId;

  RestrideException(Status.Code code, String reason, String message, Throwable cause) {
    super(message, cause);
    this.code = code;
    this.reason = reason;
  }

  /** Returns the gRPC status. */
  public Status.Code code() {
    return code;
  }

  /**
   * Returns a stable name such as FILE_NOT_FOUND. There is none for a failure of the transport or a
   * proxy, a deadline, a cancellation, or a reply that makes no sense.
   */
  public Optional<String> reason() {
    return Optional.ofNullable(reason);
  }

  /** Returns what finds the call in the server's log, if either side gave one. */
  public Optional<String> requestId() {
    return Optional.ofNullable(requestId);
  }

  @Override
  public String getMessage() {
    String why = reason == null ? "" : " (" + reason + ")";
    String which = requestId == null ? "" : " [request " + requestId + "]";
    return code + why + ": " + description() + which;
  }

  String description() {
    return super.getMessage();
  }

  RestrideException inRequest(String id) {
    if (requestId == null) {
      requestId = id;
    }
    return this;
  }

  static RestrideException of(Status.Code code, String reason, String format, Object... values) {
    return new RestrideException(code, reason, format.formatted(values), null);
  }

  static RestrideException invalid(String format, Object... values) {
    return of(Status.Code.INVALID_ARGUMENT, "INVALID_REQUEST", format, values);
  }

  static RestrideException sizeMismatch(String format, Object... values) {
    return of(Status.Code.INVALID_ARGUMENT, "SIZE_MISMATCH", format, values);
  }

  static RestrideException dataLoss(String format, Object... values) {
    return of(Status.Code.DATA_LOSS, null, format, values);
  }
}
