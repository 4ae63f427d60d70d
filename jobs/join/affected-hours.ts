import { anyOf, type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Definition } from "../../lib/config/dataset.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import { fieldText } from "../../lib/events/where-sql.ts";
import {
  fieldOf,
  isAttribute,
  type KeyPart,
  loadedAttributeOf,
  type Source,
  withSubstitutes,
} from "../../lib/features/definition.ts";
import { changesFor } from "../../lib/features/offline/history.ts";
import { canonicalJson } from "../../lib/json/canonical.ts";
import { isJoinedField } from "../../lib/predictions/joined-fields.ts";
import { LOGGING_DELAY } from "../../lib/predictions/match.ts";
import { KNOWN_AT } from "../../lib/store/event-columns.ts";
import { hoursOfIds } from "../../lib/store/hashes.ts";
import { columnsOf, loadsOf } from "../../lib/store/loads.ts";
import { purgesSince } from "../../lib/store/purges.ts";
import { betweenHours, type Cursor, changedSince, eventsOf, inHours } from "../../lib/store/read-view.ts";
import { HOUR, parseDuration } from "../../lib/time/duration.ts";
import { hourOf, parseTimeRange, type TimeRange } from "../../lib/time/instant.ts";
import type { EventType } from "../../schemas/index.ts";
import { conditionsReadPredictions } from "./conditions.ts";
import type { Join } from "./context.ts";
import { isVisible } from "./eligibility.ts";
import type { HourStats } from "./hour-stats.ts";
import { lastTouchLabels, seeksImpression } from "./last-touch.ts";
import { periodsThatDiffer } from "./log-ends.ts";
import { REQUEST_KEY } from "./moments.ts";
import { joinPeriods, type Period } from "./periods.ts";
import { purgedHours } from "./purged-hours.ts";
import { hoursReached, longestWindow, windowLength } from "./windows.ts";

// Which hours of a revision a new build must redo. Too many only costs time; too few leaves a wrong label.

const FOREVER = 2 ** 30;
/** With more changes than this many slices hold, their keys are not collected and every hour in reach is redone. */
const MAX_SLICES_OF_KEYS = 20;

type Changed = (type: EventType) => Relation;

/** Changed events that bear on the impressions of hours `first` to `last` that share a key with them. */
interface Influence {
  /** A query that gives `first` and `last`, and what `bearsOn` needs. */
  changes: Sql;
  /** Over the columns of an impression in `hours`. */
  bearsOn(changes: Relation, hours: number[]): Sql;
}

const sharesKey =
  (key: Sql): Influence["bearsOn"] =>
  (changes) =>
    sql`cityHash64(${key}) IN (SELECT key_hash FROM ${changes})`;

const hasFeatures = ({ features }: Definition): boolean => Object.keys(features).length > 0;

const coversHour =
  (ranges: TimeRange[]) =>
  (hour: number): boolean =>
    ranges.some(({ from = -Infinity, to = Infinity }) => hour >= hourOf(from) && hour <= hourOf(to));

/** Those of `hours`, which ascend, that are in one of some ranges of hours. One pass, since both can be very many. */
function hoursWithin(hours: number[], ranges: Period[]): number[] {
  const joined = joinPeriods(ranges, 0);
  let next = 0;
  return hours.filter((hour) => {
    while ((joined[next]?.to ?? Infinity) < hour) next++;
    return (joined[next]?.from ?? Infinity) <= hour;
  });
}

/** An impression can be the first of its request, and so give later ones their moment. Only features depend on that. */
function requestInfluences({ definition, cutoffs }: Join, changed: Changed): Influence[] {
  if (!hasFeatures(definition)) return [];
  const changes = sql`
    SELECT hour AS first, hour + ${hoursReached(cutoffs.sessionMax)} AS last, cityHash64(${REQUEST_KEY}) AS key_hash
    FROM ${changed("impression")} WHERE request_id != ''`;
  return [{ changes, bearsOn: sharesKey(REQUEST_KEY) }];
}

function predictionInfluence(changed: Changed): Influence {
  return {
    changes: sql`
      SELECT intDiv(event_time - ${LOGGING_DELAY}, ${HOUR}) AS first, ${FOREVER} AS last, cityHash64(request_id) AS key_hash
      FROM ${changed("prediction")} WHERE NOT shadow`,
    bearsOn: sharesKey(sql`request_id`),
  };
}

