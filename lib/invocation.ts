import { existsSync, realpathSync } from "node:fs";
import { createRequire } from "node:module";
import { basename, delimiter, dirname, join } from "node:path";
import { shellWord } from "./shell.ts";

export const PACKAGE = dirname(createRequire(import.meta.url).resolve("joinery/package.json"));
const SCRIPT = join(PACKAGE, "bin", "joinery.cjs");

const isThisProgram = (path: string): boolean => existsSync(path) && realpathSync(path) === realpathSync(SCRIPT);

/**
 * Whether `npx joinery` in this folder would run this program. npx looks in the nearest folder with a package.json or
 * node_modules, and would otherwise download a package of that name.
 */
function isFoundByNpx(folder: string): boolean {
  if (["package.json", "node_modules"].some((name) => existsSync(join(folder, name))))
    return folder === PACKAGE || isThisProgram(join(folder, "node_modules", ".bin", "joinery"));
  return dirname(folder) !== folder && isFoundByNpx(dirname(folder));
}

/** The command with which a new shell in this folder starts this same Joinery, whether or not it is on the path. */
export function invocation(): string {
  // npm adds the `.bin` folders to the path only while it runs something.
  const path = (process.env.PATH ?? "").split(delimiter).filter((folder) => basename(folder) !== ".bin");
  if (path.some((folder) => isThisProgram(join(folder, "joinery")))) return "joinery";
  return isFoundByNpx(process.cwd()) ? "npx joinery" : `node ${shellWord(SCRIPT)}`;
}
