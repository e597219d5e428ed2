import type { ClientDuplexStream, Metadata, StatusObject, Client as Stub } from "@grpc/grpc-js";
import { encoding } from "./errors.js";

/** One attempt at any RPC: on the wire, all are streams both ways. */
export interface Exchange<Request, Reply, Item> {
  method: {
    path: string;
    requestSerialize(request: Request): Buffer;
    responseDeserialize(bytes: Buffer): Reply;
  };
  request: Request;
  /** What to send once the server has admitted the call. */
  more?: AsyncIterable<Request>;
  /** Checks a reply, and returns what the caller gets of it. */
  onReply(reply: Reply, isFirst: boolean): Item | Promise<Item>;
  /** Checks, once the status is OK, that nothing is missing. */
  onEnd(replies: number): void;
  /** Whether some bytes of the result have come. */
  gotData?(): boolean;
}

export type Outcome = StatusObject & { replies: number };

/** Yields an item for each reply, and returns the status. It throws only for this side's errors. */
export async function* run<Request, Reply, Item>(
  exchange: Exchange<Request, Reply, Item>,
  stub: Stub,
  headers: Metadata,
  deadline: number,
  signal: AbortSignal,
): AsyncGenerator<Item, Outcome> {
  const { path, requestSerialize, responseDeserialize } = exchange.method;
  // grpc-js would report a failure to encode as INTERNAL, which is retried.
  const encode = (message: Request) => encoding(() => requestSerialize(message));
  const request = encode(exchange.request);
  const asItIs = (bytes: Buffer) => bytes;
  const call = stub.makeBidiStreamRequest(path, asItIs, responseDeserialize, headers, { deadline });
  const ended = new Promise<StatusObject>((resolve) => call.once("status", resolve));
  call.on("error", () => {}); // the status says the same
  const cancel = () => call.cancel();
  signal.addEventListener("abort", cancel);
  let failure: { error: unknown } | undefined;
  try {
    send(call, request, exchange.more, encode).catch((error) => {
      failure = { error };
      cancel();
    });
    let replies = 0;
    for await (const reply of untilStatus<Reply>(call)) {
      if (failure) break;
      signal.throwIfAborted();
      yield await exchange.onReply(reply, replies++ === 0);
    }
    if (failure) throw failure.error;
    return { ...(await ended), replies };
  } finally {
    signal.removeEventListener("abort", cancel);
    cancel(); // frees the server's memory if the caller has stopped early
  }
}

async function* untilStatus<Reply>(replies: AsyncIterable<Reply>): AsyncGenerator<Reply> {
  try {
    yield* replies;
  } catch {
    // A status other than OK, which comes as an event too.
  }
}

async function send<Request>(
  call: ClientDuplexStream<Buffer, unknown>,
  request: Buffer,
  more: AsyncIterable<Request> | undefined,
  encode: (message: Request) => Buffer,
): Promise<void> {
  // A call that has ended never calls back, so its status ends each wait too.
  let isOver = false;
  let wake = () => {};
  call.once("status", () => {
    isOver = true;
    wake();
  });
  const wait = (start: (done: () => void) => void) =>
    new Promise<void>((resolve) => {
      wake = resolve;
      start(resolve);
    });

  call.write(request);
  if (more) {
    // The server sends its metadata once it has memory for the call.
    await wait((done) => call.once("metadata", done));
    if (isOver) return;
    for await (const message of more) {
      if (!isOver) await wait((done) => call.write(encode(message), done));
      if (isOver) return;
    }
  }
  call.end();
}
