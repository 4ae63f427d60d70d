import { list, type Relation, relation, type Sql, sql, unionAll } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { Dataset, Definition } from "../../lib/config/dataset.ts";
import { readRevision } from "../../lib/datasets/revisions.ts";
import { sumOf } from "../../lib/groups.ts";
import type { Project } from "../../lib/project/project.ts";
import { betweenHours, eventsOf, type ReadView } from "../../lib/store/read-view.ts";
import { DAY, formatDuration, parseDuration } from "../../lib/time/duration.ts";
import { FAR_FUTURE, formatTime, hourOf, type TimeRange } from "../../lib/time/instant.ts";
import type { DelayReport, LabelDelays } from "../../schemas/types/api.ts";
import { prepareConditions } from "../join/conditions.ts";
import type { JoinContext } from "../join/context.ts";
import { leftOutBecause } from "../join/eligibility.ts";
import { labelColumn, makesLabelPositive, stageLabels } from "../join/labels.ts";
import { pairsOfSample } from "../join/last-touch.ts";
import { isCutShort, readLogPeriods } from "../join/log-ends.ts";
import { openJoin } from "../join/open-join.ts";
import { withHashedUsers } from "../join/version.ts";
import { windowLength } from "../join/windows.ts";
import { settleUpToNow } from "../settle/settle.ts";

const WINDOWS = "1s 10s 30s 1m 5m 15m 30m 1h 3h 6h 12h 1d 2d 3d 5d 7d 14d 30d".split(" ").map(parseDuration);
const DEFAULT_SPAN = 60 * DAY;
const SAMPLE_ROWS = 200_000;
/** Shares no factor with 24, so that the sample goes round the clock. */
const HOUR_STRIDE = 23;

/** The time of the latest impression or outcome. Predictions and attributes do not show that outcomes are being logged. */
async function readLatestEventTime(db: Db, view: ReadView): Promise<number> {
  const perType = (["impression", "outcome"] as const).map(
    (type) => sql`(SELECT event_time FROM ${eventsOf(view, type)} ORDER BY hour DESC, event_time DESC LIMIT 1)`,
  );
  return (await db.one<{ time: number }>(sql`SELECT max(event_time) AS time FROM (${unionAll(perType)})`)).time;
}

async function stageSample(join: JoinContext, { from, to }: Required<TimeRange>): Promise<Relation> {
  const { db, view, definition, cutoffs } = join;
  const hours = betweenHours(hourOf(from), hourOf(to));
  const { rows, first, last } = await db.one<Record<"rows" | "first" | "last", number>>(sql`
    SELECT count() AS rows, min(hour) AS first, max(hour) AS last FROM events WHERE type = 'impression' AND ${hours}`);
  // In a long history, sample whole hours first, so that the ids of the other hours need not be read.
  const hourStride = rows > 10 * HOUR_STRIDE * SAMPLE_ROWS && last - first > 7 * 24 ? HOUR_STRIDE : 1;
  const picked = sql`hour IN (SELECT arrayJoin(range(${first}, ${last + 1}, ${hourStride})))`;
  const withoutCutoffs = { ...cutoffs, asOf: FAR_FUTURE, logs: [{ from: 0, to: FAR_FUTURE }] };
  const judged = await prepareConditions(
    join,
    relation`
      SELECT * FROM ${eventsOf(view, "impression", picked)}
      WHERE event_time >= ${from} AND event_time < ${to}
        AND cityHash64(id) % ${Math.max(1, Math.ceil(rows / hourStride / SAMPLE_ROWS))} = 0`,
  );
  return db.stage(
    "candidates",
    sql`
      SELECT id, hour, event_time, event_time AS shown_at, received_at, open_ended, user_id, session_id, item_id
      FROM ${judged.rows} WHERE ${leftOutBecause(definition, withoutCutoffs)} = ''`,
  );
}

