import { byteCount, DTYPES, type TypedArray, type TypedArrayType } from "./dtypes.js";
import { invalid, RestrideError } from "./errors.js";
import { type BatchHeader, Dtype, type TensorSpec } from "./gen/index.restride.v1.js";

/** The same in all our libraries, and within every runtime's limit for one array. */
const MAX_RESULT_BYTES = 2n ** 31n - 16n;

/** A tensor that the caller owns. */
export class Result {
  readonly dtype: Dtype;
  readonly shape: bigint[];
  /** Row-major and little-endian. It fills an ArrayBuffer of its own. */
  readonly data: Uint8Array;

  constructor(spec: TensorSpec) {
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

/** Cuts a reply into its results. */
export class Collector {
  results: Result[] = [];
  #current = 0;
  #filled = 0;

  begin(header: BatchHeader): void {
    if (header.byteCount > MAX_RESULT_BYTES) {
      const message = `the results have ${header.byteCount} bytes; stream those of 2 GiB or more`;
      throw new RestrideError("RESOURCE_EXHAUSTED", message, { reason: "LIMIT_EXCEEDED" });
    }
    this.results = header.results.map((spec) => new Result(spec));
  }

  write(chunk: Uint8Array): void {
    for (let rest = chunk; rest.length > 0; ) {
      const { data } = this.results[this.#current] as Result;
      const part = rest.subarray(0, data.length - this.#filled);
      data.set(part, this.#filled);
      rest = rest.subarray(part.length);
      this.#filled += part.length;
      if (this.#filled === data.length) [this.#current, this.#filled] = [this.#current + 1, 0];
    }
  }
}
