import { type Relation, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { EVENT_COLUMNS } from "../../lib/store/event-columns.ts";
import { CONTENT_HASH, ID_HIGH, ID_LOW, PRECEDENCE } from "../../lib/store/hashes.ts";
import { committed, type ReadView, storageDay } from "../../lib/store/read-view.ts";
import { SLICE_ROWS } from "../../lib/store/slices.ts";
import { inBatch, type OpenBatch } from "./batch.ts";

// Withdrawing an import hides its batch, which is enough for the ids that only this import delivered. An id that has
// other deliveries is deduplicated again without the import's: all its rows are hidden, and the rest are stored anew.

const RANGES = 4096;

/** `touched` holds every delivery, withdrawn ones too, of the ids to decide again. */
async function decideAgain(db: Db, touched: Relation, batch: OpenBatch, after: ReadView, day: string): Promise<void> {
  const { number, before } = batch;
  const isTouched = sql`hour IN (SELECT hour FROM ${touched}) AND ${ID_HIGH} IN (SELECT id_high FROM ${touched})`;
  const columns = sql`type, hour, ${EVENT_COLUMNS}`;
  await db.run(sql`
    INSERT INTO displaced (batch, type, hour, id, row_batch)
    SELECT ${number}, type, hour, id, batch FROM events WHERE ${isTouched} AND ${committed(before)}`);
  await db.run(sql`
    INSERT INTO copies (batch, stored_on, sign, ${columns})
    SELECT ${number}, ${day}, -sign, ${columns} FROM copies WHERE ${isTouched} AND ${committed(after)}`);

  // A repeated row of a file is only in `deliveries`, so its fields are taken from the identical row that was stored.
  const standing = await db.stage(
    "standing",
    sql`
      SELECT * EXCEPT (id_high, id_low, content, open_ended), still_open AS open_ended
      FROM (
        SELECT id_high AS high, id_low AS low, content AS hashed_content, received_at AS arrived, still_open,
          row_number() OVER (PARTITION BY id_high, id_low ORDER BY ${PRECEDENCE}, still_open, nth) = 1 AS wins
        FROM (
          SELECT id_high, id_low, content, received_at, nth, min(yields) AS yields, min(open_ended) AS still_open
          FROM ${touched} WHERE ${committed(after)} GROUP BY id_high, id_low, content, received_at, nth))
      JOIN (
        SELECT ${ID_HIGH} AS id_high, ${ID_LOW} AS id_low, ${CONTENT_HASH} AS content, ${columns}
        FROM (SELECT ${columns} FROM events WHERE ${isTouched} UNION ALL SELECT ${columns} FROM copies WHERE ${isTouched})
        LIMIT 1 BY id_high, id_low, content, received_at)
      ON high = id_high AND low = id_low AND hashed_content = content AND arrived = received_at`,
  );
  for (const [table, condition] of [
    [tableNamed("events"), sql`wins`],
    [tableNamed("copies"), sql`NOT wins`],
  ] as const) {
    await db.run(sql`
      INSERT INTO ${table} (batch, stored_on, ${columns})
      SELECT ${number}, ${day}, ${columns} FROM ${standing} WHERE ${condition}`);
  }
}

async function withdraw(
  db: Db,
  imported: number,
  batch: OpenBatch,
  day: string,
  onProgress: OnProgress,
): Promise<boolean> {
  const after = { ...batch.before, abandoned: [...batch.before.abandoned, imported] };
  const { rows } = await db.one<{ rows: number }>(
    sql`SELECT count() AS rows FROM deliveries WHERE batch = ${imported}`,
  );
  const width = Math.ceil(RANGES / Math.max(1, Math.ceil((4 * rows) / SLICE_ROWS)));
  let contested = false;
  for (let first = 0; first < RANGES; first += width) {
    await db.withScope(async () => {
      onProgress({ step: "Withdrawing events", done: first, total: RANGES });
      const inRange = sql`intDiv(id_high, ${2 ** 52}) BETWEEN ${first} AND ${first + width - 1}`;
      const touched = await db.stage(
        "touched",
        sql`
        SELECT * FROM deliveries WHERE ${inRange} AND id_high IN (SELECT id_high FROM deliveries WHERE ${inRange}
          AND batch = ${imported})
        QUALIFY countIf(batch != ${imported}) OVER (PARTITION BY id_high) > 0`,
      );
      if ((await db.rows(sql`SELECT 1 FROM ${touched} LIMIT 1`)).length > 0) {
        contested = true;
        await decideAgain(db, touched, batch, after, day);
      }
    });
  }
  return contested;
}

/** Takes an import's batch out of every later view, at once or not at all. */
export async function withdrawImport(
  { store, clock }: Project,
  imported: number,
  onProgress: OnProgress,
): Promise<void> {
  await store.withMutex("settle", () =>
    store.use("settle", (db) =>
      inBatch(store, db, async (batch) => {
        const { abandoned, withdrawn, displacements } = batch.before;
        if (abandoned.includes(imported)) return {};
        const contested = await withdraw(db, imported, batch, storageDay(batch.before, clock()), onProgress);
        return {
          abandoned: [...abandoned, imported],
          withdrawn: [...withdrawn, { batch: imported, by: batch.number }],
          displacements: displacements || contested,
        };
      }),
    ),
  );
}
