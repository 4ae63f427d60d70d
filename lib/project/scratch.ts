import { readdir, rm, stat } from "node:fs/promises";
import { dirname, join } from "node:path";
import { v4 as uuid } from "uuid";
import { DAY } from "../time/duration.ts";
import type { Project } from "./project.ts";

export const exportPath = ({ scratchDir }: Project, extension: string): string =>
  join(scratchDir, `export-${uuid()}.${extension}`);

/** Removes this process's exports and uploads, and whatever killed processes left in the data folder. */
export async function clearScratch({ scratchDir }: Project): Promise<void> {
  for (const name of await readdir(dirname(scratchDir))) {
    const folder = join(dirname(scratchDir), name);
    for (const entry of await readdir(folder).catch(() => [])) {
      const path = join(folder, entry);
      const isStale = async (): Promise<boolean> =>
        entry !== "engine" && Number((await stat(path).catch(() => undefined))?.mtimeMs) < Date.now() - DAY;
      const goes =
        entry.startsWith("export-") || (folder === scratchDir ? entry.startsWith("upload-") : await isStale());
      if (goes) await rm(path, { recursive: true, force: true });
    }
  }
}
