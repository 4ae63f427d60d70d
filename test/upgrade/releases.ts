import { exec } from "node:child_process";
import { join } from "node:path";
import { promisify } from "node:util";
import { tempFolder } from "../support/harness.ts";

/** Every released commit. What users stored with one must open in all later code. */
export const RELEASES = [{ commit: "74432ae", format: 7 }];

/** Builds a release with the dependencies that it locked, and gives its command. */
export async function installRelease(commit) {
  const folder = tempFolder();
  const run = (command, cwd) => promisify(exec)(command, { cwd, env: { ...process.env, RELEASE_FOLDER: folder } });
  await run(`git archive ${commit} | tar -x -C "$RELEASE_FOLDER"`, ".");
  await run("npm ci --include=dev --ignore-scripts --no-audit --no-fund && node scripts/build.js", folder);
  return join(folder, "bin/joinery.cjs");
}
