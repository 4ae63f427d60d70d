import type { Db } from "../clickhouse/store.ts";
import type { Periods } from "../config/retention.ts";
import { canonicalJson } from "../json/canonical.ts";
import { insertIfAbsent, readEntry } from "../store/commit-log.ts";
import { FIRST_DAY } from "../store/read-view.ts";
import { parseDuration } from "../time/duration.ts";
import { formatDay } from "../time/instant.ts";

// The store records the retention periods that were last accepted, so that neither a typo nor a missing configuration
// file deletes anything.

const KIND = "retention";

/** The earliest `stored_on` that is still within a period. */
export const firstDayKept = (period: string, now: number): string =>
  formatDay(Math.max(now - parseDuration(period), Date.parse(FIRST_DAY)));

export const readAccepted = async (db: Db): Promise<Periods | undefined> => (await readEntry<Periods>(db, KIND))?.value;

/** The periods in force: a longer configured period applies at once, and a shorter one only when it is accepted. */
export function longerOf(accepted: Periods, configured: Periods): Periods {
  const size = (setting: string | number): number => (typeof setting === "number" ? setting : parseDuration(setting));
  const names = Object.keys(configured) as (keyof Periods)[];
  return Object.fromEntries(
    names.map((name) => [name, (size(configured[name]) > size(accepted[name]) ? configured : accepted)[name]]),
  ) as never;
}

export const sampleShareOf = async (db: Db, configured: Periods): Promise<number> =>
  longerOf((await readAccepted(db)) ?? configured, configured).sample_share;

export async function accept(db: Db, periods: Periods): Promise<void> {
  const last = await readEntry<Periods>(db, KIND);
  if (canonicalJson(last?.value) !== canonicalJson(periods))
    await insertIfAbsent(db, KIND, (last?.number ?? 0) + 1, periods);
}
