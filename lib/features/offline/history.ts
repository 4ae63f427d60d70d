import { v4 as uuid } from "uuid";
import type { EventType } from "../../../schemas/index.ts";
import { type Relation, relation, type Sql, sql, subquery, tableNamed, unionAll } from "../../clickhouse/sql.ts";
import { toJsonLines } from "../../clickhouse/store.ts";
import { jsonMember, typedValue } from "../../events/where-sql.ts";
import { KNOWN_AT } from "../../store/event-columns.ts";
import { columnsOf, contentOf, type Load, loadsOf } from "../../store/loads.ts";
import { betweenHours, type Cursor, changedSince, type Expiry, eventsOf } from "../../store/read-view.ts";
import { HOUR } from "../../time/duration.ts";
import { FAR_FUTURE, hourOf } from "../../time/instant.ts";
import {
  type AggregateSource,
  type AttributeSource,
  FEATURE_RULES_VERSION,
  idOf,
  isAttribute,
  type Source,
} from "../definition.ts";
import { earliestAt, spanOf } from "../span.ts";
import { compact, ROW_COLUMNS } from "./compact.ts";
import {
  amountOf,
  contributionOf,
  contributionRows,
  eventTypeOf,
  groupingsOf,
  mayContribute,
  numberJson,
} from "./contributions.ts";
import { enrich } from "./enrich.ts";
import { mayInherit } from "./inherited.ts";
import { dependsOnPredictions, readsPredictions } from "./predicted.ts";
import type { Reader } from "./reader.ts";
import { readsSnapshots, snapshotLoadsFor, stageSnapshotContributions } from "./snapshot-rows.ts";

/**
 * A source's compacted contributions that were known before `cut` and committed up to batch `position`. A read starts
 * from the nearest checkpoint, and not from the first event. Under the empty key, a checkpoint lists the outcomes that
 * were still waiting for their impression.
 *
 * Checkpoints are stored in the tables `baselines` and `baseline_values`, whose column `baseline` is a checkpoint's id.
 * They have nothing to do with a feature's `baseline` setting.
 */
interface Checkpoint {
  baseline: string;
  cut: number;
  position: number;
  rows: number;
}

const EMPTY_CHECKPOINT: Checkpoint = { baseline: "", cut: 0, position: 0, rows: 0 };

/** For rows of `baseline_values`: their checkpoint's batch, read from its id so that unfinished ones have it too. */
export const CHECKPOINT_POSITION = sql`toUInt64OrZero(substringIndex(toString(baseline), ':', 1))`;

/**
 * Selects a source's expired aggregate state, which retention keeps in the table `remains`. Unlike a checkpoint it
 * cannot be computed again, so its name does not include `FEATURE_RULES_VERSION`.
 */
export const isExpiredStateOf = ({ carriedOn }: Expiry, source: Source): Sql =>
  sql`stored_on = ${carriedOn} AND source = ${idOf(source)}`;

const checkpointSourceId = (source: Source): string => idOf({ source, rules: FEATURE_RULES_VERSION });

export interface History {
  /**
   * Writes checkpoints up to `cut`, wherever enough events have come since the last. Returns the last one's size in
   * rows.
   */
  checkpoint(cut: number): Promise<number>;
  /**
   * The contributions to `keys` that decide their values from the moment `first` to `last`, with `ROW_COLUMNS`,
   * `known_at` and `batch`. It may stage tables.
   */
  between(first: number, last: number, keys: Sql): Promise<Relation>;
  /** The moments at which a read can start afresh, so that those on either side are best read separately. */
  cuts(): number[];
}

