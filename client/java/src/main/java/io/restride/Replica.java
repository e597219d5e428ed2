package io.restride;

import io.grpc.ConnectivityState;
import io.grpc.Grpc;
import io.grpc.ManagedChannel;
import java.util.List;
import java.util.Map;
import java.util.concurrent.TimeUnit;

/** One address, and all that it resolves to. It is thread-safe. */
final class Replica {
  // The header of a large batch passes gRPC's default of 4 MiB.
  private static final int MAX_REPLY_BYTES = 64 << 20;
  // How long an address that failed is passed over.
  private static final long REST_NANOS = TimeUnit.SECONDS.toNanos(1);

  final Address address;
  final ManagedChannel channel;
  private final Credentials credentials;
  private volatile long failedAt = System.nanoTime() - REST_NANOS;
  private Long connectingSince; // guarded by this

  /** Takes null for no server name. */
  Replica(Address address, Credentials credentials, String serverName) {
    this.address = address;
    this.credentials = credentials;
    try {
      var builder =
          address.isSocket()
              ? Grpc.newChannelBuilder(address.text(), credentials.forChannels())
              : Lookups.newChannelBuilder(address, credentials.forChannels());
      builder
          .disableServiceConfigLookUp()
          .defaultServiceConfig(
              Map.of("loadBalancingConfig", List.of(Map.of("round_robin", Map.of()))))
          .disableRetry() // ours can resume, and gRPC's would buffer
          .maxInboundMessageSize(MAX_REPLY_BYTES)
          // Notices a server that vanishes in mid-call without closing the connection.
          .keepAliveTime(20, TimeUnit.SECONDS);
      if (serverName != null) {
        builder.overrideAuthority(serverName);
      }
      channel = builder.build();
    } catch (IllegalArgumentException e) {
      throw RestrideException.invalid("the address \"%s\": %s", address.text(), e.getMessage());
    }
  }

  void markFailed() {
    failedAt = System.nanoTime();
  }

  boolean isResting() {
    return System.nanoTime() - failedAt < REST_NANOS;
  }

  /** Prepares for an attempt. */
  void wake() {
    if (channel.getState(false) != ConnectivityState.READY) {
      credentials.renew();
      // gRPC's own pause grows to two minutes, and cannot be set.
      channel.resetConnectBackoff();
    }
  }

  /** Returns for how long a connection has been pending, or -1 if none is. */
  synchronized long nanosConnecting() {
    ConnectivityState state = channel.getState(false);
    if (state != ConnectivityState.IDLE && state != ConnectivityState.CONNECTING) {
      connectingSince = null;
      return -1;
    }
    if (connectingSince == null) {
      connectingSince = System.nanoTime();
    }
    return System.nanoTime() - connectingSince;
  }
}