async function readLateness(join: JoinContext, sample: Relation): Promise<LabelDelays["days"][]> {
  const { db, definition } = join;
  const pairs = await pairsOfSample(join, sample);
  const perLabel: LabelDelays["days"][] = [];
  for (const [index, label] of Object.values(definition.labels).entries()) {
    const deadline = sql`greatest(shown_at + ${windowLength(label, definition)}, received_at) + ${parseDuration(label.grace)}`;
    perLabel.push(
      await db.rows(sql`
        SELECT toString(toDate(fromUnixTimestamp64Milli(shown_at))) AS day, count() AS outcomes,
          countIf(acted_received_at > ${deadline}) AS after_grace
        FROM ${pairs} JOIN (SELECT id, received_at FROM ${sample}) ON shown_id = id
        WHERE ${makesLabelPositive(label, index, definition)} GROUP BY day ORDER BY day`),
    );
  }
  return perLabel;
}

/** The definition with every label's window replaced by one long enough to catch every outcome. */
function withWindow({ session, labels, ...rest }: Definition, window: string): Definition {
  return {
    ...rest,
    labels: Object.fromEntries(Object.entries(labels).map(([name, label]) => [name, { ...label, window }])),
  };
}

/** Each step of the curve is measured only on impressions old enough to show it. Younger ones would bias it low. */
async function readCurve(
  join: JoinContext,
  labelled: Relation,
  index: number,
  windows: number[],
  isObservedFor: (window: number) => Sql,
): Promise<Pick<LabelDelays, "positives" | "curve">> {
  const delay = labelColumn("delay", index);
  const rates = windows.map((window, step) => {
    const isOldEnough = isObservedFor(window);
    const inStep = sql`${delay} > ${windows[step - 1] ?? -1} AND ${delay} <= ${window}`;
    return sql`countIf(${isOldEnough} AND ${inStep}) / nullIf(countIf(${isOldEnough}), 0)`;
  });
  const found = await join.db.one<{ positives: number; rates: (number | null)[] }>(sql`
    SELECT count(${delay}) AS positives, [${list(rates)}] AS rates FROM ${labelled}`);
  const known = found.rates.filter((rate) => rate !== null);
  const upTo = (steps: number): number => sumOf(known.slice(0, steps), (rate) => rate);
  const total = upTo(known.length);
  const curve = windows.slice(0, total ? known.length : 0).map((window, step) => ({
    window: formatDuration(window),
    share: upTo(step + 1) / total,
  }));
  return { positives: found.positives, curve };
}

/** How long each label's outcomes take, in a sample of the impressions shown in `range`. */
export async function delayReport(project: Project, dataset: Dataset, range: TimeRange = {}): Promise<DelayReport> {
  const { store, hashUser, clock } = project;
  const view = await settleUpToNow(project);
  return store.withMutex("delays", () =>
    store.use("delays", async (db) => {
      const join = await openJoin(
        db,
        view,
        withHashedUsers(dataset, hashUser),
        await readRevision(db, dataset),
        clock(),
      );
      const labels = Object.entries(join.definition.labels);
      const horizon = await readLatestEventTime(db, view);
      const { to = Math.max(horizon || clock(), range.from ?? 0) + 1, from = to - DEFAULT_SPAN } = range;
      const sample = await stageSample(join, { from, to });
      const lateness = await db.withScope(() => readLateness(join, sample));

      const own = labels.map(([, label]) => windowLength(label, join.definition));
      const windows = [...new Set([...WINDOWS, ...own])].sort((a, b) => a - b);
      const longWindowJoin = { ...join, definition: withWindow(join.definition, formatDuration(Math.max(...windows))) };
      const labelled = relation`
        SELECT * FROM ${sample} LEFT JOIN ${await stageLabels(longWindowJoin, await pairsOfSample(longWindowJoin, sample))} ON id = shown_id`;
      const logs = await readLogPeriods(db, view, Math.max(...windows));
      const isObservedFor = (window: number): Sql =>
        sql`if(open_ended, NOT ${isCutShort(logs, window)}, shown_at <= ${horizon - window})`;

      const report: DelayReport = {
        from: formatTime(from),
        to: formatTime(to),
        ...(await db.one<{ sampled: number }>(sql`SELECT count() AS sampled FROM ${sample}`)),
        labels: {},
      };
      for (const [index, [name, { window, grace }]] of labels.entries()) {
        const days = lateness[index] ?? [];
        report.labels[name] = {
          window,
          grace,
          ...(await readCurve(join, labelled, index, windows, isObservedFor)),
          outcomes: sumOf(days, (day) => day.outcomes),
          after_grace: sumOf(days, (day) => day.after_grace),
          days,
        };
      }
      return report;
    }),
  );
}
