import { execFile } from "node:child_process";
import { existsSync } from "node:fs";
import { promisify } from "node:util";

/** A Python that has `peers/requirements.txt`. */
export const PYTHON = process.env.PEERS_PYTHON ?? "bench/peers/venv/bin/python";

export function requirePeers(): void {
  if (existsSync(PYTHON)) return;
  throw new Error(
    "The peers are missing. Run: python3 -m venv bench/peers/venv && bench/peers/venv/bin/pip install -r bench/peers/requirements.txt",
  );
}

/** Runs a script of `peers`, whose last line is its result as JSON. It fails if the peer's answers are not ours. */
export async function runPeer<Result>(script: string, ...args: (string | number)[]): Promise<Result> {
  const { stdout } = await promisify(execFile)(PYTHON, [`bench/peers/${script}`, ...args.map(String)], {
    maxBuffer: 2 ** 26,
  });
  return JSON.parse(stdout.trim().split("\n").at(-1) ?? "");
}
