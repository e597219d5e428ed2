import type { Code, RestrideError } from "./errors.js";

const FIRST_PAUSE_MS = 20;
const LONGEST_PAUSE_MS = 1000;
const TRIES_WITHOUT_REASON = 5;
const MAX_STORAGE_TIMEOUTS = 3;
/** Without a reason, these can come from a proxy, a broken connection or an eviction. */
const TRANSIENT: Code[] = ["CANCELLED", "INTERNAL", "UNKNOWN", "RESOURCE_EXHAUSTED"];

/** Whether another attempt could end differently. */
export function mayPass({ code, reason }: RestrideError): boolean {
  return code === "UNAVAILABLE" || (!reason && TRANSIENT.includes(code));
}

/** Decides how long one call goes on, by the rules of "Retries" in docs/protocol.md. */
export class Patience {
  #pause = FIRST_PAUSE_MS;
  /** Failures without a reason, in a row, and the time of the first. */
  #unexplained = 0;
  #since = 0;
  /** Since data last came. */
  #storageTimeouts = 0;

  constructor(private readonly connectTimeout: number) {}

  /** Returns the milliseconds until the next attempt, or nothing to give up. */
  after(failure: RestrideError, gotData: boolean): number | undefined {
    if (gotData) [this.#unexplained, this.#storageTimeouts, this.#pause] = [0, 0, FIRST_PAUSE_MS];
    if (failure.reason === "STORAGE_TIMEOUT" && ++this.#storageTimeouts === MAX_STORAGE_TIMEOUTS) {
      return undefined;
    }
    if (failure.reason) this.#unexplained = 0;
    else if (++this.#unexplained === 1) this.#since = performance.now();
    const waited =
      failure.code !== "UNAVAILABLE" || performance.now() - this.#since >= this.connectTimeout;
    if (this.#unexplained >= TRIES_WITHOUT_REASON && waited) return undefined;
    const pause = this.#pause * (1 - Math.random() / 2);
    this.#pause = Math.min(2 * this.#pause, LONGEST_PAUSE_MS);
    return pause;
  }
}
