import { expect, test } from "vitest";
import { HOUR, MINUTE, on, outcome, SECOND } from "../support/events.ts";
import { startJoinery } from "../support/harness.ts";

const T = on("00:00");
const many = (length, make) => Array.from({ length }, (_, index) => make(index));
const distinct = (rows, name) => new Set(rows.map((row) => row[name]));

async function reportOf(joinery, query = "") {
  const reply = await joinery.get(`/v1/health/fields${query}`);
  expect(reply.json().message).toBeUndefined();
  return reply.json();
}

test("the field report lists the busiest of 30,000 actions and app versions, and pools the rest", {
  tags: ["slow"],
}, async () => {
  const joinery = await startJoinery();
  const usual = { value: 1, context: { app_version: "5.0" } };
  await joinery.post(many(100, (index) => outcome(index, T, usual)));
  for (let batch = 0; batch < 6; batch++) {
    const odd = (name) => outcome(name, T, { action: name, value: 2, context: { app_version: name } });
    await joinery.at(T + batch * SECOND).post(many(5000, (index) => odd(`${batch}-${index}`)));
    if (batch === 2) await reportOf(joinery);
  }
  const { fields } = await reportOf(joinery);
  const values = fields.filter(({ field }) => field === "value");
  expect(values).toHaveLength(51);
  expect(values.find(({ kind }) => kind === "click")).toMatchObject({ sampled: 100, missing: 0, p50: 1 });
  expect(values.find(({ kind }) => kind === "(other)")).toMatchObject({ sampled: 30_000 - 49, missing: 0, p50: 2 });
  const slices = distinct((await reportOf(joinery, "?by=app_version")).fields, "slice");
  expect([slices.size, slices.has("5.0"), slices.has("(other)")]).toEqual([31, true, true]);
  expect((await joinery.rows("SELECT uniqExact(kind) AS kinds FROM health_fields"))[0].kinds).toBeLessThan(500);
});

test("the field report copes with a table that already holds 30,000 actions and fields", async () => {
  const joinery = await startJoinery();
  await joinery.run(`
    INSERT INTO health_fields (type, hour, kind, field, buckets)
    SELECT 'outcome', ${T / HOUR}, toString(number), arrayJoin(['', 'value', concat('properties.', toString(number))]), ([500], [1])
    FROM numbers(30000)`);
  const during = await reportOf(joinery);
  expect([distinct(during.fields, "kind").size, during.fields.length + during.fields_left_out]).toEqual([51, 30_051]);
  await joinery.at(T + 48 * HOUR).post(outcome("a", T + 48 * HOUR, { value: 1 }));
  expect(await reportOf(joinery)).toMatchObject({ fields: [{ kind: "click", field: "value" }], fields_left_out: 0 });
});

test("the field report skips a stored property with a name of 100 KB and 20,000 members", async () => {
  const joinery = await startJoinery();
  const members = Object.fromEntries(many(20_000, (index) => [`m${index}`, 1]));
  const properties = JSON.stringify({ ["n".repeat(100_000)]: members, seconds: 4 });
  const row = { type: "impression", id: "a", event_time: T, device_time: T, received_at: T, consent: true, properties };
  await joinery.project.eventLog.write([JSON.stringify(row)]);
  expect((await reportOf(joinery)).fields).toMatchObject([{ field: "properties.seconds", p50: 4 }]);
  expect(await joinery.alerts()).toEqual([]);
});

test("a flood of new names does not make a usual field look missing", async () => {
  const joinery = await startJoinery();
  const usual = (id) => outcome(id, T, { properties: { seconds: 4 } });
  await joinery.post(many(100, usual));
  await reportOf(joinery);
  const properties = Object.fromEntries(many(300, (index) => [`m${index}`, 1]));
  await joinery
    .at(T + MINUTE)
    .post([usual("late"), ...many(5, (index) => outcome(`odd-${index}`, T, { action: "odd", properties }))]);
  const { fields } = await reportOf(joinery);
  expect(fields.find(({ field }) => field === "properties.seconds")).toMatchObject({ sampled: 101, missing: 0 });
});
