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
import { columnsOf, loadsOf } from "../../lib/store/loads.ts";
import { hoursOfIds } from "../../lib/store/lookups.ts";
import { purgesSince } from "../../lib/store/purges.ts";
import { betweenHours, type Cursor, changedSince, eventsOf, inHours } from "../../lib/store/read-view.ts";
import { HOUR, parseDuration } from "../../lib/time/duration.ts";
import { hourOf, parseTimeRange, type TimeRange } from "../../lib/time/instant.ts";
import type { EventType } from "../../schemas/index.ts";
import { conditionsReadPredictions } from "./conditions.ts";
import type { JoinContext } from "./context.ts";
import { isVisible } from "./eligibility.ts";
import type { HourStats } from "./hour-stats.ts";
import { lastTouchLabels, seeksImpression } from "./last-touch.ts";
import { periodsThatDiffer } from "./log-ends.ts";
import { REQUEST_KEY } from "./moments.ts";
import { joinPeriods, type Period } from "./periods.ts";
import { purgedHours } from "./purged-hours.ts";
import { hoursSpanned, longestWindow, windowLength } from "./windows.ts";

// How a late click, or any other change, reaches the next revision of a dataset.
//
// The problem. Examples are stored by the hour of their impression. A build computes only some hours, and shares the rest
// with the revision before. But a change seldom lies in the hour that it affects: a click can arrive days after its
// impression, and a new price changes the features of later examples.
//
// The invariant. An hour that `affectedHours` leaves out has exactly the examples that a build from nothing would give it.
// So a rule may name too many hours, which only costs time, and must never name too few, which would leave a wrong label.
//
// The method. `changedSince` gives the events that the revision before did not see, and those that it saw and that are
// gone, because their import was undone or another copy replaced them. Both kinds count alike. Each leads to hours:
//
//   an impression             its own hour, and those of later impressions in its request, if there are features
//   an outcome                the hour of the impression that it names, found through the table `deliveries`
//   a prediction              hours from just before it on, that hold an impression of its request
//   an attribute              hours from when it became known on, that hold an impression with its key
//   an event in an aggregate  every hour from when it became known on
//   under last touch          hours up to one window before it, that hold an impression of its user and item
//   under a session window    hours within `session_max` of it, that hold an impression of its user
//
// Most of these are an `Influence`: a range of hours and a key for each changed event. `hoursInfluenced` narrows the hours
// by the ranges, and then reads the impressions in those to compare keys. Hours also change without any new event: their
// impressions mature, `exclude` is edited, an imported log gets a new end, or erasure or retention removes events.
//
// An example. Revision 1 has the hours 09:00, 10:00 and 11:00. Then two events arrive: a click that names an impression of
// 09:20, and an imported price of a book that was known from 10:30. The click leads to 09:00. The price has the range
// "10:00 and later", in which only 11:00 showed that book. Revision 2 computes 09:00 and 11:00, and shares 10:00.

const FOREVER = 2 ** 30;
/** With more changed events than this many slices have rows, keys are not compared: every hour in range counts as affected. */
const MAX_SLICES_OF_KEYS = 20;

/** The events of a type that came into view, or went out of it, since the revision before. */
type Changed = (type: EventType) => Relation;

/** One way in which changed events affect impressions: those in a range of hours that share a key with the event. */
interface Influence {
  /** A query with a row for each changed event: the `first` and `last` hour of its range, and the keys that `affects` reads. */
  changes: Sql;
  /** A condition on an impression in `hours`: one of the `changes` may affect it. */
  affects(changes: Relation, hours: number[]): Sql;
}

const sharesKey =
  (key: Sql): Influence["affects"] =>
  (changes) =>
    sql`cityHash64(${key}) IN (SELECT key_hash FROM ${changes})`;

const hasFeatures = ({ features }: Definition): boolean => Object.keys(features).length > 0;

const coversHour =
  (ranges: TimeRange[]) =>
  (hour: number): boolean =>
    ranges.some(({ from = -Infinity, to = Infinity }) => hour >= hourOf(from) && hour <= hourOf(to));

/** The `hours`, given in ascending order, that lie in one of `ranges`. It makes one pass, since both lists can be very long. */
function hoursWithin(hours: number[], ranges: Period[]): number[] {
  const joined = joinPeriods(ranges, 0);
  let next = 0;
  return hours.filter((hour) => {
    while ((joined[next]?.to ?? Infinity) < hour) next++;
    return (joined[next]?.from ?? Infinity) <= hour;
  });
}

