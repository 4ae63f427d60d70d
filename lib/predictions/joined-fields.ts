import { identifier, type Sql, sql } from "../clickhouse/sql.ts";

// The fields that an example takes from its impression and its prediction together. As in `events`, empty text is missing.

const ownOr = (own: Sql, predicted: Sql): Sql => sql`if(${own} != '', ${own}, ${predicted})`;

/** JSON objects laid over each other, as a map from name to JSON text. A later layer's member wins. */
export const membersOf = (layers: Sql[]): Sql =>
  layers
    .map((layer) => sql`CAST(JSONExtractKeysAndValuesRaw(${layer}), 'Map(String, String)')`)
    .reduce((below, above) => sql`mapUpdate(${below}, ${above})`);

export function objectText(members: Sql): Sql {
  const written = sql`arrayMap(
    member -> concat(toJSONString(member.1), ':', member.2),
    arraySort(CAST(${members}, 'Array(Tuple(String, String))')))`;
  return sql`if(empty(${members}), '', concat('{', arrayStringConcat(${written}, ','), '}'))`;
}

/** The layers as one JSON object. A single layer is returned as it is, without being parsed. */
export function merged(layers: Sql[]): Sql {
  const joined = layers.reduce((left, right) => sql`concat(${left}, ${right})`);
  const present = layers.map((layer) => sql`(${layer} != '')`).reduce((left, right) => sql`${left} + ${right}`);
  return sql`if(${present} <= 1, ${joined}, ${objectText(membersOf(layers))})`;
}

export const INPUT_LAYERS = [sql`shared_inputs`, sql`scored_inputs`, sql`inputs`];

/** Each field's value, from the columns of an impression and of its staged prediction. The impression's own value wins. */
export const JOINED_FIELDS = {
  experiments: merged([sql`scored_experiments`, sql`experiments`]),
  model_version: ownOr(sql`toString(model_version)`, sql`scored_model`),
  score: sql`coalesce(score, scored_score)`,
  propensity: sql`coalesce(propensity, scored_propensity)`,
  inputs_ref: ownOr(sql`inputs_ref`, sql`scored_inputs_ref`),
  inputs: merged(INPUT_LAYERS),
};

const columnOf = (field: string): string => field.split(".")[0] ?? "";

/** Whether a prediction can fill in a field of an impression, such as `experiments.ranker`. */
export const isJoinedField = (field: string): boolean => Object.hasOwn(JOINED_FIELDS, columnOf(field));

/** Makes `expression`, which reads `field` of an impression, read the joined value: a lambda's argument shadows the column. */
export function overJoinedField(field: string, expression: Sql): Sql {
  const column = columnOf(field) as keyof typeof JOINED_FIELDS;
  return sql`arrayMap(${identifier(column)} -> ${expression}, [${JOINED_FIELDS[column]}])[1]`;
}
