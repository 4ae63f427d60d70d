import { createWriteStream, existsSync, statSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { dirname } from "node:path";
import type { Writable } from "node:stream";
import { Refusal } from "../lib/refusal.ts";

export function requireFile(name: string): void {
  if (statSync(name, { throwIfNoEntry: false })?.isFile()) return;
  throw new Refusal("invalid", `${name} does not exist, or is not a regular file`);
}

/** A mistyped folder would become a new, empty store, on which the command would seem to succeed. */
export function requireStore({ data }: { data: string }): void {
  if (process.env.JOINERY_URL || process.env.CLICKHOUSE_URL || existsSync(data)) return;
  throw new Refusal("not_found", `There is no store in ${data}. Name its folder with --data.`);
}

/** The file gets its name only when it is whole and on disk. */
export async function writeWhole<Result>(
  file: string,
  mode: number,
  write: (open: () => Writable) => Promise<Result>,
): Promise<Result> {
  const partial = `${file}.${process.pid}.partial`;
  await mkdir(dirname(file), { recursive: true });
  try {
    const result = await write(() => createWriteStream(partial, { mode, flush: true, highWaterMark: 2 ** 20 }));
    await rename(partial, file);
    return result;
  } finally {
    await rm(partial, { force: true });
  }
}
