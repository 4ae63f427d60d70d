import type { Readable } from "node:stream";
import { createGunzip } from "node:zlib";
import type { Limits } from "../../lib/config/config.ts";
import { messageOf, Refusal } from "../../lib/refusal.ts";

/** A share of the memory that all requests in progress may hold together. */
export interface Reservation {
  add(bytes: number): void;
  release(): void;
}

export function createBudget(limit: number): () => Reservation {
  let total = 0;
  return () => {
    let held = 0;
    return {
      add(bytes) {
        // A request that is alone may always go on, or one larger than the budget could never succeed.
        if (total + bytes > limit && total > held)
          throw new Refusal("busy", "The collector is busy. Send the events again.");
        total += bytes;
        held += bytes;
      },
      release() {
        total -= held;
        held = 0;
      },
    };
  };
}

function decompressed(stream: Readable, encoding = "identity"): Readable {
  if (/^identity$/i.test(encoding)) return stream;
  if (!/^(x-)?gzip$/i.test(encoding)) throw new Refusal("invalid", "Content-Encoding must be gzip, or left out");
  const gunzip = createGunzip();
  stream.once("error", (error) => gunzip.destroy(error));
  return stream.pipe(gunzip);
}

/** Stops at the limit, counted after decompression. */
export async function readBody(
  stream: Readable,
  encoding: string | undefined,
  limits: Limits,
  memory: Reservation,
): Promise<Buffer> {
  const source = decompressed(stream, encoding);
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of source.iterator({ destroyOnReturn: source !== stream })) {
      bytes += chunk.length;
      if (bytes > limits.body_bytes) {
        throw new Refusal(
          "too_large",
          `The body is larger than the limit of ${limits.body_bytes} bytes. Send smaller batches.`,
        );
      }
      memory.add(chunk.length);
      chunks.push(chunk);
    }
    return Buffer.concat(chunks, bytes);
  } catch (error) {
    // The rest is thrown away as it comes. Closing the socket instead could cost the sender our answer.
    stream.unpipe().resume();
    throw error instanceof Refusal ? error : new Refusal("invalid", `Cannot read the body: ${messageOf(error)}`);
  }
}
