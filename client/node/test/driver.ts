// Makes calls for the tests. tests/conformance/drivers.py describes the lines it reads and writes.
import { createReadStream } from "node:fs";
import { open } from "node:fs/promises";
import { createInterface } from "node:readline";
import { credentials } from "@grpc/grpc-js";
import * as pb from "../gen/restride/v1/service.js";
import { ResultHeader, TensorSpec } from "../gen/restride/v1/tensor.js";
import { isServiceError, type Output, reasonOf, receive, unary, upload } from "../src/streams.js";

const client = new pb.TensorTransformServiceClient(
  process.argv[2] ?? "",
  credentials.createInsecure(),
);

function callForTensor(
  method: string,
  json: unknown,
  path: string,
  output: Output,
): Promise<ResultHeader> {
  switch (method) {
    case "Slice":
      return receive(client.slice(pb.SliceRequest.fromJSON(json)), output);
    case "Reverse":
      return receive(client.reverse(pb.ReverseRequest.fromJSON(json)), output);
    case "ReverseSequence":
      return receive(client.reverseSequence(pb.ReverseSequenceRequest.fromJSON(json)), output);
    case "TransformUpload": {
      const { input, operations } = pb.UploadHeader.fromJSON(json);
      return upload(client, TensorSpec.create(input), operations, createReadStream(path), output);
    }
    default:
      throw new Error(`no method ${method}`);
  }
}

async function call(method: string, json: unknown, path: string, output: Output): Promise<unknown> {
  switch (method) {
    case "PromoteShapes":
      return pb.PromoteShapesResponse.toJSON(
        await unary((done) => client.promoteShapes(pb.PromoteShapesRequest.fromJSON(json), done)),
      );
    case "InferFormat":
      return pb.InferFormatResponse.toJSON(
        await unary((done) => client.inferFormat(pb.InferFormatRequest.fromJSON(json), done)),
      );
    default:
      return ResultHeader.toJSON(await callForTensor(method, json, path, output));
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const [method = "", request = "", inputPath = "", outputPath = ""] = line.split("\t");
  const file = await open(outputPath, "w");
  try {
    const reply = await call(method, JSON.parse(request), inputPath, (data) =>
      file.writeFile(data),
    );
    console.log(`ok\t${JSON.stringify(reply)}`);
  } catch (error) {
    console.log(
      isServiceError(error)
        ? `status\t${error.code}\t${reasonOf(error) ?? ""}`
        : `failure\t${error}`,
    );
  }
  await file.close();
}
client.close();
