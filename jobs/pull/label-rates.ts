import { identifier, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { fromExamples } from "../../lib/datasets/examples.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import { DAY } from "../../lib/time/duration.ts";
import { hourOf } from "../../lib/time/instant.ts";

interface Rates {
  examples: number;
  /** By label, weighted, so that sampling does not change them. */
  rates: Record<string, number>;
}

export interface LabelRates {
  days: (Rates & { day: string })[];
  positions: (Rates & { position: number })[];
}

const SPAN = 90 * DAY;
const MOST_POSITIONS = 50;

/** Over the last 90 days of a revision. */
export async function labelRates(db: Db, revision: Revision): Promise<LabelRates> {
  const { definition, span } = revision.manifest;
  const rates = Object.keys(definition.labels).map(
    (name) => sql`${name}, sum(${identifier(name)} * weight) / sum(weight)`,
  );
  const by = <Row>(name: string, key: Sql, limit: number): Promise<Row[]> =>
    db.rows(sql`
      SELECT _key AS ${identifier(name)}, _examples AS examples, _rates AS rates FROM (
        SELECT ${key} AS _key, count() AS _examples, map(${list(rates)}) AS _rates
        ${fromExamples(revision)} AND _hour >= ${span ? hourOf(Date.parse(span.to) - SPAN) : 0} AND _key IS NOT NULL
        GROUP BY _key ORDER BY _key LIMIT ${limit})`);
  return {
    days: await by("day", sql`toString(toDate(shown_at))`, SPAN / DAY + 1),
    positions: await by("position", sql`position`, MOST_POSITIONS),
  };
}
