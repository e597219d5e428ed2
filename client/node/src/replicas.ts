import { type ChannelCredentials, connectivityState, Client as Stub } from "@grpc/grpc-js";
import { isLocal } from "./addresses.js";
import type { TlsOptions } from "./options.js";
import { Credentials } from "./tls.js";

/** How long an address that failed is passed over. */
const REST_MS = 1000;

const CHANNEL_OPTIONS = {
  "grpc.service_config": JSON.stringify({ loadBalancingConfig: [{ round_robin: {} }] }),
  "grpc.service_config_disable_resolution": 1,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.enable_retries": 0, // ours can resume, and gRPC's would buffer
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1000,
  // Follows replicas as they come and go; the default is 30 s.
  "grpc.dns_min_time_between_resolutions_ms": 1000,
  // Notices a server that vanishes in mid-call without closing the connection.
  "grpc.keepalive_time_ms": 20_000,
  // The header of a large batch passes the default of 4 MiB.
  "grpc.max_receive_message_length": 64 << 20,
  // grpc-js does not grow its window, which starts at 64 KiB.
  "grpc-node.flow_control_window": 8 << 20,
};

/** One address, and all that it resolves to. */
export class Replica {
  failedAt = -Infinity;
  #stub: Stub;
  #inUse: ChannelCredentials;
  #connectingSince: number | undefined;

  constructor(
    readonly address: string,
    private readonly credentials: Credentials,
    private readonly serverName: string | undefined,
  ) {
    this.#inUse = credentials.latest();
    this.#stub = this.#open();
  }

  /**
   * Waits for a connection to succeed or fail, which grpc-js would do for ever. Gives nothing if it
   * has been pending for `timeout` milliseconds.
   */
  async connect(timeout: number): Promise<Stub | undefined> {
    this.#renewCredentials();
    for (;;) {
      const channel = this.#stub.getChannel();
      const state = channel.getConnectivityState(true);
      if (state !== connectivityState.IDLE && state !== connectivityState.CONNECTING) {
        this.#connectingSince = undefined;
        return this.#stub;
      }
      this.#connectingSince ??= Date.now();
      const deadline = this.#connectingSince + timeout;
      if (await new Promise((done) => channel.watchConnectivityState(state, deadline, done)))
        return;
    }
  }

  close(): void {
    this.#stub.close();
  }

  #renewCredentials(): void {
    if (this.#stub.getChannel().getConnectivityState(false) === connectivityState.READY) return;
    const latest = this.credentials.latest();
    if (latest === this.#inUse) return;
    this.close();
    this.#inUse = latest;
    this.#stub = this.#open();
  }

  #open(): Stub {
    return new Stub(this.address, this.#inUse, {
      ...CHANNEL_OPTIONS,
      // A proxy would take the address for its own.
      ...(isLocal(this.address) && { "grpc.enable_http_proxy": 0 }),
      ...(this.serverName && {
        "grpc.ssl_target_name_override": this.serverName,
        // What an ingress routes by, and checks against the name of the handshake.
        "grpc.default_authority": this.serverName,
      }),
    });
  }
}

/** Hands out addresses in turn. */
export class Replicas {
  readonly #all: Replica[];
  #turn: number;

  constructor(addresses: readonly string[], tls: TlsOptions | undefined) {
    const credentials = new Credentials(tls);
    this.#all = addresses.map((address) => new Replica(address, credentials, tls?.serverName));
    // So that clients that call once also spread out.
    this.#turn = Math.floor(Math.random() * addresses.length);
  }

  /** Passes over those that have just failed, unless all have. */
  next(): Replica {
    const inTurn = [...this.#all.slice(this.#turn), ...this.#all.slice(0, this.#turn)];
    const rested = inTurn.findIndex((each) => performance.now() - each.failedAt >= REST_MS);
    const skipped = Math.max(rested, 0);
    this.#turn = (this.#turn + skipped + 1) % inTurn.length;
    return inTurn[skipped] as Replica;
  }

  close(): void {
    for (const replica of this.#all) replica.close();
  }
}
