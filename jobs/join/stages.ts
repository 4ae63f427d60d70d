import { identifier, list, type Relation, relation, sql } from "../../lib/clickhouse/sql.ts";
import type { History } from "../../lib/features/offline/history.ts";
import { keyColumns, withValues } from "../../lib/features/offline/values.ts";
import { stagePredictions } from "../../lib/predictions/match.ts";
import { COPIED_TO_EXAMPLES } from "../../lib/store/event-columns.ts";
import type { JoinContext } from "./context.ts";
import { isKeptNegative } from "./eligibility.ts";
import { isAnyPositive, stageLabels } from "./labels.ts";
import { withMoments } from "./moments.ts";

// The stages from impressions to examples. Builds and traces share them, so a trace explains what a build does.

/** Stages the impressions that may become examples, with the columns that the later stages read. */
export function stageCandidates(
  { db, definition }: JoinContext,
  impressions: Relation,
  wasDropped = sql`false`,
): Promise<Relation> {
  const copied = COPIED_TO_EXAMPLES.filter((name) => name !== "event_time").map(identifier);
  return db.stage(
    "candidates",
    sql`
      SELECT hour, event_time AS shown_at, inputs, properties, ${wasDropped} AS was_dropped,
        ${list([...copied, ...keyColumns(Object.values(definition.features))])}
      FROM ${impressions}`,
  );
}

/** Adds the labels, and the `reason` for which they leave a candidate out, or empty text. */
export async function withLabels(join: JoinContext, candidates: Relation, pairs: Relation): Promise<Relation> {
  const isKept = sql`${isAnyPositive(join.definition)} OR ${isKeptNegative(join.definition)}`;
  return relation`
    SELECT *, multiIf(consent_refused, 'no_consent', ${isKept}, '', 'sampled') AS reason
    FROM ${candidates} LEFT JOIN ${await stageLabels(join, pairs)} ON id = shown_id`;
}

interface InputOptions {
  histories?: Map<string, History>;
  /** The candidates' predictions, if they are staged already. */
  predictions?: Relation;
  /** Finds `moment` even if no feature is read at it. */
  withMoment?: boolean;
}

/** Adds predictions and features to `labelled`, which holds some of the staged `candidates`. */
export async function withInputs(
  join: JoinContext,
  labelled: Relation,
  candidates: Relation,
  options: InputOptions,
): Promise<Relation> {
  const { db, view, definition, maxLookups } = join;
  const features = Object.values(definition.features);
  const predictions = options.predictions ?? (await stagePredictions(db, view, candidates, maxLookups));
  const examples = relation`SELECT * FROM ${labelled} LEFT JOIN ${predictions} ON id = predicted_id`;
  if (features.length === 0 && !options.withMoment) return examples;
  return withValues(join, features, await withMoments(join, examples, candidates, predictions), options.histories);
}
