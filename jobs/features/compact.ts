import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { isAttribute, type Source } from "../../lib/features/definition.ts";
import { earliestAt, spanOf } from "../../lib/features/span.ts";
import { expiry, isSummed } from "./contributions.ts";

export const ROW_COLUMNS = sql`key, event_time, received_at, id, json, n, amount`;

/**
 * The fewest rows that give the same values as `rows` at every moment from `cut` on, whatever comes later. A row
 * stands for `n` events, and has the time of their latest.
 */
export function compact(source: Source, rows: Sql, cut: number): Sql {
  const span = spanOf(source);
  const counting = sql`${rows} WHERE key != '' AND event_time >= ${earliestAt(span, cut)}`;
  if (isAttribute(source) || source.aggregate === "last" || source.aggregate === "list") {
    // By key first: a sort can spill to disk, and `LIMIT BY` then need not hold every key.
    return sql`
      SELECT ${ROW_COLUMNS} FROM ${counting}
      ORDER BY key, event_time DESC, received_at DESC, id DESC LIMIT ${isAttribute(source) ? 1 : source.limit} BY key`;
  }
  const number = sql`toFloat64OrZero(json)`;
  const bucket = sql`${expiry(span)}, ${span.era ? sql`intDiv(event_time, ${span.era})` : sql`''`}`;
  const isExtreme = source.aggregate === "max" || source.aggregate === "min";
  const extreme = source.aggregate === "max" ? sql`argMax(json, ${number})` : sql`argMin(json, ${number})`;
  const [groups, json] = isSummed(source) ? [bucket, sql`''`] : isExtreme ? [bucket, extreme] : [sql`json`, sql`json`];
  return sql`
    SELECT key, latest AS event_time, arrived AS received_at, '' AS id, kept AS json, events AS n, total AS amount
    FROM (
      SELECT key, max(event_time) AS latest, argMax(received_at, event_time) AS arrived, ${json} AS kept,
        sum(n) AS events, sum(amount) AS total
      FROM ${counting} GROUP BY key, ${groups})`;
}
