import { expect, test } from "vitest";
import { settle } from "../../../jobs/settle/settle.ts";
import { sweepInbox } from "../../../jobs/settle/sweep.ts";
import { feed, impression, LATER, on } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";

const T = on("10:00");

test("a batch that fails after writing its events stays invisible, and the next one stores them once", async () => {
  const joinery = await startJoinery(feed());
  await joinery.at(T).post([impression("a", T), impression("b", T)]);
  await joinery.alter("ALTER TABLE deliveries ADD CONSTRAINT broken CHECK false");
  await expect(settle(joinery.project)).rejects.toThrow(/broken/);
  expect(await joinery.rows("SELECT id FROM events")).toHaveLength(2);
  expect(await joinery.rows("SELECT id FROM impressions")).toEqual([]);

  await joinery.alter("ALTER TABLE deliveries DROP CONSTRAINT broken");
  expect(await joinery.query("SELECT id FROM impressions ORDER BY id")).toEqual([{ id: "a" }, { id: "b" }]);
  expect((await joinery.health()).totals).toMatchObject({ impressions: 2, duplicates: 0 });
  expect(await joinery.at(LATER).build()).toMatchObject({ rows: 2 });
});

test("a batch that a dead process left open is given up", async () => {
  const joinery = await startJoinery();
  await joinery.run("INSERT INTO ledger VALUES ('batch_opened', 1, 'dead', 'null', now() - INTERVAL 2 MINUTE)");
  await joinery.at(T).post(impression("a", T));
  expect(await settle(joinery.project)).toMatchObject({ position: 2, abandoned: [1] });
});

test("sweeping the inbox drops only what is settled", async () => {
  const joinery = await startJoinery();
  await joinery.run("SYSTEM STOP MERGES inbox");
  await joinery.at(T).post(impression("a", T));
  await settle(joinery.project);
  await joinery.post(impression("b", T));
  await sweepInbox(joinery.project);
  expect(await joinery.rows("SELECT id FROM inbox")).toEqual([{ id: "b" }]);
  expect(await joinery.query("SELECT id FROM impressions")).toHaveLength(2);
});
