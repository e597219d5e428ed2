import type { status } from "@grpc/grpc-js";

export type Code = keyof typeof status;

/** A failed call, or a request that the client refused to send. */
export class RestrideError extends Error {
  override readonly name = "RestrideError";
  /** The gRPC status, such as "NOT_FOUND". */
  readonly code: Code;
  /**
   * Stable, such as "FILE_NOT_FOUND". Absent for a failure of the transport or a proxy, a deadline,
   * a cancellation, or a reply that makes no sense.
   */
  readonly reason: string | undefined;
  /** Finds the call in the server's log. Absent if neither side gave one. */
  requestId: string | undefined;

  constructor(
    code: Code,
    message: string,
    details: { reason?: string; requestId?: string; cause?: unknown } = {},
  ) {
    super(message, "cause" in details ? { cause: details.cause } : {});
    this.code = code;
    this.reason = details.reason;
    this.requestId = details.requestId;
  }
}

export function invalid(message: string): RestrideError {
  return new RestrideError("INVALID_ARGUMENT", message, { reason: "INVALID_REQUEST" });
}

/** Runs a step of the generated code, which throws plain errors for a value that fits no field. */
export function encoding<T>(step: () => T): T {
  try {
    return step();
  } catch (error) {
    throw invalid(`the request cannot be encoded: ${(error as Error).message}`);
  }
}

export function sizeMismatch(message: string): RestrideError {
  return new RestrideError("INVALID_ARGUMENT", message, { reason: "SIZE_MISMATCH" });
}

export function dataLoss(message: string): RestrideError {
  return new RestrideError("DATA_LOSS", message);
}
