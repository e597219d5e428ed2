import { BlockList, isIP } from "node:net";
import { invalid } from "./errors.js";

/** Leaves out what gRPC would parse as more than a host. */
const PLAIN_HOST = /^(?:(?:dns|ipv4|ipv6):(?:\/\/[^/]*\/)?)?(?:\[([\w:.]+)]|([\w.-]+)):\d+$/;

const LOOPBACK = new BlockList();
LOOPBACK.addSubnet("127.0.0.0", 8);
LOOPBACK.addAddress("::1", "ipv6");

export function splitAddresses(text: string): string[] {
  return String(text).split(",").map(checkAddress);
}

/** Demands a port, where gRPC would assume 443. */
function checkAddress(text: string): string {
  const address = text.trim();
  const port = /^(?:dns:.+|[^/]+):(\d+)$/.exec(address)?.[1];
  if (address.startsWith("unix:") || Number(port) <= 65535) return address;
  throw invalid(`the address "${address}" is not HOST:PORT or unix:PATH`);
}

/** A Unix socket, localhost or a name below it, or a loopback address. It makes no look-up. */
export function isLocal(address: string): boolean {
  if (address.startsWith("unix:")) return true;
  const match = PLAIN_HOST.exec(address);
  const host = match?.[1] ?? match?.[2] ?? "";
  const version = isIP(host);
  if (version === 0) return /(^|\.)localhost\.?$/i.test(host);
  return LOOPBACK.check(host, version === 4 ? "ipv4" : "ipv6");
}
