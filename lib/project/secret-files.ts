import { randomBytes } from "node:crypto";
import { existsSync, linkSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** The folder holds secrets and personal data, so it is private and keeps itself out of git. */
export function ensureDataFolder(dataDir: string): void {
  if (mkdirSync(dataDir, { recursive: true, mode: 0o700 })) writeFileSync(join(dataDir, ".gitignore"), "*\n");
}

/** Reads a private file, writing it first if it is new. Processes that start together get the same text. */
export function readOrCreate(dataDir: string, name: string, create: () => string): string {
  const path = join(dataDir, name);
  if (!existsSync(path)) {
    ensureDataFolder(dataDir);
    const draft = `${path}.${randomBytes(6).toString("hex")}`;
    writeFileSync(draft, create(), { mode: 0o600, flush: true });
    try {
      linkSync(draft, path);
    } catch (error) {
      if (!existsSync(path)) throw error;
    } finally {
      rmSync(draft);
    }
  }
  return readFileSync(path, "utf8").trim();
}
