import { rm } from "node:fs/promises";
import { join } from "node:path";
import { v4 as uuid } from "uuid";
import type { ExportFormat } from "../../lib/clickhouse/connection.ts";
import { allOf, identifier, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Column } from "../../lib/config/columns.ts";
import { fromExamples } from "../../lib/datasets/examples.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import type { Project } from "../../lib/project/project.ts";
import { hourOf, type TimeRange } from "../../lib/time/instant.ts";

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

function shownIn({ from, to }: TimeRange): Sql {
  const shownAt = sql`toUnixTimestamp64Milli(shown_at)`;
  return allOf([
    ...(from === undefined ? [] : [sql`_hour >= ${hourOf(from)} AND ${shownAt} >= ${from}`]),
    ...(to === undefined ? [] : [sql`_hour <= ${hourOf(to)} AND ${shownAt} < ${to}`]),
  ]);
}

/** Writes examples to a file, in order of time. It is whole before anyone reads it, so no download can be short. */
export function exportRevision(
  project: Project,
  revision: Revision,
  format: FileFormat,
  range: TimeRange,
): Promise<Exported> {
  const { manifest } = revision;
  const file = join(project.scratchDir, `${uuid()}.${format}`);
  return project.store.inTurn("export", () =>
    project.store.use("pull", async (db) => {
      const { stored, rows } = await db.one<{ stored: number; rows: number }>(sql`
        SELECT count() AS stored, countIf(${shownIn(range)}) AS rows ${fromExamples(revision)}`);
      if (stored !== manifest.rows) {
        throw new Error(
          `The store holds ${stored} rows of revision ${manifest.revision}, and its manifest says ${manifest.rows}`,
        );
      }
      const query = sql`
        SELECT ${list(manifest.columns.map((column) => written(column, format)))}
        ${fromExamples(revision)} AND ${shownIn(range)}
        ORDER BY _hour, _run, shown_at, impression_id`;
      try {
        await db.exportTo(file, query, FILE_FORMATS[format].engine);
      } catch (error) {
        await rm(file, { force: true });
        throw error;
      }
      return { file, rows };
    }),
  );
}
