import { readdirSync } from "node:fs";
import { type JsonSchema, readJson, readText, resolveRefs } from "./files.ts";

export type { JsonSchema };

export interface Migration {
  number: number;
  name: string;
  statements: string[];
}

const standAlone = (file: string): JsonSchema => resolveRefs(readJson(file), file);

export const eventSchemas = {
  impression: standAlone("events/impression.v1.json"),
  prediction: standAlone("events/prediction.v1.json"),
  outcome: standAlone("events/outcome.v1.json"),
  attribute: standAlone("events/attribute.v1.json"),
};
export const batchSchema: JsonSchema = standAlone("events/batch.v1.json");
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
