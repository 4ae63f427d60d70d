import { identifier, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { type Db, toJsonLines } from "../../lib/clickhouse/store.ts";
import type { Column } from "../../lib/config/columns.ts";
import type { Alteration, Manifest } from "../../lib/datasets/manifest.ts";
import { AMENDMENTS, builtVersions, IS_REVISION, liveRevisions, revisionKey } from "../../lib/datasets/revisions.ts";
import { describeRows } from "../join/summary.ts";
import { addTally, EMPTY_TALLY, readHours, type Tally, tallyColumns } from "../join/tally.ts";

// Rows leave a revision in three steps, each of which can be run again: recount, delete, amend.

type Cause = Omit<Alteration, "rows_removed">;

const NOTHING = { rows: 0, positives: {}, mistyped: {}, checksum: "0" };

/** Notes what will be left of each hour in a table of examples once the rows for which `goes` holds are gone. */
export async function recount(db: Db, table: string, goes: Sql): Promise<void> {
  const [columns] = await db.column<string>(sql`
    SELECT JSONExtractRaw(value, 'manifest', 'columns') FROM ledger
    WHERE ${IS_REVISION} AND JSONExtractString(value, 'table') = ${table} LIMIT 1`);
  if (!columns) return;
  const examples = identifier(table);
  const touched = await db.stage(
    "touched",
    sql`SELECT DISTINCT _hour, toString(_run) AS _run FROM ${examples} WHERE ${goes}`,
  );
  const left = await db.rows<Tally & { place: string }>(sql`
    SELECT concat(toString(_hour), ' ', _run) AS place, ${tallyColumns(JSON.parse(columns) as Column[])} FROM ${examples}
    WHERE (_hour, _run) IN (SELECT * FROM ${touched}) AND NOT ${goes} GROUP BY _hour, _run`);
  const tallies = new Map(left.map(({ place, ...tally }) => [place, tally]));
  const places = await db.rows<{ hour: number; run: string }>(sql`SELECT _hour AS hour, _run AS run FROM ${touched}`);
  const rows = places.map(({ hour, run }) => {
    const tally = tallies.get(`${hour} ${run}`) ?? NOTHING;
    return { hour, run, rows: tally.rows, tally: JSON.stringify(tally) };
  });
  await db.insert("recounts", toJsonLines(rows));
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
        (sum, { tally }) => addTally(sum, tally),
        EMPTY_TALLY,
      );
      if (total.rows === manifest.rows) continue;
      const cause = typeof causes === "function" ? causes(manifest) : causes;
      const before = manifest.altered.find(({ by }) => by === cause.by)?.rows_removed ?? 0;
      await amend(db, manifest, {
        ...describeRows(manifest.definition, total),
        altered: [
          ...manifest.altered.filter(({ by }) => by !== cause.by),
          { ...cause, rows_removed: before + manifest.rows - total.rows },
        ],
        empty_because: total.rows ? null : `The last of its examples were removed by ${cause.by}.`,
      });
    }
  }
}
