package io.restride;

import com.google.gson.Gson;
import com.google.protobuf.Empty;
import com.google.protobuf.Message;
import io.grpc.Context;
import io.restride.v1.Batch;
import io.restride.v1.BatchHeader;
import io.restride.v1.ExplainRequest;
import io.restride.v1.InferFormatRequest;
import io.restride.v1.ListTensorsRequest;
import io.restride.v1.Operation;
import io.restride.v1.PromoteShapesRequest;
import io.restride.v1.Recipe;
import io.restride.v1.Sample;
import io.restride.v1.SampleReport;
import io.restride.v1.TransformBatchRequest;
import io.restride.v1.TransformRequest;
import java.io.BufferedReader;
import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;

/** Makes calls for the tests. tests/conformance/drivers.py describes what it reads and writes. */
final class Driver {
  private record Tls(String caFile, String certFile, String keyFile, String serverName) {}

  private static final class Order {
    String method;
    String request;
    String output;
    List<String> uploads = List.of();
    List<String> recipes;
    int pictures;
    Map<String, String> headers = Map.of();
    double timeout;
    double cancelAfter;
    double closeAfter;
    // For Connect.
    String addresses;
    String token;
    boolean allowPlaintextToken;
    Tls tls;
    double connectTimeout;
  }

  private static RestrideClient shared;
  private static final List<SampleReport> reports = new ArrayList<>(); // of the present order

  private Driver() {}

  public static void main(String[] arguments) throws Exception {
    var json = new Gson();
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      System.out.println(json.toJson(answer(json.fromJson(line, Order.class))));
    }
  }

  private static Map<String, Object> answer(Order order) throws Exception {
    try (var context = Context.current().withCancellation()) {
      reports.clear();
      later(order.cancelAfter, context::close);
      Message reply =
          order.method.equals("Connect") ? connect(order) : context.call(() -> call(order));
      return Map.of(
          "reply", base64(reply), "reports", reports.stream().map(Driver::base64).toList());
    } catch (RestrideException e) {
      return Map.of(
          "code", e.code().value(),
          "reason", e.reason().orElse(""),
          "requestId", e.requestId().orElse(""),
          "message", e.description());
    } catch (IOException e) {
      return Map.of("failure", e.toString());
    }
  }

  private static Message connect(Order order) {
    if (shared != null) {
      shared.close();
    }
    var builder = RestrideClient.builder(order.addresses);
    order.headers.forEach(builder::header);
    if (order.token != null) {
      builder.token(order.token);
    }
    if (order.allowPlaintextToken) {
      builder.allowPlaintextToken();
    }
    if (order.connectTimeout != 0) {
      builder.connectTimeout(duration(order.connectTimeout));
    }
    if (order.tls != null) {
      addTls(builder.tls(), order.tls);
    }
    shared = builder.build();
    return Empty.getDefaultInstance();
  }

  private static void addTls(RestrideClient.Builder builder, Tls tls) {
    if (tls.caFile != null) {
      builder.tlsAuthorities(Path.of(tls.caFile));
    }
    if (tls.certFile != null) {
      builder.tlsIdentity(Path.of(tls.certFile), Path.of(tls.keyFile));
    }
    if (tls.serverName != null) {
      builder.tlsServerName(tls.serverName);
    }
  }

  private static Message call(Order order) throws IOException {
    later(order.closeAfter, shared::close);
    var client = order.timeout > 0 ? shared.withTimeout(duration(order.timeout)) : shared;
    for (var header : order.headers.entrySet()) {
      client = client.withHeader(header.getKey(), header.getValue());
    }
    byte[] request = Files.readAllBytes(Path.of(order.request));
    return switch (order.method) {
      case "PromoteShapes" -> client.promoteShapes(PromoteShapesRequest.parseFrom(request));
      case "InferFormat" -> client.inferFormat(InferFormatRequest.parseFrom(request));
      case "Explain" -> client.explain(ExplainRequest.parseFrom(request));
      case "ListTensors" -> client.listTensors(ListTensorsRequest.parseFrom(request));
      default -> transform(client, order, request);
    };
  }

  private static BatchHeader transform(RestrideClient client, Order order, byte[] encoded)
      throws IOException {
    try (var out = new FileOutputStream(order.output)) {
      if (order.method.equals("Transform")) {
        var request = TransformRequest.parseFrom(encoded);
        var operations = request.getOperationsList().toArray(Operation[]::new);
        return save(out, List.of(client.transform(request.getSource(), operations)));
      }
      var request = TransformBatchRequest.parseFrom(encoded);
      Batch batch = batchOf(order, request.getBatch());
      if (order.method.equals("TransformBatch")) {
        return save(out, client.transformBatch(batch));
      }
      var uploads =
          order.uploads.stream()
              .map(path -> (StreamOptions.Upload) () -> new FileInputStream(path))
              .toArray(StreamOptions.Upload[]::new);
      var options = new StreamOptions().withUploads(uploads).withRange(request.getRange());
      return client.stream(batch, out, options.withOnReport(reports::add));
    }
  }

  private static Batch batchOf(Order order, Batch given) throws IOException {
    if (order.recipes == null) {
      return given;
    }
    var recipes = new ArrayList<Recipe>();
    for (String path : order.recipes) {
      recipes.add(Recipes.parse(Files.readAllBytes(Path.of(path))));
    }
    var sources = given.getSourcesList();
    var batch =
        Recipes.map(
            recipes,
            sources.subList(0, order.pictures),
            given.getMap().getSamplesList().stream().mapToLong(Sample::getSeed).toArray(),
            sources.subList(order.pictures, sources.size()));
    return batch.mergeMap(given.getMap().toBuilder().clearSamples().build()).build();
  }

  private static String base64(Message message) {
    return Base64.getEncoder().encodeToString(message.toByteArray());
  }

  private static BatchHeader save(OutputStream out, List<Result> results) throws IOException {
    reports.addAll(results.get(results.size() - 1).reports());
    var header = BatchHeader.newBuilder();
    for (Result result : results) {
      var spec = header.addResultsBuilder().setDtype(result.dtype());
      Arrays.stream(result.shape()).forEach(spec::addShape);
      header.setByteCount(header.getByteCount() + result.bytes().remaining());
      out.write(result.bytes().array());
    }
    return header.build();
  }

  private static void later(double seconds, Runnable action) {
    if (seconds > 0) {
      long nanos = duration(seconds).toNanos();
      CompletableFuture.delayedExecutor(nanos, TimeUnit.NANOSECONDS).execute(action);
    }
  }

  private static Duration duration(double seconds) {
    return Duration.ofNanos((long) (seconds * 1e9));
  }
}
