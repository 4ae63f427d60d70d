import { expect, test } from "vitest";
import { undoImports } from "../../../jobs/import/undo.ts";
import { expectedDataset } from "../../oracle/dataset.ts";
import { expectedHealth } from "../../oracle/health.ts";
import { column, feed, HOUR, impression, LATER, on, price } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { randomConfig, randomDeliveries } from "../../support/random-traffic.ts";
import { propertyTest } from "../../support/seeds.ts";

const byId = (a, b) => a.impression_id.localeCompare(b.impression_id);

test("a file that was imported with the wrong zone is withdrawn and imported again", { tags: ["slow"] }, async () => {
  const joinery = (await startJoinery(feed())).at(LATER);
  const load = (timezone) =>
    joinery.importFile(
      "log.csv",
      "time,item\n2026-03-01 10:00,book\nnever,pen",
      {
        timezone,
        events: [{ type: "impression", columns: { time: "time", item_id: "item" } }],
      },
      { complete: true },
    );
  const { id } = await load("Asia/Tokyo");
  await joinery.build();
  expect(await undoImports(joinery.project, { imports: ["exports/log.csv"] })).toMatchObject([{ id, undone: false }]);
  expect(await undoImports(joinery.project, {})).toMatchObject([{ id, undone: true }]);
  expect(await joinery.build()).toMatchObject({ rows: 0 });
  expect((await joinery.health()).totals).toMatchObject({ impressions: 0, rejected: 0 });
  expect(await joinery.rows("SELECT id FROM impressions")).toEqual([]);

  await load("UTC");
  await joinery.build();
  expect(await joinery.examples()).toMatchObject([{ shown_at: "2026-03-01T10:00:00.000Z" }]);
  expect(await joinery.examples({ revision: 1 })).toMatchObject([{ shown_at: "2026-03-01T01:00:00.000Z" }]);
  await load("UTC");
  await expect(undoImports(joinery.project, { imports: ["log.csv"] })).rejects.toThrow("several times");
});

test("a backfill without received_at does not make a late correction known early", { tags: ["slow"] }, async () => {
  const joinery = await startJoinery(feed({ features: ["item_price"] }));
  const correction = price("b", on("09:30"), 99);
  await joinery.load([price("a", on("09:00"), 10), impression("i", on("10:00"))]);
  await joinery.at(on("11:00")).post(correction);
  await joinery.health();
  expect(await joinery.load([correction])).toMatchObject({ stored: 0, duplicates: 1 });
  expect(await joinery.load([correction])).toMatchObject({ already_imported: 1 });
  await joinery.at(LATER).build();
  expect(column(await joinery.examples(), "item_price")).toEqual({ i: 10 });
});

propertyTest(
  "after overlapping imports are undone, it is as if they had never been",
  async ({ random }) => {
    const settings = randomConfig(random);
    const joinery = await startJoinery(settings);
    const deliveries = randomDeliveries(random);
    const standing = new Map();
    const asOf = LATER - HOUR;

    async function load() {
      const [part, complete] = [deliveries.filter(() => random.chance(0.5)), random.chance(0.7)];
      standing.set((await joinery.load(part, { complete })).id, { part, complete });
    }
    async function undo() {
      const id = random.pick([...standing.keys()]);
      await undoImports(joinery.project, { imports: [String(id)] });
      standing.delete(id);
    }

    for (const steps of [[load, load, load], [undo], [load, undo], [load, load, undo], [undo, undo], [undo]]) {
      for (const step of steps) await step();
      const left = deliveries.flatMap((delivery) => {
        const imports = [...standing.values()].filter(({ part }) => part.includes(delivery));
        return imports.length ? { ...delivery, open_ended: !imports.some(({ complete }) => complete) } : [];
      });
      const logs = [...standing.values()].map(({ part }) => ({ deliveries: part }));
      await joinery.at(LATER).build({ asOf });
      expect((await joinery.examples()).toSorted(byId)).toMatchObject(
        expectedDataset(left, settings, asOf, logs).examples.toSorted(byId),
      );
      expect((await joinery.health()).totals).toMatchObject(expectedHealth(left));
    }
    expect(
      await joinery.rows(
        "SELECT sum(abs(overdue)) AS left FROM (SELECT sum(overdue) AS overdue FROM health_counts GROUP BY minute)",
      ),
    ).toEqual([{ left: 0 }]);
  },
  { slow: "all" },
);
