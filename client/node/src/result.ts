import { byteCount, DTYPES, type TypedArray, type TypedArrayType } from "./dtypes.js";
import { invalid, RestrideError } from "./errors.js";
import {
  type BatchHeader,
  Dtype,
  type SampleReport,
  type TensorSpec,
} from "./gen/index.restride.v1.js";

/** The same in all our libraries, and within every runtime's limit for one array. */
const MAX_RESULT_BYTES = 2n ** 31n - 16n;

/** A tensor that the caller owns. */
export class Result {
  readonly dtype: Dtype;
  readonly shape: bigint[];
  /** Row-major and little-endian. It fills an ArrayBuffer of its own. */
  readonly data: Uint8Array;
  /** Of a map's bad samples, or with `trace` of all, in order. Its results share them. */
  readonly reports: readonly SampleReport[];

  constructor(spec: TensorSpec, reports: readonly SampleReport[] = []) {
    this.reports = reports;
    this.dtype = spec.dtype;
    this.shape = spec.shape;
    this.data = new Uint8Array(Number(byteCount(spec)));
  }

  /**
   * Views the elements, as in `values(Float32Array)`, and throws if that is not their type. Bools
   * and the floats of 16 and 8 bits come as their bits, and complex numbers as pairs.
   */
  values<T extends TypedArray>(type: TypedArrayType<T>): T {
    if (DTYPES.get(this.dtype)?.[0] !== type) {
      throw invalid(`the result is ${Dtype[this.dtype]}, which cannot be read as ${type.name}`);
    }
    return new type(this.data.buffer as ArrayBuffer);
  }
}

/** Cuts a reply into its results. They take turns, each with an equal share of its bytes every time. */
export class Collector {
  results: Result[] = [];
  readonly #reports: SampleReport[] = [];
  readonly #turns: number;
  /** How many shares have been begun, and what the last of them lacks. */
  #shares = 0;
  #unfilled: Uint8Array = new Uint8Array();

  constructor(turns: number) {
    this.#turns = turns;
  }

  begin(header: BatchHeader): void {
    if (header.byteCount > MAX_RESULT_BYTES) {
      const message = `the results have ${header.byteCount} bytes; stream those of 2 GiB or more`;
      throw new RestrideError("RESOURCE_EXHAUSTED", message, { reason: "LIMIT_EXCEEDED" });
    }
    this.results = header.results.map((spec) => new Result(spec, this.#reports));
  }

  add(report: SampleReport): void {
    this.#reports.push(report);
  }

  write(chunk: Uint8Array): void {
    for (let rest = chunk; rest.length > 0; ) {
      if (this.#unfilled.length === 0) this.#unfilled = this.#nextShare();
      const part = rest.subarray(0, this.#unfilled.length);
      this.#unfilled.set(part);
      this.#unfilled = this.#unfilled.subarray(part.length);
      rest = rest.subarray(part.length);
    }
  }

  #nextShare(): Uint8Array {
    const turn = Math.floor(this.#shares / this.results.length);
    const { data } = this.results[this.#shares++ % this.results.length] as Result;
    const size = data.length / this.#turns;
    return data.subarray(turn * size, (turn + 1) * size);
  }
}
