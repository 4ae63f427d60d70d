import { allOf, anyOf, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Definition } from "../../lib/config/dataset.ts";
import { withSubstitutes } from "../../lib/features/definition.ts";
import { type Expiry, IS_RETAINED } from "../../lib/store/read-view.ts";
import { parseDuration } from "../../lib/time/duration.ts";
import { parseTimeRange } from "../../lib/time/instant.ts";
import type { ExclusionEntry } from "../../schemas/types/config.ts";
import { conditionSql } from "./conditions.ts";
import type { Cutoffs, JoinContext } from "./context.ts";
import { isCutShort } from "./log-ends.ts";
import { longestWindow, windowLength } from "./windows.ts";

// Whether an impression can be an example at all, whatever its outcomes. Each rule is SQL on the columns of `events`.
// A rule that reads a `where` needs the rows that `prepareConditions` returns.

/** Each threshold applies only where it was measured. */
export const isVisible = ({ visible }: Definition): Sql =>
  sql`(ifNull(visible_fraction >= ${visible.fraction}, true) AND ifNull(visible_ms >= ${visible.ms}, true))`;

/** When all windows and grace are over. Positives wait as long as negatives: releasing them early would inflate the rate. */
export function maturesAt(definition: Definition): Sql {
  const perLabel = Object.values(definition.labels).map(
    (label) =>
      sql`greatest(event_time + ${windowLength(label, definition)}, received_at) + ${parseDuration(label.grace)}`,
  );
  return sql`greatest(${list(perLabel)})`;
}

export function isExcludedBy(entry: ExclusionEntry): Sql {
  const { from, to } = parseTimeRange(entry);
  return allOf([
    ...(from === undefined ? [] : [sql`event_time >= ${from}`]),
    ...(to === undefined ? [] : [sql`event_time < ${to}`]),
    conditionSql(entry.where),
  ]);
}

/**
 * Whether labels depend on events that do not name the impression, as with last touch and sessions. Retention keeps the
 * events that name a stored impression, but not these.
 */
export const readsUnlinked = ({ labels, session }: Definition): boolean =>
  Boolean(session) || Object.values(labels).some(({ attribution }) => attribution === "last_touch");

/** How long before an example's moment its features are read. Empty without features. */
export const featureDelays = ({ features }: Definition): number[] => [
  ...new Set(
    Object.values(features)
      .flatMap(withSubstitutes)
      .flatMap(({ delay }) => [0, parseDuration(delay)]),
  ),
];

/** The impression, or events that its labels need, are past retention. It is then left out, since its label could be wrong. */
function hasExpired(definition: Definition, expiry?: Expiry): Sql {
  if (!expiry) return sql`false`;
  const spans = readsUnlinked(definition) ? expiry.times : [];
  return anyOf([
    IS_RETAINED,
    ...spans.map(([from, to]) => sql`event_time BETWEEN ${from - longestWindow(definition)} AND ${to}`),
  ]);
}

/**
 * A condition on an example's `moment`: its features cannot be computed as of then, since events that they need have
 * expired.
 */
export const featuresHaveExpired = ({ definition, cutoffs: { expiry } }: JoinContext): Sql =>
  anyOf(
    featureDelays(definition).flatMap((delay) =>
      expiry ? sql`moment - ${delay} BETWEEN ${expiry.firstKnown + 1} AND ${expiry.lastKnown}` : [],
    ),
  );

/** The reason for leaving an impression out, or empty text. */
export function leftOutBecause(definition: Definition, { asOf, logs, exclude, expiry }: Cutoffs): Sql {
  return sql`multiIf(
    NOT consent, 'no_consent',
    NOT ${conditionSql(definition.where)}, 'where',
    ${anyOf(exclude.map(isExcludedBy))}, 'excluded',
    NOT ${isVisible(definition)}, 'not_visible',
    ${hasExpired(definition, expiry)}, 'expired',
    ${maturesAt(definition)} > ${asOf}, 'immature',
    ${isCutShort(logs, longestWindow(definition))}, 'log_cut_short',
    '')`;
}

/** By a hash of the id, so that every build keeps the same negatives. */
export const isKeptNegative = ({ keep_negatives: share }: Definition): Sql =>
  share === 1 ? sql`true` : sql`(bitShiftRight(halfMD5(id), 11) < ${share * 2 ** 53})`;
