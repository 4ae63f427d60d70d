import { mkdirSync, writeFileSync } from "node:fs";
import { compile } from "json-schema-to-typescript";
import { batchSchema, configSchema, eventSchemas, mappingSchema, readSchema } from "../schemas/index.ts";

const schemas = { ...eventSchemas, batch: batchSchema, config: configSchema, mapping: mappingSchema, read: readSchema };
const bannerComment = "// Generated from the JSON Schema by `npm run types`.";

mkdirSync("schemas/types", { recursive: true });
for (const [name, schema] of Object.entries(schemas)) {
  const source = await compile(schema, name, { bannerComment, ignoreMinAndMaxItems: true });
  writeFileSync(`schemas/types/${name}.ts`, source);
}
