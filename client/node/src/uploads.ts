import { byteCount } from "./dtypes.js";
import { invalid, sizeMismatch } from "./errors.js";
import type { Batch, Source } from "./gen/index.restride.v1.js";
import type { Upload } from "./options.js";

/** For all sources together. Below this, waiting to be admitted costs more than it saves. */
const MAX_INLINE_BYTES = 1 << 20;
const CHUNK_BYTES = 1 << 20;

/** The data of a source that follows the request in chunks. */
export interface SizedUpload {
  source: number;
  size: bigint;
  open: Upload;
}

/** Takes data out of `batch` until it fits one message, and returns all that must follow it. */
export function splitUploads(batch: Batch, given: readonly Upload[]): SizedUpload[] {
  const wanted = batch.sources.filter((source) => uploadSize(source) !== undefined).length;
  if (wanted !== given.length) {
    throw invalid(
      `${wanted} of the sources are uploads, but the data of ${given.length} was given`,
    );
  }
  const uploads: SizedUpload[] = [];
  let [room, used] = [MAX_INLINE_BYTES, 0];
  for (const [i, source] of batch.sources.entries()) {
    const data = (source.tensor ?? source.picture)?.data;
    if (data && data.length > room) moveOut(source);
    const size = uploadSize(source);
    if (size === undefined) {
      room -= data?.length ?? 0;
      continue;
    }
    if (size < 0n) throw invalid(`sources[${i}] has no valid dtype and size`);
    if (data && BigInt(data.length) !== size) {
      throw sizeMismatch(
        `sources[${i}] has ${data.length} bytes; its dtype and shape need ${size}`,
      );
    }
    uploads.push({ source: i, size, open: data ? () => [data] : (given[used++] as Upload) });
  }
  return uploads;
}

function moveOut(source: Source): void {
  const { tensor, picture } = source;
  if (tensor) {
    source.upload = { dtype: tensor.dtype, shape: tensor.shape };
    source.tensor = undefined;
  } else if (picture?.data) {
    picture.uploadBytes = BigInt(picture.data.length);
    picture.data = undefined;
  }
}

/** Absent if the source is no upload, and negative if it is not valid. */
function uploadSize({ upload, picture }: Source): bigint | undefined {
  return upload ? byteCount(upload) : picture?.uploadBytes;
}

/** The messages that carry the uploads, end to end. */
export async function* chunks(uploads: SizedUpload[]): AsyncGenerator<{ data: Uint8Array }> {
  for (const { source, size, open } of uploads) {
    const name = `the data of sources[${source}]`;
    let seen = 0n;
    for await (const piece of open()) {
      if (!(piece instanceof Uint8Array)) throw invalid(`${name} must come as Uint8Arrays`);
      seen += BigInt(piece.length);
      if (seen > size) throw sizeMismatch(`${name} has more than its ${size} bytes`);
      for (let at = 0; at < piece.length; at += CHUNK_BYTES) {
        yield { data: piece.subarray(at, at + CHUNK_BYTES) };
      }
    }
    if (seen < size) throw sizeMismatch(`${name} ends after ${seen} of ${size} bytes`);
  }
}
