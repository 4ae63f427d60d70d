// @module-tag slow

import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commandIn } from "../support/command.ts";
import { click, DAY, impression, MINUTE, PRICE, price } from "../support/events.ts";

test("features, health --where and alerts silence describe a store with a broken release", async () => {
  const joinery = commandIn();
  const start = Date.now() - 40 * MINUTE;
  const events = Array.from({ length: 390 }, (_, n) => {
    const [time, isBroken] = [start + n * 6000, n >= 250];
    const context = isBroken ? {} : { app_version: "1" };
    return [
      impression(`i${n}`, time, { context }),
      click(`i${n}`, time, { context, ...(isBroken && { impression_id: null }) }),
    ];
  });
  const lines = [...events.flat(), price("old", start - 2 * DAY, 5)].map((event) => JSON.stringify(event));
  writeFileSync(join(joinery.cwd, "joinery.yaml"), JSON.stringify({ features: [PRICE] }));
  writeFileSync(join(joinery.cwd, "events.ndjson"), lines.join("\n"));
  await joinery.json("import events.ndjson");

  expect((await joinery.run("features")).out).toMatch(/item_price +stale.*younger than 1d/s);
  const { totals, alerts } = await joinery.json("health --where app_version=(none)");
  expect(totals).toMatchObject({ impressions: 140, outcome_match_rate: 0 });
  await joinery.json("alerts silence match_rate_fell");
  expect((await joinery.run(`alerts silence ${alerts[0].id} --for 0s`)).out).toMatch(
    /still silenced, by the wider silence of match_rate_fell in all traffic.*alerts silence silence-\w+ --for 0s/s,
  );
});
