package io.restride;

import io.grpc.Deadline;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.restride.v1.Batch;
import io.restride.v1.BatchHeader;
import io.restride.v1.ExplainRequest;
import io.restride.v1.ExplainResponse;
import io.restride.v1.InferFormatRequest;
import io.restride.v1.InferFormatResponse;
import io.restride.v1.ListTensorsRequest;
import io.restride.v1.ListTensorsResponse;
import io.restride.v1.Operation;
import io.restride.v1.Part;
import io.restride.v1.PromoteShapesRequest;
import io.restride.v1.PromoteShapesResponse;
import io.restride.v1.Source;
import io.restride.v1.TensorTransformServiceGrpc;
import java.io.IOException;
import java.io.OutputStream;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.TimeUnit;

/**
 * Calls restride: it chooses how data travels, spreads calls over replicas, and retries and resumes
 * them. It is thread-safe.
 *
 * <p>Calls block, and fail with a {@link RestrideException}. To cancel one, interrupt its thread or
 * cancel its {@link io.grpc.Context}, whose deadline applies too. Without a deadline or a timeout,
 * a call keeps trying a server that is busy.
 */
public final class RestrideClient implements AutoCloseable {
  private final Connection connection;
  private final Address exposed; // the first that must not be sent a token, or null
  private final Metadata headers; // never changed
  private final Duration timeout; // null for none

  private RestrideClient(
      Connection connection, Address exposed, Metadata headers, Duration timeout) {
    this.connection = connection;
    this.exposed = exposed;
    this.headers = headers;
    this.timeout = timeout;
  }

  /**
   * Takes one HOST:PORT or unix:PATH, or several with commas between. Calls take turns over them,
   * and over all that each name resolves to. Nothing connects before the first call.
   */
  public static Builder builder(String addresses) {
    return new Builder(Objects.requireNonNull(addresses, "addresses"));
  }

  /** Returns the batch that applies operations to one source. */
  public static Batch chain(Source source, Operation... operations) {
    var part = Part.newBuilder().setSource(0).addAllOperations(List.of(operations));
    return Batch.newBuilder().addSources(source).addParts(part).build();
  }

  /** Returns a view, on the same connections, that sends a header such as x-request-id. */
  public RestrideClient withHeader(String name, String value) {
    Metadata changed = Headers.with(headers, name, value);
    refuseExposedToken(exposed, changed);
    return new RestrideClient(connection, exposed, changed, timeout);
  }

  /** Returns a view, on the same connections, that gives each call this long, retries included. */
  public RestrideClient withTimeout(Duration timeout) {
    Objects.requireNonNull(timeout, "timeout");
    return new RestrideClient(connection, exposed, headers, timeout);
  }

  /** Applies operations to a source of any size. The result must be under 2 GiB. */
  public Result transform(Source source, Operation... operations) {
    return transformBatch(chain(source, operations)).get(0);
  }

  /** Returns the results of a batch, which must have less than 2 GiB in all. */
  public List<Result> transformBatch(Batch batch) {
    var sink = new Collector(Samples.turns(batch));
    var options = new StreamOptions().withOnHeader(sink::begin).withOnReport(sink::add);
    var transfer = new Transfer(batch, options, sink::write);
    callInMemory(transfer::nextAttempt, deadline());
    return sink.results();
  }

  /** Streams with the default options. */
  public BatchHeader stream(Batch batch, OutputStream out) throws IOException {
    return stream(batch, out, new StreamOptions());
  }

  /**
   * Writes the results of a batch end to end, or for a map sample by sample, and holds only a few
   * chunks at a time. Each byte is written once and in order, whatever is retried, but the bytes
   * are right only if this returns. The output, which stays open, and the options are used on the
   * calling thread alone.
   *
   * @throws IOException from the output, an upload or a handler
   */
  public BatchHeader stream(Batch batch, OutputStream out, StreamOptions options)
      throws IOException {
    var transfer = new Transfer(batch, options, data -> data.writeTo(out));
    connection.call(transfer::nextAttempt, headers, deadline());
    return transfer.header();
  }

  /** Gives the shape and dtype of an elementwise operation on some operands. */
  public PromoteShapesResponse promoteShapes(PromoteShapesRequest request) {
    return unary(TensorTransformServiceGrpc.getPromoteShapesMethod(), request, deadline());
  }

  /** Gives a new tensor's formats and storage shape, or applies one inference rule. */
  public InferFormatResponse inferFormat(InferFormatRequest request) {
    return unary(TensorTransformServiceGrpc.getInferFormatMethod(), request, deadline());
  }

  /**
   * Describes the result and cost of a chain or batch without running it. The request is sent as it
   * is, so give a large tensor as its spec.
   */
  public ExplainResponse explain(ExplainRequest request) {
    return unary(TensorTransformServiceGrpc.getExplainMethod(), request, deadline());
  }