/** The `known_at` of each event and load that affects a source and has changed since the cursor. */
export function changesFor({ view }: Reader, source: Source, cursor: Cursor): Relation {
  const changed = (type: EventType, condition: Sql): Sql =>
    sql`SELECT ${KNOWN_AT} AS known_at FROM ${changedSince(cursor, view, type)} WHERE ${condition}`;
  const loaded = (loads: Relation): Sql =>
    sql`SELECT known_at FROM ${loads} WHERE batch > ${cursor.position} OR known_at > ${cursor.asOf ?? FAR_FUTURE}`;
  return subquery(
    unionAll([
      changed(eventTypeOf(source), mayContribute(source)),
      ...(mayInherit(source) ? [changed("impression", sql`true`)] : []),
      ...(readsPredictions(source) ? [changed("prediction", sql`NOT shadow`)] : []),
      ...(readsSnapshots(source) ? [loaded(snapshotLoadsFor(view, source))] : []),
      ...groupingsOf(source).flatMap((attribute) => [
        changed("attribute", mayContribute(attribute)),
        loaded(loadsOf(view, columnsOf(attribute))),
      ]),
    ]),
  );
}

/**
 * An attribute's contributions. Other keys are skipped before any JSON is read, and `arrayJoin` has the JSON parsed
 * once, not again for each condition.
 */
function attributeRows(source: AttributeSource, events: Sql, keys: Sql): Sql {
  const { json, knownAt } = contributionOf(source);
  return sql`
    SELECT key, event_time, received_at, id, arrayJoin([${json}]) AS json, toInt64(1), ${amountOf(source)}, ${knownAt}, batch
    FROM (${events}) WHERE key != '' AND ${keys} AND json != ''`;
}

/** A range of `KNOWN_AT`, written on plain columns so that the engine can skip parts without reading them. */
const isKnownBetween = (from: number, until: number): Sql => sql`
  received_at < ${until} AND replayed_at < ${until} AND (received_at >= ${from} OR replayed_at >= greatest(${from}, 1))`;

