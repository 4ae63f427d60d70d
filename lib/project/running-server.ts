import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";

/** How commands on a data folder reach the server that holds it. */
export interface RunningServer {
  url: string;
  instance: string;
  key: string;
}

const PROBE_TIMEOUT_MS = 5000;
const fileIn = (dataDir: string): string => join(dataDir, "server.json");

/** Writes the file by which commands find this server. Returns a function that removes it. */
export function announceServer(dataDir: string, server: RunningServer): () => void {
  const draft = `${fileIn(dataDir)}.${server.instance}`;
  writeFileSync(draft, JSON.stringify(server), { mode: 0o600 });
  renameSync(draft, fileIn(dataDir));
  return () => rmSync(fileIn(dataDir), { force: true });
}

/** A killed server leaves its file behind, and another program may have its port by now. */
export async function findServer(dataDir: string): Promise<RunningServer | undefined> {
  try {
    const server: RunningServer = JSON.parse(readFileSync(fileIn(dataDir), "utf8"));
    const reply = await fetch(`${server.url}/healthz`, { signal: AbortSignal.timeout(PROBE_TIMEOUT_MS) });
    const { instance } = (await reply.json()) as Partial<RunningServer>;
    return instance === server.instance ? server : undefined;
  } catch {
    return undefined;
  }
}
