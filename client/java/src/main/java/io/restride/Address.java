package io.restride;

import java.net.InetAddress;
import java.net.UnknownHostException;
import java.util.Arrays;
import java.util.List;
import java.util.regex.Pattern;

/** One HOST:PORT, with any brackets in its host, or one unix:PATH, whose host is null. */
record Address(String text, String host, int port) {
  // It demands a port, where gRPC would assume 443.
  private static final Pattern HOST_AND_PORT =
      Pattern.compile("(?:dns:(?://[^/]*/|/)?)?(\\[[\\w.]*:[\\w:.%-]+]|[\\w.-]+):(\\d{1,5})");
  private static final Pattern LOCAL_HOST =
      Pattern.compile("(?i)(.*\\.)?localhost\\.?|127(\\.(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)){3}");

  static List<Address> split(String text) {
    return Arrays.stream(text.split(",", -1)).map(String::strip).map(Address::parse).toList();
  }

  private static Address parse(String text) {
    if (text.startsWith("unix:")) {
      return new Address(text, null, 0);
    }
    var match = HOST_AND_PORT.matcher(text);
    if (!match.matches() || Integer.parseInt(match.group(2)) > 65535) {
      throw RestrideException.invalid("the address \"%s\" is not HOST:PORT or unix:PATH", text);
    }
    return new Address(text, match.group(1), Integer.parseInt(match.group(2)));
  }

  boolean isSocket() {
    return host == null;
  }

  /** Tells whether it is a Unix socket, localhost or a name below it, or a loopback address. */
  boolean isLocal() {
    if (isSocket() || LOCAL_HOST.matcher(host).matches()) {
      return true;
    }
    try {
      // Java only parses what is in brackets, and makes no look-up.
      return host.startsWith("[") && InetAddress.getByName(host).isLoopbackAddress();
    } catch (UnknownHostException e) {
      return false;
    }
  }
}
