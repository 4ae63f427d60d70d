import { closeSync, createWriteStream, existsSync, openSync, readSync, statSync } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { basename, dirname, join } from "node:path";
import type { Writable } from "node:stream";
import { HEADER_FILE } from "../jobs/backup/archive.ts";
import { isRunning, PROCESS_TAG, removeLeftovers } from "../lib/project/leftovers.ts";
import { UserError } from "../lib/user-error.ts";

export function requireFile(name: string): void {
  if (statSync(name, { throwIfNoEntry: false })?.isFile()) return;
  throw new UserError("invalid", `${name} does not exist, or is not a regular file`);
}

/** A mistyped folder would become a new, empty store, on which the command would seem to succeed. */
export function requireStore({ data }: { data: string }): void {
  if (process.env.JOINERY_URL || process.env.CLICKHOUSE_URL || existsSync(data)) return;
  throw new UserError("not_found", `There is no store in ${data}. Name its folder with --data.`);
}

/** A tar file begins with the name of its first entry. */
function beginsAsBackup(path: string): boolean {
  if (!statSync(path).isFile()) return false;
  const [descriptor, start] = [openSync(path, "r"), Buffer.alloc(HEADER_FILE.length)];
  try {
    readSync(descriptor, start);
    return start.toString() === HEADER_FILE;
  } finally {
    closeSync(descriptor);
  }
}

/**
 * The release with store format 7 named unfinished files `FILE.PID.partial`. Other programs may use that pattern too, so
 * such a file counts as Joinery's only if it is for this same target or is a backup.
 */
function isUntaggedLeftover(file: string, name: string): boolean {
  const [, target, pid] = /^(.+)\.(\d+)\.partial$/.exec(name) ?? [];
  if (!target || isRunning(Number(pid))) return false;
  return target === basename(file) || beginsAsBackup(join(dirname(file), name));
}

/** Writes a file atomically, by renaming it once it is on disk. It also removes partial files that killed commands left. */
export async function writeWhole<Result>(
  file: string,
  mode: number,
  write: (open: () => Writable) => Promise<Result>,
): Promise<Result> {
  const partial = `${file}.${PROCESS_TAG}.partial`;
  await mkdir(dirname(file), { recursive: true });
  removeLeftovers(dirname(file), (name) => isUntaggedLeftover(file, name));
  try {
    const result = await write(() => createWriteStream(partial, { mode, flush: true, highWaterMark: 2 ** 20 }));
    await rename(partial, file);
    return result;
  } finally {
    await rm(partial, { force: true });
  }
}
