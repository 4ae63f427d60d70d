import { isIn, type Relation, relation, sql } from "../../lib/clickhouse/sql.ts";
import type { Db, Store } from "../../lib/clickhouse/store.ts";
import { hasAnyTombstone, isTheirs, type Persons } from "../../lib/erasure/subjects.ts";
import { subjectsOf } from "../../lib/erasure/tables.ts";
import { idOf, isAttribute } from "../../lib/features/definition.ts";
import { contributionOf, eventTypeOf, groupingsOf } from "../../lib/features/offline/contributions.ts";
import { enrich } from "../../lib/features/offline/enrich.ts";
import { openReader } from "../../lib/features/offline/open-reader.ts";
import { layOut } from "../../lib/features/online/tables.ts";
import type { Project } from "../../lib/project/project.ts";
import { currentView, epochOf } from "../../lib/store/read-view.ts";
import { deleteRows } from "../../lib/store/remove.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";
import { isCurrentSample } from "../monitor/parity.ts";
import { stageTheirEvents } from "./their-events.ts";

// The parity check keeps samples of served values. A sample is removed if an erased person's events went into its value:
// it may hold something of theirs, and parity could no longer reproduce it. All other samples stay.

/** Returns a table of the samples that the erasure will not change. The persons' events must still be stored. */
export async function stageUnchangedSamples(
  { config, clock }: Project,
  db: Db,
  persons: Persons,
): Promise<Relation | undefined> {
  const view = await currentView(db);
  const tables = layOut(config).tableGroups.flatMap((group) => group.tables);
  const samples = await db.stage(
    "current_samples",
    sql`
      SELECT * FROM feature_samples
      WHERE ${isCurrentSample(view)} AND position <= ${view.position} AND NOT ${isTheirs(subjectsOf("feature_samples"), persons)}`,
  );
  const sampled = await db.column<string>(sql`SELECT DISTINCT online_table FROM ${samples}`);
  if (sampled.length === 0) return undefined;

  const theirs = await stageTheirEvents(db, persons);
  const described = await db.column<string>(sql`
    SELECT DISTINCT entity FROM ${theirs} WHERE type = 'attribute' AND entity NOT IN ('user', 'session')`);
  const changed = await db.stage("changed_keys", sql`SELECT '' AS online_table, '' AS key LIMIT 0`);
  const reader = openReader(db, view, clock());
  const checked: string[] = [];
  for (const { name, source } of tables) {
    await db.withScope(async () => {
      // If they wrote an item's attribute that the feature groups by, any key may change, so none of its samples is kept.
      if (!sampled.includes(name) || groupingsOf(source).some(({ entity }) => described.includes(entity))) return;
      const events = relation`SELECT * FROM ${theirs} WHERE type = ${eventTypeOf(source)}`;
      const enriched = isAttribute(source) ? events : await enrich(reader, events, [source], FAR_FUTURE);
      await db.run(sql`
      INSERT INTO ${changed}
      SELECT DISTINCT ${name}, ${contributionOf(source).key} FROM ${enriched}
      UNION ALL
      SELECT DISTINCT ${name}, key FROM remains WHERE source = ${idOf(source)} AND ${hasAnyTombstone(sql`marks`, persons)}`);
      checked.push(name);
    });
  }
  return db.stage(
    "unchanged_samples",
    sql`
      SELECT *, ${epochOf(view)} AS epoch FROM ${samples}
      WHERE ${isIn(sql`online_table`, checked)} AND (online_table, key) NOT IN (SELECT * FROM ${changed})`,
  );
}

/** Removes the samples from before the batch `erasedAt`, except those of `unchanged`. */
export async function replaceSamples(store: Store, db: Db, erasedAt: number, unchanged?: Relation): Promise<void> {
  await deleteRows(store, "feature_samples", sql`position < ${erasedAt}`);
  if (!unchanged) return;
  // None is kept if the past has also changed in another way meanwhile, as when an import was undone.
  const epoch = epochOf(await currentView(db, erasedAt - 1));
  await db.run(sql`
    INSERT INTO feature_samples SELECT * EXCEPT epoch REPLACE (${erasedAt} AS unchanged_by) FROM ${unchanged} WHERE epoch = ${epoch}`);
}
