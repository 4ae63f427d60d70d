import { basename } from "node:path";
import type { DeliveryContext, Door, Rejection } from "../../lib/events/admit.ts";
import { quarantineRow } from "../../lib/events/quarantine.ts";
import { fieldName, sentence } from "../../lib/json/schema-errors.ts";
import { compileMapping, type Mapper } from "../../lib/mapping/mapper.ts";
import { noObservations, type Observations } from "../../lib/mapping/observations.ts";
import { admitRow, digest, type RowVerdict } from "../../lib/mapping/row-events.ts";
import { parseChunk, sampleOf } from "../../lib/tabular/parse.ts";
import type { Chunk, Layout, Parsed, Row } from "../../lib/tabular/table.ts";
import { UserError } from "../../lib/user-error.ts";
import type { MappingFile } from "../../schemas/types/mapping.ts";
import { countRow, emptyCounts, type ImportCounts, LISTED_REJECTIONS } from "./counts.ts";
import { createLineWriter, type InboxLines } from "./inbox-lines.ts";

// The work of an import that can be shared out: from a chunk of a file's text to checked events. All that goes in and
// comes out is plain data, and no chunk needs to know of another.

/** What is the same for all chunks of an import. */
export interface Setup {
  mapping: MappingFile;
  delivery: DeliveryContext;
  /** The source of the inbox that takes the events. */
  source: string;
  complete: boolean;
}

export interface OpenFile {
  /** Its place among the files of the import. */
  number: number;
  /** The place of its table, from 1. The parts of a folder share one. */
  table: number;
  layout: Layout;
  partitions: [column: string, value: string][];
  /** It is one of the files of a folder or a pattern. */
  isPart: boolean;
}

export interface Task {
  file: OpenFile;
  chunk: Chunk;
  /** Its place among the chunks of the import. */
  number: number;
  /** Unless this is the file's first chunk: the text of that one, as UTF-8 in memory that the threads share. */
  firstChunk?: Uint8Array;
}

export interface Mapped extends Pick<Parsed, "rest"> {
  counts: ImportCounts;
  observations: Observations;
  lines: InboxLines;
  /** Why the file cannot be read on. An error would lose its class on the way from a thread. */
  failure?: string;
}

export function createChunkMapper({ mapping, delivery, source, complete }: Setup, door: Door): (task: Task) => Mapped {
  const writer = createLineWriter(source);
  let current: { file: number; mapper: Mapper } | undefined;

  function mapperOf({ file, firstChunk }: Task, rows: Row[]): Mapper {
    if (current?.file === file.number) return current.mapper;
    const { layout, partitions, isPart } = file;
    const firstRows = (): Row[] =>
      firstChunk ? parseChunk({ text: Buffer.from(firstChunk).toString(), line: 1, isLast: false }, layout).rows : rows;
    const mapper = compileMapping(mapping, {
      ...layout,
      partitions,
      keepsPartitions: isPart,
      sample: () => sampleOf(firstRows()),
    });
    current = { file: file.number, mapper };
    return mapper;
  }

  return (task) => {
    const { layout, table } = task.file;
    const counts = emptyCounts(mapping.events?.length ?? 0);
    writer.startChunk(table, task.number);

    function reject(line: number, event: unknown, rejection: Rejection): void {
      if (++counts.rejected <= LISTED_REJECTIONS)
        counts.rejections.push({
          file: layout.name,
          line,
          field: fieldName(rejection.path) || null,
          message: sentence(rejection),
        });
      const row = quarantineRow("", event, { ...rejection, rule: `${rejection.rule} (line ${line})` }, delivery, door);
      // The same row of the same file is quarantined once, however often it is imported.
      writer.addRejected({ ...row, id: digest(String(row.rejection)), producer: `import ${basename(layout.name)}` });
    }

    function mapRow({ line, cells, problem }: Row, { draftsOf }: Mapper): void {
      const verdict: RowVerdict = problem
        ? { event: undefined, rejection: { code: "unreadable", path: [], rule: problem } }
        : admitRow(draftsOf(cells), delivery, door);
      if (!("admitted" in verdict)) {
        reject(line, verdict.event, verdict.rejection);
        return;
      }
      for (const { row, draft } of verdict.admitted)
        if (row.type === "impression") row.open_ended = !complete && !draft.entry.hasOnlyFlags;
      countRow(counts, verdict.admitted);
      writer.add(verdict.admitted);
    }

    try {
      const { rows, rest } = parseChunk(task.chunk, layout);
      const mapper = mapperOf(task, rows);
      for (const row of rows) mapRow(row, mapper);
      counts.rows = rows.length;
      return { counts, rest, observations: mapper.takeObservations(), lines: writer.endChunk() };
    } catch (error) {
      if (!(error instanceof UserError)) throw error;
      return { counts, observations: noObservations(), lines: writer.endChunk(), failure: error.message };
    }
  };
}
