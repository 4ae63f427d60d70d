import { statSync } from "node:fs";
import { basename } from "node:path";
import { sumOf } from "../../lib/groups.ts";
import { neededColumns, wantedColumns } from "../../lib/mapping/mapping.ts";
import {
  addObservations,
  checkDecimalMarks,
  neverPresent,
  noObservations,
  type Observations,
} from "../../lib/mapping/observations.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { workInOrder } from "../../lib/tabular/chunks.ts";
import { formatOf } from "../../lib/tabular/formats.ts";
import { looseName, suggestName } from "../../lib/tabular/names.ts";
import { createTableReader, type TableReader } from "../../lib/tabular/open.ts";
import { partitionsOf } from "../../lib/tabular/partitions.ts";
import type { Part } from "../../lib/tabular/parts.ts";
import { UserError } from "../../lib/user-error.ts";
import { addCounts, emptyCounts, type ImportCounts } from "./counts.ts";
import type { Setup, Task } from "./map-chunk.ts";
import { openPool } from "./pool.ts";
import type { Staging } from "./staging.ts";

export interface Files {
  files: (Part & { path: string })[];
  /** Overrides the files' extensions. */
  format?: string;
}

export interface Reading {
  counts: ImportCounts;
  /** The tables without a row. */
  empty: string[];
  /** For each mapped name, the files in which no row has it. */
  lackedBy: Map<string, string[]>;
  doubts: string[];
}

const CHUNK_CHARACTERS = 256 * 1024;

export const tableOf = ({ name, table }: Part): string => table ?? name;

function shared(text: string): Uint8Array {
  const bytes = Buffer.from(new SharedArrayBuffer(Buffer.byteLength(text)));
  bytes.write(text);
  return bytes;
}

async function* listTasks(
  { files, format }: Files,
  { mapping }: Setup,
  reader: TableReader,
  onProgress: OnProgress,
): AsyncGenerator<Task> {
  let [table, chunks] = [0, 0];
  for (const [number, part] of files.entries()) {
    const isPart = part.table !== undefined;
    if (!isPart || part.table !== files[number - 1]?.table) table++;
    const onRead = (share: number): void =>
      onProgress({ step: `Reading ${basename(tableOf(part))}`, done: number + share, total: files.length });
    const partitions = partitionsOf(part.name);
    const needed = neededColumns(mapping).filter(
      (name) => !partitions.some(([column]) => looseName(column) === looseName(name)),
    );
    const opened = await reader.open({ ...part, format, onRead }, needed);
    // Spark writes an empty file for a part without rows.
    if (!opened && isPart) continue;
    if (!opened) throw new UserError("invalid", `${part.name} is empty`);
    const file = { number, table, layout: opened.layout, partitions, isPart };
    let firstChunk: Uint8Array | undefined;
    for await (const chunk of opened.chunks) {
      yield { file, chunk, firstChunk, number: chunks++ };
      if (!chunk.isLast) firstChunk ??= shared(chunk.text);
    }
  }
}

/** A misspelt name would leave a field empty in every event, or make every label negative. */
function refuseNeverPresent(observations: Observations, { files }: Files): void {
  const tables = [...new Set(files.map(tableOf))];
  const sentences = neverPresent(observations).map(
    ([name, others]) =>
      `No row of ${tables.length === 1 ? tables[0] : "these files"} has ${name}, which the mapping names.${suggestName(name, others)}`,
  );
  if (sentences.length) throw new UserError("invalid", sentences.join("\n"));
}

/** Reads the files in order into `staging`, with their chunks shared out among threads. */
export async function readFiles(
  project: Project,
  request: Files,
  setup: Setup,
  staging: Staging,
  onProgress: OnProgress,
): Promise<Reading> {
  const { mapping } = setup;
  for (const { name } of request.files) formatOf(name, request.format);
  const reader = createTableReader({
    settings: mapping,
    wanted: wantedColumns(mapping),
    // A file of events is read as the collector would read it.
    exact: mapping.events !== undefined,
    rowLimit: project.config.limits.body_bytes,
    chunkSize: CHUNK_CHARACTERS,
    engine: project.localEngine,
    scratchDir: project.scratchDir,
  });
  const pool = openPool(
    project,
    setup,
    sumOf(request.files, ({ path }) => statSync(path).size),
  );
  const [counts, empty] = [emptyCounts(mapping.events?.length ?? 0), new Set(request.files.map(tableOf))];
  const lackedBy = new Map<string, string[]>();
  let [ofFile, ofAll] = [noObservations(), noObservations()];
  try {
    for await (const [{ file, chunk }, mapped] of workInOrder(
      listTasks(request, setup, reader, onProgress),
      pool.map,
      pool.capacity,
    )) {
      if (mapped.failure) throw new UserError("invalid", mapped.failure);
      const part = request.files[file.number];
      if (part && mapped.counts.rows > 0) empty.delete(tableOf(part));
      addCounts(counts, mapped.counts);
      addObservations(ofFile, mapped.observations);
      checkDecimalMarks(ofFile);
      await staging.add(mapped.lines);
      if (!chunk.isLast) continue;
      for (const [name] of neverPresent(ofFile))
        lackedBy.get(name)?.push(file.layout.name) ?? lackedBy.set(name, [file.layout.name]);
      addObservations(ofAll, ofFile);
      ofFile = noObservations();
    }
  } finally {
    await Promise.all([pool.close(), reader.close(), staging.idle()]);
  }
  refuseNeverPresent(ofAll, request);
  return { counts, empty: [...empty], lackedBy, doubts: [...ofAll.doubts] };
}
