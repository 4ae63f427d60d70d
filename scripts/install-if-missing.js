import { execSync } from "node:child_process";
import { statSync } from "node:fs";

const modified = (path) => statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0;

// npm writes the hidden lock file last, so it also tells of an install that was cut short.
if (modified("node_modules/.package-lock.json") < modified("package-lock.json")) {
  console.error("Installing dependencies (the ClickHouse engine is about 550 MB unpacked)");
  execSync("npm ci --include=dev --ignore-scripts", { stdio: "inherit" });
}
