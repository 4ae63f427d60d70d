import { type Alert, isFiring } from "../../lib/alerts/alert.ts";
import { isWithin, OTHER, type Slice, sliceName } from "../../lib/alerts/slice.ts";
import { relation, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { sentByPublicKey } from "../../lib/project/keyring.ts";
import { HOUR, MINUTE, parseDuration, roughDuration } from "../../lib/time/duration.ts";
import { takeLargest } from "./alert-limit.ts";
import { LOOKBACK, MAX_COUNT_SLICES, minutesBetween } from "./cells.ts";
import { pooledSlice } from "./pooling.ts";
import type { SizedFinding, Verdicts, Watch } from "./verdicts.ts";

// A source of events is silent when it has paused for much longer than it ever did in the last week. That needs no
// model of nights, weekends or hourly batches.

interface EventSource {
  slice: Slice;
  /** The narrowest slices that it consists of. */
  parts: Slice[];
  events: number;
  first: number;
  last: number;
  /** Its longest pauses, the longest first. */
  pauses: [from: number, to: number][];
}

/** The sets of dimensions that define a source. The widest come first, so that one cause gives one alert. */
const SHAPES = [[], ["producer"], ["platform"], ["type"], ["platform", "type"], ["action"]];
/** A source is silent after this many times its longest usual pause. */
const PAUSE_FACTOR = 3;
const MIN_HISTORY = HOUR;
const MAX_SOURCES = 500;

async function readSources(db: Db, now: number, kept: Slice[]): Promise<EventSource[]> {
  const live = relation`SELECT * FROM ${minutesBetween(now - LOOKBACK, now)} WHERE producer != 'import'`;
  const weight = sql`events + duplicates + rejected`;
  const part = await pooledSlice(db, live, {
    fixed: ["type"],
    names: ["producer", "platform", "action"],
    weight,
    // Values that are invented with a public key must not push the team's own sources into the pool.
    isPreferred: sql`NOT ${await sentByPublicKey(db)}`,
    kept,
    maxValues: MAX_SOURCES,
    maxSlices: MAX_COUNT_SLICES,
  });
  return db.rows(sql`
    SELECT slice, parts, events, minutes[1] * ${MINUTE} AS first, (minutes[-1] + 1) * ${MINUTE} AS last,
      arraySlice(arraySort(pause -> pause.1 - pause.2, arrayMap(
        (before, after) -> ((before + 1) * ${MINUTE}, after * ${MINUTE}), arrayPopBack(minutes), arrayPopFront(minutes))), 1, 10) AS pauses
    FROM (
      SELECT shape, mapFilter((name, value) -> has(names, name), part) AS slice, groupUniqArray(part) AS parts,
        sum(volume) AS events, arraySort(groupUniqArrayArray(active)) AS minutes
      FROM (
        SELECT ${part} AS part, sum(${weight}) AS volume, groupUniqArray(toInt64(minute)) AS active
        FROM ${live} GROUP BY part)
      ARRAY JOIN ${SHAPES} AS names, ${[...SHAPES.keys()]} AS shape
      WHERE NOT has(names, 'action') OR part['action'] != ''
      GROUP BY shape, slice)
    ORDER BY shape, events DESC`);
}

const explains = (slices: Slice[], { parts }: EventSource): boolean =>
  parts.every((part) => slices.some((slice) => isWithin(part, slice)));

/** A source's longest pause. If that one raised an alert it was an outage, and the second longest is taken. */
function usualPause(source: EventSource, alerts: Alert[]): number {
  const wasOutage = ([from, to]: [number, number]): boolean =>
    explains(
      alerts.filter(({ fired_at }) => fired_at >= from && fired_at <= to + MINUTE).map(({ slice }) => slice),
      source,
    );
  const [from, to] = source.pauses.find((pause, index) => index > 0 || !wasOutage(pause)) ?? [0, 0];
  return to - from;
}

export async function watchSilentSources(db: Db, { rule, tuning, now, alerts }: Watch): Promise<Verdicts> {
  const sources = await readSources(db, now, [...alerts.map(({ slice }) => slice), ...tuning.ignore]);
  const sourceOf = (alert: Alert): EventSource | undefined =>
    sources.find(({ slice }) => isWithin(slice, alert.slice) && isWithin(alert.slice, slice));
  const ended = alerts.filter(isFiring).flatMap((alert): Verdicts["ended"] => {
    const source = sourceOf(alert);
    if (!source) return [[alert, "new_normal"]];
    return source.last > alert.from ? [[alert, "recovered"]] : [];
  });
  const found: SizedFinding[] = [];
  const known = [...tuning.ignore, ...alerts.filter(isFiring).map(({ slice }) => slice)];
  for (const source of sources) {
    const { slice, events, first, last } = source;
    // The pool of rare values is not a source: it is quiet whenever none of them happens to come.
    if (Object.values(slice).includes(OTHER)) continue;
    if (events < tuning.min_sample || last - first < MIN_HISTORY) continue;
    if (explains(known, source)) continue;
    // After a wider outage, count from the outage's end, so that the source gets its usual time to come back.
    const outages = alerts.filter((alert) => source.parts.some((part) => isWithin(part, alert.slice)));
    const since = Math.max(last, ...outages.map(({ resolved_at }) => resolved_at ?? 0));
    const usual = usualPause(source, alerts);
    if (now - since < Math.max(parseDuration(tuning.after), PAUSE_FACTOR * usual)) continue;
    const pauses = usual ? `Its longest pause that week was ${roughDuration(usual)}.` : "It had not paused that week.";
    const summary = `No event has come for ${roughDuration(Math.floor((now - last) / MINUTE) * MINUTE)} in ${sliceName(slice)}. ${pauses}`;
    found.push({ finding: { rule, slice, from: last, new_release: false, summary }, events });
    known.push(slice);
  }
  // A silent source has no recent events, so its size is its events of the whole week.
  const firing = alerts
    .filter((alert) => isFiring(alert) && !ended.some(([over]) => over === alert))
    .map((alert) => sourceOf(alert)?.events ?? 0);
  return {
    ...takeLargest(
      found,
      firing.map((events) => () => events),
    ),
    ended,
  };
}
