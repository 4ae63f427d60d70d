import { statSync } from "node:fs";
import { basename } from "node:path";
import type { Command } from "commander";
import { findManagedSource, type LoadReport, type ManagedSourceListing } from "../../jobs/loads/runs.ts";
import { count, loadFigures } from "../../lib/figures.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { LoadBody } from "../../services/api/loads.ts";
import { withBackend } from "../backend/connect.ts";
import type { Backend } from "../backend/remote.ts";
import { requireFile } from "../files.ts";
import { addCommand, type SharedOptions, wholeNumber } from "../options.ts";
import { report, table, warn } from "../output.ts";

type BodyOf = (backend: Backend, onProgress: OnProgress) => Promise<object> | object;

async function run(options: SharedOptions, path: string, bodyOf: BodyOf): Promise<void> {
  const result = await withBackend(options, async (backend, onProgress) =>
    backend.post<LoadReport>(path, await bodyOf(backend, onProgress), {}, onProgress),
  );
  report(
    options,
    result,
    ({ source, version, as_of }) => `Version ${version} of ${source}, as of ${as_of}: ${loadFigures(result)}.`,
  );
  if (!result.failure) return;
  warn(result.failure);
  process.exitCode = 1;
}

function describe({ name, owner, versions, runs: [last] }: ManagedSourceListing): string {
  const rows = versions.map(({ version, kind, as_of, known_at, keys, written }) => [
    String(version),
    kind,
    as_of,
    known_at,
    count(keys),
    count(written),
  ]);
  return [
    `${name} (${owner})`,
    rows.length
      ? table([["version", "run", "as of", "known at", "keys", "written"], ...rows], 4)
      : "Nothing is loaded.",
    ...(last && last.state !== "loaded" ? [`The run of ${last.started_at}: ${last.state}. ${last.message ?? ""}`] : []),
  ].join("\n");
}

function addList(parent: Command, type: ManagedSourceListing["type"]): void {
  addCommand(parent, "list [name]", "show the latest versions, the one that is served first").action(
    async (name: string | undefined, options: SharedOptions) => {
      const { sources } = await withBackend(options, (backend) =>
        backend.get<{ sources: ManagedSourceListing[] }>("/v1/loads"),
      );
      const own = sources.filter((source) => source.type === type);
      const listed = name === undefined ? own : [findManagedSource(own, type, name)];
      report(options, listed, () => listed.map(describe).join("\n\n") || "None is declared. docs/loads.md says how.");
    },
  );
}

export function addSnapshot(program: Command): void {
  const parent = program.command("snapshot").description("load, list and roll back snapshots of attributes");
  const pathOf = (name: string, rest: string): string => `/v1/snapshots/${encodeURIComponent(name)}/${rest}`;
  addCommand(parent, "load <source>", "check a source, and switch to it")
    .option("--from <file>", "a file to read in its place")
    .option("--as-of <time>", "the time that its values reflect")
    .option("--known-at <time>", "load it as history, which training sees from then on")
    .option("--force", "take it even if it has shrunk, is older, or was rolled back")
    .action(
      (name: string, options: SharedOptions & { from?: string; asOf?: string; knownAt?: string; force?: boolean }) => {
        const { from, asOf: as_of, knownAt: known_at, force } = options;
        if (from !== undefined) requireFile(from);
        return run(options, pathOf(name, "loads"), async (backend, onProgress): Promise<LoadBody> => {
          if (from === undefined) return { as_of, known_at, force };
          // An upload is a new file, so the server cannot see when this one was changed.
          const modified = statSync(from).mtime.toISOString();
          const file = { name: basename(from), modified, upload: await backend.upload(from, onProgress) };
          return { file, as_of, known_at, force };
        });
      },
    );
  addList(parent, "snapshot");
  addCommand(parent, "rollback <source>", "serve the version before again")
    .option("--to <version>", "or this one", wholeNumber(1, Number.MAX_SAFE_INTEGER))
    .action((name: string, options: SharedOptions & { to?: number }) =>
      run(options, pathOf(name, "rollbacks"), () => ({ version: options.to })),
    );
}

export function addVectors(program: Command): void {
  const parent = program.command("vectors").description("compute and list embeddings");
  for (const [verb, description] of Object.entries({
    rebuild: "compute every vector, and switch to them",
    refresh: "compute those whose inputs changed",
  })) {
    addCommand(parent, `${verb} <feature>`, description).action((name: string, options: SharedOptions) =>
      run(options, `/v1/vectors/${encodeURIComponent(name)}/runs`, () => ({ partial: verb === "refresh" })),
    );
  }
  addList(parent, "vector");
}
