import { randomBytes } from "node:crypto";
import { mkdirSync, rmSync } from "node:fs";
import { readdir, rm, stat } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { v4 as uuid } from "uuid";
import type { Timekeeper } from "../store/timekeeper.ts";
import { DAY } from "../time/duration.ts";
import { PROCESS_TAG, removeLeftovers } from "./leftovers.ts";

/** Makes this process's folder for temporary files, and removes those of killed processes. */
export function createScratchDir(dataDir: string, isOnlyProcess: boolean): string {
  const root = resolve(dataDir, "scratch");
  if (isOnlyProcess) rmSync(root, { recursive: true, force: true });
  removeLeftovers(root);
  const folder = join(root, `${PROCESS_TAG}.${randomBytes(6).toString("hex")}`);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  return folder;
}

export const exportPath = ({ scratchDir }: { scratchDir: string }, extension: string): string =>
  join(scratchDir, `export-${uuid()}.${extension}`);

/** Removes this process's exports and uploads, and whatever killed processes left in the data folder. */
export async function clearScratch({ scratchDir, steady }: { scratchDir: string; steady: Timekeeper }): Promise<void> {
  removeLeftovers(dirname(scratchDir));
  for (const name of await readdir(dirname(scratchDir))) {
    const folder = join(dirname(scratchDir), name);
    for (const entry of await readdir(folder).catch(() => [])) {
      const path = join(folder, entry);
      const isStale = async (): Promise<boolean> =>
        entry !== "engine" &&
        !steady.isInDoubt() &&
        Number((await stat(path).catch(() => undefined))?.mtimeMs) < Date.now() - DAY;
      const shouldRemove =
        entry.startsWith("export-") || (folder === scratchDir ? entry.startsWith("upload-") : await isStale());
      if (shouldRemove) await rm(path, { recursive: true, force: true });
    }
  }
}
