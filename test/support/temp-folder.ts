import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

export default function setup() {
  const root = mkdtempSync(join(tmpdir(), "joinery-test-"));
  process.env.TEST_ROOT = root;
  return () => rmSync(root, { recursive: true, force: true });
}
