import { createReadStream } from "node:fs";
import { pipeline, type Readable } from "node:stream";
import type { TextDecoder } from "node:util";
import { createGunzip } from "node:zlib";
import { messageOf, Refusal } from "../../../lib/refusal.ts";

export interface SourceFile {
  /** As the user knows it. */
  name: string;
  path: string;
  gzipped: boolean;
  /** How much is parsed at a time, while requests wait. */
  chunkBytes?: number;
  /** Told how much of the file has been read, from 0 to 1. */
  onRead(share: number): void;
}

export interface Row {
  /** In Parquet, the row's number. */
  line: number;
  /** By position for delimited text, else by name. */
  cells: unknown;
  /** Why the row cannot be read. */
  problem?: string;
}

export interface Table {
  /** Not known ahead for NDJSON. */
  columns?: string[];
  /** Set for delimited text, in which every cell is text. */
  delimiter?: string;
  batches: AsyncIterable<Row[]>;
}

const CHUNK_BYTES = 256 * 1024;

/** Column names are compared in this form, since spreadsheets and people change their case and spacing. */
export const looseName = (name: string): string =>
  name
    .trim()
    .toLowerCase()
    .replaceAll(/[\s_-]+/g, "_");

export function readBytes(file: SourceFile, size: number): Readable {
  const { chunkBytes = CHUNK_BYTES } = file;
  const stream = createReadStream(file.path, { highWaterMark: chunkBytes });
  stream.on("data", () => file.onRead(stream.bytesRead / size)).pause();
  // An error of either stream reaches whoever reads the last.
  return file.gzipped ? pipeline(stream, createGunzip({ chunkSize: chunkBytes }), () => {}) : stream;
}

export async function* readText(bytes: Readable, name: string, decoder: TextDecoder): AsyncGenerator<string> {
  try {
    for await (const chunk of bytes) yield decoder.decode(chunk, { stream: true });
    yield decoder.decode();
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== "ERR_ENCODING_INVALID_ENCODED_DATA") {
      throw new Refusal("invalid", `Cannot read ${name}: ${messageOf(error)}`);
    }
    throw new Refusal(
      "invalid",
      `${name} is not ${decoder.encoding} text. Save it as UTF-8, or set encoding in the mapping, such as ` +
        "windows-1252 or utf-16le. If it is compressed, its name must end in .gz.",
    );
  }
}
