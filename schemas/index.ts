import { readdirSync, readFileSync } from "node:fs";

export type JsonSchema = { [keyword: string]: unknown };

export interface Migration {
  number: number;
  name: string;
  statements: string[];
}

const readText = (path: string): string => readFileSync(new URL(path, import.meta.url), "utf8");
const shared: Record<string, JsonSchema> = JSON.parse(readText("events/common.json")).definitions;

/** Shared definitions are written in place, so each schema stands alone in the OpenAPI document. */
function standAlone(text: string): JsonSchema {
  return JSON.parse(text, (key, value) => {
    if (key === "$id" || key === "$schema") return undefined;
    return value?.$ref ? standAlone(JSON.stringify(shared[value.$ref.split("/").pop()])) : value;
  });
}

export const eventSchemas = {
  impression: standAlone(readText("events/impression.v1.json")),
  prediction: standAlone(readText("events/prediction.v1.json")),
  outcome: standAlone(readText("events/outcome.v1.json")),
  attribute: standAlone(readText("events/attribute.v1.json")),
};
export const batchSchema: JsonSchema = standAlone(readText("events/batch.v1.json"));
export const readSchema: JsonSchema = standAlone(readText("read.json"));
export const configSchema: JsonSchema = JSON.parse(readText("config.json"));
export const mappingSchema: JsonSchema = JSON.parse(readText("mapping.json"));

export type EventType = keyof typeof eventSchemas;
export const EVENT_TYPES = Object.keys(eventSchemas) as EventType[];

export function readMigrations(): Migration[] {
  return readdirSync(new URL("migrations", import.meta.url))
    .sort()
    .map((name) => ({
      number: Number.parseInt(name, 10),
      name,
      statements: readText(`migrations/${name}`)
        .split(/;$/m)
        .filter((statement) => statement.trim()),
    }));
}
