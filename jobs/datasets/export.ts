import { rm } from "node:fs/promises";
import { type ExportFormat, isOutOfMemory } from "../../lib/clickhouse/connection.ts";
import { allOf, identifier, list, type Sql, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { Column } from "../../lib/config/columns.ts";
import { isInRevision } from "../../lib/datasets/examples.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import type { Project } from "../../lib/project/project.ts";
import { exportPath } from "../../lib/project/scratch.ts";
import { hourOf, type TimeRange } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import { sampleOf } from "./sample.ts";

export const FILE_FORMATS = {
  parquet: { engine: "Parquet", mediaType: "application/vnd.apache.parquet" },
  csv: { engine: "CSVWithNames", mediaType: "text/csv; charset=utf-8" },
  ndjson: { engine: "JSONEachRow", mediaType: "application/x-ndjson" },
} satisfies Record<string, { engine: ExportFormat; mediaType: string }>;

export type FileFormat = keyof typeof FILE_FORMATS;

export interface Exported {
  /** In the project's scratch folder. The caller removes it. */
  file: string;
  rows: number;
}

/** A spreadsheet runs a cell that starts with one of these, unless an apostrophe comes first. */
function withoutFormula(text: Sql): Sql {
  const isRisky = sql`match(${text}, '^(\\s*[=+@-]|[\\t\\r])') AND NOT match(${text}, '^-[0-9]+(\\.[0-9]+)?$')`;
  return sql`if(${isRisky}, concat('''', ${text}), ${text})`;
}

function written({ name, type }: Column, format: FileFormat): Sql {
  const column = identifier(name);
  if (format === "csv" && type === "text") return sql`${withoutFormula(column)} AS ${column}`;
  if (format === "csv" && type === "list") return sql`nullIf(toString(${column}), '[]') AS ${column}`;
  if (format === "csv" && type === "text_list") return sql`nullIf(toJSONString(${column}), '[]') AS ${column}`;
  return column;
}

/** A condition on a table of examples: the impression was shown in this range. */
export function shownIn({ from, to }: TimeRange): Sql {
  const shownAt = sql`toUnixTimestamp64Milli(shown_at)`;
  return allOf([
    ...(from === undefined ? [] : [sql`_hour >= ${hourOf(from)} AND ${shownAt} >= ${from}`]),
    ...(to === undefined ? [] : [sql`_hour <= ${hourOf(to)} AND ${shownAt} < ${to}`]),
  ]);
}

/** A row can be as wide as an event. Small blocks bound the memory but are slow, so they are the second try. */
export async function exportRows(db: Db, file: string, query: Sql, format: ExportFormat): Promise<void> {
  await db.exportTo(file, query, format).catch(async (error) => {
    if (!isOutOfMemory(error)) throw error;
    await rm(file, { force: true });
    await db.exportTo(file, sql`${query} SETTINGS max_block_size = 128`, format);
  });
}

async function refuseIfIncomplete(db: Db, revision: Revision): Promise<void> {
  const { revision: number, rows } = revision.manifest;
  const { stored } = await db.one<{ stored: number }>(
    sql`SELECT count() AS stored FROM ${tableNamed(revision.table)} WHERE ${isInRevision(revision)}`,
  );
  if (stored === rows) return;
  throw new UserError(
    "unavailable",
    `The store holds ${stored} rows of revision ${number}, and its manifest says ${rows}. ` +
      "If an erasure or retention is removing rows, pull again when it is done.",
  );
}

/**
 * Writes examples to a file, in order of time. The file is complete before it is served, so no download is cut short. With
 * `sample`, they are those of the long-term sample.
 */
export function exportRevision(
  project: Project,
  revision: Revision,
  format: FileFormat,
  range: TimeRange,
  sample = false,
): Promise<Exported> {
  const file = exportPath(project, format);
  return project.store.withMutex("export", () =>
    project.store.use("pull", async (db) => {
      const examples = sample ? await sampleOf(project, db, revision) : tableNamed(revision.table);
      const isWanted = sql`${sample || isInRevision(revision)} AND ${shownIn(range)}`;
      const isWhole = !sample && range.from === undefined && range.to === undefined;
      const { rows } = isWhole
        ? revision.manifest
        : await db.one<{ rows: number }>(sql`SELECT count() AS rows FROM ${examples} WHERE ${isWanted}`);
      const query = sql`
        SELECT ${list(revision.manifest.columns.map((column) => written(column, format)))}
        FROM ${examples} WHERE ${isWanted} ORDER BY ${sample ? sql`_hour` : sql`_hour, _run`}, shown_at, impression_id`;
      try {
        await exportRows(db, file, query, FILE_FORMATS[format].engine);
        // Rows are only ever removed, so if all are still there after the export, the file has them all.
        await refuseIfIncomplete(db, revision);
      } catch (error) {
        await rm(file, { force: true });
        throw error;
      }
      return { file, rows };
    }),
  );
}
