import { identifier, list, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { isInRevision } from "../../lib/datasets/examples.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import { DAY } from "../../lib/time/duration.ts";
import { hourOf } from "../../lib/time/instant.ts";
import type { Comparison } from "../../schemas/types/api.ts";

const SPAN = 14 * DAY;
const MAX_REQUESTS = 1_000_000;

/**
 * Compares label rates between requests with stale and with fresh features, over a revision's last 14 days. It is an
 * observation and does not show a cause: a feature's `delay` setting is for experiments.
 */
export async function stalenessImpact(db: Db, revision: Revision): Promise<Comparison[]> {
  const { span, definition } = revision.manifest;
  const to = span ? Date.parse(span.to) : 0;
  const isInSpan = sql`at BETWEEN ${to - SPAN} AND ${to}`;
  const { rows } = await db.one<{ rows: number }>(sql`SELECT count() AS rows FROM feature_requests WHERE ${isInSpan}`);
  const requests = await db.stage(
    "requests",
    sql`
      SELECT request_id AS _request, groupUniqArrayArray(features) AS _read, groupUniqArrayArray(fell_back) AS _stale
      FROM feature_requests WHERE ${isInSpan}
        AND cityHash64(request_id) % ${Math.max(1, Math.ceil(rows / MAX_REQUESTS))} = 0 GROUP BY request_id`,
  );
  const labels = Object.keys(definition.labels).map((name) => sql`(${name}, ${identifier(name)})`);
  return db.rows(sql`
    SELECT feature, label, sum(stale_rows) AS examples, sum(stale_rate * stale_weight) / sum(stale_weight) AS rate,
      sum(fresh_rows) AS comparable_examples, sum(fresh_rate * stale_weight) / sum(stale_weight) AS comparable_rate
    FROM (
      SELECT toString(_feature) AS feature, _label.1 AS label, countIf(has(_stale, _feature) AS _is_stale) AS stale_rows,
        count() - stale_rows AS fresh_rows, sumIf(weight, _is_stale) AS stale_weight,
        avgWeightedIf(_label.2, weight, _is_stale) AS stale_rate, avgWeightedIf(_label.2, weight, NOT _is_stale) AS fresh_rate
      FROM (
        SELECT request_id, shown_at, platform, surface, position, weight, [${list(labels)}] AS _labels
        FROM ${tableNamed(revision.table)}
        WHERE ${isInRevision(revision)} AND _hour >= ${hourOf(to - SPAN)} AND request_id IN (SELECT _request
        FROM ${requests}))
      JOIN ${requests} ON request_id = _request
      ARRAY JOIN _read AS _feature ARRAY JOIN _labels AS _label
      GROUP BY feature, label, toHour(shown_at), platform, surface, position HAVING stale_rows > 0 AND fresh_rows > 0)
    GROUP BY feature, label ORDER BY feature, label`);
}
