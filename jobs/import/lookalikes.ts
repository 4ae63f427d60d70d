import { allOf, identifier, list, type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { plural } from "../../lib/figures.ts";
import { invocation } from "../../lib/invocation.ts";
import { ID_HIGH } from "../../lib/store/hashes.ts";
import { IMPORT_PRODUCER, type ImportedLog, listImports } from "../../lib/store/imports.ts";
import { betweenHours, currentView, eventsOf, inHours } from "../../lib/store/read-view.ts";
import { countByHour, planSlices, SLICE_ROWS, shardsBy } from "../../lib/store/slices.ts";
import { hourOf } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";

// A generated id is a hash of every field, so a row gets a new one when a mapping or a later export changes any of them,
// and would then count twice. An earlier event is a lookalike if this import lacks its id but has a new event with its time,
// item and action that does not contradict it. A few lookalikes are chance. When most events are, the log is the same one.

const OCCURRENCE = sql`sipHash64(toString(type), device_time, item_id, action)`;
const TELLING_TEXTS = [
  "user_id",
  "session_id",
  "request_id",
  "impression_id",
  "surface",
  "platform",
  "model_version",
].map(identifier);
/** Two events that both state one of these, and differ in it, are different events. */
const TELLING_FIELDS = [...TELLING_TEXTS, sql`ifNull(toString(position), '')`, sql`ifNull(toString(propensity), '')`];
const [PROPERTIES, PROPERTY_NAMES] = [sql`properties`, sql`toString(JSONExtractKeys(properties))`];
const HAS_GENERATED_ID = sql`match(id, '^[0-9a-f]{32}(-[0-9]+)?$')`;

interface Overlap {
  batch: number;
  type: string;
  /** The events of that import and type, in the time of this one, whose ids this one lacks. */
  unrepeated: number;
  lookalikes: number;
  /** The `ID_HIGH` of one lookalike. */
  example: string;
}

/** Stands for "an event of this occurrence has `value` in `field`". */
const factKey = (field: Sql, value: Sql | string = field): Sql =>
  sql`sipHash64(${OCCURRENCE}, ${field.text}, ${value})`;

async function findOverlaps(db: Db, earlier: Relation, incoming: Relation): Promise<Overlap[]> {
  const facts = [...TELLING_FIELDS, PROPERTIES, PROPERTY_NAMES].map((field) => factKey(field));
  const keys = await db.stage(
    "incoming",
    sql`SELECT DISTINCT arrayJoin([${OCCURRENCE}, ${list(facts)}]) AS key
      FROM ${incoming} WHERE ${ID_HIGH} NOT IN (SELECT ${ID_HIGH} FROM ${earlier})`,
  );
  const agrees = [
    ...TELLING_FIELDS.map(
      (field) => sql`${field} = '' OR ${factKey(field)} IN ${keys} OR ${factKey(field, "")} IN ${keys}`,
    ),
    // Without a person, other values of the same properties may be all that tells two events apart.
    sql`user_id != '' OR session_id != '' OR ${factKey(PROPERTIES)} IN ${keys} OR ${factKey(PROPERTY_NAMES)} NOT IN ${keys}`,
  ];
  return db.rows(sql`
    SELECT batch, type, count() AS unrepeated, countIf((${OCCURRENCE} IN ${keys} AND ${allOf(agrees)}) AS is_alike) AS lookalikes,
      toString(maxIf(${ID_HIGH}, is_alike)) AS example
    FROM ${earlier} WHERE ${ID_HIGH} NOT IN (SELECT ${ID_HIGH} FROM ${incoming})
    GROUP BY batch, type`);
}

/** The imports, not yet undone, that delivered an event. The event stays until all of them are undone. */
async function importsOf(db: Db, identity: string): Promise<number[]> {
  const batches = await db.column<number>(
    sql`SELECT DISTINCT batch FROM deliveries WHERE id_high = toUInt64(${identity})`,
  );
  return (await listImports(db)).flatMap(({ id, undone }) => (!undone && batches.includes(id) ? id : [])).reverse();
}

/** Refuses the events waiting in `source` of the inbox if they repeat an earlier import under other ids. */
export async function refuseLookalikes(
  db: Db,
  source: string,
  { from, latestEvent }: ImportedLog,
  counts: Record<string, number>,
  generatesIds: boolean,
): Promise<void> {
  const stored = eventsOf(
    await currentView(db),
    ["impression", "outcome"],
    betweenHours(hourOf(from), hourOf(latestEvent)),
  );
  const earlier = relation`
    SELECT * FROM ${stored}
    WHERE producer = ${IMPORT_PRODUCER} AND event_time BETWEEN ${from} AND ${latestEvent}
      AND ${generatesIds || HAS_GENERATED_ID}`;
  const totals = new Map<string, Overlap>();
  for (const { hours, shards } of planSlices(await countByHour(db, earlier), SLICE_ROWS)) {
    for (const shard of shardsBy(OCCURRENCE, shards)) {
      await db.withScope(async () => {
        const incoming = relation`
        SELECT * FROM (SELECT *, intDiv(event_time, 3600000) AS hour FROM inbox WHERE source = ${source})
        WHERE ${inHours(hours)} AND ${shard}`;
        // Copied out, since the other shards have no inbox to compare their events with.
        const slice = await db.stage(
          "earlier",
          sql`
          SELECT batch, type, id, device_time, item_id, action, properties, position, propensity, ${list(TELLING_TEXTS)}
          FROM ${earlier} WHERE ${inHours(hours)} AND ${shard}`,
        );
        for (const found of await findOverlaps(db, slice, incoming)) {
          const {
            unrepeated = 0,
            lookalikes = 0,
            example = found.example,
          } = totals.get(`${found.batch} ${found.type}`) ?? {};
          const sums = { unrepeated: unrepeated + found.unrepeated, lookalikes: lookalikes + found.lookalikes };
          totals.set(`${found.batch} ${found.type}`, { ...found, ...sums, ...(lookalikes > 0 && { example }) });
        }
      });
    }
  }
  const repeated = [...totals.values()].find(
    ({ type, unrepeated, lookalikes }) => 2 * lookalikes > Math.min(unrepeated, counts[type] ?? 0),
  );
  if (!repeated) return;
  const { type, lookalikes, example } = repeated;
  const imports = await importsOf(db, example);
  throw new UserError(
    "conflict",
    `Nothing was imported: an earlier import has the time, user and item of ${plural(lookalikes, type)} of these files, ` +
      "under other ids. The same rows with a field added or changed would count twice, so run " +
      `\`${invocation()} import --undo ${imports.join(" ")}\` first. If they are different events, give --allow-lookalikes.`,
  );
}
