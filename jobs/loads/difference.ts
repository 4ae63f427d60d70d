import { type Relation, relation, type Sql, sql, unionAll } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { ManagedSource } from "../../lib/features/managed-sources.ts";
import { KNOWN_AT } from "../../lib/store/event-columns.ts";
import { contentOf, IS_LOADED, LOAD_ID_PREFIXES, type Load } from "../../lib/store/loads.ts";
import { betweenHours, eventsOf, type ReadView } from "../../lib/store/read-view.ts";
import { SLICE_ROWS, shardsBy } from "../../lib/store/slices.ts";
import { hourOf } from "../../lib/time/instant.ts";
import type { LoadReport } from "../../schemas/types/api.ts";
import { clearedValues, type Draft, latestLoad } from "./switch.ts";

export interface Comparison {
  view: ReadView;
  source: ManagedSource;
  /** A table of `key` and `values`. */
  rows: Relation;
  draft: Draft;
  /** The loads before and after this one. Only a load of history has one after it. */
  previous?: Load;
  next?: Load;
}

type Counts = Pick<LoadReport, "changed" | "removed" | "renewed">;

/** One thread, to leave a core for serving. */
const ONE_THREAD = sql`SETTINGS max_threads = 1`;

/** The keys to write, each with its `verdict`. `dated` is the event time that this load's rows get. */
function verdictsOf(
  { view, source, rows, draft: { dated, oldest, known_at }, previous }: Comparison,
  others: Load[],
  keys: Sql,
): Sql {
  const sides = [
    sql`SELECT key, 'new' AS side, sipHash64(values) AS hash, toInt64(0) AS at FROM ${rows} WHERE ${keys}`,
  ];
  if (previous) {
    sides.push(
      ...[previous, ...others].map(
        (load) => sql`SELECT key, 'old', kept, written_at FROM ${contentOf(view, load, sql`sipHash64(values)`, keys)}`,
      ),
      sql`
        SELECT key, 'live', toUInt64(0), event_time FROM ${eventsOf(view, "attribute", betweenHours(hourOf(previous.oldest), hourOf(dated)))}
        WHERE entity = ${source.entity} AND NOT ${IS_LOADED} AND ${keys} AND event_time <= ${dated}
          AND ${known_at ? sql`${KNOWN_AT} <= ${known_at}` : true} AND hasAny(JSONExtractKeys(values), ${source.attributes})`,
    );
  }
  // An unchanged key is written again once in each `period`, so that no key's last write is older than `oldest`. Each
  // key has its own offset, so every load renews an even share.
  const period = dated - oldest;
  const renewalRoundAt = (time: Sql | number): Sql =>
    sql`intDiv(${time} + toInt64(cityHash64(key) % ${period}), ${period})`;
  return sql`
    SELECT key, multiIf(NOT is_there, 'removed', NOT was_there OR differs, 'changed', 'renewed') AS verdict
    FROM (
      SELECT key, max(side = 'new') AS is_there, max(side = 'old') AS was_there, maxIf(at, side = 'old') AS written_at,
        maxIf(hash, side = 'new') != maxIf(hash, side = 'old') AS differs, maxIf(at, side = 'live') >= written_at AS was_overwritten
      FROM (${unionAll(sides)}) GROUP BY key)
    WHERE is_there != was_there OR is_there AND (differs OR was_overwritten OR ${renewalRoundAt(dated)} > ${renewalRoundAt(sql`written_at`)})`;
}

/**
 * Fills `writes` with the keys that changed, were removed, are due for renewal, or were overwritten by a live event.
 */
export async function writeDifference(db: Db, comparison: Comparison, writes: Relation): Promise<Counts> {
  const { view, source, rows, draft, previous, next } = comparison;
  const counts: Counts = { changed: 0, removed: 0, renewed: 0 };
  // A column that used to be another source's may still have values for keys that this source does not have.
  const others: Load[] = [];
  for (const attribute of source.attributes.filter((name) => previous?.attributes.includes(name) === false)) {
    const load = await latestLoad(
      db,
      view,
      { ...source, attributes: [attribute] },
      sql`known_at <= ${previous?.known_at ?? 0}`,
    );
    if (load) others.push(load);
  }
  const largest = Math.max(1, draft.keys, previous?.keys ?? 0);
  for (const keys of shardsBy(sql`key`, Math.ceil(largest / SLICE_ROWS))) {
    await db.withScope(async () => {
      const verdicts = await db.stage("verdicts", sql`${verdictsOf(comparison, others, keys)} ${ONE_THREAD}`);
      const isWritten = sql`key IN (SELECT key FROM ${verdicts})`;
      const write = (content: Relation, dated: number, knownAt: number): Promise<void> =>
        db.run(sql`
        INSERT INTO ${writes} (key, values, id_prefix, event_time, received_at)
        SELECT key, if(kept = '', ${clearedValues(source)}, kept), if(kept = '', ${LOAD_ID_PREFIXES.removed}, ${LOAD_ID_PREFIXES.confirmed}), ${dated}, ${knownAt}
        FROM (SELECT key, max(kept) AS kept FROM (SELECT key, kept FROM ${content} UNION ALL SELECT key, '' FROM ${verdicts}) GROUP BY key)
        ${ONE_THREAD}`);
      await write(relation`SELECT key, values AS kept FROM ${rows} WHERE ${isWritten}`, draft.dated, 0);
      // When history is inserted, the next load's values must be written again for these keys: that load stored only
      // its differences from the previous one, and would otherwise inherit the inserted values.
      if (next) await write(contentOf(view, next, sql`values`, isWritten), next.dated, next.known_at);
      const found = await db.rows<{ verdict: keyof Counts; keys: number }>(
        sql`SELECT verdict, count() AS keys FROM ${verdicts} GROUP BY verdict`,
      );
      for (const { verdict, keys: number } of found) counts[verdict] += number;
    });
  }
  return counts;
}
