package example;

import static java.nio.charset.StandardCharsets.UTF_8;

import com.google.protobuf.Message;
import com.google.protobuf.util.JsonFormat;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.StatusException;
import io.restride.v1.InferFormatRequest;
import io.restride.v1.PromoteShapesRequest;
import io.restride.v1.ReverseRequest;
import io.restride.v1.ReverseResponse;
import io.restride.v1.ReverseSequenceRequest;
import io.restride.v1.ReverseSequenceResponse;
import io.restride.v1.SliceRequest;
import io.restride.v1.SliceResponse;
import io.restride.v1.TensorTransformServiceGrpc;
import io.restride.v1.TensorTransformServiceGrpc.TensorTransformServiceBlockingV2Stub;
import io.restride.v1.UploadHeader;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;

/** Makes calls for the tests. tests/conformance/drivers.py describes its input and output. */
final class Driver {
  private Driver() {}

  public static void main(String[] args) throws InterruptedException, IOException {
    var channel = Grpc.newChannelBuilder(args[0], InsecureChannelCredentials.create()).build();
    var stub = TensorTransformServiceGrpc.newBlockingV2Stub(channel);
    var lines = new BufferedReader(new InputStreamReader(System.in, UTF_8));
    for (String line = lines.readLine(); line != null; line = lines.readLine()) {
      String[] fields = line.split("\t");
      try (var out = Files.newOutputStream(Path.of(fields[3]))) {
        Message reply = call(stub, fields[0], fields[1], Path.of(fields[2]), out);
        String json = JsonFormat.printer().omittingInsignificantWhitespace().print(reply);
        System.out.println("ok\t" + json);
      } catch (StatusException e) {
        int code = e.getStatus().getCode().value();
        System.out.println("status\t" + code + "\t" + Streams.reasonOf(e).orElse(""));
      } catch (IOException e) {
        System.out.println("failure\t" + e);
      }
    }
    channel.shutdownNow();
  }

  private static Message call(
      TensorTransformServiceBlockingV2Stub stub,
      String method,
      String json,
      Path path,
      OutputStream out)
      throws InterruptedException, IOException, StatusException {
    switch (method) {
      case "Slice":
        return Streams.receive(
            stub.slice(parse(json, SliceRequest.newBuilder()).build()),
            SliceResponse::getHeader,
            SliceResponse::getData,
            out);
      case "Reverse":
        return Streams.receive(
            stub.reverse(parse(json, ReverseRequest.newBuilder()).build()),
            ReverseResponse::getHeader,
            ReverseResponse::getData,
            out);
      case "ReverseSequence":
        return Streams.receive(
            stub.reverseSequence(parse(json, ReverseSequenceRequest.newBuilder()).build()),
            ReverseSequenceResponse::getHeader,
            ReverseSequenceResponse::getData,
            out);
      case "PromoteShapes":
        return stub.promoteShapes(parse(json, PromoteShapesRequest.newBuilder()).build());
      case "InferFormat":
        return stub.inferFormat(parse(json, InferFormatRequest.newBuilder()).build());
      case "TransformUpload":
        try (var in = Files.newInputStream(path)) {
          var header = parse(json, UploadHeader.newBuilder());
          return Streams.upload(stub, header.getInput(), header.getOperationsList(), in, out);
        }
      default:
        throw new IllegalArgumentException("no method " + method);
    }
  }

  private static <B extends Message.Builder> B parse(String json, B builder) throws IOException {
    JsonFormat.parser().merge(json, builder);
    return builder;
  }
}
