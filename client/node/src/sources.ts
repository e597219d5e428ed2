import { DTYPES, type TypedArray } from "./dtypes.js";
import { invalid } from "./errors.js";
import { type Dtype, Source } from "./gen/index.restride.v1.js";

/**
 * The source with these row-major values, which it does not copy. For a dtype without an array of
 * its own, pass its bits and name it.
 */
export function tensor(
  values: TypedArray,
  shape: readonly (number | bigint)[],
  dtype?: Dtype,
): Source {
  dtype ??= [...DTYPES].find(([, [type]]) => values instanceof type)?.[0];
  if (dtype === undefined || !ArrayBuffer.isView(values)) {
    throw invalid("the values must be a typed array, such as a Float32Array");
  }
  const data = new Uint8Array(values.buffer, values.byteOffset, values.byteLength);
  return Source.create({ tensor: { dtype, shape: [...shape], data } });
}

/** The source whose pixels the server decodes from a picture, which it does not copy. */
export function picture(encoded: Uint8Array): Source {
  if (!(encoded instanceof Uint8Array)) throw invalid("the picture must be a Uint8Array or Buffer");
  return Source.create({ picture: { data: encoded } });
}

/** The source at a path under the server's data root. */
export function file(path: string): Source {
  return Source.create({ file: { path } });
}
