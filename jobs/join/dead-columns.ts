import { identifier, list, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Column } from "../../lib/config/columns.ts";
import type { Label } from "../../lib/config/dataset.ts";
import { plural } from "../../lib/figures.ts";
import { eventsOf } from "../../lib/store/snapshot.ts";
import type { Plan } from "./compute.ts";
import type { Join } from "./context.ts";
import { type BuiltHours, countOf, stageRuns, type Tally } from "./tally.ts";

// A misspelt action or attribute builds without an error, into a column that says nothing. These warnings name it.

const MAX_ACTIONS = 10;
/** An action that is this many edits from a label's is listed first, however rare it is. */
const NEAR_EDITS = 2;
/** Most features show a value within this many rows, which spares reading their whole column. */
const FIRST_LOOK_ROWS = 10_000;

async function explainLabel({ db, snapshot }: Join, name: string, { action }: Label): Promise<string> {
  const found = await db.rows<{ action: string; outcomes: number }>(sql`
    SELECT toString(action) AS action, count() AS outcomes FROM ${eventsOf(snapshot, "outcome")} GROUP BY action
    ORDER BY least(editDistance(lower(action), lower(${action})), ${NEAR_EDITS + 1}), outcomes DESC, action
    LIMIT ${MAX_ACTIONS + 1}`);
  const dead = `The label ${name} has no positive.`;
  if (found.length === 0) return `${dead} The store has no outcome at all.`;
  const listed = found.slice(0, MAX_ACTIONS).map((one) => JSON.stringify(one.action));
  const occurring = `The actions that occur are ${listed.join(", ")}${found.length > MAX_ACTIONS ? " and others" : ""}.`;
  const own = found.find((one) => one.action === action);
  const cause = own
    ? `The store has ${plural(own.outcomes, "outcome")} with its action, so check its where, window and attribution.`
    : `No outcome has the action ${JSON.stringify(action)}.`;
  return `${dead} ${cause} ${occurring}`;
}

function hasSignal({ name, type }: Column): Sql {
  const column = identifier(name);
  if (type.endsWith("list")) return sql`notEmpty(${column})`;
  return type === "text" ? sql`${column} IS NOT NULL` : sql`ifNull(${column} != 0, false)`;
}

/** Those of `columns` that are null, 0, false or empty in every one of `rows`. */
async function deadAmong({ db }: Join, columns: Column[], rows: Sql): Promise<Column[]> {
  if (columns.length === 0) return [];
  const { signals } = await db.one<{ signals: number[] }>(
    sql`SELECT [${list(columns.map((column) => sql`countIf(${hasSignal(column)})`))}] AS signals FROM (${rows})`,
  );
  return columns.filter((_, index) => !signals[index]);
}

function explainFeature({ name, type }: Column): string {
  const nothing = type.endsWith("list") ? "empty" : type === "text" ? "null" : "null or 0";
  return (
    `The feature ${name} is ${nothing} in every row. Check the names in its definition, ` +
    "and that its events arrived before the impressions."
  );
}

/** `hours` and `total` are those of the whole revision, which need not be published yet. */
export async function findDeadColumns(join: Join, plan: Plan, hours: BuiltHours, total: Tally): Promise<string[]> {
  const { labels, features } = join.definition;
  const warnings: string[] = [];
  for (const [name, label] of Object.entries(labels))
    if (countOf(total.positives, name) === 0) warnings.push(await explainLabel(join, name, label));

  const columns = plan.columns.filter(({ name }) => Object.hasOwn(features, name));
  if (columns.length === 0) return warnings;
  const examples = sql`SELECT * FROM ${identifier(plan.table)} WHERE ${await stageRuns(join.db, hours)}`;
  const suspects = await deadAmong(join, columns, sql`${examples} LIMIT ${FIRST_LOOK_ROWS}`);
  return [...warnings, ...(await deadAmong(join, suspects, examples)).map(explainFeature)];
}
