import { isDeepStrictEqual } from "node:util";
import { byteCount, MAX_TENSOR_BYTES } from "./dtypes.js";
import { dataLoss } from "./errors.js";
import type { Exchange } from "./exchange.js";
import * as pb from "./gen/index.restride.v1.js";
import { complete, type Init } from "./messages.js";
import type { StreamOptions } from "./options.js";
import { areResultsOf, ReportLog } from "./samples.js";
import { chunks, type SizedUpload, splitUploads } from "./uploads.js";

const { transformBatch, transformBatchUpload } = pb.TensorTransformServiceService;
const NO_HEADER = "the server's reply does not start with a header";

type Reply = pb.TransformBatchResponse | pb.TransformBatchUploadResponse;

/** The generated serializer would copy each chunk once more. */
function encodeUpload(message: pb.TransformBatchUploadRequest): Buffer {
  const bytes = pb.TransformBatchUploadRequest.encode(message).finish();
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

/** The attempts at one batch. It checks their replies, and joins them into one. */
export class Transfer {
  readonly #batch: pb.Batch;
  readonly #range: pb.OutputRange;
  readonly #uploads: SizedUpload[];
  readonly #onFirstHeader: StreamOptions["onHeader"];
  readonly #onNewReport: StreamOptions["onReport"];
  /** Both are set by the first reply. */
  #header: pb.BatchHeader | undefined;
  #reports: ReportLog | undefined;
  #received = 0n;

  constructor(
    batch: Init<pb.Batch>,
    { uploads = [], range = {}, onHeader, onReport }: StreamOptions,
  ) {
    this.#batch = complete(pb.Batch, batch, "batch");
    this.#range = complete(pb.OutputRange, range, "range");
    this.#uploads = splitUploads(this.#batch, uploads);
    this.#onFirstHeader = onHeader;
    this.#onNewReport = onReport;
  }

  /** Of the next byte, in the whole reply. */
  get #position(): bigint {
    return this.#range.offset + this.#received;
  }

  /** Asks for what is still missing. */
  nextAttempt(): Exchange<object, Reply, Uint8Array> {
    const { length } = this.#range;
    const range = {
      offset: this.#position,
      length: length === undefined ? undefined : length - this.#received,
    };
    const request = { batch: this.#batch, range };
    const receivedBefore = this.#received;
    const handlers = {
      onReply: (reply: Reply, isFirst: boolean) => this.#onReply(reply, isFirst),
      onEnd: (replies: number) => this.#onEnd(replies),
      gotData: () => this.#received > receivedBefore,
    };
    if (this.#uploads.length === 0) return { method: transformBatch, request, ...handlers };
    return {
      method: { ...transformBatchUpload, requestSerialize: encodeUpload },
      request: { header: { ...request, overlap: true }, data: new Uint8Array() },
      more: chunks(this.#uploads),
      ...handlers,
    };
  }

  async #onReply({ header, reports, data }: Reply, isFirst: boolean): Promise<Uint8Array> {
    if (isFirst) await this.#onHeader(header);
    if (reports.length > 0 && data.length > 0) {
      throw dataLoss("the server sent reports and data in one message");
    }
    for (const report of reports) {
      const isNew = this.#reports?.add(report, this.#position);
      if (isNew) await this.#onNewReport?.(pb.SampleReport.create(report));
    }
    this.#received += BigInt(data.length);
    const announced = this.#header?.byteCount ?? 0n;
    if (this.#received > announced) {
      throw dataLoss(`the server sent more than the ${announced} bytes that it announced`);
    }
    if (data.length > 0) this.#reports?.checkNoneIsMissing(this.#position);
    return data;
  }

  async #onHeader(header: pb.BatchHeader | undefined): Promise<void> {
    if (!header) throw dataLoss(NO_HEADER);
    if (!this.#fits(header)) throw dataLoss("the server's header does not fit the request");
    if (this.#header) return this.#reports?.resume(this.#position);
    this.#header = header;
    this.#reports = new ReportLog(this.#batch, header, this.#position);
    // A retry must read the same version of every file.
    for (const [i, { file }] of this.#batch.sources.entries()) {
      if (file) file.version = header.sourceVersions[i] ?? "";
    }
    await this.#onFirstHeader?.(pb.BatchHeader.create(header));
  }

  /** Whether a header could be the answer to the present attempt. */
  #fits(header: pb.BatchHeader): boolean {
    if (this.#header) {
      const whole = { ...header, byteCount: header.byteCount + this.#received };
      return isDeepStrictEqual(whole, this.#header);
    }
    const sizes = header.results.map(byteCount);
    const total = sizes.reduce((a, b) => a + b, 0n);
    const { offset, length = total - offset } = this.#range;
    return (
      areResultsOf(this.#batch, header.results) &&
      header.sourceVersions.length === this.#batch.sources.length &&
      [...sizes, offset, length].every((number) => number >= 0n) &&
      total <= MAX_TENSOR_BYTES &&
      offset + length <= total &&
      header.byteCount === length
    );
  }

  #onEnd(replies: number): void {
    if (replies === 0 || !this.#header) throw dataLoss(NO_HEADER);
    const announced = this.#header.byteCount;
    if (this.#received < announced) {
      throw dataLoss(
        `the server sent ${this.#received} of the ${announced} bytes that it announced`,
      );
    }
  }
}