async function openHistory(reader: Reader, source: Source): Promise<History> {
  const { db, view, sliceRows, today, checkpointsUpTo = view.position } = reader;
  const [span, type] = [spanOf(source), eventTypeOf(source)];
  const { expiry, erasedAt } = view;
  // Skip checkpoints cut inside the expired range before it expired: they overlap the expired aggregate state, so
  // events would count twice. Skip those from before the first batch that is kept, too.
  const avoidsExpiredState = expiry
    ? sql`position >= ${expiry.firstBatch} AND (position >= ${expiry.batch} OR cut > ${expiry.lastKnown} OR cut <= ${expiry.firstKnown})`
    : true;
  let checkpoints = await db.rows<Checkpoint>(sql`
    SELECT baseline, cut, position, rows FROM baselines
    WHERE source = ${checkpointSourceId(source)} AND position BETWEEN ${erasedAt} AND ${checkpointsUpTo} AND ${avoidsExpiredState} ORDER BY cut, position`);
  const verified = new Set([EMPTY_CHECKPOINT]);

  /**
   * The latest valid checkpoint at `moment`. An import can add events behind a cut, which invalidates that checkpoint.
   */
  async function checkpointAt(moment: number): Promise<Checkpoint> {
    for (;;) {
      const nearest = checkpoints.findLast(({ cut }) => cut <= moment) ?? EMPTY_CHECKPOINT;
      if (verified.has(nearest)) return nearest;
      const { rows, first } = await db.one<{ rows: number; first: number }>(sql`
        SELECT count() AS rows, min(known_at) AS first FROM ${changesFor(reader, source, nearest)} WHERE known_at < ${nearest.cut}`);
      if (rows === 0) verified.add(nearest);
      else checkpoints = checkpoints.filter(({ position, cut }) => position !== nearest.position || cut <= first);
    }
  }

  // An event is never later than its arrival, which bounds the hours to read.
  const arrivals = (from: number, first: number, until: number, only = sql`true`): Sql => sql`
    SELECT * FROM ${eventsOf(view, type, betweenHours(hourOf(earliestAt(span, first)), hourOf(until)))}
    WHERE ${mayContribute(source)} AND ${isKnownBetween(from, until)} AND ${only}`;

  /** The events from before `cut` whose prediction may have come since. */
  async function predictedSince(cut: number, first: number, until: number): Promise<Sql[]> {
    if (cut === 0) return [];
    const predictions = relation`SELECT * FROM ${eventsOf(view, "prediction")} WHERE ${isKnownBetween(cut, until)}`;
    const depends = await dependsOnPredictions(reader, type, [source], predictions, isKnownBetween(0, cut));
    return depends ? [arrivals(0, first, cut, depends)] : [];
  }

  const loadArrivals = (from: number, first: number, until: number): Sql =>
    sql`known_at >= ${from} AND known_at < ${until} AND as_of >= ${earliestAt(span, first)}`;

  async function rowsFrom(start: Checkpoint, first: number, until: number, keys: Sql): Promise<Relation> {
    const isStored = sql`baseline = ${start.baseline}`;
    const compacted = (table: string, condition: Sql, knownAt: number): Sql =>
      sql`SELECT ${ROW_COLUMNS}, toInt64(${knownAt}) AS known_at, toUInt64(0) AS batch FROM ${tableNamed(table)}
      WHERE ${condition} AND key != '' AND ${keys}`;
    const [checkpointed, arrived] = [
      compacted("baseline_values", isStored, Math.max(start.cut - 1, 1)),
      arrivals(start.cut, first, until),
    ];
    if (isAttribute(source)) return relation`${checkpointed} UNION ALL ${attributeRows(source, arrived, keys)}`;
    const [past, events] = [[checkpointed], [arrived, ...(await predictedSince(start.cut, first, until))]];
    if (mayInherit(source) && start.rows > 0) {
      const hours = sql`hour IN (SELECT intDiv(event_time, ${HOUR}) FROM baseline_values WHERE ${isStored} AND key = '')`;
      events.push(
        sql`SELECT * FROM ${eventsOf(view, type, hours)}
        WHERE id IN (SELECT id FROM baseline_values WHERE ${isStored} AND key = '')`,
      );
    }
    if (expiry && start.cut <= expiry.lastKnown && expiry.lastKnown < until)
      past.push(compacted("remains", isExpiredStateOf(expiry, source), expiry.lastKnown));
    const loaded = await stageSnapshotContributions(reader, source, loadArrivals(start.cut, first, until), keys);
    if (loaded) past.push(sql`SELECT * FROM ${loaded}`);
    const rows = contributionRows(source, await enrich(reader, subquery(unionAll(events)), [source], until));
    // The checkpoint already holds what an event gave before its prediction came.
    const isNew = !readsPredictions(source) || sql`known_at >= ${start.cut}`;
    return relation`
      ${unionAll(past)}
      UNION ALL
      SELECT ${ROW_COLUMNS}, known_at, batch FROM ${rows} WHERE (key != '' AND ${isNew} OR is_waiting) AND ${keys}`;
  }

  async function writeCheckpoint(last: Checkpoint, cut: number): Promise<Checkpoint> {
    const [id, rows] = [`${view.position}:${uuid()}`, await rowsFrom(last, cut, cut, sql`true`)];
    const waiting = sql`SELECT ${ROW_COLUMNS} FROM ${rows} WHERE key = '' AND event_time >= ${earliestAt(span, cut)}`;
    for (const query of [compact(source, rows, cut), ...(mayInherit(source) ? [waiting] : [])]) {
      await db.run(sql`
        INSERT INTO baseline_values (baseline, stored_on, ${ROW_COLUMNS}) SELECT ${id}, ${today}, * FROM (${query})`);
    }
    const size = await db.one<{ rows: number }>(
      sql`SELECT count() AS rows FROM baseline_values WHERE baseline = ${id}`,
    );
    const made = { baseline: id, cut, position: view.position, ...size };
    if (!(await reader.isPurged()))
      await db.insert("baselines", toJsonLines([{ source: checkpointSourceId(source), ...made }]));
    checkpoints = [...checkpoints, made].sort((a, b) => a.cut - b.cut);
    verified.add(made);
    return made;
  }

  return {
    cuts: () => checkpoints.map(({ cut }) => cut),
    between: async (first, last, keys) => rowsFrom(await checkpointAt(first), first, last, keys),
    async checkpoint(cut) {
      let last = await checkpointAt(cut);
      const hours = await db.rows<{ end: number; events: number }>(sql`
        SELECT least((intDiv(known_at, ${HOUR}) + 1) * ${HOUR}, ${cut}) AS end, sum(keys) AS events
        FROM (
          SELECT ${KNOWN_AT} AS known_at, toUInt64(1) AS keys FROM (${arrivals(last.cut, cut, cut)})
          UNION ALL
          SELECT known_at, keys FROM ${snapshotLoadsFor(view, source)} WHERE ${loadArrivals(last.cut, cut, cut)})
        GROUP BY end ORDER BY end`);
      let since = 0;
      for (const [index, { end, events }] of hours.entries()) {
        since += events;
        // Wait for more events than the last checkpoint has rows, so that checkpoints never take more room than the
        // events. Otherwise cut about every two slices, which bounds the memory that one checkpoint takes to write.
        const isLast = index === hours.length - 1;
        if (since <= Math.max(last.rows, isLast ? sliceRows / 2 : 2 * sliceRows)) continue;
        [last, since] = [await db.withScope(() => writeCheckpoint(last, isLast ? cut : end)), 0];
      }
      return last.rows;
    },
  };
}

