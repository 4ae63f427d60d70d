import { identifier, list, type Relation, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import { type Dataset, datasetKey, type Label } from "../../lib/config/dataset.ts";
import { isInRevision } from "../../lib/datasets/examples.ts";
import type { LeftOutReason } from "../../lib/datasets/manifest.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import type { StoredEvent } from "../../lib/events/view.ts";
import type { JsonObject } from "../../lib/json/canonical.ts";
import { parseDuration, roughDuration } from "../../lib/time/duration.ts";
import { formatTime } from "../../lib/time/instant.ts";
import type { DatasetTrace } from "../../schemas/types/api.ts";
import { prepareConditions } from "../join/conditions.ts";
import type { JoinContext } from "../join/context.ts";
import { featuresHaveExpired, isExcludedBy, leftOutBecause, maturesAt } from "../join/eligibility.ts";
import { exampleColumns } from "../join/example-columns.ts";
import { resolveFeatureTypes } from "../join/feature-types.ts";
import { typedFeatures } from "../join/features.ts";
import { makesLabelPositive } from "../join/labels.ts";
import { pairsOfSample } from "../join/last-touch.ts";
import { stageCandidates, withInputs, withLabels } from "../join/stages.ts";
import { longestWindow, windowLength } from "../join/windows.ts";

/** The most events of one kind that a trace reads and lists. */
export const MAX_EVENTS = 200;

export interface Pair {
  acted_id: string;
  acted_at: number;
  acted_received_at: number;
  is_touch: boolean;
  matches_label: number[];
  counts: number[];
}

interface Eligibility {
  reason: LeftOutReason | "";
  matures_at: number;
  exclusions: number[];
}

function whyLeftOut(
  reason: LeftOutReason | "",
  shown: StoredEvent,
  eligibility: Eligibility,
  { definition, cutoffs }: JoinContext,
): string {
  const { visible, where, keep_negatives } = definition;
  return {
    "": "It is visible, and its windows and grace are over.",
    no_consent: `${shown.consent ? "One of its outcomes" : "It"} came with consent: false.`,
    where: `It does not meet the dataset's where: ${JSON.stringify(where)}.`,
    excluded: `The dataset excludes it: ${cutoffs.exclude[eligibility.exclusions.findIndex(Boolean)]?.reason}`,
    not_visible:
      `It had visible_fraction ${shown.visible_fraction ?? "(none)"} and visible_ms ${shown.visible_ms ?? "(none)"}, ` +
      `and the dataset needs ${visible.fraction} and ${visible.ms}.`,
    expired: "It is past retention, or some of the events that its labels or features need are.",
    immature: `It waits for its windows and grace until ${formatTime(eligibility.matures_at)}.`,
    log_cut_short:
      `It is from an imported log that does not reach the end of its window, ${formatTime(shown.event_time + longestWindow(definition))}. ` +
      "Import what follows, or import it again with --ends-at if it runs later, or with --complete if it is whole.",
    sampled: `It has no positive label, and is not among the ${keep_negatives} of those that keep_negatives keeps.`,
  }[reason];
}

function whyLabelled(
  label: Label,
  index: number,
  length: number,
  shown: StoredEvent,
  pairs: Pair[],
  named: StoredEvent[],
): string {
  const window = label.window === "session" ? "its session" : `the ${label.window} window`;
  const describe = ({ acted_id, acted_at }: Pair): string =>
    `The ${label.action} ${acted_id} came ${roughDuration(Math.abs(acted_at - shown.event_time))} ` +
    `${acted_at < shown.event_time ? "before" : "after"} it was shown`;
  const counting = pairs.filter(({ counts }) => counts[index]);
  const [first] = counting;
  if (first) {
    const deadline = Math.max(shown.event_time + length, shown.received_at) + parseDuration(label.grace);
    const isLate = counting.every(({ acted_received_at }) => acted_received_at > deadline);
    return [
      `${describe(first)}, inside ${window}.`,
      ...(first.is_touch ? ["It names no impression, and this was the last touch."] : []),
      ...(isLate ? ["It arrived after the grace, so an earlier revision may have 0."] : []),
    ].join(" ");
  }
  const missed = pairs.find(({ matches_label }) => matches_label[index]);
  if (missed) return `${describe(missed)}, outside ${window}.`;
  const unfit = named.find(({ action }) => action === label.action);
  if (unfit) return `The ${label.action} ${unfit.id} does not meet the label's where: ${JSON.stringify(label.where)}.`;
  return `No ${label.action} names it${label.attribution === "last_touch" ? " or has it as its last touch" : ""}.`;
}

async function readPublished(
  { db, definition }: JoinContext,
  shown: StoredEvent,
  latest?: Revision,
): Promise<DatasetTrace["published"]> {
  if (!latest) return null;
  const [labels = null] = await db.rows<Record<string, number>>(sql`
    SELECT ${list(Object.keys(definition.labels).map(identifier))}
    FROM ${tableNamed(latest.table)}
    WHERE ${isInRevision(latest)} AND _hour = ${shown.hour} AND impression_id = ${shown.id}`);
  return { revision: latest.manifest.revision, labels };
}

export interface Subject {
  shown: StoredEvent;
  /** The row of `shown`, as a staged table. */
  impression: Relation;
  /** The outcomes that name it. */
  named: StoredEvent[];
}

export async function explain(
  join: JoinContext,
  dataset: Dataset,
  latest: Revision | undefined,
  { shown, impression, named }: Subject,
): Promise<{ trace: DatasetTrace; pairs: Pair[] }> {
  const { db, definition, cutoffs } = join;
  const labels = Object.entries(definition.labels);
  const { rows, predictions } = await prepareConditions(join, impression);
  const eligibility = await db.one<Eligibility>(sql`
    SELECT ${leftOutBecause(definition, cutoffs)} AS reason, ${maturesAt(definition)} AS matures_at,
      ${cutoffs.exclude.map(isExcludedBy)} AS exclusions
    FROM ${rows}`);
  const candidates = await stageCandidates(join, impression);
  const paired = await pairsOfSample(join, candidates);
  const pairs = await db.rows<Pair>(sql`
    SELECT acted_id, acted_at, acted_received_at, is_touch, matches_label,
      ${labels.map(([, label], index) => makesLabelPositive(label, index, definition))} AS counts
    FROM ${paired} ORDER BY acted_at, acted_received_at, acted_id
    LIMIT ${MAX_EVENTS} BY is_touch, matches_label, counts`);

  const features = typedFeatures(
    definition,
    await resolveFeatureTypes(join, dataset.declaredTypes, latest?.featureTypes),
  );
  const columns = exampleColumns(definition, features);
  const found = await db.one<{ reason: LeftOutReason | ""; moment: number; cells: unknown[] }>(sql`
    SELECT if(reason = '' AND ${featuresHaveExpired(join)}, 'expired', reason) AS reason, moment, tuple(${list(columns.map(([, value]) => value))}) AS cells
    FROM ${await withInputs(join, await withLabels(join, candidates, paired), candidates, { predictions, withMoment: true })}
    SETTINGS output_format_json_named_tuples_as_objects = 0`);
  const example: JsonObject = Object.fromEntries(columns.map(([name], index) => [name, found.cells[index]]));

  const leftOut = eligibility.reason || found.reason;
  const trace: DatasetTrace = {
    dataset: datasetKey(dataset),
    is_example: !leftOut,
    left_out: leftOut || null,
    reason: whyLeftOut(leftOut, shown, eligibility, join),
    labels: Object.fromEntries(
      labels.map(([name, label], index) => [
        name,
        {
          label: Number(example[name]),
          value: example[`${name}_value`] as number | null,
          delay_ms: example[`${name}_delay_ms`] as number | null,
          reason: whyLabelled(label, index, windowLength(label, definition), shown, pairs, named),
        },
      ]),
    ),
    moment: formatTime(found.moment),
    features: Object.fromEntries(
      features.map(({ name }) => [
        name,
        {
          value: example[name],
          age_ms: example[`${name}_age_ms`] as number | null,
          stale: Boolean(example[`${name}_stale`]),
        },
      ]),
    ),
    published: await readPublished(join, shown, latest),
  };
  return { trace, pairs };
}
