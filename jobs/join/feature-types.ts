import { sql } from "../../lib/clickhouse/sql.ts";
import { jsonMember, type ValueType } from "../../lib/events/where-sql.ts";
import { type AttributeSource, type Feature, isAttribute } from "../../lib/features/definition.ts";
import { ownValue } from "../../lib/json/canonical.ts";
import { eventsOf } from "../../lib/store/read-view.ts";
import { UserError } from "../../lib/user-error.ts";
import type { JoinContext } from "./context.ts";

type Types = Record<string, ValueType>;

async function inferType(
  { db, view }: JoinContext,
  name: string,
  feature: AttributeSource,
): Promise<ValueType | undefined> {
  const seen = await db.column<ValueType>(sql`
    SELECT DISTINCT multiIf(start = '"', 'text', start = '[', 'list', start IN ('t', 'f'), 'boolean', 'number') AS type
    FROM (
      SELECT left(${jsonMember(sql`values`, [feature.attribute])}, 1) AS start
      FROM ${eventsOf(view, "attribute")} WHERE entity = ${feature.entity})
    WHERE start NOT IN ('', 'n')`);
  if (seen.length <= 1) return seen[0];
  throw new UserError(
    "invalid",
    `The feature ${name} has values of several types (${seen.sort().join(", ")}). Declare the one that you mean, ` +
      `such as "type: ${seen.includes("number") ? "number" : seen[0]}"; values of another type are then null.`,
  );
}

function checkConstant(name: string, { fallback }: Feature, type: ValueType): void {
  if (typeof fallback !== "object" || !("constant" in fallback) || type === "text" || typeof fallback.constant === type)
    return;
  throw new UserError(
    "invalid",
    `The feature ${name} is a ${type}, and its fallback ${JSON.stringify(fallback)} is not.`,
  );
}

/** A feature keeps the type that it first had in a version. One that has had no value yet is left out. */
export async function resolveFeatureTypes(
  join: JoinContext,
  declared: Partial<Types>,
  earlier: Types = {},
): Promise<Types> {
  const types: Types = {};
  for (const [name, feature] of Object.entries(join.definition.features)) {
    const [had, wanted] = [earlier, declared].map((source) => ownValue(source, name) as ValueType | undefined);
    const type =
      had ?? wanted ?? (isAttribute(feature.source) ? await inferType(join, name, feature.source) : undefined);
    if (!type) continue;
    checkConstant(name, feature, type);
    types[name] = type;
  }
  return types;
}
