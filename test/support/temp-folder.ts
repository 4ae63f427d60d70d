import { mkdtempSync } from "node:fs";
import { rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";

export default function setup() {
  const root = mkdtempSync(join(tmpdir(), "joinery-test-"));
  process.env.TEST_ROOT = root;
  // This takes many seconds, while the runner is still stopping its last worker.
  return () => rm(root, { recursive: true, force: true, maxRetries: 3 });
}
