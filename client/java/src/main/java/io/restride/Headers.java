package io.restride;

import io.grpc.Metadata;
import java.util.regex.Pattern;

/** The headers and trailers of calls. */
final class Headers {
  static final Metadata.Key<String> REASON = key("restride-reason");
  static final Metadata.Key<String> REQUEST_ID = key("x-request-id");
  static final Metadata.Key<String> AUTHORIZATION = key("authorization");

  private static final Pattern NAME = Pattern.compile("(?i)(?!grpc-)[\\w.-]+(?<!-bin)");
  private static final Pattern VALUE = Pattern.compile("[ -~]*");

  private Headers() {}

  static Metadata copy(Metadata headers) {
    var copy = new Metadata();
    copy.merge(headers);
    return copy;
  }

  /** Returns a copy with one header set. An error shows no value, because it may be a secret. */
  static Metadata with(Metadata headers, String name, String value) {
    if (!NAME.matcher(name).matches()) {
      throw RestrideException.invalid(
          "the header name \"%s\" must be letters, digits, '-', '_' and '.',"
              + " and neither start with grpc- nor end with -bin",
          name);
    }
    if (!VALUE.matcher(value).matches()) {
      throw RestrideException.invalid(
          "the value of the header \"%s\" must be printable ASCII", name);
    }
    Metadata copy = copy(headers);
    copy.discardAll(key(name));
    copy.put(key(name), value);
    return copy;
  }

  private static Metadata.Key<String> key(String name) {
    return Metadata.Key.of(name, Metadata.ASCII_STRING_MARSHALLER);
  }
}
