import { statSync } from "node:fs";
import { join } from "node:path";
import { globSync, isDynamicPattern } from "tinyglobby";
import { UserError } from "../user-error.ts";

/** A file to read. The files of one folder or pattern have its name as their `table`. */
export interface Part {
  name: string;
  table?: string;
}

/**
 * Writers keep their notes in hidden files, in those such as `_SUCCESS`, and in Athena's and Redshift's lists of what they
 * wrote. A partition's name may begin with `_`.
 */
const isData = (path: string): boolean =>
  !/(^|\/)_[^/=]*(\/|$)|(_\$folder\$|\.metadata|manifest|-manifest\.csv)$/.test(path);
/** The folder of such a table also holds files whose rows were since changed or deleted. */
const TABLE_LOGS = { "Delta Lake": "_delta_log", Hudi: ".hoodie", Iceberg: "metadata/*.metadata.json" };

function listFolder(folder: string): string[] {
  for (const [kind, log] of Object.entries(TABLE_LOGS)) {
    if (globSync(log, { cwd: folder, dot: true, onlyFiles: false, expandDirectories: false }).length === 0) continue;
    throw new UserError(
      "invalid",
      `${folder} is a table of ${kind}, whose files also hold deleted rows. Export it as plain Parquet, and import that.`,
    );
  }
  return globSync("**", { cwd: folder })
    .filter(isData)
    .map((path) => join(folder, path));
}

function listMatches(pattern: string): string[] {
  const fixed = pattern.slice(0, pattern.lastIndexOf("/", pattern.search(/[*?[{(]/)) + 1);
  const matches = globSync(pattern.slice(fixed.length), {
    cwd: fixed || ".",
    onlyFiles: false,
    expandDirectories: false,
  });
  return matches
    .filter(isData)
    .map((path) => join(fixed, path))
    .flatMap((path) => (statSync(path).isDirectory() ? listFolder(path) : path));
}

/** The files that a file's name, a folder or a pattern stands for, in order of path. */
export function listParts(name: string): Part[] {
  const found = statSync(name, { throwIfNoEntry: false });
  if (found?.isFile()) return [{ name }];
  if (found ? !found.isDirectory() : !isDynamicPattern(name))
    throw new UserError("invalid", `${name} does not exist, or is not a regular file or a folder`);
  const paths = [...new Set(found ? listFolder(name) : listMatches(name))].sort();
  if (paths.length === 0) throw new UserError("invalid", found ? `${name} holds no files` : `No file matches ${name}`);
  return paths.map((path) => ({ name: path, table: name }));
}
