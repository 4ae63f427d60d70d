import { identifier, list, relation, type Sql, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import { type Db, type Store, toJsonLines } from "../../lib/clickhouse/store.ts";
import type { Column } from "../../lib/config/columns.ts";
import { AMENDMENTS, builtVersions, IS_REVISION, liveRevisions, revisionKey } from "../../lib/datasets/revisions.ts";
import { deleteRows, type Rewrite } from "../../lib/store/remove.ts";
import type { Alteration, Manifest } from "../../schemas/types/api.ts";
import { addStats, EMPTY_STATS, type HourStats, readHours, statsColumns } from "../join/hour-stats.ts";
import { describeRows } from "./summary.ts";

// Erasure and retention remove rows from published revisions in three steps, each of which is safe to repeat after a crash:
// `recount` stores the stats that each hour will have, the caller deletes the rows, and `amendManifests` updates the totals.

type Cause = Omit<Alteration, "rows_removed">;

/** Orders the rows of `recounts`: each call of `recount` writes a higher number. */
const ROUND = sql`JSONExtractUInt(tally, 'round')`;

const NO_ROWS = { rows: 0, positives: {}, mistyped: {}, checksum: "0" };

/**
 * Stores the stats that the hours of a table of examples will have once the rows that match `isRemoved` are deleted, and
 * the `rewrite` has been made.
 */
export async function recount(db: Db, table: string, isRemoved: Sql, rewrite?: Rewrite): Promise<void> {
  const [columns] = await db.column<string>(sql`
    SELECT JSONExtractRaw(value, 'manifest', 'columns') FROM ledger
    WHERE ${IS_REVISION} AND JSONExtractString(value, 'table') = ${table} LIMIT 1`);
  if (!columns) return;
  const examples = tableNamed(table);
  const touched = await db.stage(
    "touched",
    sql`SELECT DISTINCT _hour, toString(_run) AS _run FROM ${examples} WHERE ${isRemoved} OR ${rewrite?.where ?? false}`,
  );
  const kept = relation`SELECT * FROM ${examples} WHERE (_hour, _run) IN (SELECT * FROM ${touched}) AND NOT ${isRemoved}`;
  const values = Object.entries(rewrite?.values ?? {}).map(([name, value]) => sql`${value} AS ${identifier(name)}`);
  const rewritten = rewrite ? relation`SELECT * REPLACE (${list(values)}) FROM ${kept}` : kept;
  const left = await db.rows<HourStats & { hourAndRun: string }>(sql`
    SELECT concat(toString(_hour), ' ', _run) AS hourAndRun, ${statsColumns(JSON.parse(columns) as Column[])} FROM ${rewritten}
    GROUP BY _hour, _run`);
  const statsLeft = new Map(left.map(({ hourAndRun, ...stats }) => [hourAndRun, stats]));
  const touchedRuns = await db.rows<{ hour: number; run: string }>(
    sql`SELECT _hour AS hour, _run AS run FROM ${touched}`,
  );
  const { round } = await db.one<{ round: number }>(sql`SELECT max(${ROUND}) + 1 AS round FROM recounts`);
  const rows = touchedRuns.map(({ hour, run }) => {
    const stats = statsLeft.get(`${hour} ${run}`) ?? NO_ROWS;
    return { hour, run, rows: stats.rows, tally: JSON.stringify({ ...stats, round }) };
  });
  await db.insert("recounts", toJsonLines(rows));
}

/**
 * Call it after a recount with a rewrite. Readers take an hour's recount with the fewest rows, and a rewrite can change the
 * checksum without changing the number of rows. So of the recounts with equal rows, only the latest may stay.
 */
export async function dropOutdatedRecounts(store: Store): Promise<void> {
  const latest = sql`SELECT hour, run, rows, max(${ROUND}) FROM recounts GROUP BY hour, run, rows`;
  await deleteRows(store, "recounts", sql`(hour, run, rows, ${ROUND}) NOT IN (${latest})`);
}

export function amend(db: Db, manifest: Manifest, changes: Partial<Manifest>): Promise<void> {
  const { rows, positives, mistyped_values, span, checksum, altered, empty_because } = manifest;
  const earlier = { rows, positives, mistyped_values, span, checksum, altered, empty_because };
  return AMENDMENTS.write(db, [{ id: revisionKey(manifest), changes: { ...earlier, ...changes } }]);
}

/** Brings every manifest in line with the recounts. The cause may differ from revision to revision. */
export async function amendManifests(db: Db, causes: Cause | ((manifest: Manifest) => Cause)): Promise<void> {
  for (const id of await builtVersions(db)) {
    for (const revision of await liveRevisions(db, id)) {
      const { manifest } = revision;
      const total = [...(await readHours(db, revision)).values()].reduce(
        (sum, { stats }) => addStats(sum, stats),
        EMPTY_STATS,
      );
      const described = describeRows(manifest.definition, total);
      if (described.rows === manifest.rows && described.checksum === manifest.checksum) continue;
      const cause = typeof causes === "function" ? causes(manifest) : causes;
      const before = manifest.altered.find(({ by }) => by === cause.by)?.rows_removed ?? 0;
      await amend(db, manifest, {
        ...described,
        altered: [
          ...manifest.altered.filter(({ by }) => by !== cause.by),
          { ...cause, rows_removed: before + manifest.rows - total.rows },
        ],
        empty_because: total.rows ? null : `The last of its examples were removed by ${cause.by}.`,
      });
    }
  }
}
