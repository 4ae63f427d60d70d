import { Ajv2020 } from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import { expect, test } from "vitest";
import { FILE_FORMATS } from "../../jobs/datasets/export.ts";
import { DIMENSIONS } from "../../jobs/health/counts.ts";
import { QUARANTINE_FILTERS } from "../../jobs/quarantine/browse.ts";
import { TAIL_STATUSES } from "../../jobs/trace/tail.ts";
import { ROLES } from "../../lib/project/keys.ts";
import { readRoutes } from "../../schemas/api/routes.ts";
import { resolveRefs } from "../../schemas/files.ts";
import { SERVER_ROLES } from "../../services/server/roles.ts";
import { tourApi } from "../support/api-tour.ts";
import { startJoinery } from "../support/harness.ts";

const operationsOf = ({ paths }) =>
  Object.fromEntries(
    Object.entries(paths).flatMap(([path, methods]) =>
      Object.entries(methods).map(([method, operation]) => [
        `${method.toUpperCase()} ${path.replaceAll(/\{(\w+)\}/g, ":$1")}`,
        operation,
      ]),
    ),
  );

/** A value that is declared as `unknown`, such as a rejected event's payload, may hold anything. */
const closed = (schema) => ({ ...withClosedMembers(schema), unevaluatedProperties: schema.tsType === "unknown" });

/** Forbids undeclared fields in each value inside a schema. The parts of an `allOf` are closed together, by their user. */
function withClosedMembers(schema) {
  const { properties, items, additionalProperties, allOf, anyOf } = schema;
  return {
    ...schema,
    ...(properties && { properties: mapValues(properties, closed) }),
    ...(items && { items: closed(items) }),
    ...(typeof additionalProperties === "object" && { additionalProperties: closed(additionalProperties) }),
    ...(allOf && { allOf: allOf.map(withClosedMembers) }),
    ...(anyOf && { anyOf: anyOf.map(withClosedMembers) }),
  };
}

const mapValues = (object, change) =>
  Object.fromEntries(Object.entries(object).map(([name, value]) => [name, change(value)]));

/** Gives a function that lists where a value departs from a schema of the OpenAPI document. */
function strictChecker(document) {
  const ajv = addFormats(new Ajv2020({ strict: false, allErrors: true, inlineRefs: false }));
  const components = { schemas: mapValues(document.components.schemas, withClosedMembers) };
  return (schema, value) =>
    ajv.validate({ ...closed(schema), components }, value)
      ? []
      : ajv.errors.map(({ instancePath, message, params }) => `${instancePath} ${message} ${JSON.stringify(params)}`);
}

test("the server has exactly the declared routes, and OpenAPI gives each a reply schema", async () => {
  const operations = operationsOf(await (await startJoinery()).json("/openapi.json"));
  expect(Object.keys(operations).sort()).toEqual([...readRoutes().keys()].sort());
  const hasSchema = ({ responses }) => Object.values(responses[200]?.content ?? {}).some(({ schema }) => schema);
  expect(Object.keys(operations).filter((name) => !hasSchema(operations[name]))).toEqual([]);
});

test("the real replies of every route match OpenAPI, with no undeclared field", { tags: ["slow"] }, async () => {
  const responses = await tourApi();
  const document = responses.find(({ name }) => name === "GET /openapi.json").response.json();
  const [operations, check] = [operationsOf(document), strictChecker(document)];

  const faults = responses.flatMap(({ name, response: { statusCode, headers, body } }) => {
    const { content } = operations[name].responses[statusCode] ?? operations[name].responses.default;
    const [type] = headers["content-type"].split(";");
    if (!content[type]) return `${name} does not declare ${type}`;
    const { schema } = content[type];
    if (schema.contentMediaType) return [];
    const lines = body.trimEnd().split("\n");
    return lines.flatMap((line) => check(schema, JSON.parse(line))).map((fault) => `${name}: ${fault}`);
  });
  expect(faults).toEqual([]);

  const failed = responses.filter(({ response }) => response.statusCode !== 200 || /^\{"error"/m.test(response.body));
  expect(failed.map(({ name, response }) => [name, response.statusCode])).toEqual([
    ["POST /v1/events", 422],
    ["GET /v1/erasures/:id", 404],
  ]);
  expect(new Set(responses.map(({ name }) => name))).toEqual(new Set(Object.keys(operations)));

  const { schema } = operations["GET /v1/health"].responses[200].content["application/json"];
  const health = responses.find(({ name }) => name === "GET /v1/health").response.json();
  health.days[0].undeclared = 1;
  expect(check(schema, health)).toContain(
    '/days/0 must NOT have unevaluated properties {"unevaluatedProperty":"undeclared"}',
  );
});

test("requests offer every choice that the code behind them has", () => {
  function fieldsOf(name, part) {
    const [entry, file] = readRoutes().get(name);
    return resolveRefs(entry[part], file).properties;
  }
  const filters = ["from", "to", ...Object.keys(QUARANTINE_FILTERS)];
  expect(Object.keys(fieldsOf("GET /v1/quarantine", "query"))).toEqual([...filters, "limit"]);
  expect(Object.keys(fieldsOf("POST /v1/quarantine/replays", "body"))).toEqual([...filters, "dry_run"]);
  expect(Object.keys(fieldsOf("GET /v1/health", "query"))).toEqual(expect.arrayContaining([...DIMENSIONS]));
  expect(fieldsOf("GET /v1/tail", "query").status.enum).toEqual(TAIL_STATUSES);
  expect(fieldsOf("POST /v1/keys/:name", "body").role.enum).toEqual(ROLES);
  expect(fieldsOf("GET /readyz", "query").role.enum).toEqual(SERVER_ROLES);
  expect(fieldsOf("GET /v1/datasets/:dataset/revisions/:revision/examples", "query").format.enum).toEqual(
    Object.keys(FILE_FORMATS),
  );
});
