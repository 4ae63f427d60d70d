import { identifier, list, type Sql, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { isInRevision } from "../../lib/datasets/examples.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import { DAY } from "../../lib/time/duration.ts";
import type { TimeRange } from "../../lib/time/instant.ts";
import type { LabelRates } from "../../schemas/types/api.ts";
import { shownIn } from "./export.ts";

const LONGEST_HOURLY = 3 * DAY;
const MAX_POSITION_ROWS = 1000;

/** The rates among a revision's examples that were shown in `range`. */
export async function labelRates(db: Db, revision: Revision, range: TimeRange = {}): Promise<LabelRates> {
  const examples = tableNamed(revision.table);
  const isWanted = sql`${isInRevision(revision)} AND ${shownIn(range)}`;
  // Aliases begin with an underscore, which no label's name can.
  const rates = Object.keys(revision.manifest.definition.labels).map(
    (name) => sql`${name}, sum(${identifier(name)} * weight) / sum(weight)`,
  );
  const figures = sql`count() AS _examples, map(${list(rates)}) AS _rates`;
  const byTime = <Row>(name: string, key: Sql): Promise<Row[]> =>
    db.rows(sql`
      SELECT _key AS ${identifier(name)}, _examples AS examples, _rates AS rates
      FROM (SELECT ${key} AS _key, ${figures} FROM ${examples} WHERE ${isWanted} GROUP BY _key) ORDER BY _key`);

  const { _examples, _from, _to, _positions } = await db.one<{
    _examples: number;
    _from: string;
    _to: string;
    _positions: number[];
  }>(sql`
    SELECT count() AS _examples, min(shown_at) AS _from, max(shown_at) AS _to,
      (SELECT groupArray(position) FROM (
        SELECT DISTINCT position FROM ${examples}
        WHERE ${isWanted} AND position IS NOT NULL ORDER BY position LIMIT ${MAX_POSITION_ROWS})) AS _positions
    FROM ${examples} WHERE ${isWanted}`);
  if (_examples === 0) return { span: null, examples: 0, days: [], positions: [] };
  const isShort = Date.parse(_to) - Date.parse(_from) <= LONGEST_HOURLY;
  return {
    span: { from: _from, to: _to },
    examples: _examples,
    days: await byTime("day", sql`toString(toDate(shown_at))`),
    hours: isShort ? await byTime("hour", sql`formatDateTime(toStartOfHour(shown_at), '%FT%TZ')`) : undefined,
    positions: await db.rows(sql`
      SELECT _key AS position, _last AS last_position, _examples AS examples, _rates AS rates FROM (
        SELECT least(position, ${Math.max(0, ..._positions)}) AS _key, max(position) AS _last, ${figures}
        FROM ${examples} WHERE ${isWanted} AND position IS NOT NULL GROUP BY _key)
      ORDER BY _key`),
  };
}
