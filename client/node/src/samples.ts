import { isDeepStrictEqual } from "node:util";
import { status } from "@grpc/grpc-js";
import { byteCount } from "./dtypes.js";
import { dataLoss } from "./errors.js";
import type * as pb from "./gen/index.restride.v1.js";
import type { Init } from "./messages.js";

function hasMasks(request: pb.Mapping): boolean {
  return request.samples[0]?.mask !== undefined;
}

/** Whether a batch could have results of this number and these shapes. */
export function areResultsOf(batch: pb.Batch, results: pb.TensorSpec[]): boolean {
  if (!batch.map) return results.length === Math.max(batch.results.length, 1);
  return (
    results.length === batch.map.recipes.length * (hasMasks(batch.map) ? 2 : 1) &&
    results.every(({ shape }) => shape[0] === BigInt(turns(batch)))
  );
}

/** How many times the reply goes through the results: once for each sample of a map. */
export function turns(batch: Init<pb.Batch>): number {
  return batch.map?.samples?.length || 1;
}

/**
 * Checks the reports of all attempts against the request, the bytes and each other. Positions count
 * the bytes of the whole reply, as a range does.
 */
export class ReportLog {
  readonly #request: pb.Mapping | undefined;
  readonly #sampleBytes: bigint;
  /** With `#end`, the caller's range. */
  readonly #begin: bigint;
  readonly #end: bigint;
  readonly #seen: pb.SampleReport[] = [];
  /** The place in `#seen` that the present attempt has reached. */
  #next = 0;

  constructor(batch: pb.Batch, header: pb.BatchHeader, begin: bigint) {
    const total = header.results.reduce((sum, spec) => sum + byteCount(spec), 0n);
    this.#request = batch.map;
    this.#sampleBytes = total / BigInt(turns(batch));
    this.#begin = begin;
    this.#end = begin + header.byteCount;
  }

  /** Expects again the reports of the samples that end after `position`. */
  resume(position: bigint): void {
    const size = this.#sampleBytes;
    const isPast = ({ sample }: pb.SampleReport) => size > 0n && (sample + 1n) * size <= position;
    this.#next = this.#seen.filter(isPast).length;
  }

  /** Takes a report that came at `position`, and tells whether it is new. */
  add(report: pb.SampleReport, position: bigint): boolean {
    const name = `the server's report of sample ${report.sample}`;
    const earlier = this.#seen[this.#next];
    if (earlier) {
      if (!isDeepStrictEqual(report, earlier)) {
        throw dataLoss(`${name} differs from the last attempt's`);
      }
    } else {
      if (!this.#fits(report)) throw dataLoss(`${name} does not fit the request`);
      if (!this.#isInTurn(report.sample, position)) throw dataLoss(`${name} is out of place`);
      this.#seen.push(report);
    }
    this.#next++;
    return !earlier;
  }

  /** For when data has come up to `position`. */
  checkNoneIsMissing(position: bigint): void {
    const due = this.#due();
    if (due !== undefined && due * this.#sampleBytes < position) {
      throw dataLoss(`the server sent no report of sample ${due} before its bytes`);
    }
  }

  /** The sample that the next report must be about, if that is known. */
  #due(): bigint | undefined {
    const earlier = this.#seen[this.#next];
    if (earlier || !this.#request?.trace || this.#sampleBytes === 0n) return earlier?.sample;
    return this.#begin / this.#sampleBytes + BigInt(this.#seen.length);
  }

  #isInTurn(sample: bigint, position: bigint): boolean {
    const last = this.#seen.at(-1)?.sample ?? -1n;
    if (sample !== (this.#due() ?? sample) || sample <= last) return false;
    const start = sample * this.#sampleBytes;
    const isInRange = start < this.#end && start + this.#sampleBytes > this.#begin;
    const isEarly = position <= start || position === this.#begin;
    return this.#sampleBytes === 0n || (isInRange && isEarly);
  }

  #fits({ sample, error, traces }: pb.SampleReport): boolean {
    const request = this.#request;
    if (!request || sample < 0n || sample >= request.samples.length) return false;
    if (!error) {
      const isWhole = traces.every(({ matrix }) => matrix.length === 6);
      return request.trace && traces.length === request.recipes.length && isWhole;
    }
    return (
      request.zeroBadSamples &&
      traces.length === 0 &&
      (!error.ofMask || hasMasks(request)) &&
      error.code > status.OK &&
      error.code <= status.UNAUTHENTICATED &&
      error.reason !== "" &&
      error.message !== ""
    );
  }
}
