import { type Alert, isFiring } from "../../lib/alerts/alert.ts";
import { isWithin, OTHER, type Slice, sliceName } from "../../lib/alerts/slice.ts";
import { relation, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { sentByPublicKey } from "../../lib/project/keyring.ts";
import { HOUR, MINUTE, parseDuration, roughDuration } from "../../lib/time/duration.ts";
import { LOOKBACK, MAX_COUNT_SLICES, minutesBetween } from "./cells.ts";
import { takeLargest } from "./crowding.ts";
import { pooledSlice } from "./pooling.ts";
import type { Sized, Verdicts, Watch } from "./verdicts.ts";

// A source is silent when it has paused for much longer than it ever did that week. That needs no model of nights,
// weekends or hourly batches.

interface Source {
  slice: Slice;
  /** The narrowest slices in it. */
  parts: Slice[];
  events: number;
  first: number;
  last: number;
  /** Its longest pauses, the longest first. */
  pauses: [from: number, to: number][];
}

/** The widest first, so that one cause gives one alert. */
const SHAPES = [[], ["producer"], ["platform"], ["type"], ["platform", "type"], ["action"]];
const PATIENCE = 3;
const SHORTEST_HISTORY = HOUR;
const MAX_SOURCES = 500;

async function readSources(db: Db, now: number, kept: Slice[]): Promise<Source[]> {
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

const explains = (slices: Slice[], { parts }: Source): boolean =>
  parts.every((part) => slices.some((slice) => isWithin(part, slice)));

/** An outage is not a usual pause, unless it keeps coming back. */
function usualPause(source: Source, alerts: Alert[]): number {
  const wasOutage = ([from, to]: [number, number]): boolean =>
    explains(
      alerts.filter(({ fired_at }) => fired_at >= from && fired_at <= to + MINUTE).map(({ slice }) => slice),
      source,
    );
  const [from, to] = source.pauses.find((pause, index) => index > 0 || !wasOutage(pause)) ?? [0, 0];
  return to - from;
}

export async function watchSilence(db: Db, { rule, tuning, now, alerts }: Watch): Promise<Verdicts> {
  const sources = await readSources(db, now, [...alerts.map(({ slice }) => slice), ...tuning.ignore]);
  const sourceOf = (alert: Alert): Source | undefined =>
    sources.find(({ slice }) => isWithin(slice, alert.slice) && isWithin(alert.slice, slice));
  const ended = alerts.filter(isFiring).flatMap((alert): Verdicts["ended"] => {
    const source = sourceOf(alert);
    if (!source) return [[alert, "new_normal"]];
    return source.last > alert.from ? [[alert, "recovered"]] : [];
  });
  const found: Sized[] = [];
  const known = [...tuning.ignore, ...alerts.filter(isFiring).map(({ slice }) => slice)];
  for (const source of sources) {
    const { slice, events, first, last } = source;
    // The pool of rare values is no source: it is quiet whenever none of them happens to come.
    if (Object.values(slice).includes(OTHER)) continue;
    if (events < tuning.min_sample || last - first < SHORTEST_HISTORY) continue;
    if (explains(known, source)) continue;
    // After a wider outage it gets its usual time to come back.
    const outages = alerts.filter((alert) => source.parts.some((part) => isWithin(part, alert.slice)));
    const since = Math.max(last, ...outages.map(({ resolved_at }) => resolved_at ?? 0));
    const usual = usualPause(source, alerts);
    if (now - since < Math.max(parseDuration(tuning.after), PATIENCE * usual)) continue;
    const pauses = usual ? `Its longest pause that week was ${roughDuration(usual)}.` : "It had not paused that week.";
    const summary = `No event has come for ${roughDuration(Math.floor((now - last) / MINUTE) * MINUTE)} in ${sliceName(slice)}. ${pauses}`;
    found.push({ finding: { rule, slice, from: last, new_release: false, summary }, events });
    known.push(slice);
  }
  // A silent source has no events since it fell silent, so its size is that of its week.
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
