import { createHash } from "node:crypto";
import { readdirSync, rmSync, statSync } from "node:fs";
import { hostname } from "node:os";
import { join } from "node:path";
import { DAY } from "../time/duration.ts";

// A temporary file may hold the secret or personal data, and a killed process cannot remove its own. So its name says
// which process made it, and a later one removes it.

const HOST = createHash("sha256").update(hostname()).digest("hex").slice(0, 8);
/** Tells this process from an earlier one with the same pid, as in a container that was started again. */
const RUN = Math.floor(performance.timeOrigin).toString(36);

/** For the name of a temporary file or folder. */
export const PROCESS_TAG = `joinery-${HOST}-${process.pid}-${RUN}`;

export function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code === "EPERM";
  }
}

function isLeftOver(folder: string, name: string): boolean {
  const [tag, host, pid] = /joinery-([0-9a-f]{8})-(\d+)-[0-9a-z]+(?=\.(partial|[0-9a-f]{12})$)/.exec(name) ?? [];
  if (!tag || tag === PROCESS_TAG) return false;
  if (host === HOST) return Number(pid) === process.pid || !isRunning(Number(pid));
  // We cannot tell whether another machine's process is alive. Its files are removed after a day without change. Its
  // folders stay, since one may belong to an idle server.
  const found = statSync(join(folder, name), { throwIfNoEntry: false });
  return found?.isFile() === true && found.mtimeMs < Date.now() - DAY;
}

/**
 * Removes what dead processes left in a folder: entries whose names end in a `PROCESS_TAG` and then `.partial` or 12
 * hex digits, and entries for which `isAlsoDead` is true. It skips what this user may not list or remove.
 */
export function removeLeftovers(folder: string, isAlsoDead: (name: string) => boolean = () => false): void {
  const unlessForbidden = <Result>(work: () => Result): Result | undefined => {
    try {
      return work();
    } catch (error) {
      if (!["EACCES", "EPERM", "ENOENT"].includes(String((error as NodeJS.ErrnoException).code))) throw error;
    }
  };
  for (const name of unlessForbidden(() => readdirSync(folder)) ?? []) {
    unlessForbidden(() => {
      if (isLeftOver(folder, name) || isAlsoDead(name)) rmSync(join(folder, name), { recursive: true, force: true });
    });
  }
}