/**
 * The history of an aggregate with a `baseline` column: at each moment, the value in the snapshot then in force, and
 * the events from that snapshot's time on.
 */
async function openHistoryWithBaseline(
  reader: Reader,
  source: AggregateSource,
  column: AttributeSource,
): Promise<History> {
  const [{ db, view }, { baseline: _, ...plain }] = [reader, source];
  const loads = await db.rows<Load>(sql`SELECT * FROM ${loadsOf(view, columnsOf(column))} ORDER BY known_at`);
  const after = (load?: Load): Promise<History> => historyOf(reader, { ...plain, since: load?.as_of ?? 0 });
  const json = numberJson(typedValue(jsonMember(sql`values`, [column.attribute]), "number"));
  return {
    cuts: () => loads.map(({ known_at }) => known_at + 1),
    checkpoint: async (cut) => (await after(loads.at(-1))).checkpoint(cut),
    async between(first, last, keys) {
      const load = loads.findLast(({ known_at }) => known_at < first);
      const events = await (await after(load)).between(first, last, keys);
      if (!load) return events;
      return relation`
        SELECT * FROM ${events}
        UNION ALL
        SELECT key, event_time, received_at, '', json, toInt64(1), ${amountOf(source)}, received_at, toUInt64(0)
        FROM (
          SELECT key, toInt64(${load.as_of}) AS event_time, toInt64(${load.known_at}) AS received_at, kept AS json
          FROM ${contentOf(view, load, json, keys)})
        WHERE json != ''`;
    },
  };
}

const histories = new WeakMap<Reader, Map<string, History>>();

export async function historyOf(reader: Reader, source: Source): Promise<History> {
  const known = histories.get(reader) ?? new Map<string, History>();
  const open = (): Promise<History> =>
    !isAttribute(source) && source.baseline
      ? openHistoryWithBaseline(reader, source, source.baseline)
      : openHistory(reader, source);
  const history = known.get(idOf(source)) ?? (await open());
  histories.set(reader, known.set(idOf(source), history));
  return history;
}

/**
 * Writes checkpoints for a source and the attributes that it groups by. Returns the size in rows of the source's own.
 */
export async function checkpoint(reader: Reader, source: Source, cut: number): Promise<number> {
  for (const attribute of groupingsOf(source)) await checkpoint(reader, attribute, cut);
  return (await historyOf(reader, source)).checkpoint(cut);
}
