import { OTHER } from "../../lib/alerts/slice.ts";
import { identifier, isIn, list, type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { columnsOfType, fieldNameOf } from "../../lib/events/fields.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import type { NamedFieldColumn } from "../../lib/store/event-columns.ts";
import { IS_LOADED } from "../../lib/store/loads.ts";
import { betweenHours, currentView, eventsOf } from "../../lib/store/read-view.ts";
import { planSlices } from "../../lib/store/slices.ts";
import { HOUR } from "../../lib/time/duration.ts";
import { EVENT_TYPES, type EventType, eventSchemas } from "../../schemas/index.ts";
import { advance, type Step } from "./advance.ts";
import { categoryBucket, numberBucket, PRESENT } from "./histogram.ts";

// Keeps `health_fields`: for each hour, a histogram of each field over a sample of the events received in it.
// `presence`, `category`, `number` and `members` each give an SQL list of (field, bucket), empty where the field is missing.

/** The name of a pseudo-field that every event has, so that its count is the size of the sample. */
export const SAMPLE = "";
export const ARRIVAL_DELAY = "(arrival delay)";
export const CLOCK_SKEW = "(clock skew)";
export const NOT_FIELDS = [SAMPLE, ARRIVAL_DELAY, CLOCK_SKEW];

/** Of the new events of a type that were received in one hour, an update looks at about this many at most. */
const SAMPLE_ROWS = 20_000;
const ROWS_AT_A_TIME = 200_000;
// Apps choose the names, actions and versions, and one that puts ids in them would fill the table.
export const MAX_FIELDS = 200;
const MAX_KINDS = 200;
/** Combinations of a kind, a platform and an app version. */
const MAX_SLICES = 1000;
const LONGEST_NAME = 128;

/** An event's members take many times its size once each has its full name, so few events are expanded at a time. */
const IN_LITTLE_MEMORY = sql`SETTINGS max_block_size = 1024, max_bytes_before_external_group_by = ${64 * 2 ** 20}`;

const when = (present: Sql, name: string, bucket: Sql): Sql => sql`if(${present}, [(${name}, ${bucket})], [])`;
const presence = (name: string, column: Sql): Sql => when(sql`${column} != ''`, name, sql`toInt16(${PRESENT})`);
const category = (name: string, column: Sql): Sql =>
  when(sql`${column} != ''`, name, categoryBucket(sql`toString(${column})`));
const number = (name: string, value: Sql): Sql =>
  when(sql`${value} IS NOT NULL`, name, numberBucket(sql`assumeNotNull(${value})`));

/** The members of a JSON object, and those of the objects in it. */
function members(prefix: string, object: Sql): Sql {
  // Long names are dropped before flattening, since the engine copies a name for each member under it.
  const shortNamed = sql`arrayFilter(outer -> length(outer.1) <= ${LONGEST_NAME}, JSONExtractKeysAndValuesRaw(${object}))`;
  const flat = sql`arrayFlatten(arrayMap(
    outer -> if(startsWith(outer.2, '{'),
      arrayMap(inner -> (concat(outer.1, '.', inner.1), inner.2), JSONExtractKeysAndValuesRaw(outer.2)), [outer]),
    ${shortNamed}))`;
  const bucket = sql`multiIf(
    left(member.2, 1) IN ('[', '{'), toInt16(${PRESENT}),
    left(member.2, 1) IN ('"', 't', 'f'), ${categoryBucket(sql`member.2`)},
    ${numberBucket(sql`toFloat64OrZero(member.2)`)})`;
  return sql`arrayMap(
    member -> (concat(${`${prefix}.`}, member.1), ${bucket}),
    arrayFilter(member -> member.2 != 'null' AND length(member.1) <= ${LONGEST_NAME}, ${flat}))`;
}

// Only one candidate of each prediction is counted: the candidates of a request are alike, and a sample must be independent.
const ofOneCandidate = (column: Sql): Sql => sql`${column}[1 + sipHash64(id) % greatest(length(candidate_items), 1)]`;

const CANDIDATE_BUCKETS = [
  number("candidates.score", ofOneCandidate(sql`candidate_scores`)),
  number("candidates.propensity", ofOneCandidate(sql`candidate_propensities`)),
  members("candidates.inputs", ofOneCandidate(sql`candidate_inputs`)),
];

/** What the registry of event columns asks health to watch in one column. */
function columnBuckets(type: EventType, column: NamedFieldColumn): Sql[] {
  const { kind, health } = column;
  const [name, value] = [fieldNameOf(column), identifier(column.name)];
  if (!health) return [];
  if (kind !== "text" && kind !== "json") return [number(name, value)];
  if (health === "distribution") return [kind === "json" ? members(name, value) : category(name, value)];
  const isAlwaysPresent = (eventSchemas[type].required as string[]).includes(name);
  return isAlwaysPresent ? [] : [presence(name, value)];
}

const bucketsOf = (type: EventType): Sql[] => [
  sql`[(${SAMPLE}, toInt16(${PRESENT}))]`,
  number(ARRIVAL_DELAY, sql`(received_at - event_time)`),
  number(CLOCK_SKEW, sql`(device_time - event_time)`),
  ...columnsOfType(type).flatMap((column) => columnBuckets(type, column)),
  ...(type === "prediction" ? CANDIDATE_BUCKETS : []),
];

const RECEIVED_HOUR = sql`intDiv(received_at, ${HOUR})`;
const KIND = sql`concat(action, entity)`;

/**
 * The `most` values of some columns that are the most frequent, as a table. `counts` has those columns and `seen`. The
 * last day counts too, so that a flood of new names does not push out the usual ones.
 */
function stageBusiest(
  db: Db,
  name: string,
  columns: Sql,
  counts: Relation,
  lastDay: Relation,
  most: number,
): Promise<Relation> {
  return db.stage(
    name,
    sql`
      SELECT ${columns} FROM (
        SELECT ${columns}, toInt64(seen) AS seen, true AS is_new FROM ${counts}
        UNION ALL
        SELECT ${columns}, arraySum(buckets.2), false FROM ${lastDay})
      GROUP BY ${columns} HAVING max(is_new) ORDER BY sum(seen) DESC, ${columns} LIMIT ${most} ${IN_LITTLE_MEMORY}`,
  );
}

/** Reads the sample twice, first to choose the busiest fields and slices and then to count them, so memory stays bounded. */
async function profile({ db, changes }: Step, type: EventType, sample: Relation, firstHour: number): Promise<void> {
  const events = relation`SELECT *, ${KIND} AS kind FROM ${sample}`;
  const found = relation`
    SELECT *, found.1 AS field, found.2 AS bucket, 1 AS seen
    FROM ${events} ARRAY JOIN arrayConcat(${list(bucketsOf(type))}) AS found`;
  const lastDay = relation`SELECT * FROM health_fields
    WHERE type = ${type} AND hour BETWEEN ${firstHour - 24} AND ${firstHour}`;
  const slice = sql`kind, platform, app_version`;
  const [eventCounts, sampledBefore] = [
    relation`SELECT *, 1 AS seen FROM ${events}`,
    relation`SELECT * FROM ${lastDay} WHERE field = ${SAMPLE}`,
  ];
  const kinds = await stageBusiest(db, "kinds", sql`kind`, eventCounts, sampledBefore, MAX_KINDS);
  const slices = await stageBusiest(db, "slices", slice, eventCounts, sampledBefore, MAX_SLICES);
  const fields = await stageBusiest(db, "fields", sql`field`, found, lastDay, MAX_FIELDS);
  const ifBusy = (column: Sql): Sql => sql`if((${slice}) IN (SELECT ${slice} FROM ${slices}), ${column}, ${OTHER})`;
  await db.run(sql`
    INSERT INTO ${changes} (type, hour, kind, platform, app_version, origin, field, buckets)
    SELECT ${type}, received_hour, shown_kind, shown_platform, shown_version, origin, field, sumMap([bucket], [seen])
    FROM (
      SELECT ${RECEIVED_HOUR} AS received_hour, if(kind IN (SELECT kind FROM ${kinds}), kind, ${OTHER}) AS shown_kind,
        ${ifBusy(sql`platform`)} AS shown_platform, ${ifBusy(sql`app_version`)} AS shown_version,
        if(producer = 'import', batch, 0) AS origin, field, bucket, toInt64(count()) AS seen
      FROM ${found} WHERE field IN (SELECT field FROM ${fields}) OR has(${NOT_FIELDS}, field)
      GROUP BY ALL)
    GROUP BY received_hour, shown_kind, shown_platform, shown_version, origin, field ${IN_LITTLE_MEMORY}`);
}

async function profileNewEvents(step: Step, onProgress: OnProgress): Promise<void> {
  for (const type of EVENT_TYPES) {
    // Skip events without consent, which are stored without most fields, and attributes from loads:
    // neither shows what the app sends.
    const added = relation`
      SELECT * FROM ${eventsOf(step.now, type)}
      WHERE batch > ${step.before.position} AND consent AND ${type === "attribute" ? sql`NOT ${IS_LOADED}` : true}`;
    // Group by the hour received, which a sender cannot choose. The events' own hours only narrow what is read.
    const counts = await step.db.rows<{ received: number; rows: number; first: number; last: number }>(sql`
      SELECT ${RECEIVED_HOUR} AS received, count() AS rows, min(hour) AS first, max(hour) AS last
      FROM ${added} GROUP BY received ORDER BY received`);
    const capped = counts.map(({ received, rows }) => ({ hour: received, rows: Math.min(rows, SAMPLE_ROWS) }));
    const slices = planSlices(capped, ROWS_AT_A_TIME);
    for (const [done, { hours }] of slices.entries()) {
      onProgress({ step: `Profiling ${type}s`, done, total: slices.length });
      const own = counts.splice(0, hours.length);
      const [from, to] = [Math.min(...hours), Math.max(...hours) + 1];
      const stride = sql`transform(${RECEIVED_HOUR}, ${hours}, ${own.map(({ rows }) => Math.ceil(rows / SAMPLE_ROWS))}, 1)`;
      const sample = relation`
        SELECT * FROM ${added}
        WHERE ${betweenHours(Math.min(...own.map(({ first }) => first)), Math.max(...own.map(({ last }) => last)))}
          AND received_at >= ${from * HOUR} AND received_at < ${to * HOUR} AND cityHash64(id) % ${stride} = 0`;
      await step.db.withScope(() => profile(step, type, sample, from));
    }
  }
}

export function updateFields({ store }: Project, onProgress: OnProgress = () => {}): Promise<void> {
  return store.withMutex("fields", () =>
    store.use("health", (db) => advance(db, "health_fields", (step) => profileNewEvents(step, onProgress))),
  );
}

/** The rows of `health_fields` from hour `first` to hour `last`, without those of withdrawn imports. */
export async function fieldsBetween(db: Db, first: number, last: number): Promise<Relation> {
  const { abandoned } = await currentView(db);
  return relation`
    SELECT * FROM health_fields
    WHERE ${isIn(sql`type`, EVENT_TYPES)} AND hour BETWEEN ${first} AND ${last} AND NOT ${isIn(sql`origin`, abandoned)}`;
}
