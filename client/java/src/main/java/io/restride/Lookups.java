package io.restride;

import io.grpc.ChannelCredentials;
import io.grpc.EquivalentAddressGroup;
import io.grpc.Grpc;
import io.grpc.ManagedChannelBuilder;
import io.grpc.NameResolver;
import io.grpc.NameResolverProvider;
import io.grpc.NameResolverRegistry;
import io.grpc.Status;
import io.grpc.StatusOr;
import java.io.IOException;
import java.net.InetAddress;
import java.net.InetSocketAddress;
import java.net.SocketAddress;
import java.net.URI;
import java.util.Arrays;
import java.util.List;

/**
 * Stands in for gRPC's DNS resolver, which refuses a name with an underscore, and keeps answers for
 * 30 s on top of the JVM's own cache. gRPC calls it from one synchronization context.
 */
final class Lookups extends NameResolver {
  private static final String SCHEME = "restride";

  private final Address address;
  private final Args args;
  private Listener2 listener;
  private boolean isLookingUp;
  private boolean isShutDown;

  private Lookups(Address address, Args args) {
    this.address = address;
    this.args = args;
  }

  static ManagedChannelBuilder<?> newChannelBuilder(
      Address address, ChannelCredentials credentials) {
    var registry = new NameResolverRegistry();
    registry.register(new Provider(address));
    // The provider has the address, so that no URI needs to hold it.
    return Grpc.newChannelBuilder(SCHEME + ":///replica", credentials, registry);
  }

  @Override
  public String getServiceAuthority() {
    return address.host() + ":" + address.port();
  }

  @Override
  public void start(Listener2 listener) {
    this.listener = listener;
    refresh();
  }

  @Override
  public void refresh() {
    if (isLookingUp || isShutDown) {
      return;
    }
    isLookingUp = true;
    args.getOffloadExecutor()
        .execute(
            () -> {
              var result = ResolutionResult.newBuilder().setAddressesOrError(lookUp()).build();
              args.getSynchronizationContext().execute(() -> report(result));
            });
  }

  @Override
  public void shutdown() {
    isShutDown = true;
  }

  private void report(ResolutionResult result) {
    if (!isShutDown) {
      listener.onResult2(result);
    }
    isLookingUp = false;
  }

  private StatusOr<List<EquivalentAddressGroup>> lookUp() {
    try {
      SocketAddress proxied = throughProxy();
      if (proxied != null) {
        return StatusOr.fromValue(List.of(new EquivalentAddressGroup(proxied)));
      }
      return StatusOr.fromValue(
          Arrays.stream(InetAddress.getAllByName(address.host()))
              .map(ip -> new EquivalentAddressGroup(new InetSocketAddress(ip, address.port())))
              .toList());
    } catch (IOException | RuntimeException e) {
      String message = "cannot look up " + address.host();
      return StatusOr.fromStatus(Status.UNAVAILABLE.withDescription(message).withCause(e));
    }
  }

  /** Returns null for a direct connection. */
  private SocketAddress throughProxy() throws IOException {
    // A proxy would take a local address for its own. Java chooses one by a URI, whose host can
    // have no underscore.
    if (address.isLocal() || address.host().contains("_")) {
      return null;
    }
    var target = InetSocketAddress.createUnresolved(address.host(), address.port());
    return args.getProxyDetector().proxyFor(target);
  }

  private static final class Provider extends NameResolverProvider {
    private final Address address;

    Provider(Address address) {
      this.address = address;
    }

    @Override
    public NameResolver newNameResolver(URI target, Args args) {
      return new Lookups(address, args);
    }

    @Override
    public String getDefaultScheme() {
      return SCHEME;
    }

    @Override
    protected boolean isAvailable() {
      return true;
    }

    @Override
    protected int priority() {
      return 5; // gRPC's usual value; there is no other provider
    }
  }
}
