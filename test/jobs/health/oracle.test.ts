import { expect } from "vitest";
import { updateHealth } from "../../../jobs/health/update.ts";
import { settle } from "../../../jobs/settle/settle.ts";
import { expectedHealth, modelOf } from "../../oracle/health.ts";
import { LATER } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import { deliver, randomDeliveries } from "../../support/random-traffic.ts";
import { propertyTest } from "../../support/seeds.ts";

propertyTest(
  "health that is updated step by step equals the oracle",
  async ({ random, isFixed }) => {
    const joinery = await startJoinery();
    const waiting = randomDeliveries(random);
    const delivered = [];

    for (const size of [80, 60, 3, 50, 4, 1000]) {
      delivered.push(...(await deliver(joinery, random, waiting.splice(0, size))));
      await settle(joinery.project);
      await updateHealth(joinery.project, undefined, random.pick([15, 1000]));
      const { totals, days, slices } = await joinery.at(LATER).health({ by: "app_version" });

      expect(totals).toMatchObject(expectedHealth(delivered));
      for (const counts of days) {
        expect(counts).toMatchObject(
          expectedHealth(delivered, (event) => new Date(event.received_at).toISOString().startsWith(counts.day)),
        );
      }
      for (const counts of slices) {
        expect(counts).toMatchObject(
          expectedHealth(delivered, (event) => (event.context?.app_version ?? null) === counts.value),
        );
      }
      for (const counts of (await joinery.health({ by: "model_version" })).slices) {
        expect(counts).toMatchObject(
          expectedHealth(delivered, (event, events) => (modelOf(event, events) ?? null) === counts.value),
        );
      }
    }
    if (isFixed) expect(expectedHealth(delivered).conflicts).toBeGreaterThan(0);
  },
  { slow: "commit" },
);
