import { isOutOfMemory } from "../../lib/clickhouse/connection.ts";
import { anyOf, identifier, type Relation, relation, Sql, sql, subquery, unionAll } from "../../lib/clickhouse/sql.ts";
import { type AttributeSource, fieldOf, idOf, isAttribute } from "../../lib/features/definition.ts";
import {
  contributionOf,
  eventTypeOf,
  groupingsOf,
  mayContribute,
  signedContributions,
} from "../../lib/features/offline/contributions.ts";
import { enrich } from "../../lib/features/offline/enrich.ts";
import { mayInherit, needsImpression, outcomesNaming } from "../../lib/features/offline/inherited.ts";
import { dependsOnPredictions, needsPrediction } from "../../lib/features/offline/predicted.ts";
import type { Reader } from "../../lib/features/offline/reader.ts";
import { readsSnapshots, stageSnapshotContributions } from "../../lib/features/offline/snapshot-rows.ts";
import type { Row } from "../../lib/features/online/entry.ts";
import type { Watermark } from "../../lib/features/online/store.ts";
import type { Table } from "../../lib/features/online/tables.ts";
import { groupBy } from "../../lib/groups.ts";
import { KNOWN_AT } from "../../lib/store/event-columns.ts";
import { columnsOf, IS_LOADED, loadsOf } from "../../lib/store/loads.ts";
import { changedSince, committed, currentView, eventsOf, inHours, type ReadView } from "../../lib/store/read-view.ts";
import { DAY } from "../../lib/time/duration.ts";
import { formatDay, hourOf } from "../../lib/time/instant.ts";
import type { EventType } from "../../schemas/index.ts";

// Finds what changed between two watermarks: the rows to add, and the keys to recompute. update.ts has the overview.

/** What one step brings to one table. */
export interface Changes {
  added: Map<string, Row[]>;
  /** Keys for which something that was added earlier no longer holds. They are recomputed. */
  dirtyKeys: Set<string>;
}

/** With more new events than this, reloading a table is cheaper than adding them. */
export const MAX_EVENTS = 100_000;

/** A step holds the keys and values of its events in memory, so their size is limited too. */
const MAX_RESULT_BYTES = 64 * 2 ** 20;
/** ClickHouse's error code for exceeding `max_result_bytes`. */
const RESULT_TOO_LARGE = "396";

class TooManyChanges extends Error {}

/**
 * Selects each distinct expression once, and says where each of `expressions` is found among those. Features often
 * share a key or a value, and a longer query is slower.
 */
function withoutRepeats(expressions: Sql[]): { selected: Sql[]; indexes: number[] } {
  const texts = [...new Set(expressions.map(({ text }) => text))];
  return {
    selected: texts.map((text) => sql`toString(${new Sql(text)})`),
    indexes: expressions.map(({ text }) => texts.indexOf(text)),
  };
}

interface ContributionQuery {
  events: Relation;
  /** No event needs a field from an impression or a prediction, so those joins can be skipped. */
  areSelfContained?: boolean;
  until: number;
  isWanted(knownAt: Sql, batch: Sql): Sql;
}

/** Calls `take` for each contribution that `isWanted` accepts. One query serves all the tables. */
async function readContributions(
  reader: Reader,
  tables: Table[],
  { events, areSelfContained, until, isWanted }: ContributionQuery,
  take: (table: Table, key: string, row: Row) => void,
): Promise<void> {
  const sources = tables.map(({ source }) => source);
  const candidates = relation`SELECT * FROM ${events} WHERE ${anyOf(sources.map(mayContribute))}`;
  const all = tables.flatMap((table) =>
    signedContributions(table.source, areSelfContained).map((one) => ({ ...one, table })),
  );
  const keys = withoutRepeats(all.map(({ key, knownAt, batch }) => sql`if(${isWanted(knownAt, batch)}, ${key}, '')`));
  const values = withoutRepeats(all.map(({ json }) => json));
  const rows = await reader.db.rows<{
    time: number;
    received: number;
    id: string;
    keys: string[];
    values: string[];
  }>(sql`
    SELECT event_time AS time, received_at AS received, id, ${keys.selected} AS keys, ${values.selected} AS values
    FROM ${await enrich(reader, candidates, sources, until, areSelfContained)} LIMIT ${MAX_EVENTS + 1}
    SETTINGS max_result_bytes = ${MAX_RESULT_BYTES}`);
  if (rows.length > MAX_EVENTS) throw new TooManyChanges();
  for (const [index, { table, n }] of all.entries()) {
    const [keyAt = 0, valueAt = 0] = [keys.indexes[index], values.indexes[index]];
    for (const row of rows) {
      const key = row.keys[keyAt];
      if (key) take(table, key, [row.time, row.received, row.id, row.values[valueAt] ?? "", n]);
    }
  }
}

/** The OR of the conditions that are defined, or undefined if none is. */
function anyDefined(conditions: (Sql | undefined)[]): Sql | undefined {
  const given = conditions.filter((condition) => condition !== undefined);
  return given.length ? anyOf(given) : undefined;
}

