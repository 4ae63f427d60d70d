import { readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path/posix";
import { expect, test } from "vitest";

const SOURCES = ["cli", "services", "jobs", "lib", "schemas"].flatMap((root) =>
  readdirSync(root, { recursive: true }).flatMap((path) => (/\.tsx?$/.test(path) ? `${root}/${path}` : [])),
);
const IMPORTS = SOURCES.flatMap((file) =>
  Array.from(readFileSync(file, "utf8").matchAll(/(?:from |import\()"(\.[^"]+)"/g), ([, path]) => [
    file,
    join(dirname(file), path),
  ]),
);

/**
 * An import links the two files or folders at which its paths part, so `jobs/join/a.ts` importing `jobs/settle/b.ts` links
 * `jobs/join` to `jobs/settle`. Gives a cycle of such links, if there is one.
 */
function findCycle(imports) {
  const links = new Map();
  for (const paths of imports) {
    const [from, to] = paths.map((path) => path.split("/"));
    const depth = from.findIndex((part, index) => part !== to[index]) + 1;
    const [source, target] = [from, to].map((parts) => parts.slice(0, depth).join("/"));
    links.set(source, (links.get(source) ?? new Set()).add(target));
  }
  const cleared = new Set();
  function walk(node, trail) {
    if (trail.includes(node)) return [...trail.slice(trail.indexOf(node)), node];
    if (cleared.has(node)) return undefined;
    for (const next of links.get(node) ?? []) {
      const cycle = walk(next, [...trail, node]);
      if (cycle) return cycle;
    }
    cleared.add(node);
  }
  return [...links.keys()].reduce((cycle, node) => cycle ?? walk(node, []), undefined);
}

test("no files or folders import each other in a cycle, not even for types", () => {
  expect(findCycle(IMPORTS)).toBeUndefined();
});

test("an import against the order of folders would be found", () => {
  expect(findCycle([...IMPORTS, ["jobs/settle/batch.ts", "jobs/datasets/catalog.ts"]])).toContain("jobs/settle");
});
