package io.restride;

import io.grpc.Status;
import java.util.OptionalLong;
import java.util.concurrent.ThreadLocalRandom;
import java.util.concurrent.TimeUnit;

/** Decides how long one call goes on, by the rules of "Retries" in docs/protocol.md. */
final class Patience {
  private static final long FIRST_PAUSE_NANOS = TimeUnit.MILLISECONDS.toNanos(20);
  private static final long LONGEST_PAUSE_NANOS = TimeUnit.SECONDS.toNanos(1);
  private static final int TRIES_WITHOUT_REASON = 5;
  private static final int MAX_STORAGE_TIMEOUTS = 3;

  private final long connectNanos;
  private long pause = FIRST_PAUSE_NANOS;
  private int unexplained; // failures without a reason, in a row
  private long since; // the first of them
  private int storageTimeouts; // since data last came

  Patience(long connectNanos) {
    this.connectNanos = connectNanos;
  }

  /** Tells whether another attempt could end differently. */
  static boolean mayPass(RestrideException failure) {
    return switch (failure.code()) {
      case UNAVAILABLE -> true;
      // Without a reason, these can come from a proxy, a broken connection or an eviction.
      case CANCELLED, INTERNAL, UNKNOWN, RESOURCE_EXHAUSTED -> failure.reason().isEmpty();
      default -> false;
    };
  }

  /** Returns the nanoseconds until the next attempt, or nothing to give up. */
  OptionalLong after(RestrideException failure, boolean gotData) {
    if (gotData) {
      unexplained = 0;
      storageTimeouts = 0;
      pause = FIRST_PAUSE_NANOS;
    }
    if (failure.reason().orElse("").equals("STORAGE_TIMEOUT")
        && ++storageTimeouts == MAX_STORAGE_TIMEOUTS) {
      return OptionalLong.empty();
    }
    if (failure.reason().isPresent()) {
      unexplained = 0;
    } else if (++unexplained == 1) {
      since = System.nanoTime();
    }
    boolean waited =
        failure.code() != Status.Code.UNAVAILABLE || System.nanoTime() - since >= connectNanos;
    if (unexplained >= TRIES_WITHOUT_REASON && waited) {
      return OptionalLong.empty();
    }
    long jittered = pause - ThreadLocalRandom.current().nextLong(pause / 2);
    pause = Math.min(2 * pause, LONGEST_PAUSE_NANOS);
    return OptionalLong.of(jittered);
  }
}