/** A condition on events: this one lies within the watermark, so the tables already hold it. */
const wasRead = ({ position, knownBefore }: Watermark): Sql =>
  sql`batch <= ${position} AND ${KNOWN_AT} < ${knownBefore}`;

/**
 * A late change to an attribute that an aggregate groups by. Events of the entities `keys` that happened after the
 * moment `first` may now belong to another group.
 */
interface Regrouping {
  attribute: AttributeSource;
  first: number;
  keys: Sql;
}

async function findRegroupings({ db, view }: Reader, tables: Table[], before: Watermark): Promise<Regrouping[]> {
  const found: Regrouping[] = [];
  const attributes = new Map(tables.flatMap(({ source }) => groupingsOf(source)).map((part) => [idOf(part), part]));
  for (const attribute of attributes.values()) {
    const setsAttribute = sql`${contributionOf(attribute).key} != ''`;
    const late = relation`
      SELECT * FROM ${changedSince({ position: before.position }, view, "attribute")}
      WHERE ${setsAttribute} AND ${KNOWN_AT} < ${before.knownBefore}`;
    const first = await db.one<{ event: number | null; load: number | null }>(sql`
      SELECT (SELECT min(${KNOWN_AT}) FROM ${late}) AS event, (
        SELECT min(known_at) FROM ${loadsOf(view, columnsOf(attribute))}
        WHERE batch > ${before.position} AND known_at < ${before.knownBefore}) AS load`);
    if (first.event) found.push({ attribute, first: first.event, keys: sql`SELECT key FROM ${late}` });
    // A load confirms the keys that it does not write, which overrules their older posted values too.
    const posted = sql`SELECT key FROM ${eventsOf(view, "attribute")} WHERE NOT ${IS_LOADED} AND ${setsAttribute}`;
    if (first.load) found.push({ attribute, first: first.load, keys: posted });
  }
  return found;
}

/** The aggregate's keys under which the reader's view counts the rows of snapshots dated after `first`. */
async function regroupedSnapshotKeys(reader: Reader, { source }: Table, first: number): Promise<string[]> {
  const rows = await stageSnapshotContributions(reader, source, sql`as_of > ${first}`, sql`true`);
  const keys = rows
    ? await reader.db.column<string>(sql`SELECT DISTINCT key FROM ${rows} LIMIT ${MAX_EVENTS + 1}`)
    : [];
  if (keys.length > MAX_EVENTS) throw new TooManyChanges();
  return keys;
}

/**
 * A condition for the events whose earlier contributions may no longer hold: they or their impression were displaced, a
 * prediction came late, or the attribute that groups them changed. Undefined if there are none.
 */
async function invalidatedEvents(
  reader: Reader,
  type: EventType,
  tables: Table[],
  before: Watermark,
  regrouped: Regrouping[],
): Promise<Sql | undefined> {
  const { db, view } = reader;
  const conditions: (Sql | undefined)[] = [];
  const isDisplaced = (of: EventType): Sql => sql`type = ${of} AND batch > ${before.position} AND ${committed(view)}`;
  if (view.displacements) {
    const hours = await db.column<number>(sql`SELECT DISTINCT hour FROM displaced WHERE ${isDisplaced(type)}`);
    if (hours.length)
      conditions.push(sql`${inHours(hours)} AND id IN (SELECT id FROM displaced WHERE ${isDisplaced(type)})`);
    if (tables.some(({ source }) => mayInherit(source)))
      conditions.push(await outcomesNaming(db, sql`SELECT id FROM displaced WHERE ${isDisplaced("impression")}`));
  }
  const late = relation`
    SELECT * FROM ${changedSince({ position: before.position }, view, "prediction")} WHERE ${KNOWN_AT} < ${before.knownBefore}`;
  const sources = tables.map(({ source }) => source);
  conditions.push(await dependsOnPredictions(reader, type, sources, late, wasRead(before)));
  for (const { attribute, first, keys } of regrouped) {
    const field = identifier(fieldOf(attribute));
    conditions.push(
      sql`hour >= ${hourOf(first)} AND event_time > ${first} AND (${field} = '' OR ${field} IN (${keys}))`,
    );
  }
  return anyDefined(conditions);
}

