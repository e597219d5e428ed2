// Makes calls for the tests. tests/conformance/drivers.py describes what it reads and writes.
import { createReadStream, readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { createInterface } from "node:readline";
import { status } from "@grpc/grpc-js";
import {
  Client,
  map,
  parseRecipe,
  pb,
  RestrideError,
  type Result,
  type TlsOptions,
} from "../src/index.js";

interface Order {
  method: string;
  request: string;
  output: string;
  uploads?: string[];
  recipes?: string[];
  pictures?: number;
  headers?: Record<string, string>;
  timeout?: number;
  cancelAfter?: number;
  closeAfter?: number;
  // For Connect.
  addresses: string;
  token?: string;
  allowPlaintextToken?: boolean;
  tls?: TlsOptions;
  connectTimeout?: number;
}

let client: Client;
/** Of the present order. */
let reports: pb.SampleReport[];

const milliseconds = (seconds?: number) => seconds && seconds * 1000;

const base64 = (writer: { finish(): Uint8Array }) =>
  Buffer.from(writer.finish()).toString("base64");

function batchOf({ recipes, pictures }: Order, given: pb.Batch) {
  if (!recipes || !given.map) return given;
  const { samples, maskFill, zeroBadSamples, trace } = given.map;
  const batch = map(
    recipes.map((path) => parseRecipe(readFileSync(path))),
    given.sources.slice(0, pictures),
    samples.map(({ seed }) => seed),
    given.sources.slice(pictures),
  );
  Object.assign(batch.map, { maskFill, zeroBadSamples, trace });
  return batch;
}

async function save(path: string, results: Result[]) {
  reports = [...(results.at(-1)?.reports ?? [])];
  const chunks = results.map((result) => result.data);
  await writeFile(path, chunks);
  const byteCount = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
  return pb.BatchHeader.encode(pb.BatchHeader.create({ results, byteCount }));
}

async function call(order: Order) {
  const request = readFileSync(order.request);
  const cancel = new AbortController();
  if (order.cancelAfter) setTimeout(() => cancel.abort(), milliseconds(order.cancelAfter));
  if (order.closeAfter) setTimeout(client.close.bind(client), milliseconds(order.closeAfter));
  const timeout = milliseconds(order.timeout);
  const options = { headers: order.headers, timeout, signal: cancel.signal };
  switch (order.method) {
    case "PromoteShapes":
      return pb.PromoteShapesResponse.encode(
        await client.promoteShapes(pb.PromoteShapesRequest.decode(request), options),
      );
    case "InferFormat":
      return pb.InferFormatResponse.encode(
        await client.inferFormat(pb.InferFormatRequest.decode(request), options),
      );
    case "Explain":
      return pb.ExplainResponse.encode(
        await client.explain(pb.ExplainRequest.decode(request), options),
      );
    case "ListTensors":
      return pb.ListTensorsResponse.encode(
        await client.listTensors(pb.ListTensorsRequest.decode(request), options),
      );
    case "Transform": {
      const { source = {}, operations } = pb.TransformRequest.decode(request);
      return save(order.output, [await client.transform(source, operations, options)]);
    }
  }
  const { batch: given = pb.Batch.create(), range } = pb.TransformBatchRequest.decode(request);
  const batch = batchOf(order, given);
  if (order.method === "TransformBatch") {
    return save(order.output, await client.transformBatch(batch, options));
  }
  let header = pb.BatchHeader.create();
  const chunks = client.stream(batch, {
    ...options,
    range,
    uploads: order.uploads?.map((path) => () => createReadStream(path, { highWaterMark: 1 << 20 })),
    onHeader: (first) => {
      header = first;
    },
    onReport: (report) => {
      reports.push(report);
    },
  });
  await writeFile(order.output, chunks);
  return pb.BatchHeader.encode(header);
}

async function answer(order: Order): Promise<object> {
  try {
    if (order.method !== "Connect") {
      reports = [];
      const reply = base64(await call(order));
      return { reply, reports: reports.map((report) => base64(pb.SampleReport.encode(report))) };
    }
    client?.close();
    const connectTimeout = milliseconds(order.connectTimeout);
    client = new Client(order.addresses, { ...order, connectTimeout });
    return { reply: "" };
  } catch (error) {
    if (!(error instanceof RestrideError)) return { failure: String(error) };
    const { code, reason = "", requestId = "", message } = error;
    return { code: status[code], reason, requestId, message };
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await answer(JSON.parse(line))));
}
