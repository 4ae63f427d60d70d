import { identifier, list, type Relation, relation, type Sql, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import type { Column } from "../../lib/config/columns.ts";
import type { Label } from "../../lib/config/dataset.ts";
import { plural } from "../../lib/figures.ts";
import { eventsOf } from "../../lib/store/read-view.ts";
import type { Plan } from "../join/compute.ts";
import type { JoinContext } from "../join/context.ts";
import { type BuiltHours, countOf, type HourStats, stageRuns } from "../join/hour-stats.ts";

// A misspelt action or attribute builds without an error, into a "dead" column: all null or 0. These warnings name it.

const MAX_ACTIONS = 10;
/** An action that is this many edits from a label's is listed first, however rare it is. */
const NEAR_EDITS = 2;
/** Most features show a value within this many rows, which spares reading their whole column. */
const FIRST_LOOK_ROWS = 10_000;

/** How many outcomes have an action, and sentences that name the actions which do occur. */
async function lookForAction({ db, view }: JoinContext, action: string): Promise<{ outcomes: number; words: string }> {
  const found = await db.rows<{ action: string; outcomes: number }>(sql`
    SELECT toString(action) AS action, count() AS outcomes FROM ${eventsOf(view, "outcome")} GROUP BY action
    ORDER BY least(editDistance(lower(action), lower(${action})), ${NEAR_EDITS + 1}), outcomes DESC, action
    LIMIT ${MAX_ACTIONS + 1}`);
  if (found.length === 0) return { outcomes: 0, words: "The store has no outcome at all." };
  const listed = found.slice(0, MAX_ACTIONS).map((one) => JSON.stringify(one.action));
  const occurring = `The actions that occur are ${listed.join(", ")}${found.length > MAX_ACTIONS ? " and others" : ""}.`;
  const outcomes = found.find((one) => one.action === action)?.outcomes ?? 0;
  return {
    outcomes,
    words: outcomes ? occurring : `No outcome has the action ${JSON.stringify(action)}. ${occurring}`,
  };
}

async function explainLabel(join: JoinContext, name: string, { action }: Label): Promise<string> {
  const { outcomes, words } = await lookForAction(join, action);
  const cause = `The store has ${plural(outcomes, "outcome")} with its action, so check its where, window and attribution. `;
  return `The label ${name} has no positive. ${outcomes ? cause : ""}${words}`;
}

function hasSignal({ name, type }: Column): Sql {
  const column = identifier(name);
  if (type.endsWith("list")) return sql`notEmpty(${column})`;
  return type === "text" ? sql`${column} IS NOT NULL` : sql`ifNull(${column} != 0, false)`;
}

/** Those of `columns` that are null, 0, false or empty in every one of `rows`. */
async function deadAmong({ db }: JoinContext, columns: Column[], rows: Relation): Promise<Column[]> {
  if (columns.length === 0) return [];
  const { signals } = await db.one<{ signals: number[] }>(
    sql`SELECT [${list(columns.map((column) => sql`countIf(${hasSignal(column)})`))}] AS signals FROM ${rows}`,
  );
  return columns.filter((_, index) => !signals[index]);
}

async function explainFeature(join: JoinContext, { name, type }: Column): Promise<string> {
  const nothing = type.endsWith("list") ? "empty" : type === "text" ? "null" : "null or 0";
  const source = join.definition.features[name]?.source;
  const action = source && "where" in source ? source.where.action : undefined;
  const sought = typeof action === "string" ? await lookForAction(join, action) : undefined;
  const advice = "Check the names in its definition, and that its events arrived before the impressions.";
  return `The feature ${name} is ${nothing} in every row. ${sought?.outcomes === 0 ? sought.words : advice}`;
}

/** `hours` and `total` are those of the whole revision, which need not be published yet. */
export async function findDeadColumns(
  join: JoinContext,
  plan: Plan,
  hours: BuiltHours,
  total: HourStats,
): Promise<string[]> {
  const { labels, features } = join.definition;
  const warnings: string[] = [];
  for (const [name, label] of Object.entries(labels))
    if (countOf(total.positives, name) === 0) warnings.push(await explainLabel(join, name, label));

  const columns = plan.columns.filter(({ name }) => Object.hasOwn(features, name));
  if (columns.length === 0) return warnings;
  const examples = relation`SELECT * FROM ${tableNamed(plan.table)} WHERE ${await stageRuns(join.db, hours)}`;
  const suspects = await deadAmong(join, columns, relation`SELECT * FROM ${examples} LIMIT ${FIRST_LOOK_ROWS}`);
  for (const column of await deadAmong(join, suspects, examples)) warnings.push(await explainFeature(join, column));
  return warnings;
}
