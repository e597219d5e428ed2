// Calls the restride server at $RESTRIDE_SERVER, or at localhost:50051.
import { type ClientReadableStream, credentials } from "@grpc/grpc-js";
import { Format, formatToJSON } from "../gen/restride/v1/format.js";
import {
  InferFormatRequest,
  type InferFormatResponse,
  PromoteShapesRequest,
  type PromoteShapesResponse,
  TensorTransformServiceClient,
} from "../gen/restride/v1/service.js";
import { Dtype, dtypeToJSON, type Source } from "../gen/restride/v1/tensor.js";
import { isServiceError, type Reply, reasonOf, receive, unary, upload } from "./streams.js";

function list(values: readonly (bigint | number)[] = []): string {
  return `[${values.join(" ")}]`;
}

async function show(label: string, call: ClientReadableStream<Reply>): Promise<void> {
  const chunks: Uint8Array[] = [];
  const header = await receive(call, (data) => chunks.push(data));
  console.log(label, list(header.shape), list([...Buffer.concat(chunks)]));
}

const address = process.env.RESTRIDE_SERVER ?? "localhost:50051";
const client = new TensorTransformServiceClient(address, credentials.createInsecure());

// [[1, 2, 3], [4, 5, 6]]
const source: Source = {
  tensor: { dtype: Dtype.DTYPE_UINT8, shape: [2n, 3n], data: Uint8Array.of(1, 2, 3, 4, 5, 6) },
};

await show("slice", client.slice({ source, slice: { expression: ":, ::-2" } }));

await show("reverse", client.reverse({ source, reverse: { axes: [0n], allAxes: false } }));

const reverseSequence = { lengths: [3n, 2n], batchAxis: 0n, seqAxis: 1n };
await show("reverse-sequence", client.reverseSequence({ source, reverseSequence }));

const operands = PromoteShapesRequest.create({
  shapes: [{ extents: [5_000_000_000n, 1n] }, { extents: [3n] }],
  dtypes: [Dtype.DTYPE_INT32, Dtype.DTYPE_FLOAT16],
});
const promoted = await unary<PromoteShapesResponse>((done) => client.promoteShapes(operands, done));
console.log("promote", list(promoted.shape), dtypeToJSON(promoted.dtype));

const question = InferFormatRequest.create({
  shape: [2n, 35n, 7n, 7n],
  dtype: Dtype.DTYPE_FLOAT16,
  format: Format.FORMAT_NC1HWC0,
});
const answer = await unary<InferFormatResponse>((done) => client.inferFormat(question, done));
console.log("infer-format", list(answer.storageShape?.extents), formatToJSON(answer.storageFormat));

const spec = { dtype: Dtype.DTYPE_FLOAT32, shape: [2048n, 8192n] };
const input = [new Uint8Array(64 << 20)];
const header = await upload(client, spec, [{ transpose: { axes: [] } }], input, () => {});
console.log("upload", list(header.shape), String(header.byteCount));

try {
  await show("reverse", client.reverse({ source, reverse: { axes: [2n], allAxes: false } }));
} catch (error) {
  if (!isServiceError(error)) throw error;
  console.log("refused", reasonOf(error));
}

client.close();
