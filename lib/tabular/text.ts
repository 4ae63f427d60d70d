import { createReadStream, statSync } from "node:fs";
import { pipeline } from "node:stream";
import { TextDecoder } from "node:util";
import { createGunzip } from "node:zlib";
import { getBOMEncoding } from "@exodus/bytes/encoding-lite.js";
import { Decompress } from "fzstd";
import { messageOf, UserError } from "../user-error.ts";
import type { Compression } from "./formats.ts";
import type { SourceFile } from "./table.ts";

const READ_BYTES = 256 * 1024;
/** The zstd decoder holds all that one piece of input expands to, which can be 30,000 times its size. */
const ZSTD_READ_BYTES = 4096;

async function* unzstd(bytes: AsyncIterable<Buffer>): AsyncGenerator<Uint8Array> {
  const decoded: Uint8Array[] = [];
  const decoder = new Decompress((block) => decoded.push(block));
  for await (const piece of bytes) {
    for (let first = 0; first < piece.length; first += ZSTD_READ_BYTES) {
      decoder.push(piece.subarray(first, first + ZSTD_READ_BYTES));
      yield* decoded.splice(0);
    }
  }
  decoder.push(new Uint8Array(), true);
  yield* decoded;
}

export function readBytes({ path, onRead }: SourceFile, compression?: Compression): AsyncIterable<Uint8Array> {
  const [{ size }, stream] = [statSync(path), createReadStream(path, { highWaterMark: READ_BYTES })];
  stream.on("data", () => onRead(stream.bytesRead / size)).pause();
  if (compression === "zstd") return unzstd(stream);
  // An error of either stream reaches whoever reads the last.
  return compression ? pipeline(stream, createGunzip({ chunkSize: READ_BYTES }), () => {}) : stream;
}

/** The bytes are not in the encoding that they were read with. */
export class NotText extends UserError {}

/** A byte-order mark overrides `encoding`, as it does in a browser. */
export async function* readText(
  bytes: AsyncIterable<Uint8Array>,
  name: string,
  encoding?: string,
): AsyncGenerator<string> {
  let decoder: TextDecoder | undefined;
  try {
    for await (const piece of bytes) {
      decoder ??= new TextDecoder(getBOMEncoding(piece) ?? encoding, { fatal: true });
      yield decoder.decode(piece, { stream: true });
    }
    yield decoder?.decode() ?? "";
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ERR_ENCODING_INVALID_ENCODED_DATA") {
      throw new UserError("invalid", `Cannot read ${name}: ${messageOf(error)}`);
    }
    throw new NotText(
      "invalid",
      `${name} is not ${decoder?.encoding} text. Save it as UTF-8, or set encoding in the mapping, such as windows-1252. ` +
        "If it is a workbook, save it as CSV. If it is compressed, its name must end in .gz or .zst.",
    );
  }
}

/** Reads at least `length` characters, if there are that many. `from` gives the text again from any place in those. */
export async function peek(
  text: AsyncGenerator<string>,
  length: number,
): Promise<{ head: string; from(start: number): AsyncGenerator<string> }> {
  let head = "";
  while (head.length < length) {
    const { done, value } = await text.next();
    if (done) break;
    head += value;
  }
  async function* from(start: number): AsyncGenerator<string> {
    try {
      yield head.slice(start);
      yield* text;
    } finally {
      await text.return(undefined);
    }
  }
  return { head, from };
}
