import { type Relation, relation, type Sql, sql } from "../../clickhouse/sql.ts";
import { stageEach } from "../../clickhouse/staging.ts";
import { describesPerson } from "../../events/row.ts";
import { whereSql } from "../../events/where-sql.ts";
import { groupBy, sumOf } from "../../groups.ts";
import { IS_SNAPSHOT_LOAD, LOAD_ID_PREFIXES, type Load, rowsOf } from "../../store/loads.ts";
import { committed, type Expiry, FIRST_DAY, type ReadView } from "../../store/read-view.ts";
import { shardsBy } from "../../store/slices.ts";
import { FAR_FUTURE } from "../../time/instant.ts";
import { isAttribute, type Source } from "../definition.ts";
import { compact, ROW_COLUMNS } from "./compact.ts";
import { contributionRows } from "./contributions.ts";
import { enrich } from "./enrich.ts";
import type { Reader } from "./reader.ts";

// An aggregate over attribute events counts every row of every load of a snapshot, as an event with the snapshot's time
// that arrived when the load was switched in. A load stores only what changed, so its full rows are rebuilt here:
//
// 1. A stored row holds from its own load until the next row of its key, and is repeated for each load in between.
// 2. That is done for a few loads at a time, so memory does not grow with their number.
// 3. The rows of one load share their times, so they are compacted to a few for each key of the aggregate.

/** The times of a piece's loads are written into its query, which must not grow too long. */
const MAX_LOADS_PER_PIECE = 1000;

export const readsSnapshots = (source: Source): boolean => !isAttribute(source) && source.from === "attribute";

/** A condition on `loads`: retention has folded this load's rows into the expired aggregate state. */
export function isExpiredLoad(expiry?: Pick<Expiry, "firstKnown" | "lastKnown"> & Partial<Expiry>): Sql {
  if (!expiry) return sql`false`;
  const { firstKnown, lastKnown, firstBatch = 0, position = firstBatch - 1 } = expiry;
  return sql`(batch <= ${position} AND known_at BETWEEN ${firstKnown} AND ${lastKnown})`;
}

/** The loads whose rows may count in a source and have not expired, as a subquery. */
export function snapshotLoadsFor(view: ReadView, source: Source): Relation {
  if (isAttribute(source) || !readsSnapshots(source)) return relation`SELECT * FROM loads LIMIT 0`;
  const [holder, column = ""] = source.of?.split(".") ?? [];
  return relation`
    SELECT * FROM loads
    WHERE ${IS_SNAPSHOT_LOAD} AND ${committed(view)} AND NOT ${isExpiredLoad(view.expiry)}
      AND ${whereSql("attribute", { entity: source.where.entity ?? "" })} AND as_of >= ${source.since ?? 0}
      AND ${holder !== "values" || sql`has(attributes, ${column})`}`;
}

/** The full rows of some loads, as attribute events. `loads` must have the same columns, and be in order. */
function asEvents(view: ReadView, loads: Load[], keys: Sql): Relation {
  const last = loads.at(-1) as Load;
  const stored = rowsOf(view, { ...last, oldest: Math.min(...loads.map(({ oldest }) => oldest)) });
  const integers = (numbers: number[]): Sql => sql`CAST(${numbers}, 'Array(Int64)')`;
  const starts = integers([0, ...loads.map(({ known_at }) => known_at)]);
  const loadsBefore = (time: Sql): Sql =>
    sql`transform(roundDown(${time} - 1, ${starts}), ${starts}, range(${loads.length + 1}), 0)`;
  const own = (field: "batch" | "known_at" | "as_of" | "oldest"): Sql =>
    sql`${integers(loads.map((load) => load[field]))}[nth + 1]`;
  // The id orders one load's rows in a list. It can end up where erasure would not find it, so a person's key is
  // hashed.
  const name = describesPerson({ type: "attribute", entity: last.entity }) ? sql`hex(sipHash64(key))` : sql`key`;
  return relation`
    SELECT * EXCEPT (nth, replaced_at) REPLACE (
      concat('$row:', toString(${own("batch")}), ':', ${name}) AS id, toUInt64(${own("batch")}) AS batch,
      ${own("as_of")} AS event_time, ${own("known_at")} AS received_at, toDate(${FIRST_DAY}) AS stored_on)
    FROM (
      SELECT *, nth FROM (
        SELECT *, leadInFrame(received_at, 1, toInt64(${FAR_FUTURE})) OVER (
          PARTITION BY key ORDER BY received_at ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) AS replaced_at
        FROM ${stored} WHERE ${keys})
      ARRAY JOIN range(${loadsBefore(sql`received_at`)}, ${loadsBefore(sql`replaced_at`)}) AS nth
      WHERE NOT startsWith(id, ${LOAD_ID_PREFIXES.removed}) AND event_time >= ${own("oldest")})`;
}

/** Splits loads into consecutive runs of about `rows` rows at most. */
function inRuns(loads: Load[], rows: number): Load[][] {
  const runs: Load[][] = [];
  for (const load of loads) {
    const run = runs.at(-1);
    if (run && run.length < MAX_LOADS_PER_PIECE && sumOf([...run, load], ({ keys }) => keys) <= rows) run.push(load);
    else runs.push([load]);
  }
  return runs;
}

/** Every row of those of a source's loads that meet `condition`, as subqueries of attribute events of bounded size. */
export async function snapshotRows(
  { db, view, sliceRows }: Reader,
  source: Source,
  condition: Sql,
): Promise<Relation[]> {
  if (!readsSnapshots(source)) return [];
  const loads = await db.rows<Load>(
    sql`SELECT * FROM ${snapshotLoadsFor(view, source)} WHERE keys > 0 AND ${condition} ORDER BY known_at`,
  );
  return [...groupBy(loads, ({ entity, attributes }) => JSON.stringify([entity, attributes])).values()]
    .flatMap((alike) => inRuns(alike, sliceRows))
    .flatMap((run) =>
      shardsBy(sql`key`, Math.ceil(sumOf(run, ({ keys }) => keys) / sliceRows)).map((keys) =>
        asEvents(view, run, keys),
      ),
    );
}

/**
 * What the rows of `snapshotRows` contribute to the `keys` of an aggregate: a table of `ROW_COLUMNS`, `known_at` and
 * `batch`. Undefined if no load meets `condition`.
 */
export async function stageSnapshotContributions(
  reader: Reader,
  source: Source,
  condition: Sql,
  keys: Sql,
): Promise<Relation | undefined> {
  async function contributionsOf(events: Relation): Promise<Sql> {
    const rows = contributionRows(source, await enrich(reader, events, [source], FAR_FUTURE));
    return sql`
      SELECT ${ROW_COLUMNS}, known_at, batch
      FROM (${compact(source, relation`SELECT * FROM ${rows} WHERE ${keys}`, 0, [sql`known_at`, sql`batch`])})`;
  }
  const pieces = await snapshotRows(reader, source, condition);
  return stageEach(reader.db, "snapshot_contributions", pieces, contributionsOf, sql`MergeTree ORDER BY tuple()`);
}
