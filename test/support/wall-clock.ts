import { renameSync, writeFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { tempFolder } from "./temp.ts";

/** A wall clock that can be stepped, for the processes that get `env`. Their monotonic clock and the engine's stay true. */
export function steppableClock() {
  const file = join(tempFolder(), "clock-error");
  function setError(ms) {
    writeFileSync(`${file}.new`, String(ms));
    renameSync(`${file}.new`, file);
  }
  setError(0);
  const preload = JSON.stringify(resolve("test/support/stepped-date.cjs"));
  return { setError, env: { NODE_OPTIONS: `--require ${preload}`, CLOCK_ERROR_FILE: file } };
}