/** An event bears only on examples after it was known. Which keys an aggregate's events have is not worked out. */
function featureInfluences(join: Join, changed: Changed, cursor: Cursor): Influence[] {
  const reach = sql`intDiv(known_at, ${HOUR}) AS first, ${FOREVER} AS last`;
  const ofSource = (source: Source, key: KeyPart[]): Influence => {
    const [field] = key;
    if (!isAttribute(source) || typeof field !== "string" || isJoinedField(field)) {
      return { changes: sql`SELECT ${reach} FROM ${changesFor(join, source, cursor)}`, bearsOn: () => sql`true` };
    }
    return {
      changes: sql`
        SELECT ${KNOWN_AT} AS known_at, ${reach}, cityHash64(key) AS key_hash
        FROM ${changed("attribute")} WHERE entity = ${source.entity} AND JSONHas(values, ${source.attribute})`,
      bearsOn: sharesKey(fieldText("impression", field)),
    };
  };
  // Even a load that writes nothing changes the age of every value.
  const ofLoads = (source: Source): Influence[] => {
    const attribute = loadedAttributeOf(source);
    if (!attribute) return [];
    const changes = sql`SELECT ${reach} FROM ${loadsOf(join.view, columnsOf(attribute))} WHERE batch > ${cursor.position}`;
    return [{ changes, bearsOn: () => sql`true` }];
  };
  return Object.values(join.definition.features)
    .flatMap(withSubstitutes)
    .flatMap(({ source, key }) => [
      ofSource(source, key),
      ...ofLoads(source),
      ...key.filter(isAttribute).flatMap((part) => [ofSource(part, [fieldOf(part)]), ...ofLoads(part)]),
    ]);
}

/** A new outcome looks back for an impression, and a new impression may take an outcome from an earlier one. */
function lastTouchInfluences({ definition }: Join, changed: Changed): Influence[] {
  return lastTouchLabels(definition).map((label) => ({
    changes: sql`
      SELECT hour - ${hoursReached(windowLength(label, definition))} AS first, hour AS last,
        cityHash64(user_id, item_id) AS key_hash
      FROM (
        SELECT hour, user_id, item_id FROM ${changed("outcome")} WHERE ${seeksImpression(label)}
        UNION ALL
        SELECT hour, user_id, item_id FROM ${changed("impression")} WHERE user_id != '' AND ${isVisible(definition)})`,
    bearsOn: sharesKey(sql`user_id, item_id`),
  }));
}

/** Any activity of a user can close a gap. An impression also lends its user to outcomes that follow it. */
function sessionInfluences({ definition, view }: Join, changed: Changed): Influence[] {
  if (!definition.session) return [];
  const reach = hoursReached(parseDuration(definition.session.max));
  const bearsOn = (changes: Relation, hours: number[]): Sql => {
    const nearby = betweenHours((hours[0] ?? 0) - reach, (hours.at(-1) ?? 0) + reach);
    const lendersOfUsers = sql`
      SELECT user_id FROM ${eventsOf(view, "impression", nearby)}
      WHERE cityHash64(id) IN (SELECT named FROM ${changes})`;
    return sql`user_id != '' AND ${anyOf([sharesKey(sql`user_id`)(changes, hours), sql`user_id IN (${lendersOfUsers})`])}`;
  };
  const changes = sql`
    SELECT hour - ${reach} AS first, hour + ${reach} AS last, cityHash64(user_id) AS key_hash, 0 AS named
    FROM ${changed("impression")} WHERE user_id != ''
    UNION ALL
    SELECT hour - ${reach}, hour, cityHash64(user_id), if(user_id = '', cityHash64(impression_id), 0)
    FROM ${changed("outcome")}`;
  return [{ changes, bearsOn }];
}

/** `hours` is in ascending order. */
async function hoursUnder({ db, view, sliceRows }: Join, influence: Influence, hours: number[]): Promise<number[]> {
  if (hours.length === 0) return [];
  const changes = relation`SELECT * FROM (${influence.changes})
    WHERE first <= ${hours.at(-1) ?? 0} AND last >= ${hours[0] ?? 0}`;
  const reaches = await db.rows<Period & { count: number }>(sql`
    SELECT first AS "from", last AS "to", count() AS count FROM ${changes} GROUP BY first, last`);
  const suspects = hoursWithin(hours, reaches);
  const count = reaches.reduce((sum, reach) => sum + reach.count, 0);
  if (suspects.length === 0 || count > MAX_SLICES_OF_KEYS * sliceRows) return suspects;
  return db.column(sql`
    SELECT DISTINCT hour FROM ${eventsOf(view, "impression", inHours(suspects))}
    WHERE ${influence.bearsOn(changes, suspects)}`);
}

