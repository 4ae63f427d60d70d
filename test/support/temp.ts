import { mkdtempSync, writeFileSync } from "node:fs";
import { join } from "node:path";

export const tempFolder = () => mkdtempSync(join(process.env.TEST_ROOT, "t-"));

export function writeTemp(name, content) {
  const path = join(tempFolder(), name);
  writeFileSync(path, content);
  return path;
}
