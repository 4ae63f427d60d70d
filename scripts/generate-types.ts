import { mkdirSync, writeFileSync } from "node:fs";
import { basename } from "node:path";
import { compile } from "json-schema-to-typescript";
import { isNamedType, type RouteEntry, readNamedTypes, readRoutes } from "../schemas/api/routes.ts";
import { type JsonSchema, resolveRefs, type Target } from "../schemas/files.ts";
import { batchSchema, configSchema, eventSchemas, mappingSchema } from "../schemas/index.ts";

const bannerComment = "// Generated from the JSON Schema by `npm run types`.";

/** A named type of the API, or a titled schema of another file, is referred to and not written again. */
function typeReference(target: Target): JsonSchema | undefined {
  if (isNamedType(target)) return { tsType: target.name };
  const { title } = target.schema;
  return title ? { tsType: `import("./${basename(target.file).split(".")[0]}.ts").${title}` } : undefined;
}

/** What a route takes and gives, as one object. Its `query` is optional unless that has a required member. */
function routeShape(name: string, { summary, query, body, reply, progress }: RouteEntry): JsonSchema {
  const inPath = name.match(/(?<=:)\w+/g);
  const params = inPath && { tsType: `{ ${inPath.map((param) => `${param}: string`)} }` };
  const parts = Object.entries({ params, query, body, progress: progress && { const: true }, reply });
  const properties = Object.fromEntries(parts.filter(([, schema]) => schema));
  const required = Object.keys(properties).filter((part) => part !== "query" || query?.required);
  return { description: summary, type: "object", required, properties };
}

async function apiTypes(): Promise<string> {
  const shapes = [...readRoutes()].map(([name, [entry, file]]): [string, JsonSchema] => [
    name,
    resolveRefs(routeShape(name, entry), file, typeReference),
  ]);
  const routes: JsonSchema = {
    type: "object",
    required: shapes.map(([name]) => name),
    properties: Object.fromEntries(shapes),
  };
  const options = { bannerComment: "", ignoreMinAndMaxItems: true, additionalProperties: false };
  const named = readNamedTypes().map(({ name, schema, file }) =>
    compile(resolveRefs(schema, file, typeReference), name, options),
  );
  return (await Promise.all([compile(routes, "Routes", { ...options, bannerComment }), ...named])).join("\n");
}

mkdirSync("schemas/types", { recursive: true });
const schemas = { ...eventSchemas, batch: batchSchema, config: configSchema, mapping: mappingSchema };
for (const [name, schema] of Object.entries(schemas)) {
  const source = await compile(schema, name, { bannerComment, ignoreMinAndMaxItems: true });
  writeFileSync(`schemas/types/${name}.ts`, source);
}
writeFileSync("schemas/types/api.ts", await apiTypes());
