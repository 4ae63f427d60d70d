import { createHash } from "node:crypto";
import { isIPv6 } from "node:net";

/**
 * Tells apart the callers that share a key. It is a 16-bit hash of the IP address, which bounds the number of senders to
 * track and keeps no address in memory. Two addresses with the same hash merely share an allowance.
 */
export type Sender = number;

const IPV4 = /\d+\.\d+\.\d+\.\d+/;

/** One subscriber has a whole /64 of IPv6 addresses to choose from. */
function subscriberOf(address: string): string {
  // An IPv4 address may come mapped into IPv6, or from a proxy with its port.
  if (IPV4.test(address) || !isIPv6(address)) return IPV4.exec(address)?.[0] ?? address;
  const [head = [], tail = []] = address.split("::").map((part) => part.split(":").filter(Boolean));
  const groups = [...head, ...Array(8 - head.length - tail.length).fill("0"), ...tail];
  return groups
    .slice(0, 4)
    .map((group) => Number.parseInt(group, 16))
    .join();
}

/** A connection that has already closed has no address. */
export const senderAt = (address = ""): Sender =>
  createHash("sha256").update(subscriberOf(address)).digest().readUInt16BE();
