import { statSync } from "node:fs";
import { basename } from "node:path";
import type { Command } from "commander";
import { findManagedSource } from "../../jobs/loads/runs.ts";
import { count, loadFigures } from "../../lib/figures.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { BodyOf } from "../../schemas/api/calls.ts";
import type { LoadReport, ManagedSourceListing } from "../../schemas/types/api.ts";
import { withBackend } from "../backend/connect.ts";
import type { Backend } from "../backend/remote.ts";
import { requireFile } from "../files.ts";
import { addCommand, type SharedOptions, wholeNumber } from "../options.ts";
import { report, table, warn } from "../output.ts";

/** Runs a load, and prints its report. */
async function run(
  options: SharedOptions,
  load: (backend: Backend, onProgress: OnProgress) => Promise<LoadReport>,
): Promise<void> {
  const result = await withBackend(options, load);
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
      const { sources } = await withBackend(options, (backend) => backend.call("GET /v1/loads"));
      const own = sources.filter((source) => source.type === type);
      const listed = name === undefined ? own : [findManagedSource(own, type, name)];
      report(options, listed, () => listed.map(describe).join("\n\n") || "None is declared. docs/loads.md says how.");
    },
  );
}

async function uploadSnapshot(
  backend: Backend,
  path: string,
  onProgress: OnProgress,
): Promise<BodyOf<"POST /v1/snapshots/:name/loads">["file"]> {
  // An upload is a new file, so the server cannot see when the original was changed.
  const modified = statSync(path).mtime.toISOString();
  return { name: basename(path), modified, upload: await backend.upload(path, onProgress) };
}

export function addSnapshot(program: Command): void {
  const parent = program.command("snapshot").description("load, list and roll back snapshots of attributes");
  addCommand(parent, "load <source>", "check a source, and switch to it")
    .option("--from <file>", "a file to read in its place")
    .option("--as-of <time>", "the time that its values reflect")
    .option("--known-at <time>", "load it as history, which training sees from then on")
    .option("--force", "take it even if it has shrunk, is older, or was rolled back")
    .action(
      (name: string, options: SharedOptions & { from?: string; asOf?: string; knownAt?: string; force?: boolean }) => {
        const { from, asOf: as_of, knownAt: known_at, force } = options;
        if (from !== undefined) requireFile(from);
        return run(options, async (backend, onProgress) => {
          const file = from === undefined ? undefined : await uploadSnapshot(backend, from, onProgress);
          const body = { file, as_of, known_at, force };
          return backend.call("POST /v1/snapshots/:name/loads", { params: { name }, body, onProgress });
        });
      },
    );
  addList(parent, "snapshot");
  addCommand(parent, "rollback <source>", "serve the version before again")
    .option("--to <version>", "or this one", wholeNumber(1, Number.MAX_SAFE_INTEGER))
    .action((name: string, options: SharedOptions & { to?: number }) =>
      run(options, (backend, onProgress) =>
        backend.call("POST /v1/snapshots/:name/rollbacks", {
          params: { name },
          body: { version: options.to },
          onProgress,
        }),
      ),
    );
}

export function addVectors(program: Command): void {
  const parent = program.command("vectors").description("compute and list embeddings");
  for (const [verb, description] of Object.entries({
    rebuild: "compute every vector, and switch to them",
    refresh: "compute those whose inputs changed",
  })) {
    addCommand(parent, `${verb} <feature>`, description).action((name: string, options: SharedOptions) =>
      run(options, (backend, onProgress) =>
        backend.call("POST /v1/vectors/:name/runs", {
          params: { name },
          body: { partial: verb === "refresh" },
          onProgress,
        }),
      ),
    );
  }
  addList(parent, "vector");
}
