import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { InboxRow } from "../../lib/events/row.ts";
import { groupBy } from "../../lib/groups.ts";
import { inboxLine } from "../../lib/store/inbox.ts";
import { SLICE_ROWS } from "../../lib/store/slices.ts";
import type { Admitted } from "./row-events.ts";

/** Gathers an import's events in the inbox, where nothing sees them until they are settled. */
export interface Staging {
  add(file: number, admitted: Admitted[]): void;
  addRejected(file: number, row: InboxRow): void;
  /** Writes what has gathered if it is much. The write goes on while the next rows are read. */
  flushIfFull(): Promise<void>;
  finish(): Promise<void>;
  /** Resolves once no write is running. */
  idle(): Promise<void>;
}

const INSERT_CHARACTERS = 8 * 2 ** 20;
const FAMILIES = 0x1000;

// Identical events with generated ids must stay apart, so the second and later get a number. Counting them here
// would take memory for every row of the file, so they go through a table on disk. A `unit` is an event with the
// outcomes of its row, which share its number; a `family` is a range of ids.

/** Identical impressions are numbered by their outcomes, so that neither row order nor later clicks renumber them. */
function rankOf(outcomes: Admitted[]): string {
  const marks = outcomes.map(({ row }) => `${String(row.event_time).padStart(15, "0")}${row.id}`);
  return `${marks.sort().join("")}~`;
}

function numberedInto(unnumbered: Sql, range: Sql): Sql {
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

export async function openStaging(db: Db, source: string): Promise<Staging> {
  const unnumbered = await db.stage(
    "unnumbered",
    sql`
      SELECT *, toUInt16(0) AS family, toUInt64(0) AS unit, '' AS rank, false AS numbers_id, false AS numbers_link
      FROM inbox LIMIT 0`,
    sql`MergeTree ORDER BY family SETTINGS index_granularity = 2048, min_bytes_for_wide_part = 1073741824`,
  );
  const waiting = { ready: [] as string[], unnumbered: [] as string[] };
  let characters = 0;
  let offset = 0;
  let toNumber = 0;
  let writing: Promise<void> = Promise.resolve();

  function push(lines: string[], row: InboxRow, file: number): void {
    row.file = file;
    const line = inboxLine(JSON.stringify(row), source, ++offset);
    characters += line.length;
    lines.push(line);
  }

  async function flush(): Promise<void> {
    await writing;
    const [ready, rest] = [waiting.ready.splice(0).join("\n"), waiting.unnumbered.splice(0).join("\n")];
    characters = 0;
    writing = db.insert("inbox", ready).then(() => db.insert(unnumbered, rest));
    // The failure is thrown by the next flush.
    writing.catch(() => {});
  }

  function addUnit(file: number, head: Admitted, outcomes: Admitted[]): void {
    const unit = { family: Number.parseInt(head.row.id.slice(0, 3), 16), unit: offset + 1 };
    head.row.rank = rankOf(outcomes);
    for (const { row, draft } of [head, ...outcomes]) {
      push(
        waiting.unnumbered,
        Object.assign(row, unit, { numbers_id: draft.needsId, numbers_link: row !== head.row }),
        file,
      );
      toNumber++;
    }
  }

  return {
    add(file, admitted) {
      let outcomesOf: Map<Admitted | undefined, Admitted[]> | undefined;
      for (const event of admitted) {
        const { row, draft, parent } = event;
        if (parent?.draft.needsId) continue;
        if (!draft.needsId) {
          push(waiting.ready, row, file);
          continue;
        }
        outcomesOf ??= groupBy(admitted, ({ parent }) => parent);
        addUnit(file, event, outcomesOf.get(event) ?? []);
      }
    },
    addRejected: (file, row) => push(waiting.ready, row, file),
    flushIfFull: async () => (characters >= INSERT_CHARACTERS ? flush() : undefined),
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
