import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { Metadata, status } from "@grpc/grpc-js";
import { isLocal, splitAddresses } from "./addresses.js";
import { type Code, invalid, RestrideError } from "./errors.js";
import { type Exchange, type Outcome, run } from "./exchange.js";
import { clientHeaders, headerValue, REASON, REQUEST_ID, withHeaders } from "./headers.js";
import type { CallOptions, ClientOptions } from "./options.js";
import { Replicas } from "./replicas.js";
import { mayPass, Patience } from "./retry.js";

/** Node's timers fire at once if they are set for longer. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Makes attempts until a call succeeds, fails for good, or is stopped. */
export class Connection {
  readonly #headers: Metadata;
  /** The first that must not be sent a token. */
  readonly #exposedAddress: string | undefined;
  readonly #connectTimeout: number;
  readonly #replicas: Replicas;
  readonly #calls = new Set<AbortController>();
  #isClosed = false;

  constructor(addresses: string, options: ClientOptions) {
    const { tls, token, allowPlaintextToken = false, headers, connectTimeout = 3000 } = options;
    // The text "false" would be true.
    if (typeof allowPlaintextToken !== "boolean") {
      throw invalid("allowPlaintextToken must be true or false");
    }
    if (!(connectTimeout > 0)) {
      throw invalid(`the connect timeout is ${connectTimeout}; it must be positive`);
    }
    this.#connectTimeout = connectTimeout;
    this.#headers = clientHeaders(headers, token);
    const list = splitAddresses(addresses);
    if (!tls && !allowPlaintextToken) this.#exposedAddress = list.find((each) => !isLocal(each));
    this.#refuseExposedToken(this.#headers);
    this.#replicas = new Replicas(list, tls);
  }

  close(): void {
    this.#isClosed = true;
    for (const call of this.#calls) call.abort(closed());
    this.#replicas.close();
  }

  /** `prepare` is called for each attempt. */
  async *call<Request, Reply, Item>(
    prepare: () => Exchange<Request, Reply, Item>,
    options: CallOptions,
  ): AsyncGenerator<Item, void> {
    const headers = withHeaders(this.#headers, options.headers);
    this.#refuseExposedToken(headers);
    const { signal, deadline, release } = this.#watch(options);
    const patience = new Patience(this.#connectTimeout);
    const stopped = once(signal, "abort").then(() => undefined);
    let requestId = headerValue(headers, REQUEST_ID);
    let last: RestrideError | undefined;
    try {
      for (;;) {
        signal.throwIfAborted();
        const replica = this.#replicas.next();
        const stub = await Promise.race([replica.connect(this.#connectTimeout), stopped]);
        signal.throwIfAborted();
        const exchange = prepare();
        const outcome = stub ? yield* run(exchange, stub, headers, deadline, signal) : noAnswer();
        requestId = headerValue(outcome.metadata, REQUEST_ID) ?? headerValue(headers, REQUEST_ID);
        if (outcome.code === status.OK) return exchange.onEnd(outcome.replies);
        signal.throwIfAborted();

        const code = status[outcome.code] as Code;
        const reason = headerValue(outcome.metadata, REASON);
        const failure = new RestrideError(code, outcome.details, { reason });
        if (!mayPass(failure)) throw failure;
        last = new RestrideError(code, `server ${replica.address}: ${outcome.details}`, { reason });
        replica.failedAt = performance.now();
        const pause = patience.after(last, exchange.gotData?.() ?? false);
        if (pause === undefined) throw last;
        await sleep(pause, undefined, { signal }).catch(() => {});
      }
    } catch (error) {
      if (error instanceof RestrideError) {
        error.requestId ??= requestId;
        if (last && error === signal.reason) error.message += `; last, ${last.message}`;
      }
      throw error;
    } finally {
      release();
    }
  }

  #refuseExposedToken(headers: Metadata): void {
    if (this.#exposedAddress && headerValue(headers, "authorization") !== undefined) {
      throw invalid(
        `the token would travel in the clear to "${this.#exposedAddress}", which is not local; ` +
          "set tls, or allowPlaintextToken if something else encrypts the connection",
      );
    }
  }

  /** Joins the caller's signal, the timeout and `close` into one signal, whose reason is the error. */
  #watch({ signal, timeout = Infinity }: CallOptions) {
    if (Number.isNaN(timeout)) throw invalid("the timeout is not a number");
    const call = new AbortController();
    const onAbort = () => call.abort(aborted(signal?.reason));
    const onTimeout = () =>
      call.abort(new RestrideError("DEADLINE_EXCEEDED", "the deadline passed"));
    const timer = timeout <= LONGEST_TIMER_MS ? setTimeout(onTimeout, timeout).unref() : undefined;
    signal?.addEventListener("abort", onAbort);
    this.#calls.add(call);
    if (signal?.aborted) onAbort();
    if (this.#isClosed) call.abort(closed());
    return {
      signal: call.signal,
      deadline: timer ? Date.now() + timeout : Infinity,
      release: () => {
        clearTimeout(timer);
        signal?.removeEventListener("abort", onAbort);
        this.#calls.delete(call);
      },
    };
  }
}

function closed(): RestrideError {
  return new RestrideError("CANCELLED", "the client is closed");
}

function aborted(cause: unknown): RestrideError {
  return (cause as Error | undefined)?.name === "TimeoutError"
    ? new RestrideError("DEADLINE_EXCEEDED", "the signal timed out", { cause })
    : new RestrideError("CANCELLED", "the signal was aborted", { cause });
}

function noAnswer(): Outcome {
  const details = "no connection within the connect timeout";
  return { code: status.UNAVAILABLE, details, metadata: new Metadata(), replies: 0 };
}
