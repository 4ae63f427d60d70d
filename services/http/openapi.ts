import swagger from "@fastify/swagger";
import type { FastifyInstance } from "fastify";
import { VERSION } from "../../lib/version.ts";
import type { RouteName } from "../../schemas/api/calls.ts";
import { isNamedType, type RouteEntry, readNamedTypes, readRoutes } from "../../schemas/api/routes.ts";
import { type JsonSchema, resolveRefs, type Target } from "../../schemas/files.ts";
import { PROGRESS_TYPE } from "./long-work.ts";

const ERROR = { $ref: "common.json#/definitions/ErrorBody", description: "The request failed." };
const PROGRESS = { $ref: "common.json#/definitions/Progress" };

const componentReference = (target: Target): JsonSchema | undefined =>
  isNamedType(target) ? { $ref: `#/components/schemas/${target.name}` } : undefined;

/** The schemas of a route's JSON replies, by status. */
const repliesOf = ({ reply, failures }: RouteEntry): Record<string, JsonSchema> => ({
  ...(reply && { 200: reply }),
  ...failures,
  default: ERROR,
});

/** A route's replies as Fastify takes them, for a route whose replies are to go through its compiled serialiser. */
export function responseSchema(name: RouteName): JsonSchema {
  const [entry, file] = readRoutes().get(name) as [RouteEntry, string];
  return resolveRefs(repliesOf(entry), file);
}

function progressLine(result?: JsonSchema): JsonSchema {
  const lines = Object.entries({ progress: PROGRESS, result }).map(([name, schema]) => ({
    type: "object",
    required: [name],
    properties: { [name]: schema },
  }));
  return { description: "Each line. The last is the result or the failure.", anyOf: [...lines, ERROR] };
}

function describeResponses(entry: RouteEntry, file: string): JsonSchema {
  const responses: JsonSchema = {};
  for (const [status, { description = "The result.", ...schema }] of Object.entries(repliesOf(entry))) {
    const lines = status === "200" && entry.progress && { [PROGRESS_TYPE]: { schema: progressLine(schema) } };
    responses[status] = { description, content: { "application/json": { schema }, ...lines } };
  }
  if (entry.download) {
    const content = entry.download.map((type) => [type, { schema: { type: "string", contentMediaType: type } }]);
    responses[200] = { description: "The file.", content: Object.fromEntries(content) };
  }
  return resolveRefs(responses, file, componentReference);
}

interface Document {
  paths: Record<string, Record<string, { responses: JsonSchema }>>;
  components: { schemas: JsonSchema };
}

function addReplies({ paths, components }: Document): void {
  for (const [name, [entry, file]] of readRoutes()) {
    const [method = "", path = ""] = name.replaceAll(/:(\w+)/g, "{$1}").split(" ");
    // A process serves only the routes of its roles.
    const operation = paths[path]?.[method.toLowerCase()];
    if (operation) operation.responses = describeResponses(entry, file);
  }
  for (const { name, schema, file } of readNamedTypes())
    components.schemas[name] = resolveRefs(schema, file, componentReference);
}

/** Provides `app.swagger()`, which makes the document when it is first called. */
export async function describeApi(app: FastifyInstance): Promise<void> {
  await app.register(swagger, {
    openapi: {
      openapi: "3.1.0",
      info: { title: "Joinery", version: VERSION },
      components: { securitySchemes: { key: { type: "http", scheme: "bearer" } } },
      security: [{ key: [] }],
    },
    transformObject(made) {
      const { openapiObject } = made as Extract<typeof made, { openapiObject: unknown }>;
      addReplies(openapiObject as Document);
      return openapiObject;
    },
  });
}
