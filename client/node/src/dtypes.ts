import { Dtype, type TensorSpec } from "./gen/index.restride.v1.js";

export const MAX_TENSOR_BYTES = 1n << 60n;

export type TypedArray =
  | Int8Array
  | Int16Array
  | Int32Array
  | BigInt64Array
  | Uint8Array
  | Uint16Array
  | Uint32Array
  | BigUint64Array
  | Float32Array
  | Float64Array;

export interface TypedArrayType<T extends TypedArray = TypedArray> {
  new (buffer: ArrayBuffer): T;
  readonly name: string;
  readonly BYTES_PER_ELEMENT: number;
}

/** The array that holds each dtype, and its items for one element. An array's own dtype is first. */
export const DTYPES = new Map<Dtype, [TypedArrayType, number]>([
  [Dtype.DTYPE_INT8, [Int8Array, 1]],
  [Dtype.DTYPE_INT16, [Int16Array, 1]],
  [Dtype.DTYPE_INT32, [Int32Array, 1]],
  [Dtype.DTYPE_INT64, [BigInt64Array, 1]],
  [Dtype.DTYPE_UINT8, [Uint8Array, 1]],
  [Dtype.DTYPE_UINT16, [Uint16Array, 1]],
  [Dtype.DTYPE_UINT32, [Uint32Array, 1]],
  [Dtype.DTYPE_UINT64, [BigUint64Array, 1]],
  [Dtype.DTYPE_FLOAT32, [Float32Array, 1]],
  [Dtype.DTYPE_FLOAT64, [Float64Array, 1]],
  [Dtype.DTYPE_BOOL, [Uint8Array, 1]],
  [Dtype.DTYPE_FLOAT16, [Uint16Array, 1]],
  [Dtype.DTYPE_BFLOAT16, [Uint16Array, 1]],
  [Dtype.DTYPE_COMPLEX64, [Float32Array, 2]],
  [Dtype.DTYPE_COMPLEX128, [Float64Array, 2]],
  [Dtype.DTYPE_FLOAT8_E4M3FN, [Uint8Array, 1]],
  [Dtype.DTYPE_FLOAT8_E5M2, [Uint8Array, 1]],
]);

/** Negative for an unknown dtype, a negative extent, or a size past the limit. */
export function byteCount({ dtype, shape }: TensorSpec): bigint {
  const [type, items = 0] = DTYPES.get(dtype) ?? [];
  if (!type || shape.some((extent) => extent < 0n)) return -1n;
  const size = shape.reduce((a, b) => a * b, BigInt(type.BYTES_PER_ELEMENT * items));
  return size > MAX_TENSOR_BYTES ? -1n : size;
}
