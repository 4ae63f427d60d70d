import { identifier, isIn, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { IS_LOADED } from "../../lib/store/loads.ts";
import { countByHour, planSlices } from "../../lib/store/slices.ts";
import { eventsOf, inHours, lastBatch } from "../../lib/store/snapshot.ts";
import { HOUR } from "../../lib/time/duration.ts";
import { EVENT_TYPES, type EventType } from "../../schemas/index.ts";
import { advance, type Step } from "./advance.ts";
import { categoryBucket, numberBucket, PRESENT } from "./histogram.ts";

// Keeps `health_fields`. Each helper gives a list of (field, bucket), empty where the field is missing.

/** Counts the events of the sample. */
export const SAMPLE = "";
export const ARRIVAL_DELAY = "(arrival delay)";
export const CLOCK_SKEW = "(clock skew)";

/** Of each hour's new events of a type, an update looks at about this many at most. */
const SAMPLE_ROWS = 20_000;
const ROWS_AT_A_TIME = 200_000;
/** Apps choose the names, and one that puts ids in them would fill the table. */
const MOST_FIELDS = 200;
const LONGEST_NAME = 128;

const when = (present: Sql, name: string, bucket: Sql): Sql => sql`if(${present}, [(${name}, ${bucket})], [])`;
const columnOf = (name: string): Sql => identifier(name.replace("context.", ""));
const present = (name: string): Sql => when(sql`${columnOf(name)} != ''`, name, sql`toInt16(${PRESENT})`);
const category = (name: string): Sql =>
  when(sql`${columnOf(name)} != ''`, name, categoryBucket(sql`toString(${columnOf(name)})`));
const number = (name: string, value = columnOf(name)): Sql =>
  when(sql`${value} IS NOT NULL`, name, numberBucket(sql`assumeNotNull(${value})`));

/** The members of a JSON object, and those of the objects in it. */
function members(prefix: string, object = identifier(prefix)): Sql {
  const flat = sql`arrayFlatten(arrayMap(
    outer -> if(startsWith(outer.2, '{'),
      arrayMap(inner -> (concat(outer.1, '.', inner.1), inner.2), JSONExtractKeysAndValuesRaw(outer.2)), [outer]),
    JSONExtractKeysAndValuesRaw(${object})))`;
  const bucket = sql`multiIf(
    left(member.2, 1) IN ('[', '{'), toInt16(${PRESENT}),
    left(member.2, 1) IN ('"', 't', 'f'), ${categoryBucket(sql`member.2`)},
    ${numberBucket(sql`toFloat64OrZero(member.2)`)})`;
  return sql`arrayMap(
    member -> (concat(${`${prefix}.`}, member.1), ${bucket}),
    arrayFilter(member -> member.2 != 'null' AND length(member.1) <= ${LONGEST_NAME}, ${flat}))`;
}

// One candidate stands for a prediction, which keeps the values of a sample independent.
const ofOneCandidate = (column: Sql): Sql => sql`${column}[1 + sipHash64(id) % greatest(length(candidate_items), 1)]`;

const SHARED_FIELDS = [
  sql`[(${SAMPLE}, toInt16(${PRESENT}))]`,
  number(ARRIVAL_DELAY, sql`(received_at - event_time)`),
  number(CLOCK_SKEW, sql`(device_time - event_time)`),
  ...["user_id", "session_id", "context.app_version", "context.platform"].map(present),
  ...["context.surface", "context.locale", "context.region"].map(category),
  members("properties"),
];
const OWN_FIELDS: Record<EventType, Sql[]> = {
  impression: [
    ...["request_id", "model_version", "inputs_ref", "experiments"].map(present),
    ...["position", "propensity", "visible_fraction", "visible_ms"].map((name) => number(name)),
    members("inputs"),
  ],
  prediction: [
    ...["inputs_ref", "experiments"].map(present),
    members("inputs"),
    number("candidates.score", ofOneCandidate(sql`candidate_scores`)),
    number("candidates.propensity", ofOneCandidate(sql`candidate_propensities`)),
    members("candidates.inputs", ofOneCandidate(sql`candidate_inputs`)),
  ],
  outcome: [...["impression_id", "item_id"].map(present), number("value")],
  attribute: [members("values")],
};

async function profile({ db, changes }: Step, type: EventType, sample: Sql): Promise<void> {
  const counted = await db.stage(
    "profiled",
    sql`
      SELECT intDiv(received_at, ${HOUR}) AS received_hour, concat(action, entity) AS kind, platform, app_version,
        if(producer = 'import', batch, 0) AS origin, found.1 AS field, found.2 AS bucket, toInt64(count()) AS seen
      FROM ${sample} ARRAY JOIN arrayConcat(${list([...SHARED_FIELDS, ...OWN_FIELDS[type]])}) AS found
      GROUP BY ALL`,
  );
  await db.run(sql`
    INSERT INTO ${changes} (type, hour, kind, platform, app_version, origin, field, buckets)
    SELECT ${type}, received_hour, kind, platform, app_version, origin, field, sumMap([bucket], [seen])
    FROM ${counted}
    WHERE field IN (SELECT field FROM ${counted} GROUP BY field ORDER BY sum(seen) DESC, field LIMIT ${MOST_FIELDS})
    GROUP BY received_hour, kind, platform, app_version, origin, field`);
}

async function profileNewEvents(step: Step, onProgress: OnProgress): Promise<void> {
  for (const type of EVENT_TYPES) {
    // Events without consent are stored without most fields, which says nothing of the app. Nor do a load's changes.
    const added = sql`(
      SELECT * FROM ${eventsOf(step.now, type)}
      WHERE batch > ${step.before.position} AND consent AND ${type === "attribute" ? sql`NOT ${IS_LOADED}` : true})`;
    const counts = await countByHour(step.db, added);
    const strides = new Map(counts.map(({ hour, rows }) => [hour, Math.ceil(rows / SAMPLE_ROWS)]));
    const capped = counts.map(({ hour, rows }) => ({ hour, rows: Math.min(rows, SAMPLE_ROWS) }));
    const slices = planSlices(capped, ROWS_AT_A_TIME);
    for (const [done, { hours }] of slices.entries()) {
      onProgress({ step: `Profiling ${type}s`, done, total: slices.length });
      const stride = sql`transform(hour, ${hours}, ${hours.map((hour) => strides.get(hour) ?? 1)}, 1)`;
      await profile(
        step,
        type,
        sql`(SELECT * FROM ${added} WHERE ${inHours(hours)} AND cityHash64(id) % ${stride} = 0)`,
      );
    }
  }
}

export function updateFields({ store }: Project, onProgress: OnProgress = () => {}): Promise<void> {
  return store.inTurn("fields", () =>
    store.use("health", (db) => advance(db, "health_fields", (step) => profileNewEvents(step, onProgress))),
  );
}

/** The rows of `health_fields` from hour `first` to hour `last`, without those of withdrawn imports. */
export async function fieldsBetween(db: Db, first: number, last: number): Promise<Sql> {
  const { abandoned } = await lastBatch(db);
  return sql`(
    SELECT * FROM health_fields
    WHERE ${isIn(sql`type`, EVENT_TYPES)} AND hour BETWEEN ${first} AND ${last} AND NOT ${isIn(sql`origin`, abandoned)})`;
}
