package io.restride;

import com.google.protobuf.ByteString;
import com.google.protobuf.UnsafeByteOperations;
import io.restride.StreamOptions.Upload;
import io.restride.v1.Batch;
import io.restride.v1.Source;
import io.restride.v1.TensorSpec;
import io.restride.v1.TransformBatchUploadRequest;
import java.io.IOException;
import java.io.InputStream;
import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;

/** The data of the sources that follow a request in chunks. */
final class Uploads {
  // For all sources together. Below this, waiting to be admitted costs more than it saves.
  private static final int MAX_INLINE_BYTES = 1 << 20;
  private static final int CHUNK_BYTES = 512 << 10;

  private record Item(int source, long size, Upload data) {}

  private final List<Item> items = new ArrayList<>();

  /** Takes data out of a batch until it fits one message. */
  Uploads(Batch.Builder batch, List<Upload> given) {
    long wanted = batch.getSourcesList().stream().filter(Uploads::isUpload).count();
    if (wanted != given.size()) {
      throw RestrideException.invalid(
          "%s of the sources are uploads, but the data of %s was given", wanted, given.size());
    }
    Iterator<Upload> unused = given.iterator();
    int room = MAX_INLINE_BYTES;
    for (int i = 0; i < batch.getSourcesCount(); i++) {
      Source source = batch.getSources(i);
      ByteString data =
          source.hasTensor() ? source.getTensor().getData() : source.getPicture().getData();
      if (isUpload(source)) {
        items.add(new Item(i, checkedSize(source, i), unused.next()));
      } else if (data.size() <= room) {
        room -= data.size();
      } else {
        batch.setSources(i, asUpload(source));
        long size = checkedSize(batch.getSources(i), i);
        if (size != data.size()) {
          throw RestrideException.sizeMismatch(
              "sources[%s] has %s bytes; its dtype and shape need %s", i, data.size(), size);
        }
        items.add(new Item(i, size, data::newInput));
      }
    }
  }

  boolean isEmpty() {
    return items.isEmpty();
  }

  /** Returns the messages of one attempt. */
  Exchange.Sender<TransformBatchUploadRequest> chunks() {
    return new Chunks(items.iterator());
  }

  private static boolean isUpload(Source source) {
    return source.hasUpload() || source.getPicture().hasUploadBytes();
  }

  /** Describes an inline tensor or picture without its data. */
  private static Source asUpload(Source source) {
    if (source.hasTensor()) {
      var spec =
          TensorSpec.newBuilder()
              .setDtypeValue(source.getTensor().getDtypeValue())
              .addAllShape(source.getTensor().getShapeList());
      return source.toBuilder().setUpload(spec).build();
    }
    var picture = source.getPicture().toBuilder();
    picture.setUploadBytes(picture.getData().size());
    return source.toBuilder().setPicture(picture).build();
  }

  private static long checkedSize(Source source, int place) {
    long size =
        source.hasUpload()
            ? Dtypes.byteCount(source.getUpload())
            : source.getPicture().getUploadBytes();
    if (size < 0) {
      throw RestrideException.invalid("sources[%s] has no valid dtype and size", place);
    }
    return size;
  }

  private static final class Chunks implements Exchange.Sender<TransformBatchUploadRequest> {
    private final Iterator<Item> unopened;
    private Item item;
    private InputStream in; // null between items
    private long left;
    private byte[] buffer = {};

    Chunks(Iterator<Item> unopened) {
      this.unopened = unopened;
    }

    @Override
    public TransformBatchUploadRequest next() throws IOException {
      if (in == null) {
        if (!unopened.hasNext()) {
          return null;
        }
        item = unopened.next();
        in = item.data.open();
        left = item.size;
      }
      int size = (int) Math.min(left, CHUNK_BYTES);
      // gRPC has encoded the last message by now, so its buffer is free.
      if (buffer.length < size) {
        buffer = new byte[size];
      }
      int read = in.readNBytes(buffer, 0, size);
      left -= read;
      if (read < size) {
        throw RestrideException.sizeMismatch(
            "the data of sources[%s] ends after %s of %s bytes",
            item.source, item.size - left, item.size);
      }
      if (left == 0) {
        if (in.read() >= 0) {
          throw RestrideException.sizeMismatch(
              "the data of sources[%s] has more than its %s bytes", item.source, item.size);
        }
        close();
      }
      ByteString data = UnsafeByteOperations.unsafeWrap(buffer, 0, size);
      return TransformBatchUploadRequest.newBuilder().setData(data).build();
    }

    @Override
    public void close() throws IOException {
      InputStream open = in;
      in = null;
      if (open != null) {
        open.close();
      }
    }
  }
}
