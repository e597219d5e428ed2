package example;

import com.google.protobuf.ByteString;
import io.grpc.Metadata;
import io.grpc.StatusException;
import io.grpc.stub.BlockingClientCall;
import io.restride.v1.Operation;
import io.restride.v1.ResultHeader;
import io.restride.v1.TensorSpec;
import io.restride.v1.TensorTransformServiceGrpc.TensorTransformServiceBlockingV2Stub;
import io.restride.v1.TransformUploadRequest;
import io.restride.v1.TransformUploadResponse;
import io.restride.v1.UploadHeader;
import java.io.IOException;
import java.io.InputStream;
import java.io.OutputStream;
import java.util.List;
import java.util.Optional;
import java.util.function.Function;

/** Moves tensor data over the streams of the generated stubs. */
final class Streams {
  private static final int CHUNK_SIZE = 1 << 20;
  private static final Metadata.Key<String> REASON =
      Metadata.Key.of("restride-reason", Metadata.ASCII_STRING_MARSHALLER);

  private Streams() {}

  /** Such as SOURCE_CHANGED. Empty unless the service itself raised the error. */
  static Optional<String> reasonOf(StatusException error) {
    return Optional.ofNullable(error.getTrailers()).map(trailers -> trailers.get(REASON));
  }

  /**
   * Copies a result to {@code out} and returns its header. After an exception, discard what was
   * written. Each RPC has its own type of reply, so the caller names the two getters.
   */
  static <R> ResultHeader receive(
      BlockingClientCall<?, R> call,
      Function<R, ResultHeader> getHeader,
      Function<R, ByteString> getData,
      OutputStream out)
      throws InterruptedException, IOException, StatusException {
    try {
      R reply = call.read();
      if (reply == null) {
        throw new IOException("the reply has no header");
      }
      ResultHeader header = getHeader.apply(reply);
      long received = 0;
      // read() gives null for the status OK, and throws for any other.
      for (; reply != null; reply = call.read()) {
        ByteString data = getData.apply(reply);
        data.writeTo(out);
        received += data.size();
      }
      if (received != header.getByteCount()) {
        throw new IOException("received " + received + " bytes of " + header.getByteCount());
      }
      return header;
    } finally {
      call.cancel("the client has stopped reading", null); // no effect on a finished call
    }
  }

  /** Applies {@code operations} to the tensor whose bytes are in {@code in}. */
  static ResultHeader upload(
      TensorTransformServiceBlockingV2Stub stub,
      TensorSpec spec,
      List<Operation> operations,
      InputStream in,
      OutputStream out)
      throws InterruptedException, IOException, StatusException {
    var header = UploadHeader.newBuilder().setInput(spec).addAllOperations(operations);
    var request = TransformUploadRequest.newBuilder().setHeader(header).build();
    var call = stub.transformUpload();
    try {
      // write() blocks while the flow-control window is full, and fails once the call has ended.
      while (call.write(request)) {
        byte[] chunk = in.readNBytes(CHUNK_SIZE);
        if (chunk.length == 0) {
          call.halfClose();
          break;
        }
        request = TransformUploadRequest.newBuilder().setData(ByteString.copyFrom(chunk)).build();
      }
    } catch (InterruptedException | IOException | RuntimeException e) {
      call.cancel("the upload has failed", e); // frees the server's memory
      throw e;
    }
    return receive(call, TransformUploadResponse::getHeader, TransformUploadResponse::getData, out);
  }
}