  /** Lists a directory, or the tensors in a file. It joins all pages into one. */
  public ListTensorsResponse listTensors(ListTensorsRequest request) {
    Deadline deadline = deadline();
    var all = ListTensorsResponse.newBuilder();
    do {
      var page = unary(TensorTransformServiceGrpc.getListTensorsMethod(), request, deadline);
      all.addAllEntries(page.getEntriesList());
      all.setOutsideLinks(all.getOutsideLinks() + page.getOutsideLinks());
      request = request.toBuilder().setPageToken(page.getNextPageToken()).build();
    } while (!request.getPageToken().isEmpty());
    return all.build();
  }

  /** Ends the connections of the client and all its views, and cancels the calls under way. */
  @Override
  public void close() {
    connection.close();
  }

  private static void refuseExposedToken(Address exposed, Metadata headers) {
    if (exposed != null && headers.containsKey(Headers.AUTHORIZATION)) {
      throw RestrideException.invalid(
          "the token would travel in the clear to \"%s\", which is not local;"
              + " call tls(), or allowPlaintextToken() if something else encrypts the connection",
          exposed.text());
    }
  }

  private Deadline deadline() {
    TimeUnit unit = TimeUnit.NANOSECONDS;
    return timeout == null ? null : Deadline.after(unit.convert(timeout), unit);
  }

  private <Q, R> R unary(MethodDescriptor<Q, R> method, Q request, Deadline deadline) {
    var replies = new ArrayList<R>();
    var receiver =
        new Exchange.Receiver<R>() {
          @Override
          public void onReply(R reply, boolean isFirst) {
            replies.add(reply);
          }

          @Override
          public void onEnd(int count) {
            if (count != 1) {
              throw RestrideException.dataLoss("the server sent %s replies, not 1", count);
            }
          }
        };
    callInMemory(() -> new Exchange<>(method, request, null, receiver), deadline);
    return replies.get(replies.size() - 1); // an attempt may fail after its reply
  }

  private void callInMemory(Connection.Attempts attempts, Deadline deadline) {
    try {
      connection.call(attempts, headers, deadline);
    } catch (IOException e) {
      throw new UncheckedIOException(e); // only a caller's streams throw it
    }
  }

  /** The settings of a client, by default plain text without a token. It is not thread-safe. */
  public static final class Builder {
    private final String addresses;
    private Metadata headers = new Metadata();
    private Duration connectTimeout = Duration.ofSeconds(3);
    private boolean allowsPlaintextToken;
    private boolean usesTls;
    private Path caFile;
    private Path certFile;
    private Path keyFile;
    private String serverName;

    private Builder(String addresses) {
      this.addresses = addresses;
    }

    /** Turns TLS on, with the JVM's authorities. The other TLS settings turn it on too. */
    public Builder tls() {
      usesTls = true;
      return this;
    }

    /** Trusts the authorities in a PEM file instead of the JVM's. */
    public Builder tlsAuthorities(Path caFile) {
      this.caFile = nonEmpty(caFile, "caFile");
      return tls();
    }

    /**
     * Sets the PEM files for mutual TLS, with the key in PKCS #8. They are read again whenever a
     * connection is lost.
     */
    public Builder tlsIdentity(Path certFile, Path keyFile) {
      this.certFile = nonEmpty(certFile, "certFile");
      this.keyFile = nonEmpty(keyFile, "keyFile");
      return tls();
    }

    /** Expects this name in the server's certificate, instead of the host of the address. */
    public Builder tlsServerName(String serverName) {
      this.serverName = nonEmpty(serverName, "serverName");
      return tls();
    }

    /** Sends a bearer token with every call. */
    public Builder token(String token) {
      return header(Headers.AUTHORIZATION.name(), "Bearer " + nonEmpty(token, "token"));
    }

    /**
     * Lets a token, or an authorization header, go without TLS to an address that is not local, as
     * where a service mesh encrypts the connection.
     */
    public Builder allowPlaintextToken() {
      allowsPlaintextToken = true;
      return this;
    }

    /** Sends a header with every call, unless a view has another of the same name. */
    public Builder header(String name, String value) {
      headers = Headers.with(headers, name, value);
      return this;
    }

    /** Sets how long a call keeps trying while no server answers. The default is 3 s. */
    public Builder connectTimeout(Duration connectTimeout) {
      if (connectTimeout.isNegative() || connectTimeout.isZero()) {
        throw RestrideException.invalid(
            "the connect timeout is %s; it must be positive", connectTimeout);
      }
      this.connectTimeout = connectTimeout;
      return this;
    }

    /** Checks the settings and reads the TLS files. The caller closes the client. */
    public RestrideClient build() {
      List<Address> list = Address.split(addresses);
      Address exposed = null;
      if (!usesTls && !allowsPlaintextToken) {
        exposed = list.stream().filter(each -> !each.isLocal()).findFirst().orElse(null);
      }
      refuseExposedToken(exposed, headers);
      var credentials = new Credentials(usesTls, caFile, certFile, keyFile);
      var replicas = new Replicas(list, credentials, serverName);
      return new RestrideClient(new Connection(replicas, connectTimeout), exposed, headers, null);
    }

    /** An empty setting is what an unset shell variable gives. */
    private static <T> T nonEmpty(T setting, String name) {
      if (Objects.requireNonNull(setting, name).toString().isEmpty()) {
        throw RestrideException.invalid("the setting %s is empty", name);
      }
      return setting;
    }
  }
}
