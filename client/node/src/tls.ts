import { X509Certificate } from "node:crypto";
import { readFileSync } from "node:fs";
import { type ChannelCredentials, credentials } from "@grpc/grpc-js";
import { invalid } from "./errors.js";
import type { TlsOptions } from "./options.js";

/** Credentials that follow their files. */
export class Credentials {
  readonly #tls: TlsOptions | undefined;
  #contents: string | undefined;
  #current = credentials.createInsecure();

  constructor(tls: TlsOptions | undefined) {
    if ((tls as unknown) === "") throw invalid("tls is empty; leave it out for plain text");
    for (const name of ["caFile", "certFile", "keyFile", "serverName"] as const) {
      if (tls?.[name] === "") throw invalid(`the TLS setting ${name} is empty`);
    }
    this.#tls = tls && { ...tls };
    if (!tls?.certFile !== !tls?.keyFile) {
      throw invalid("a client certificate needs its key, and a key its certificate");
    }
    try {
      this.#load();
    } catch (error) {
      const files = [tls?.caFile, tls?.certFile, tls?.keyFile].filter(Boolean).join(", ");
      throw invalid(`cannot load ${files}: ${(error as Error).message}`);
    }
  }

  /** Returns the same object for as long as the files stay the same. */
  latest(): ChannelCredentials {
    try {
      this.#load();
    } catch {
      // In the middle of a renewal, the files do not match.
    }
    return this.#current;
  }

  #load(): void {
    if (!this.#tls) return;
    const { caFile, keyFile, certFile } = this.#tls;
    const pems = [caFile, keyFile, certFile].map((path) => (path ? readFileSync(path) : null));
    const contents = pems.join();
    if (contents === this.#contents) return;
    const [ca, key, cert] = pems;
    if (ca) new X509Certificate(ca); // Node would take a bad file for an empty one
    this.#current = credentials.createSsl(ca, key, cert);
    this.#contents = contents;
  }
}
