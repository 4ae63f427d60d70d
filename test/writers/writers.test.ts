import { join } from "node:path";
import { expect } from "vitest";
import { LATER } from "../support/events.ts";
import { startJoinery } from "../support/harness.ts";
import { importPaths } from "../support/import.ts";
import { propertyTest } from "../support/seeds.ts";
import { lossesOf } from "./losses.ts";
import { flatTable, listTable, ZONE } from "./tables.ts";
import { FORMATS, WRITERS, writeTables } from "./write.ts";

const withoutAbsent = (record) =>
  Object.fromEntries(Object.entries(record).filter(([, value]) => value !== null && value !== undefined));

/** Each stored impression with its outcomes, in the order of its table. `surface` names the file that it came from. */
async function storedEvents(joinery) {
  const time = "toFloat64(toUnixTimestamp64Milli(event_time)) AS time";
  const impressions = await joinery.query(`
    SELECT id, surface, request_id, user_id, session_id, model_version, item_id, position, propensity, properties, ${time}
    FROM impressions ORDER BY toInt32OrNull(request_id), position`);
  const outcomes = await joinery.rows(`SELECT impression_id, action, value, ${time} FROM outcomes ORDER BY action`);
  const outcomesOf = new Map(impressions.map(({ id }) => [id, []]));
  expect.soft(outcomes.filter(({ impression_id }) => !outcomesOf.has(impression_id))).toEqual([]);
  for (const { impression_id, ...outcome } of outcomes) outcomesOf.get(impression_id)?.push(withoutAbsent(outcome));
  return impressions.map(({ id, properties, ...fields }) => ({
    ...withoutAbsent(fields),
    properties: JSON.parse(properties || "{}"),
    outcomes: outcomesOf.get(id),
  }));
}

const asStored = ({ user_id, properties, outcomes, ...fields }, row, hashUser) => ({
  ...withoutAbsent({ ...fields, request_id: String(row.row), user_id: user_id && hashUser(user_id) }),
  properties: withoutAbsent(properties),
  outcomes: outcomes.filter(Boolean).map((outcome) => withoutAbsent({ time: fields.time, ...outcome })),
});

/** All files go into one store, so each marks its impressions with its name. */
function markedMapping({ events: [shown, ...outcomes], ...settings }, file) {
  const events = [{ ...shown, constants: { "context.surface": file } }, ...outcomes];
  return { ...settings, events, timezone: ZONE, consent: true };
}

propertyTest("a table gives the same events from every writer and in every format", async ({ random }) => {
  const tables = [flatTable(random), listTable(random)];
  const joinery = (await startJoinery()).at(LATER);
  const folder = await writeTables(joinery, tables);
  const expected = new Map();
  for (const table of tables) {
    for (const [writer, format] of WRITERS.flatMap((writer) => FORMATS.map((format) => [writer, format]))) {
      const [file, losses] = [`${table.name}.${writer}.${format}`, lossesOf(writer, format)];
      const mapping = markedMapping(table.mappingFor(losses), file);
      const { rejections } = await importPaths(joinery, [join(folder, file)], mapping, { allow_lookalikes: true });
      const kept = table.rows.filter((row) => !table.hasLostId(row, losses));
      expect
        .soft(
          rejections.map(({ message }) => message),
          file,
        )
        .toEqual(Array(table.rows.length - kept.length).fill(expect.stringContaining("lost its digits")));
      const eventsOf = (row) => table.eventsOf(row, losses).map((event) => ({ ...event, surface: file }));
      expected.set(
        file,
        kept.flatMap((row) => eventsOf(row).map((event) => asStored(event, row, joinery.project.hashUser))),
      );
    }
  }
  const stored = await storedEvents(joinery);
  for (const [file, events] of expected)
    expect
      .soft(
        stored.filter(({ surface }) => surface === file),
        file,
      )
      .toEqual(events);
});
