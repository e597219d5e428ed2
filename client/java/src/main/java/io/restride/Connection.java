package io.restride;

import io.grpc.Context;
import io.grpc.Contexts;
import io.grpc.Deadline;
import io.grpc.Metadata;
import io.grpc.Status;
import java.io.IOException;
import java.time.Duration;
import java.util.Objects;
import java.util.OptionalLong;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.TimeUnit;

/** Makes attempts until a call succeeds, fails for good, or is stopped. It is thread-safe. */
final class Connection {
  /** What makes each attempt of one call. */
  interface Attempts {
    Exchange<?, ?> next();
  }

  private final Replicas replicas;
  private final long connectNanos;
  private volatile boolean isClosed;

  Connection(Replicas replicas, Duration connectTimeout) {
    this.replicas = replicas;
    this.connectNanos = TimeUnit.NANOSECONDS.convert(connectTimeout);
  }

  void close() {
    isClosed = true;
    replicas.close();
  }

  /** Takes null for no deadline. */
  void call(Attempts attempts, Metadata headers, Deadline deadline) throws IOException {
    var patience = new Patience(connectNanos);
    String ownId = headers.get(Headers.REQUEST_ID);
    String requestId = ownId;
    try {
      while (true) {
        Replica replica = replicas.next();
        Exchange<?, ?> exchange = attempts.next();
        Exchange.End end = exchange.run(replica, Headers.copy(headers), deadline, connectNanos);
        String echoed = end.trailers().get(Headers.REQUEST_ID);
        requestId = echoed == null ? ownId : echoed;
        if (end.status().isOk()) {
          exchange.finish();
          return;
        }
        RestrideException failure = failure(end, "");
        if (!Patience.mayPass(failure)) {
          throw failure;
        }
        failure = failure(end, "server " + replica.address.text() + ": ");
        throwIfStopped(deadline, failure);
        replica.markFailed();
        OptionalLong pause = patience.after(failure, exchange.gotData());
        if (pause.isEmpty()) {
          throw failure;
        }
        sleep(pause.getAsLong(), deadline);
        throwIfStopped(deadline, failure);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
      throw new RestrideException(Status.Code.CANCELLED, null, "the thread was interrupted", e)
          .inRequest(requestId);
    } catch (RestrideException e) {
      throw e.inRequest(requestId);
    }
  }

  private static RestrideException failure(Exchange.End end, String prefix) {
    Status status = end.status();
    String message = prefix + Objects.toString(status.getDescription(), "no message");
    // The description is often just "io exception", and a dump of Netty's handlers.
    Throwable root = status.getCause();
    while (root != null && root.getCause() != null) {
      root = root.getCause();
    }
    if (root != null) {
      message = message.lines().findFirst().orElse("") + ": " + root;
    }
    String reason = end.trailers().get(Headers.REASON);
    return new RestrideException(status.getCode(), reason, message, status.getCause());
  }

  private void throwIfStopped(Deadline deadline, RestrideException last) {
    Status status = Contexts.statusFromCancelled(Context.current());
    if (isClosed) {
      status = Status.CANCELLED.withDescription("the client is closed");
    } else if (deadline != null && deadline.isExpired()) {
      status = Status.DEADLINE_EXCEEDED.withDescription("the deadline passed");
    }
    if (status != null) {
      String message = status.getDescription() + "; last, " + last.description();
      throw new RestrideException(status.getCode(), null, message, last);
    }
  }

  /** Ends early at the deadline, or if the context is cancelled. */
  private static void sleep(long nanos, Deadline deadline) throws InterruptedException {
    var cancelled = new CountDownLatch(1);
    Context.CancellationListener listener = context -> cancelled.countDown();
    Context.current().addListener(listener, Runnable::run);
    try {
      long left = deadline == null ? nanos : deadline.timeRemaining(TimeUnit.NANOSECONDS);
      cancelled.await(Math.min(nanos, left), TimeUnit.NANOSECONDS);
    } finally {
      Context.current().removeListener(listener);
    }
  }
}
