package io.restride;

import io.grpc.CallOptions;
import io.grpc.ClientCall;
import io.grpc.Deadline;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.io.Closeable;
import java.io.IOException;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.TimeUnit;

/**
 * One attempt at any RPC. gRPC's threads only queue events; the calling thread handles them, and
 * sends between them, so that an upload and its reply overlap.
 */
final class Exchange<Q, R> {
  /** The messages to send once the server has admitted the call. */
  interface Sender<Q> extends Closeable {
    /** Returns null after the last. */
    Q next() throws IOException;
  }

  /** What checks and uses the replies. */
  interface Receiver<R> {
    void onReply(R reply, boolean isFirst) throws IOException;

    /** Checks, once the status is OK, that nothing is missing. */
    void onEnd(int replies);

    /** Tells whether some bytes of the result have come. */
    default boolean gotData() {
      return false;
    }
  }

  /** The status of a call, and the trailers that came with it. */
  record End(Status status, Metadata trailers) {}

  private interface Event {
    void handle() throws IOException;
  }

  // One is decoded while the other is used.
  private static final int REPLIES_AHEAD = 2;

  private final MethodDescriptor<Q, R> method;
  private final Q request;
  private final Sender<Q> more;
  private final Receiver<R> receiver;
  private final BlockingQueue<Event> events = new LinkedBlockingQueue<>();
  private ClientCall<Q, R> call;
  private boolean isSending;
  private int replies;
  private End end;

  /** Takes null for {@code more} if the request is all. */
  Exchange(MethodDescriptor<Q, R> method, Q request, Sender<Q> more, Receiver<R> receiver) {
    this.method = method;
    this.request = request;
    this.more = more;
    this.receiver = receiver;
  }

  /** Returns how the call ended, and throws only for this side's errors. */
  End run(Replica replica, Metadata headers, Deadline deadline, long connectNanos)
      throws IOException, InterruptedException {
    replica.wake();
    var options = CallOptions.DEFAULT.withDeadline(deadline).withExecutor(Runnable::run);
    call = replica.channel.newCall(method, options);
    call.start(new Listener(), headers);
    try (more) {
      call.request(REPLIES_AHEAD);
      call.sendMessage(request);
      if (more == null) {
        call.halfClose();
      }
      awaitConnection(replica, connectNanos);
      while (end == null) {
        boolean isIdle = events.isEmpty() && !Thread.currentThread().isInterrupted();
        if (isIdle && isSending && call.isReady()) {
          sendNext();
        } else {
          events.take().handle();
        }
      }
      return end;
    } finally {
      // Frees the server's memory, unless the call has ended anyway.
      call.cancel("the client has stopped", null);
    }
  }

  boolean gotData() {
    return receiver.gotData();
  }

  void finish() {
    receiver.onEnd(replies);
  }

  /** Gives up on a connection that neither succeeds nor fails, as gRPC would not. */
  private void awaitConnection(Replica replica, long connectNanos)
      throws IOException, InterruptedException {
    long pending = replica.nanosConnecting();
    if (pending < 0) {
      return;
    }
    Event event = events.poll(connectNanos - pending, TimeUnit.NANOSECONDS);
    boolean isStillPending = replica.nanosConnecting() >= 0;
    if (event != null) {
      event.handle();
    } else if (isStillPending) {
      var status = Status.UNAVAILABLE.withDescription("no connection within the connect timeout");
      end = new End(status, new Metadata());
    }
  }

  private void sendNext() throws IOException {
    Q message = more.next();
    if (message == null) {
      isSending = false;
      call.halfClose();
    } else {
      call.sendMessage(message);
    }
  }

  private final class Listener extends ClientCall.Listener<R> {
    @Override
    public void onHeaders(Metadata headers) {
      // The server sends them once it has memory for the call.
      events.add(() -> isSending = more != null);
    }

    @Override
    public void onReady() {
      events.add(() -> {});
    }

    @Override
    public void onMessage(R reply) {
      events.add(
          () -> {
            receiver.onReply(reply, replies++ == 0);
            call.request(1);
          });
    }

    @Override
    public void onClose(Status status, Metadata trailers) {
      events.add(() -> end = new End(status, trailers));
    }
  }
}