async function hoursNamedByOutcomes({ db, sliceRows }: Join, changed: Changed, hours: number[]): Promise<number[]> {
  if (hours.length === 0) return [];
  const ids = sql`SELECT impression_id AS id FROM ${changed("outcome")} WHERE impression_id != ''`;
  const { count } = await db.one<{ count: number }>(sql`SELECT count() AS count FROM (${ids})`);
  if (count > MAX_SLICES_OF_KEYS * sliceRows) return hours;
  const named = new Set(await hoursOfIds(db, "impression", ids));
  return hours.filter((hour) => named.has(hour));
}

/** The hours in which time, a log's end or an edited `exclude` changes which impressions are examples. */
function hoursWithNewCutoffs(
  { definition, cutoffs }: Join,
  previous: Revision,
  tallies: Map<number, HourStats>,
): number[] {
  const [before, after] = [previous.manifest.exclude, cutoffs.exclude];
  const isEdited = coversHour(
    [...before, ...after]
      .filter((entry) => ![before, after].every((side) => side.map(canonicalJson).includes(canonicalJson(entry))))
      .map(parseTimeRange),
  );
  const movedEnds = periodsThatDiffer(previous.logs ?? [], cutoffs.logs, longestWindow(definition));
  const hasOtherLogEnd = coversHour(movedEnds);
  const hasOtherFlaggedEnd = coversHour(movedEnds.filter(({ cuts }) => cuts === "flagged"));
  const isAffected = (hour: number, { nextMaturesAt = Infinity, openEnded }: HourStats): boolean =>
    nextMaturesAt <= cutoffs.asOf ||
    (openEnded > 0 && hasOtherLogEnd(hour)) ||
    hasOtherFlaggedEnd(hour) ||
    isEdited(hour);
  return [...tallies].filter(([hour, tally]) => isAffected(hour, tally)).map(([hour]) => hour);
}

/** The hours that erasure and expiry have changed. An erased impression may have given a later one its moment. */
async function hoursPurged(join: Join, { position }: Cursor, hours: number[]): Promise<number[]> {
  const { db, view, definition, cutoffs } = join;
  const purges = view.purgedAt > position ? await purgesSince(db, position) : [];
  const erased = hasFeatures(definition) ? purges.flatMap((purge) => (purge.erasure ? purge.hours : [])) : [];
  const reach = hoursReached(cutoffs.sessionMax);
  return [
    ...purges.flatMap((purge) => purgedHours(purge, definition, hours)),
    ...hoursWithin(
      hours,
      erased.map((hour) => ({ from: hour, to: hour + reach })),
    ),
  ];
}

/** `tallies` are those of `previous`, by ascending hour. Its `as_of` is not after this build's. */
export async function affectedHours(
  join: Join,
  previous: Revision,
  tallies: Map<number, HourStats>,
): Promise<number[]> {
  const cursor = { position: previous.manifest.position, asOf: Date.parse(previous.manifest.as_of) };
  const changed: Changed = (type) => changedSince(cursor, join.view, type);
  const hours = [...tallies.keys()];
  const hasOtherMoments = hasFeatures(join.definition) && previous.sessionMax !== join.cutoffs.sessionMax;
  const affected = new Set([
    ...(await join.db.column<number>(sql`SELECT DISTINCT hour FROM ${changed("impression")}`)),
    ...(hasOtherMoments ? hours : []),
    ...hoursWithNewCutoffs(join, previous, tallies),
    ...(await hoursPurged(join, cursor, hours)),
  ]);
  const unaffected = (): number[] => hours.filter((hour) => !affected.has(hour));
  const labelled = (): number[] => unaffected().filter((hour) => tallies.get(hour)?.labelled);

  for (const hour of await hoursNamedByOutcomes(join, changed, labelled())) affected.add(hour);
  // A prediction can decide a condition, and so bear on an hour in which every impression was left out.
  const predicted = conditionsReadPredictions(join) ? unaffected() : labelled();
  for (const hour of await hoursUnder(join, predictionInfluence(changed), predicted)) affected.add(hour);
  for (const influence of [
    ...requestInfluences(join, changed),
    ...featureInfluences(join, changed, cursor),
    ...lastTouchInfluences(join, changed),
    ...sessionInfluences(join, changed),
  ]) {
    for (const hour of await hoursUnder(join, influence, labelled())) affected.add(hour);
  }
  return [...affected];
}
