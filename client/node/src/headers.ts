import { Metadata } from "@grpc/grpc-js";
import { invalid } from "./errors.js";

export const REASON = "restride-reason";
export const REQUEST_ID = "x-request-id";

/** Returns a copy of `base` with `more` over it. An error shows no value: one may be a secret. */
export function withHeaders(base: Metadata, more: Record<string, string> = {}): Metadata {
  const headers = base.clone();
  for (const [name, value] of Object.entries(more)) {
    if (!/^[\w.-]+$/.test(name) || /^grpc-|-bin$/i.test(name)) {
      throw invalid(
        `the header name "${name}" must be letters, digits, '-', '_' and '.', ` +
          "and neither start with grpc- nor end with -bin",
      );
    }
    if (typeof value !== "string" || !/^[ -~]*$/.test(value)) {
      throw invalid(`the value of the header "${name}" must be printable ASCII`);
    }
    headers.set(name, value);
  }
  return headers;
}

export function clientHeaders(headers?: Record<string, string>, token?: string): Metadata {
  if (token === "") throw invalid("the token is empty; leave it out for no token");
  const authorization = token ? { authorization: `Bearer ${token}` } : undefined;
  return withHeaders(new Metadata(), { ...headers, ...authorization });
}

export function headerValue(headers: Metadata | undefined, name: string): string | undefined {
  return headers?.get(name)[0]?.toString();
}
