import { type Relation, type Sql, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { insertTabSeparated } from "../../lib/clickhouse/tab-separated.ts";
import { sumOf } from "../../lib/groups.ts";
import { SLICE_ROWS } from "../../lib/store/slices.ts";
import type { InboxLines } from "./inbox-lines.ts";

/** Gathers an import's events in the inbox, where nothing sees them until they are settled. */
export interface Staging {
  /** Writes what has gathered if it is much. The write goes on while the next rows are read. */
  add(lines: InboxLines): Promise<void>;
  finish(): Promise<void>;
  /** Resolves once no write is running. */
  idle(): Promise<void>;
}

const INSERT_BYTES = 8 * 2 ** 20;
const FAMILIES = 0x1000;

/** Gives the second and later of identical units in a table a number after their ids: see `inbox-lines.ts`. */
function numberedInto(unnumbered: Relation, range: Sql): Sql {
  return sql`
    INSERT INTO inbox
    SELECT * EXCEPT (family, unit, rank, numbers_id, numbers_link, repeated_unit, suffix) REPLACE (
      if(numbers_id, concat(id, suffix), id) AS id,
      if(numbers_link, concat(impression_id, suffix), impression_id) AS impression_id)
    FROM (SELECT * FROM ${unnumbered} WHERE ${range})
    LEFT JOIN (
      SELECT unit AS repeated_unit, concat('-', toString(nth)) AS suffix
      FROM (
        SELECT unit, row_number() OVER (PARTITION BY file, id ORDER BY rank, unit) AS nth
        FROM ${unnumbered} WHERE ${range} AND offset = unit)
      WHERE nth > 1)
    ON unit = repeated_unit`;
}

export async function openStaging(db: Db, scratchFile: string): Promise<Staging> {
  const unnumbered = await db.stage(
    "unnumbered",
    sql`
      SELECT *, toUInt16(0) AS family, toUInt64(0) AS unit, '' AS rank, false AS numbers_id, false AS numbers_link
      FROM inbox LIMIT 0`,
    sql`MergeTree ORDER BY family SETTINGS index_granularity = 2048, min_bytes_for_wide_part = 1073741824`,
  );
  const waiting: InboxLines[] = [];
  let bytes = 0;
  let toNumber = 0;
  let writing: Promise<void> = Promise.resolve();

  async function flush(): Promise<void> {
    await writing;
    const chunks = waiting.splice(0);
    bytes = 0;
    const write = (table: Relation, part: "ready" | "unnumbered"): Promise<void> =>
      insertTabSeparated(
        db,
        table,
        chunks.flatMap((lines) => lines[part]),
        scratchFile,
      );
    writing = write(tableNamed("inbox"), "ready").then(() => write(unnumbered, "unnumbered"));
    // The failure is thrown by the next flush.
    writing.catch(() => {});
  }

  return {
    async add(lines) {
      waiting.push(lines);
      bytes += sumOf([...lines.ready, ...lines.unnumbered], (piece) => piece.bytes.length);
      toNumber += lines.unnumberedCount;
      if (bytes >= INSERT_BYTES) await flush();
    },
    async finish() {
      await flush();
      await writing;
      const width = Math.ceil(FAMILIES / Math.ceil(toNumber / SLICE_ROWS));
      for (let first = 0; toNumber > 0 && first < FAMILIES; first += width) {
        await db.run(numberedInto(unnumbered, sql`family >= ${first} AND family < ${first + width}`));
      }
    },
    idle: () => writing.catch(() => {}),
  };
}
