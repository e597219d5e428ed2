import { endianness } from "node:os";
import type { MethodDefinition } from "@grpc/grpc-js";
import { Connection } from "./connection.js";
import { dataLoss, invalid } from "./errors.js";
import * as pb from "./gen/index.restride.v1.js";
import { complete, type Init } from "./messages.js";
import type { CallOptions, ClientOptions, StreamOptions } from "./options.js";
import { Collector, type Result } from "./result.js";
import { turns } from "./samples.js";
import { Transfer } from "./transfer.js";

const service = pb.TensorTransformServiceService;

/** The batch that applies operations to one source. */
export function chain(
  source: Init<pb.Source>,
  operations: readonly Init<pb.Operation>[] = [],
): Init<pb.Batch> {
  return { sources: [source], parts: [{ source: 0, operations }] };
}

/**
 * Calls restride: it chooses how data travels, spreads calls over replicas, and retries and resumes
 * them. Any number of calls may be under way at once. Leave a source's bytes alone until its call
 * has ended. An idle client does not keep the process alive.
 */
export class Client {
  readonly #connection: Connection;

  /**
   * Takes one HOST:PORT or unix:PATH, or several with commas between. Calls take turns over them,
   * and over all that each name resolves to. Nothing connects before the first call.
   */
  constructor(addresses: string, options: ClientOptions = {}) {
    if (endianness() !== "LE")
      throw invalid("tensor data is little-endian, and this machine is not");
    this.#connection = new Connection(addresses, options);
  }

  /** Ends the client's connections, and cancels the calls that are under way. */
  close(): void {
    this.#connection.close();
  }

  /** Applies operations to a source of any size. The result must be under 2 GiB. */
  async transform(
    source: Init<pb.Source>,
    operations: readonly Init<pb.Operation>[] = [],
    options: CallOptions = {},
  ): Promise<Result> {
    const [result] = await this.transformBatch(chain(source, operations), options);
    return result;
  }

  /** Returns the results of a batch, which must have less than 2 GiB in all. */
  async transformBatch(
    batch: Init<pb.Batch>,
    options: CallOptions = {},
  ): Promise<[Result, ...Result[]]> {
    const sink = new Collector(turns(batch));
    const onHeader = (header: pb.BatchHeader) => sink.begin(header);
    const onReport = (report: pb.SampleReport) => sink.add(report);
    for await (const chunk of this.stream(batch, { ...options, range: {}, onHeader, onReport })) {
      sink.write(chunk);
    }
    return sink.results as [Result, ...Result[]];
  }

  /**
   * Yields the bytes of a batch's results, end to end or for a map sample by sample, as fast as they
   * are taken. Each byte comes once and in order, whatever is retried, but the bytes are right only
   * if the iteration ends without an error. The call starts with the iteration, and leaving that
   * early cancels it. The chunks are the caller's, and need neither start nor end on an element.
   */
  async *stream(
    batch: Init<pb.Batch>,
    options: StreamOptions = {},
  ): AsyncGenerator<Uint8Array, void> {
    const transfer = new Transfer(batch, options);
    for await (const chunk of this.#connection.call(() => transfer.nextAttempt(), options)) {
      if (chunk.length > 0) yield chunk;
    }
  }

  /** Gives the shape and dtype of an elementwise operation on some operands. */
  async promoteShapes(
    request: Init<pb.PromoteShapesRequest>,
    options: CallOptions = {},
  ): Promise<pb.PromoteShapesResponse> {
    const message = complete(pb.PromoteShapesRequest, request, "request");
    return this.#unary(service.promoteShapes, message, options);
  }

  /** Gives a new tensor's formats and storage shape, or applies one inference rule. */
  async inferFormat(
    request: Init<pb.InferFormatRequest>,
    options: CallOptions = {},
  ): Promise<pb.InferFormatResponse> {
    const message = complete(pb.InferFormatRequest, request, "request");
    return this.#unary(service.inferFormat, message, options);
  }

  /**
   * Describes the result and cost of a chain or batch without running it. The request is sent as it
   * is, so give a large tensor as its spec.
   */
  async explain(
    request: Init<pb.ExplainRequest>,
    options: CallOptions = {},
  ): Promise<pb.ExplainResponse> {
    return this.#unary(service.explain, complete(pb.ExplainRequest, request, "request"), options);
  }

  /** Lists a directory, or the tensors in a file. It joins all pages into one. */
  async listTensors(
    request: Init<pb.ListTensorsRequest> = {},
    options: CallOptions = {},
  ): Promise<pb.ListTensorsResponse> {
    const message = complete(pb.ListTensorsRequest, request, "request");
    const deadline = performance.now() + (options.timeout ?? Infinity);
    const all = pb.ListTensorsResponse.create();
    do {
      const timeout = deadline - performance.now();
      const page = await this.#unary(service.listTensors, message, { ...options, timeout });
      for (const entry of page.entries) all.entries.push(entry);
      all.outsideLinks += page.outsideLinks;
      message.pageToken = page.nextPageToken;
    } while (message.pageToken);
    return all;
  }

  async #unary<Request, Reply>(
    method: MethodDefinition<Request, Reply>,
    request: Request,
    options: CallOptions,
  ): Promise<Reply> {
    const onEnd = (replies: number) => {
      if (replies !== 1) throw dataLoss(`the server sent ${replies} replies, not 1`);
    };
    const exchange = { method, request, onReply: (reply: Reply) => reply, onEnd };
    let last: Reply | undefined; // an attempt may fail after its reply
    for await (const reply of this.#connection.call(() => exchange, options)) last = reply;
    return last as Reply;
  }
}
