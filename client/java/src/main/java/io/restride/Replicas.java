package io.restride;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.ThreadLocalRandom;

/** Hands out addresses in turn. It is thread-safe. */
final class Replicas {
  private final List<Replica> all = new ArrayList<>();
  private int turn; // guarded by this

  Replicas(List<Address> addresses, Credentials credentials, String serverName) {
    try {
      for (Address address : addresses) {
        all.add(new Replica(address, credentials, serverName));
      }
    } catch (RuntimeException e) {
      close();
      throw e;
    }
    // So that clients that call once also spread out.
    turn = ThreadLocalRandom.current().nextInt(all.size());
  }

  /** Passes over those that have just failed, unless all have. */
  synchronized Replica next() {
    int step = 1;
    for (int i = 1; i <= all.size(); i++) {
      if (!all.get((turn + i) % all.size()).isResting()) {
        step = i;
        break;
      }
    }
    turn = (turn + step) % all.size();
    return all.get(turn);
  }

  void close() {
    all.forEach(replica -> replica.channel.shutdownNow());
  }
}
