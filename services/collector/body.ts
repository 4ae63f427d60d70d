import { finished, type Readable } from "node:stream";
import { gunzipSync } from "node:zlib";
import type { Limits } from "../../lib/events/limits.ts";
import { messageOf, UserError } from "../../lib/user-error.ts";
import type { WriteLimit } from "../http/rate-limit.ts";
import type { Reservation } from "./budget.ts";

/** The most that gzip can expand its input. It bounds the work done on a body that failed to inflate. */
const GZIP_BEST_RATIO = 1032;

const tooLarge = ({ body_bytes }: Limits): UserError =>
  new UserError("too_large", `The body is larger than the limit of ${body_bytes} bytes. Send smaller batches.`);

const unreadable = (error: unknown): UserError => new UserError("invalid", `Cannot read the body: ${messageOf(error)}`);

export function isGzip(encoding = "identity"): boolean {
  if (/^(identity|(x-)?gzip)$/i.test(encoding)) return !/^identity$/i.test(encoding);
  throw new UserError("invalid", "Content-Encoding must be gzip, or left out");
}

/** Reads the body without inflating it, so that a slow sender holds no more memory than the bytes that it has sent. */
export function readBody(stream: Readable, limits: Limits, memory: Reservation, rate: WriteLimit): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    let chunks: Buffer[] = [];
    let bytes = 0;

    function end(failure?: unknown): void {
      stopWatching();
      // After a failure the rest of the body is discarded. Closing the socket could lose the error reply.
      stream.off("data", take);
      memory.whileArriving(undefined);
      if (failure) {
        rate.charge(0, bytes);
        reject(failure);
      } else resolve(Buffer.concat(chunks, bytes));
      chunks = [];
    }

    function take(chunk: Buffer): void {
      try {
        bytes += chunk.length;
        if (bytes > limits.body_bytes) throw tooLarge(limits);
        memory.add(chunk.length);
        chunks.push(chunk);
      } catch (failure) {
        end(failure);
      }
    }

    const stopWatching = finished(stream, (error) => end(error && unreadable(error)));
    memory.whileArriving(end);
    stream.on("data", take);
  });
}

/**
 * Inflates a body up to the size limit. It is synchronous, so at most one body at a time takes more memory than it has
 * reserved. The key is charged for a body that fails too.
 */
export function decompress(sent: Buffer, limits: Limits, rate: WriteLimit): Buffer {
  try {
    return gunzipSync(sent, { maxOutputLength: limits.body_bytes });
  } catch (error) {
    rate.charge(0, Math.min(limits.body_bytes, sent.length * GZIP_BEST_RATIO));
    throw (error as { code?: string }).code === "ERR_BUFFER_TOO_LARGE" ? tooLarge(limits) : unreadable(error);
  }
}
