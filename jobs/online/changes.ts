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

/** What one step brings to one table. */
export interface Changes {
  added: Map<string, Row[]>;
  /** Keys for which something that was added earlier no longer holds. They are computed again. */
  spoilt: Set<string>;
}

/** With more events than this, loading a table again is cheaper than adding them. */
export const MAX_EVENTS = 100_000;

/** The same for their keys and values, which a step holds in memory. */
const MAX_RESULT_BYTES = 64 * 2 ** 20;
const RESULT_TOO_LARGE = "396";

class TooMany extends Error {}

/** Features often share a key or a value, and the query's time goes with its length. */
function withoutRepeats(expressions: Sql[]): { selected: Sql[]; places: number[] } {
  const texts = [...new Set(expressions.map(({ text }) => text))];
  return {
    selected: texts.map((text) => sql`toString(${new Sql(text)})`),
    places: expressions.map(({ text }) => texts.indexOf(text)),
  };
}

interface Wanted {
  events: Relation;
  /** None of the events lacks what it could take from its impression. */
  areWhole?: boolean;
  until: number;
  isWanted(knownAt: Sql, batch: Sql): Sql;
}

/** Calls `take` for each contribution that is wanted. One query serves all the tables. */
async function readContributions(
  reader: Reader,
  tables: Table[],
  { events, areWhole, until, isWanted }: Wanted,
  take: (table: Table, key: string, row: Row) => void,
): Promise<void> {
  const sources = tables.map(({ source }) => source);
  const candidates = relation`SELECT * FROM ${events} WHERE ${anyOf(sources.map(mayContribute))}`;
  const all = tables.flatMap((table) => signedContributions(table.source, areWhole).map((one) => ({ ...one, table })));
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
    FROM ${await enrich(reader, candidates, sources, until, areWhole)} LIMIT ${MAX_EVENTS + 1}
    SETTINGS max_result_bytes = ${MAX_RESULT_BYTES}`);
  if (rows.length > MAX_EVENTS) throw new TooMany();
  for (const [index, { table, n }] of all.entries()) {
    const [keyAt = 0, valueAt = 0] = [keys.places[index], values.places[index]];
    for (const row of rows) {
      const key = row.keys[keyAt];
      if (key) take(table, key, [row.time, row.received, row.id, row.values[valueAt] ?? "", n]);
    }
  }
}

/** Holds where one of the conditions that are given does. Undefined if none is given. */
function anyGiven(conditions: (Sql | undefined)[]): Sql | undefined {
  const given = conditions.filter((condition) => condition !== undefined);
  return given.length ? anyOf(given) : undefined;
}

/** Over an event: the tables had it before this step. */
const wasRead = ({ position, knownBefore }: Watermark): Sql =>
  sql`batch <= ${position} AND ${KNOWN_AT} < ${knownBefore}`;

/** The value of an attribute that is grouped by has changed in the past: for some `keys`, after the moment `first`. */
interface Regrouping {
  attribute: AttributeSource;
  first: number;
  keys: Sql;
}

async function regroupings({ db, view }: Reader, tables: Table[], before: Watermark): Promise<Regrouping[]> {
  const found: Regrouping[] = [];
  const attributes = new Map(tables.flatMap(({ source }) => groupingsOf(source)).map((part) => [idOf(part), part]));
  for (const attribute of attributes.values()) {
    const states = sql`${contributionOf(attribute).key} != ''`;
    const late = relation`
      SELECT * FROM ${changedSince({ position: before.position }, view, "attribute")}
      WHERE ${states} AND ${KNOWN_AT} < ${before.knownBefore}`;
    const first = await db.one<{ event: number | null; load: number | null }>(sql`
      SELECT (SELECT min(${KNOWN_AT}) FROM ${late}) AS event, (
        SELECT min(known_at) FROM ${loadsOf(view, columnsOf(attribute))}
        WHERE batch > ${before.position} AND known_at < ${before.knownBefore}) AS load`);
    if (first.event) found.push({ attribute, first: first.event, keys: sql`SELECT key FROM ${late}` });
    // A load overrules the older posted values of keys that it does not write.
    const posted = sql`SELECT key FROM ${eventsOf(view, "attribute")} WHERE NOT ${IS_LOADED} AND ${states}`;
    if (first.load) found.push({ attribute, first: first.load, keys: posted });
  }
  return found;
}

/** The keys of an aggregate that snapshots' rows from after `first` were or are counted under. */
async function regroupedSnapshotKeys(reader: Reader, { source }: Table, first: number): Promise<string[]> {
  const rows = await stageSnapshotContributions(reader, source, sql`as_of > ${first}`, sql`true`);
  const keys = rows
    ? await reader.db.column<string>(sql`SELECT DISTINCT key FROM ${rows} LIMIT ${MAX_EVENTS + 1}`)
    : [];
  if (keys.length > MAX_EVENTS) throw new TooMany();
  return keys;
}

/** Holds for the events whose contributions may have changed: they, their impression, its prediction or their group is another now. */
async function suspects(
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
  return anyGiven(conditions);
}

async function gather(
  reader: Reader,
  tables: Table[],
  before: Watermark,
  until: number,
  changes: Map<Table, Changes>,
): Promise<void> {
  const { db, view } = reader;
  const byType = groupBy(tables, ({ source }) => eventTypeOf(source));
  const lends = tables.some(({ source }) => mayInherit(source));
  const isNew = (knownAt: Sql, batch: Sql): Sql =>
    sql`((${batch} > ${before.position} OR ${knownAt} >= ${before.knownBefore}) AND ${knownAt} < ${until})`;
  // The same again, in terms that rule out old parts unread.
  const isRecent = sql`(batch > ${before.position} OR received_at >= ${before.knownBefore}
    OR stored_on >= ${formatDay(Math.max(0, before.knownBefore - DAY))} AND replayed_at >= ${before.knownBefore})`;
  const types = [...new Set<EventType>([...byType.keys(), ...(lends ? (["impression"] as const) : [])])];
  // So that one large load does not have every table loaded again.
  const isRead = anyOf(
    (byType.get("attribute") ?? []).map(({ source }) =>
      isAttribute(source) ? sql`${contributionOf(source).key} != ''` : mayContribute(source),
    ),
  );
  const fresh = await db.stage(
    "fresh",
    sql`
      SELECT * FROM ${eventsOf(view, types)}
      WHERE ${isRecent} AND ${isNew(KNOWN_AT, sql`batch`)} AND (type != 'attribute' OR ${isRead}) LIMIT ${MAX_EVENTS + 1}`,
  );
  const lacking = anyOf([
    ...tables.map(({ source }) => needsImpression(source)),
    needsPrediction((byType.get("impression") ?? []).map(({ source }) => source)),
  ]);
  const predictions = relation`
    SELECT * FROM ${eventsOf(view, "prediction")} WHERE ${isRecent} AND ${isNew(KNOWN_AT, sql`batch`)}`;
  const counts = await db.rows<{ type: EventType; events: number; lacking: number }>(sql`
    SELECT type, count() AS events, countIf(${lacking}) AS lacking FROM ${fresh} GROUP BY type`);
  if (counts.reduce((sum, { events }) => sum + events, 0) > MAX_EVENTS) throw new TooMany();
  const has = (type: EventType): boolean => counts.some((count) => count.type === type);

  for (const [type, own] of byType) {
    await db.withScope(async () => {
      const parts = has(type) ? [sql`SELECT * FROM ${fresh} WHERE type = ${type}`] : [];
      const sources = own.map(({ source }) => source);
      const waited = anyGiven([
        type === "outcome" && lends && has("impression")
          ? await outcomesNaming(db, sql`SELECT id FROM ${fresh} WHERE type = 'impression'`)
          : undefined,
        await dependsOnPredictions(reader, type, sources, predictions, wasRead(before)),
      ]);
      if (waited)
        parts.push(sql`SELECT * FROM ${eventsOf(view, type)} WHERE ${waited} AND NOT ${isNew(KNOWN_AT, sql`batch`)}`);
      if (parts.length) {
        const areWhole = !waited && counts.every((count) => count.lacking === 0);
        await db.withScope(() =>
          readContributions(
            reader,
            own,
            { events: subquery(unionAll(parts)), areWhole, until, isWanted: isNew },
            (table, key, row) => {
              const added = changes.get(table)?.added;
              added?.get(key)?.push(row) ?? added?.set(key, [row]);
            },
          ),
        );
      }
      const regrouped = await regroupings(reader, own, before);
      const suspect = await suspects(reader, type, own, before, regrouped);
      for (const seen of suspect ? [await currentView(db, before.position), view] : ([] as ReadView[])) {
        const events = relation`SELECT * FROM ${eventsOf(seen, type)} WHERE ${suspect ?? false}`;
        await db.withScope(() =>
          readContributions(
            { ...reader, view: seen },
            own,
            { events, until, isWanted: () => sql`true` },
            (table, key) => changes.get(table)?.spoilt.add(key),
          ),
        );
        if (regrouped.length === 0) continue;
        const first = Math.min(...regrouped.map((one) => one.first));
        for (const table of own.filter(({ source }) => readsSnapshots(source) && groupingsOf(source).length > 0))
          for (const key of await db.withScope(() => regroupedSnapshotKeys({ ...reader, view: seen }, table, first)))
            changes.get(table)?.spoilt.add(key);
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
  const changes = new Map(tables.map((table): [Table, Changes] => [table, { added: new Map(), spoilt: new Set() }]));
  try {
    await gather(reader, tables, before, until, changes);
    return changes;
  } catch (error) {
    // Events can be of any width, so fewer than the limit may be too many as well.
    const isTooWide = isOutOfMemory(error) || (error as { code?: string }).code === RESULT_TOO_LARGE;
    if (error instanceof TooMany || isTooWide) return undefined;
    throw error;
  }
}
