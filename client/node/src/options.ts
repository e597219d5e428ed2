import type { BatchHeader, OutputRange, SampleReport } from "./gen/index.restride.v1.js";
import type { Init } from "./messages.js";

/** The paths of PEM files. They are read again whenever a connection is lost. */
export interface TlsOptions {
  /** The authorities to trust. By default, Node's. */
  caFile?: string;
  /** With `keyFile`, for mutual TLS. */
  certFile?: string;
  keyFile?: string;
  /** Expected in the server's certificate, and sent as the authority. By default, the host. */
  serverName?: string;
}

export interface ClientOptions {
  /** Turns TLS on, even if it is empty. */
  tls?: TlsOptions;
  /** Sent with every call, as a bearer token. */
  token?: string;
  /**
   * Lets a token, or an `authorization` header, go without TLS to an address that is not local, as
   * where a service mesh encrypts the connection.
   */
  allowPlaintextToken?: boolean;
  /** Sent with every call, unless it has others of the same names. */
  headers?: Record<string, string>;
  /** Milliseconds for which a call keeps trying while no server answers. By default, 3000. */
  connectTimeout?: number;
}

export interface CallOptions {
  /** Milliseconds for the call, retries included. Without one, it waits out a busy server. */
  timeout?: number;
  signal?: AbortSignal;
  /** Such as `x-request-id`. */
  headers?: Record<string, string>;
}

/** Opens a source's data from its start, as `() => createReadStream(path)` does. Retries call it again. */
export type Upload = () => AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

export interface StreamOptions extends CallOptions {
  /** The data of each source that is an `upload`, or a picture with `uploadBytes`, in their order. */
  uploads?: readonly Upload[];
  /** Part of the results' bytes. By default, all. */
  range?: Init<OutputRange>;
  /** Called once, before the first chunk. If it throws, the call ends. */
  onHeader?: (header: BatchHeader) => void | Promise<void>;
  /**
   * Called once for each report of a map, in order and before its sample's bytes. If it throws, the
   * call ends.
   */
  onReport?: (report: SampleReport) => void | Promise<void>;
}