/** An impression can be the first of its request, and so give later ones their moment. Only features depend on that. */
function requestInfluences({ definition, cutoffs }: JoinContext, changed: Changed): Influence[] {
  if (!hasFeatures(definition)) return [];
  const changes = sql`
    SELECT hour AS first, hour + ${hoursSpanned(cutoffs.sessionMax)} AS last, cityHash64(${REQUEST_KEY}) AS key_hash
    FROM ${changed("impression")} WHERE request_id != ''`;
  return [{ changes, affects: sharesKey(REQUEST_KEY) }];
}

function predictionInfluence(changed: Changed): Influence {
  return {
    changes: sql`
      SELECT intDiv(event_time - ${LOGGING_DELAY}, ${HOUR}) AS first, ${FOREVER} AS last, cityHash64(request_id) AS key_hash
      FROM ${changed("prediction")} WHERE NOT shadow`,
    affects: sharesKey(sql`request_id`),
  };
}

/**
 * An event changes features only from the time at which it was known. Keys are compared only for an attribute that is keyed
 * by one of the impression's own fields. For an aggregate, or a key that needs a lookup, every later hour is affected.
 */
function featureInfluences(join: JoinContext, changed: Changed, cursor: Cursor): Influence[] {
  const fromKnown = sql`intDiv(known_at, ${HOUR}) AS first, ${FOREVER} AS last`;
  const ofSource = (source: Source, key: KeyPart[]): Influence => {
    const [field] = key;
    if (!isAttribute(source) || typeof field !== "string" || isJoinedField(field)) {
      return { changes: sql`SELECT ${fromKnown} FROM ${changesFor(join, source, cursor)}`, affects: () => sql`true` };
    }
    return {
      changes: sql`
        SELECT ${KNOWN_AT} AS known_at, ${fromKnown}, cityHash64(key) AS key_hash
        FROM ${changed("attribute")} WHERE entity = ${source.entity} AND JSONHas(values, ${source.attribute})`,
      affects: sharesKey(fieldText("impression", field)),
    };
  };
  // Even a load that writes nothing changes the age of every value.
  const ofLoads = (source: Source): Influence[] => {
    const attribute = loadedAttributeOf(source);
    if (!attribute) return [];
    const changes = sql`SELECT ${fromKnown} FROM ${loadsOf(join.view, columnsOf(attribute))} WHERE batch > ${cursor.position}`;
    return [{ changes, affects: () => sql`true` }];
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
function lastTouchInfluences({ definition }: JoinContext, changed: Changed): Influence[] {
  return lastTouchLabels(definition).map((label) => ({
    changes: sql`
      SELECT hour - ${hoursSpanned(windowLength(label, definition))} AS first, hour AS last,
        cityHash64(user_id, item_id) AS key_hash
      FROM (
        SELECT hour, user_id, item_id FROM ${changed("outcome")} WHERE ${seeksImpression(label)}
        UNION ALL
        SELECT hour, user_id, item_id FROM ${changed("impression")} WHERE user_id != '' AND ${isVisible(definition)})`,
    affects: sharesKey(sql`user_id, item_id`),
  }));
}

/** Any activity of a user can close a gap. An outcome without a user counts as activity of its impression's user. */
function sessionInfluences({ definition, view }: JoinContext, changed: Changed): Influence[] {
  if (!definition.session) return [];
  const sessionHours = hoursSpanned(parseDuration(definition.session.max));
  const affects = (changes: Relation, hours: number[]): Sql => {
    const nearby = betweenHours((hours[0] ?? 0) - sessionHours, (hours.at(-1) ?? 0) + sessionHours);
    const usersOfNamedImpressions = sql`
      SELECT user_id FROM ${eventsOf(view, "impression", nearby)}
      WHERE cityHash64(id) IN (SELECT named FROM ${changes})`;
    return sql`user_id != '' AND ${anyOf([sharesKey(sql`user_id`)(changes, hours), sql`user_id IN (${usersOfNamedImpressions})`])}`;
  };
  const changes = sql`
    SELECT hour - ${sessionHours} AS first, hour + ${sessionHours} AS last, cityHash64(user_id) AS key_hash, 0 AS named
    FROM ${changed("impression")} WHERE user_id != ''
    UNION ALL
    SELECT hour - ${sessionHours}, hour, cityHash64(user_id), if(user_id = '', cityHash64(impression_id), 0)
    FROM ${changed("outcome")}`;
  return [{ changes, affects }];
}

/** The `hours`, given in ascending order, that hold an impression which `influence` affects. */
async function hoursInfluenced(
  { db, view, sliceRows }: JoinContext,
  influence: Influence,
  hours: number[],
): Promise<number[]> {
  if (hours.length === 0) return [];
  const changes = relation`SELECT * FROM (${influence.changes})
    WHERE first <= ${hours.at(-1) ?? 0} AND last >= ${hours[0] ?? 0}`;
  const ranges = await db.rows<Period & { count: number }>(sql`
    SELECT first AS "from", last AS "to", count() AS count FROM ${changes} GROUP BY first, last`);
  const suspects = hoursWithin(hours, ranges);
  const count = ranges.reduce((sum, range) => sum + range.count, 0);
  if (suspects.length === 0 || count > MAX_SLICES_OF_KEYS * sliceRows) return suspects;
  return db.column(sql`
    SELECT DISTINCT hour FROM ${eventsOf(view, "impression", inHours(suspects))}
    WHERE ${influence.affects(changes, suspects)}`);
}

/** The `hours` that hold an impression which a changed outcome names. A late click is found here. */
async function hoursNamedByOutcomes(
  { db, sliceRows }: JoinContext,
  changed: Changed,
  hours: number[],
): Promise<number[]> {
  if (hours.length === 0) return [];
  const ids = sql`SELECT impression_id AS id FROM ${changed("outcome")} WHERE impression_id != ''`;
  const { count } = await db.one<{ count: number }>(sql`SELECT count() AS count FROM (${ids})`);
  if (count > MAX_SLICES_OF_KEYS * sliceRows) return hours;
  const named = new Set(await hoursOfIds(db, "impression", ids));
  return hours.filter((hour) => named.has(hour));
}

/** The hours in which time, a log's end or an edited `exclude` changes which impressions are examples. */
function hoursWithNewCutoffs(
  { definition, cutoffs }: JoinContext,
  previous: Revision,
  stats: Map<number, HourStats>,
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
  return [...stats].filter(([hour, ofHour]) => isAffected(hour, ofHour)).map(([hour]) => hour);
}

/** The hours that erasure and expiry have changed. An erased impression may have given a later one its moment. */
async function hoursPurged(join: JoinContext, { position }: Cursor, hours: number[]): Promise<number[]> {
  const { db, view, definition, cutoffs } = join;
  const purges = view.purgedAt > position ? await purgesSince(db, position) : [];
  const erased = hasFeatures(definition) ? purges.flatMap((purge) => (purge.erasure ? purge.hours : [])) : [];
  const sessionHours = hoursSpanned(cutoffs.sessionMax);
  return [
    ...purges.flatMap((purge) => purgedHours(purge, definition, hours)),
    ...hoursWithin(
      hours,
      erased.map((hour) => ({ from: hour, to: hour + sessionHours })),
    ),
  ];
}

/**
 * The hours that this build must compute. `stats` are those of `previous`, by ascending hour. The `as_of` of `previous`
 * must not be after this build's.
 */
export async function affectedHours(
  join: JoinContext,
  previous: Revision,
  stats: Map<number, HourStats>,
): Promise<number[]> {
  const cursor = { position: previous.manifest.position, asOf: Date.parse(previous.manifest.as_of) };
  const changed: Changed = (type) => changedSince(cursor, join.view, type);
  const hours = [...stats.keys()];
  const hasOtherMoments = hasFeatures(join.definition) && previous.sessionMax !== join.cutoffs.sessionMax;
  const affected = new Set([
    ...(await join.db.column<number>(sql`SELECT DISTINCT hour FROM ${changed("impression")}`)),
    ...(hasOtherMoments ? hours : []),
    ...hoursWithNewCutoffs(join, previous, stats),
    ...(await hoursPurged(join, cursor, hours)),
  ]);
  const unaffected = (): number[] => hours.filter((hour) => !affected.has(hour));
  // Other events matter only to impressions that got as far as being labelled.
  const labelled = (): number[] => unaffected().filter((hour) => stats.get(hour)?.labelled);

  for (const hour of await hoursNamedByOutcomes(join, changed, labelled())) affected.add(hour);
  // A prediction can decide a condition, and so affect even an hour in which every impression was left out.
  const predicted = conditionsReadPredictions(join) ? unaffected() : labelled();
  for (const hour of await hoursInfluenced(join, predictionInfluence(changed), predicted)) affected.add(hour);
  for (const influence of [
    ...requestInfluences(join, changed),
    ...featureInfluences(join, changed, cursor),
    ...lastTouchInfluences(join, changed),
    ...sessionInfluences(join, changed),
  ]) {
    for (const hour of await hoursInfluenced(join, influence, labelled())) affected.add(hour);
  }
  return [...affected];
}
