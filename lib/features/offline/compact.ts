import { list, type Relation, type Sql, sql } from "../../clickhouse/sql.ts";
import { IS_LOADED } from "../../store/loads.ts";
import { isAttribute, type Source } from "../definition.ts";
import { earliestAt, spanOf } from "../span.ts";
import { expiry, isSummed } from "./contributions.ts";

export const ROW_COLUMNS = sql`key, event_time, received_at, id, json, n, amount`;

/**
 * Merges `rows` into the fewest that give the same values at every moment from `cut` on, whatever events come later. A
 * merged row stands for `n` events, and has the time of the latest. Rows that differ in `keptColumns` are not merged,
 * and keep those columns.
 */
export function compact(source: Source, rows: Relation, cut: number, keptColumns: Sql[] = []): Sql {
  const span = spanOf(source);
  const counts = sql`key != '' AND event_time >= ${earliestAt(span, cut)}`;
  if (isAttribute(source) || source.aggregate === "last" || source.aggregate === "list") {
    // An attribute keeps what was last loaded beside what was last posted, since a later load may confirm the former.
    const [limit, groups] = isAttribute(source) ? [1, [sql`key`, sql`is_loaded`]] : [source.limit, [sql`key`]];
    // Sort by group first: a sort can spill to disk, and `LIMIT BY` then need not hold every key in memory.
    return sql`
      SELECT ${list([ROW_COLUMNS, ...keptColumns])} FROM (SELECT *, ${IS_LOADED} AS is_loaded FROM ${rows} WHERE ${counts})
      ORDER BY ${list([...groups, ...keptColumns])}, event_time DESC, received_at DESC, id DESC
      LIMIT ${limit} BY ${list([...groups, ...keptColumns])}`;
  }
  const number = sql`toFloat64OrZero(json)`;
  const bucket = sql`${expiry(span)}, ${span.decayEpoch ? sql`intDiv(event_time, ${span.decayEpoch})` : sql`''`}`;
  const isExtreme = source.aggregate === "max" || source.aggregate === "min";
  const extreme = source.aggregate === "max" ? sql`argMax(json, ${number})` : sql`argMin(json, ${number})`;
  const [groups, json] = isSummed(source) ? [bucket, sql`''`] : isExtreme ? [bucket, extreme] : [sql`json`, sql`json`];
  return sql`
    SELECT key, latest AS event_time, arrived AS received_at, '' AS id, kept AS json, events AS n,
      ${list([sql`total AS amount`, ...keptColumns])}
    FROM (
      SELECT key, max(event_time) AS latest, argMax(received_at, event_time) AS arrived, ${json} AS kept,
        sum(n) AS events, ${list([sql`sum(amount) AS total`, ...keptColumns])}
      FROM ${rows} WHERE ${counts} GROUP BY key, ${list([groups, ...keptColumns])})`;
}
