import { identifier, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { CONTEXT_FIELDS } from "../../lib/events/fields.ts";
import type { History } from "../features/history.ts";
import { keyColumns, withValues } from "../features/values.ts";
import type { Join } from "./context.ts";
import { isKeptNegative } from "./eligibility.ts";
import { isAnyPositive, stageLabels } from "./labels.ts";
import { stagePredictions } from "./predictions.ts";

// The way from impressions to examples, which builds and traces share.

export function stageCandidates({ db, definition }: Join, impressions: Sql, wasDropped = sql`false`): Promise<Sql> {
  const lowCardinality = ["model_version", ...CONTEXT_FIELDS].map(identifier);
  return db.stage(
    "candidates",
    sql`
      SELECT id, hour, event_time AS shown_at, request_id, user_id, session_id, item_id, position, experiments,
        propensity, inputs, inputs_ref, properties, ${wasDropped} AS was_dropped,
        ${list([...lowCardinality, ...keyColumns(Object.values(definition.features))])}
      FROM ${impressions}`,
  );
}

/** Adds the labels, and the `reason` for which they leave a candidate out, or empty text. */
export async function withLabels(join: Join, candidates: Sql, pairs: Sql): Promise<Sql> {
  const isKept = sql`${isAnyPositive(join.definition)} OR ${isKeptNegative(join.definition)}`;
  return sql`(
    SELECT *, multiIf(consent_refused, 'no_consent', ${isKept}, '', 'sampled') AS reason
    FROM ${candidates} LEFT JOIN ${await stageLabels(join, pairs)} ON id = shown_id)`;
}

/** Adds to `labelled`, some of the staged `candidates`, their predictions and their features. */
export async function withInputs(
  join: Join,
  labelled: Sql,
  candidates: Sql,
  histories?: Map<string, History>,
): Promise<Sql> {
  const { db, snapshot, mostLookups } = join;
  const predictions = await stagePredictions(db, snapshot, candidates, mostLookups);
  // The earliest time of all, so that nothing that followed from the impression enters its own features.
  const examples = sql`(
    SELECT *, least(shown_at, ifNull(predicted_at, shown_at), ifNull(first_acted_at, shown_at)) AS moment
    FROM ${labelled} LEFT JOIN ${predictions} ON id = predicted_id)`;
  return withValues(join, Object.values(join.definition.features), examples, histories);
}
