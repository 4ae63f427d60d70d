import type { Db } from "../../lib/clickhouse/store.ts";
import { DEFAULT_PERIODS, type Periods } from "../../lib/config/retention.ts";
import { canonicalJson } from "../../lib/json/canonical.ts";
import { claim, readEntry } from "../../lib/store/ledger.ts";
import { FIRST_DAY } from "../../lib/store/snapshot.ts";
import { parseDuration } from "../../lib/time/duration.ts";
import { formatDay } from "../../lib/time/instant.ts";

// The store has periods of its own, so that neither a typo nor a missing configuration file deletes anything.

const KIND = "retention";
export const PERIOD_NAMES = Object.keys(DEFAULT_PERIODS) as (keyof Periods)[];

/** The first day of storing that a period keeps. */
export const firstDayKept = (period: string, now: number): string =>
  formatDay(Math.max(now - parseDuration(period), Date.parse(FIRST_DAY)));

export const readAccepted = async (db: Db): Promise<Periods | undefined> => (await readEntry<Periods>(db, KIND))?.value;

/** A longer period holds at once, and a shorter one only when it is accepted. */
export const longerOf = (accepted: Periods, configured: Periods): Periods =>
  Object.fromEntries(
    PERIOD_NAMES.map((name) => [
      name,
      (parseDuration(configured[name]) > parseDuration(accepted[name]) ? configured : accepted)[name],
    ]),
  ) as never;

export async function accept(db: Db, periods: Periods): Promise<void> {
  const last = await readEntry<Periods>(db, KIND);
  if (canonicalJson(last?.value) !== canonicalJson(periods)) await claim(db, KIND, (last?.number ?? 0) + 1, periods);
}
