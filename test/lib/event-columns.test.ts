import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { columnsOfType } from "../../lib/events/fields.ts";
import { ALL_FIELD_COLUMNS, COPIED_TO_EXAMPLES, EVENT_COLUMN_NAMES } from "../../lib/store/event-columns.ts";
import { EVENT_TYPES, eventSchemas } from "../../schemas/index.ts";
import { DAY, feed, impression, on } from "../support/events.ts";
import { startJoinery } from "../support/harness.ts";

// The checks list what is left to do, so a half-added field fails with the missing step.

const REGISTRY = "FIELD_COLUMNS in lib/store/event-columns.ts";
const FIELDS_WITHOUT_OWN_COLUMN = ["id", "type", "time", "sent_at", "clock_offset_ms", "context", "candidates"];
const JSON_TYPES = { text: "string", json: "object", number: "number", integer: "integer", boolean: "boolean" };
const STORED_TYPES = {
  text: /^(String|LowCardinality\(String\))$/,
  json: /^String$/,
  number: /^Nullable\(Float64\)$/,
  integer: /^Nullable\(Int\d+\)$/,
  boolean: /^Bool$/,
};
const OWN_COLUMNS = {
  inbox: ["type", "source", "offset", "file", "arrival_assumed", "rejection", "bucket"],
  events: ["type", "batch", "stored_on", "hour"],
  copies: ["type", "batch", "stored_on", "hour", "sign"],
};

const schemaFields = EVENT_TYPES.flatMap((type) => {
  const { properties } = eventSchemas[type];
  return [
    ...Object.entries(properties).map(([name, schema]) => ({ type, name, schema, inContext: undefined })),
    ...Object.entries(properties.context.properties).map(([name, schema]) => ({ type, name, schema, inContext: true })),
  ].filter(({ name }) => !FIELDS_WITHOUT_OWN_COLUMN.includes(name));
});
const isSame = (a, b) => a.name === b.name && a.inContext === b.inContext;

async function readCatalogue() {
  const joinery = await startJoinery();
  const rows = await joinery.rows("SELECT table, name, type FROM system.columns WHERE database = currentDatabase()");
  return (wanted) => new Map(rows.filter(({ table }) => table === wanted).map(({ name, type }) => [name, type]));
}

test("every field in the JSON Schemas has an entry of its kind in the registry", () => {
  const toDo = schemaFields.flatMap((field) => {
    const entry = ALL_FIELD_COLUMNS.find((column) => isSame(column, field));
    if (!entry) return `Add the ${field.type}'s ${field.name} to ${REGISTRY}`;
    const agrees = [field.schema.type].flat().includes(JSON_TYPES[entry.kind]);
    return agrees ? [] : `${field.name} is ${entry.kind} in ${REGISTRY}, but ${field.schema.type} in the JSON Schema`;
  });
  expect(toDo).toEqual([]);
});

test("every entry in the registry is a field in some JSON Schema", () => {
  const unknown = ALL_FIELD_COLUMNS.filter((column) => !schemaFields.some((field) => isSame(column, field)));
  expect(unknown.map(({ name }) => `Add ${name} to a JSON Schema in schemas/events`)).toEqual([]);
});

test("examples copy only fields of impressions", () => {
  const known = ["id", "event_time", ...columnsOfType("impression").map(({ name }) => name)];
  const others = COPIED_TO_EXAMPLES.filter((name) => !known.includes(name));
  expect(others.map((name) => `Take ${name} out of COPIED_TO_EXAMPLES, or add it to impression.v1.json`)).toEqual([]);
});

test("inbox, events and copies have exactly the registry's columns, with types that fit their kinds", async () => {
  const columnsOf = await readCatalogue();
  const toDo = Object.entries(OWN_COLUMNS).flatMap(([table, own]) => {
    const stored = columnsOf(table);
    const missing = EVENT_COLUMN_NAMES.filter((name) => !stored.has(name));
    const unknown = [...stored.keys()].filter((name) => ![...own, ...EVENT_COLUMN_NAMES].includes(name));
    // `schema_version` has a default, so it is never null.
    const mistyped = ALL_FIELD_COLUMNS.filter(
      ({ name, kind }) => name !== "schema_version" && stored.has(name) && !STORED_TYPES[kind].test(stored.get(name)),
    );
    return [
      ...missing.map((name) => `Write a migration with ALTER TABLE ${table} ADD COLUMN IF NOT EXISTS ${name}`),
      ...unknown.map((name) => `Add ${table}.${name} to ${REGISTRY}`),
      ...mistyped.map(({ name, kind }) => `Give ${table}.${name} a type that matches ${STORED_TYPES[kind]}`),
    ];
  });
  expect(toDo).toEqual([]);
});

test("the SQL views show every field of their type of event", async () => {
  const columnsOf = await readCatalogue();
  const toDo = EVENT_TYPES.flatMap((type) =>
    ["current_events", `${type}s`].flatMap((view) =>
      columnsOfType(type)
        .filter(({ name }) => !columnsOf(view).has(name))
        .map(({ name }) => `Write a migration with CREATE OR REPLACE VIEW ${view}, with ${name} as its last column`),
    ),
  );
  expect(toDo).toEqual([]);
});

test("the Python client's type hints have every optional field", () => {
  const hints = readFileSync("sdk/python/joinery/fields.py", "utf8");
  const hintsOf = (name) => {
    const [, base, body] = new RegExp(`^class ${name}\\((\\w+).*((?:\n(?: .*)?)*)`, "m").exec(hints);
    return base === "TypedDict" ? body : body + hintsOf(base);
  };
  const classes = {
    impression: "ImpressionFields",
    prediction: "PredictionFields",
    outcome: "OutcomeFields",
    attribute: "Common",
  };
  const toDo = schemaFields.flatMap(({ type, name, inContext }) => {
    const holder = inContext ? "Context" : classes[type];
    const isDone = eventSchemas[type].required.includes(name) || hintsOf(holder).includes(`    ${name}: `);
    return isDone ? [] : `Add ${name} to ${holder} in sdk/python/joinery/fields.py`;
  });
  expect(toDo).toEqual([]);
});

test("a long-term sample that was stored before examples had a column is pulled with that column missing", async () => {
  const joinery = await startJoinery(feed({}, { retention: { sample: { share: 1 } } }));
  const time = on("10:00");
  await joinery.at(time).load([impression("early", time, { score: 0.5 })]);
  await joinery.at(time + 2 * DAY).build();
  await joinery.at(time + 366 * DAY).call("/v1/retention/runs");
  const [{ name }] = await joinery.rows(
    "SELECT name FROM system.tables WHERE database = currentDatabase() AND name LIKE 'examples%sample'",
  );
  await joinery.run(`ALTER TABLE ${name} DROP COLUMN score`);
  const { body } = await joinery.get("/v1/datasets/feed@1/revisions/latest/examples?format=ndjson&sample=true");
  expect(JSON.parse(body)).toMatchObject({ impression_id: "early", score: null });
});
