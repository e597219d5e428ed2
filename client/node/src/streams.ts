// Moves tensor data over the streams of the generated stubs.
import { Readable, type Writable } from "node:stream";
import { pipeline } from "node:stream/promises";
import type { ClientReadableStream, ClientUnaryCall, ServiceError } from "@grpc/grpc-js";
import type { Operation } from "../gen/restride/v1/operations.js";
import {
  type TensorTransformServiceClient,
  TransformUploadRequest,
} from "../gen/restride/v1/service.js";
import type { ResultHeader, TensorSpec } from "../gen/restride/v1/tensor.js";

const CHUNK_SIZE = 1 << 20;

/** One message from any RPC that returns a tensor. */
export interface Reply {
  header?: ResultHeader | undefined;
  data: Uint8Array;
}

/** Pieces of any size, such as a file's read stream or an array of one buffer. */
export type Input = AsyncIterable<Uint8Array> | Iterable<Uint8Array>;

/** Takes the next bytes of a result. If it returns a promise, the reply waits for that. */
export type Output = (data: Uint8Array) => unknown;

/** True for a status other than OK. */
export function isServiceError(error: unknown): error is ServiceError {
  return error instanceof Error && "code" in error && "metadata" in error;
}

/** Such as "SOURCE_CHANGED". Undefined unless the service itself raised the error. */
export function reasonOf(error: ServiceError): string | undefined {
  return error.metadata.get("restride-reason")[0]?.toString();
}

/** The reply to a unary call, as a promise. */
export function unary<R>(
  start: (done: (error: ServiceError | null, reply: R) => void) => ClientUnaryCall,
): Promise<R> {
  return new Promise((resolve, reject) => {
    start((error, reply) => (error ? reject(error) : resolve(reply)));
  });
}

/** Passes a result to `output` and returns its header. After an error, discard the output. */
export async function receive(
  call: ClientReadableStream<Reply>,
  output: Output,
): Promise<ResultHeader> {
  let header: ResultHeader | undefined;
  let received = 0n;
  try {
    // The loop throws unless the status is OK.
    for await (const reply of call as AsyncIterable<Reply>) {
      header ??= reply.header;
      received += BigInt(reply.data.length);
      await output(reply.data);
    }
  } finally {
    call.cancel(); // leaving the loop early does not end the call
  }
  if (header === undefined) throw new Error("the reply has no header");
  if (received !== header.byteCount) {
    throw new Error(`received ${received} bytes of ${header.byteCount}`);
  }
  return header;
}

/** Applies `operations` to the tensor whose bytes are in `input`. */
export async function upload(
  client: TensorTransformServiceClient,
  spec: TensorSpec,
  operations: Operation[],
  input: Input,
  output: Output,
): Promise<ResultHeader> {
  async function* requests(): AsyncGenerator<TransformUploadRequest> {
    yield TransformUploadRequest.create({ header: { input: spec, operations } });
    for await (const piece of input) {
      for (let at = 0; at < piece.length; at += CHUNK_SIZE) {
        yield { data: piece.subarray(at, at + CHUNK_SIZE) };
      }
    }
  }
  const call = client.transformUpload();
  // A pipeline pauses its source while the flow-control window is full. If either half fails, it
  // destroys the stream, and `receive` then cancels the call.
  const [header] = await Promise.all([
    receive(call, output),
    pipeline(Readable.from(requests()), call as Writable),
  ]);
  return header;
}
