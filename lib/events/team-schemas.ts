import { dirname, resolve } from "node:path";
import { Ajv, type ValidateFunction } from "ajv";
import { Ajv2020 } from "ajv/dist/2020.js";
import formats from "ajv-formats";
import { parse } from "yaml";
import type { JsonSchema } from "../../schemas/index.ts";
import type { TeamSchemaEntry } from "../../schemas/types/config.ts";
import { valueAt } from "../json/canonical.ts";
import { describeError, shorten, VALIDATOR_OPTIONS, type Violation } from "../json/schema-errors.ts";
import { readTextFile } from "../json/yaml-file.ts";
import { findField } from "./fields.ts";
import type { WireEvent } from "./row.ts";
import { operandFor, passes, type Test, testsOf } from "./where.ts";

export const SCHEMA_PARTS = ["properties", "inputs", "values"] as const;
export type SchemaPart = (typeof SCHEMA_PARTS)[number];

/** A rule may list every value of a long `enum`, and is repeated for each event that breaks it. */
const LONGEST_RULE = 300;

export interface TeamSchema extends Pick<TeamSchemaEntry, "name" | "owner" | "version" | "type"> {
  /** The configuration's entry, with each schema's content in place of its file name. */
  entry: TeamSchemaEntry;
  covers(event: WireEvent): boolean;
  parts: Partial<Record<SchemaPart, ValidateFunction>>;
}

/** `source` is a schema, or the path of one from the configuration's folder. */
export function compilePart(source: string | JsonSchema, configPath: string): ValidateFunction {
  const schema: JsonSchema =
    typeof source === "string" ? parse(readTextFile(resolve(dirname(configPath), source)).text) : source;
  const Dialect = String(schema.$schema).includes("draft-07") ? Ajv : Ajv2020;
  const ajv = new Dialect({ ...VALIDATOR_OPTIONS, ownProperties: true, strictTypes: false, strictTuples: false });
  return formats.default(ajv).compile(schema);
}

function compileCover({ type, where = {} }: TeamSchemaEntry): TeamSchema["covers"] {
  const checks = Object.entries(where).flatMap(([name, condition]) => {
    const field = findField(type, name);
    if (!field) return [];
    const path = name.split(".");
    return testsOf(condition).map(({ operator, values }) => {
      const test = { operator, values: values.map((value) => operandFor(field, value)) } as Test;
      return (event: WireEvent): boolean => passes(operandFor(field, valueAt(event, path)), test);
    });
  });
  return (event) => event.type === type && checks.every((check) => check(event));
}

export function compileTeamSchema(entry: TeamSchemaEntry, configPath: string): TeamSchema {
  const { name, owner, version, type } = entry;
  const parts = SCHEMA_PARTS.flatMap((part) =>
    entry[part] ? [[part, compilePart(entry[part], configPath)] as const] : [],
  );
  const inlined = { ...entry, ...Object.fromEntries(parts.map(([part, { schema }]) => [part, schema])) };
  return { name, owner, version, type, entry: inlined, covers: compileCover(entry), parts: Object.fromEntries(parts) };
}

/** A prediction's inputs are checked as the model saw them: each candidate's over the shared ones. */
function* valuesToCheck(event: WireEvent, part: SchemaPart): Generator<[string[], unknown]> {
  if (event.type !== "prediction" || part !== "inputs") {
    yield [[part], valueAt(event, [part]) ?? {}];
    return;
  }
  let sharedChecked = false;
  for (const [index, { inputs }] of event.candidates.entries()) {
    if (inputs) yield [["candidates", String(index), "inputs"], { ...event.inputs, ...inputs }];
    else if (!sharedChecked) yield [["inputs"], event.inputs ?? {}];
    sharedChecked ||= !inputs;
  }
}

export function findViolation(schema: TeamSchema, event: WireEvent): Violation | undefined {
  for (const part of SCHEMA_PARTS) {
    const validate = schema.parts[part];
    if (!validate) continue;
    for (const [at, value] of valuesToCheck(event, part)) {
      const error = validate(value) ? undefined : validate.errors?.at(-1);
      if (!error) continue;
      const { path, rule, got } = describeError(error);
      return {
        path: [...at, ...path],
        rule: `${shorten(rule, LONGEST_RULE)} (schema ${schema.name}@${schema.version} of ${schema.owner})`,
        got,
      };
    }
  }
  return undefined;
}