async function collectChanges(
  reader: Reader,
  tables: Table[],
  before: Watermark,
  until: number,
  changes: Map<Table, Changes>,
): Promise<void> {
  const { db, view } = reader;
  const byType = groupBy(tables, ({ source }) => eventTypeOf(source));
  const readsImpressions = tables.some(({ source }) => mayInherit(source));
  const isNew = (knownAt: Sql, batch: Sql): Sql =>
    sql`((${batch} > ${before.position} OR ${knownAt} >= ${before.knownBefore}) AND ${knownAt} < ${until})`;
  // `isNew` implies this. It is on plain columns, so the engine can skip old parts without reading them.
  const isRecent = sql`(batch > ${before.position} OR received_at >= ${before.knownBefore}
    OR stored_on >= ${formatDay(Math.max(0, before.knownBefore - DAY))} AND replayed_at >= ${before.knownBefore})`;
  const types = [...new Set<EventType>([...byType.keys(), ...(readsImpressions ? (["impression"] as const) : [])])];
  // Count only the attribute events that these tables read, or one large load would have every table reloaded.
  const isUsedAttribute = anyOf(
    (byType.get("attribute") ?? []).map(({ source }) =>
      isAttribute(source) ? sql`${contributionOf(source).key} != ''` : mayContribute(source),
    ),
  );
  const fresh = await db.stage(
    "fresh",
    sql`
      SELECT * FROM ${eventsOf(view, types)}
      WHERE ${isRecent} AND ${isNew(KNOWN_AT, sql`batch`)} AND (type != 'attribute' OR ${isUsedAttribute}) LIMIT ${MAX_EVENTS + 1}`,
  );
  const needsJoin = anyOf([
    ...tables.map(({ source }) => needsImpression(source)),
    needsPrediction((byType.get("impression") ?? []).map(({ source }) => source)),
  ]);
  const predictions = relation`
    SELECT * FROM ${eventsOf(view, "prediction")} WHERE ${isRecent} AND ${isNew(KNOWN_AT, sql`batch`)}`;
  const counts = await db.rows<{ type: EventType; events: number; needing_join: number }>(sql`
    SELECT type, count() AS events, countIf(${needsJoin}) AS needing_join FROM ${fresh} GROUP BY type`);
  if (counts.reduce((sum, { events }) => sum + events, 0) > MAX_EVENTS) throw new TooManyChanges();
  const has = (type: EventType): boolean => counts.some((count) => count.type === type);

  for (const [type, tablesOfType] of byType) {
    await db.withScope(async () => {
      const parts = has(type) ? [sql`SELECT * FROM ${fresh} WHERE type = ${type}`] : [];
      const sources = tablesOfType.map(({ source }) => source);
      // Older events count from now if the impression or prediction that they waited for has just come.
      const unblocked = anyDefined([
        type === "outcome" && readsImpressions && has("impression")
          ? await outcomesNaming(db, sql`SELECT id FROM ${fresh} WHERE type = 'impression'`)
          : undefined,
        await dependsOnPredictions(reader, type, sources, predictions, wasRead(before)),
      ]);
      if (unblocked)
        parts.push(
          sql`SELECT * FROM ${eventsOf(view, type)} WHERE ${unblocked} AND NOT ${isNew(KNOWN_AT, sql`batch`)}`,
        );
      if (parts.length) {
        const areSelfContained = !unblocked && counts.every((count) => count.needing_join === 0);
        await db.withScope(() =>
          readContributions(
            reader,
            tablesOfType,
            { events: subquery(unionAll(parts)), areSelfContained, until, isWanted: isNew },
            (table, key, row) => {
              const added = changes.get(table)?.added;
              added?.get(key)?.push(row) ?? added?.set(key, [row]);
            },
          ),
        );
      }
      const regrouped = await findRegroupings(reader, tablesOfType, before);
      const invalidated = await invalidatedEvents(reader, type, tablesOfType, before, regrouped);
      // Read the events under the old view and under the new: the key that one left and the key that it joined are both
      // dirty.
      for (const oldOrNewView of invalidated ? [await currentView(db, before.position), view] : ([] as ReadView[])) {
        const events = relation`SELECT * FROM ${eventsOf(oldOrNewView, type)} WHERE ${invalidated ?? false}`;
        await db.withScope(() =>
          readContributions(
            { ...reader, view: oldOrNewView },
            tablesOfType,
            { events, until, isWanted: () => sql`true` },
            (table, key) => changes.get(table)?.dirtyKeys.add(key),
          ),
        );
        if (regrouped.length === 0) continue;
        const first = Math.min(...regrouped.map((one) => one.first));
        for (const table of tablesOfType.filter(
          ({ source }) => readsSnapshots(source) && groupingsOf(source).length > 0,
        ))
          for (const key of await db.withScope(() =>
            regroupedSnapshotKeys({ ...reader, view: oldOrNewView }, table, first),
          ))
            changes.get(table)?.dirtyKeys.add(key);
      }
    });
  }
}

/** What has changed for some tables since `before`, among what is known before `until`. Undefined if it is too much. */
export async function readChanges(
  reader: Reader,
  tables: Table[],
  before: Watermark,
  until: number,
): Promise<Map<Table, Changes> | undefined> {
  const changes = new Map(tables.map((table): [Table, Changes] => [table, { added: new Map(), dirtyKeys: new Set() }]));
  try {
    await collectChanges(reader, tables, before, until, changes);
    return changes;
  } catch (error) {
    // Wide events can exhaust memory before `MAX_EVENTS` is reached.
    const isTooWide = isOutOfMemory(error) || (error as { code?: string }).code === RESULT_TOO_LARGE;
    if (error instanceof TooManyChanges || isTooWide) return undefined;
    throw error;
  }
}
