package example;

import com.google.protobuf.ByteString;
import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.ManagedChannel;
import io.grpc.StatusException;
import io.restride.v1.Dtype;
import io.restride.v1.Format;
import io.restride.v1.InferFormatRequest;
import io.restride.v1.Operation;
import io.restride.v1.PromoteShapesRequest;
import io.restride.v1.ResultHeader;
import io.restride.v1.ReverseOp;
import io.restride.v1.ReverseRequest;
import io.restride.v1.ReverseResponse;
import io.restride.v1.ReverseSequenceOp;
import io.restride.v1.ReverseSequenceRequest;
import io.restride.v1.ReverseSequenceResponse;
import io.restride.v1.Shape;
import io.restride.v1.SliceOp;
import io.restride.v1.SliceRequest;
import io.restride.v1.SliceResponse;
import io.restride.v1.Source;
import io.restride.v1.Tensor;
import io.restride.v1.TensorSpec;
import io.restride.v1.TensorTransformServiceGrpc;
import io.restride.v1.TensorTransformServiceGrpc.TensorTransformServiceBlockingV2Stub;
import io.restride.v1.TransposeOp;
import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.OutputStream;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.TimeUnit;

/** Calls the restride server at $RESTRIDE_SERVER, or at localhost:50051. */
public final class Example {
  // [[1, 2, 3], [4, 5, 6]]
  private static final Source MATRIX =
      Source.newBuilder()
          .setTensor(
              Tensor.newBuilder()
                  .setDtype(Dtype.DTYPE_UINT8)
                  .addAllShape(List.of(2L, 3L))
                  .setData(ByteString.copyFrom(new byte[] {1, 2, 3, 4, 5, 6})))
          .build();

  private final TensorTransformServiceBlockingV2Stub stub;

  private Example(ManagedChannel channel) {
    stub =
        TensorTransformServiceGrpc.newBlockingV2Stub(channel)
            .withDeadlineAfter(1, TimeUnit.MINUTES);
  }

  /** Prints one line for each call. */
  public static void main(String[] args) throws InterruptedException, IOException, StatusException {
    String address = System.getenv().getOrDefault("RESTRIDE_SERVER", "localhost:50051");
    var channel = Grpc.newChannelBuilder(address, InsecureChannelCredentials.create()).build();
    try {
      var example = new Example(channel);
      example.slice();
      example.reverse(0);
      example.reverseSequence();
      example.promoteShapes();
      example.inferFormat();
      example.upload();
      try {
        example.reverse(2);
      } catch (StatusException e) {
        System.out.println("refused " + Streams.reasonOf(e).orElseThrow(() -> e));
      }
    } finally {
      channel.shutdownNow().awaitTermination(5, TimeUnit.SECONDS);
    }
  }

  private void slice() throws InterruptedException, IOException, StatusException {
    var slice = SliceOp.newBuilder().setExpression(":, ::-2");
    var call = stub.slice(SliceRequest.newBuilder().setSource(MATRIX).setSlice(slice).build());
    var out = new ByteArrayOutputStream();
    var header = Streams.receive(call, SliceResponse::getHeader, SliceResponse::getData, out);
    show("slice", header.getShapeList(), Arrays.toString(out.toByteArray()));
  }

  private void reverse(long axis) throws InterruptedException, IOException, StatusException {
    var reverse = ReverseOp.newBuilder().addAxes(axis);
    var request = ReverseRequest.newBuilder().setSource(MATRIX).setReverse(reverse);
    var call = stub.reverse(request.build());
    var out = new ByteArrayOutputStream();
    var header = Streams.receive(call, ReverseResponse::getHeader, ReverseResponse::getData, out);
    show("reverse", header.getShapeList(), Arrays.toString(out.toByteArray()));
  }

  private void reverseSequence() throws InterruptedException, IOException, StatusException {
    var rows =
        ReverseSequenceOp.newBuilder().addAllLengths(List.of(3L, 2L)).setBatchAxis(0).setSeqAxis(1);
    var request = ReverseSequenceRequest.newBuilder().setSource(MATRIX).setReverseSequence(rows);
    var call = stub.reverseSequence(request.build());
    var out = new ByteArrayOutputStream();
    var header =
        Streams.receive(
            call, ReverseSequenceResponse::getHeader, ReverseSequenceResponse::getData, out);
    show("reverse-sequence", header.getShapeList(), Arrays.toString(out.toByteArray()));
  }

  private void promoteShapes() throws StatusException {
    var reply =
        stub.promoteShapes(
            PromoteShapesRequest.newBuilder()
                .addShapes(Shape.newBuilder().addAllExtents(List.of(5_000_000_000L, 1L)))
                .addShapes(Shape.newBuilder().addExtents(3))
                .addAllDtypes(List.of(Dtype.DTYPE_INT32, Dtype.DTYPE_FLOAT16))
                .build());
    show("promote", reply.getShapeList(), reply.getDtype());
  }

  private void inferFormat() throws StatusException {
    var reply =
        stub.inferFormat(
            InferFormatRequest.newBuilder()
                .addAllShape(List.of(2L, 35L, 7L, 7L))
                .setDtype(Dtype.DTYPE_FLOAT16)
                .setFormat(Format.FORMAT_NC1HWC0)
                .build());
    show("infer-format", reply.getStorageShape().getExtentsList(), reply.getStorageFormat());
  }

  private void upload() throws InterruptedException, IOException, StatusException {
    var spec = TensorSpec.newBuilder().setDtype(Dtype.DTYPE_FLOAT32).addShape(2048).addShape(8192);
    var transpose = Operation.newBuilder().setTranspose(TransposeOp.getDefaultInstance()).build();
    var in = new ByteArrayInputStream(new byte[64 << 20]);
    var out = OutputStream.nullOutputStream();
    ResultHeader header = Streams.upload(stub, spec.build(), List.of(transpose), in, out);
    show("upload", header.getShapeList(), header.getByteCount());
  }

  private static void show(String label, List<Long> shape, Object detail) {
    System.out.println((label + " " + shape + " " + detail).replace(",", ""));
  }
}
