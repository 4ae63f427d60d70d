import { expect } from "vitest";
import { expectedDataset } from "../../oracle/dataset.ts";
import { HOUR, LATER, MINUTE } from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";
import {
  deliver,
  PREDICTED_CONDITIONS,
  randomConfig,
  randomDeliveries,
  SPAN,
  START,
} from "../../support/random-traffic.ts";
import { propertyTest } from "../../support/seeds.ts";

const byId = (a, b) => a.impression_id.localeCompare(b.impression_id);

function changedLabels(before, after) {
  const count = (label) =>
    after.filter((now) =>
      before.some(
        (was) => was.impression_id === now.impression_id && was.shown_at === now.shown_at && was[label] !== now[label],
      ),
    ).length;
  return { clicked: count("clicked"), bought: count("bought") };
}

propertyTest(
  "every incremental build equals the oracle",
  async ({ random, isFixed }) => {
    const settings = randomConfig(random);
    const joinery = await startJoinery(settings);
    const waiting = randomDeliveries(random);
    const delivered = [];
    const imports = [];
    const revisions = [];
    let asOf = START + SPAN;

    // Large steps redo nearly every hour. The small ones test that a build finds the affected hours.
    for (const size of [140, 50, 1, 2, 1, 3, 1, 2, 1, 2]) {
      const step = waiting.splice(0, size);
      delivered.push(...(await deliver(joinery, random, step, imports)));
      asOf += random.pick(size > 5 ? [2 * HOUR, 3 * HOUR] : [0, 0, 0, 0, 30 * MINUTE, -HOUR]);
      if (random.chance(0.15)) {
        const from = START + random.between(0, 16) * 30 * MINUTE;
        settings.datasets[0].exclude = [
          { from: new Date(from).toISOString(), to: new Date(from + HOUR).toISOString(), reason: "test" },
        ];
      }
      if (random.chance(0.2))
        settings.datasets[0].exclude = [{ where: random.pick(PREDICTED_CONDITIONS), reason: "test" }];
      const manifest = await joinery
        .at(LATER)
        .build({ settings, asOf, sliceRows: size > 5 ? random.pick([8, 25]) : 1000 });

      const expected = expectedDataset(delivered, settings, asOf, imports);
      const examples = await joinery.examples({ revision: manifest.revision });
      expect(examples.toSorted(byId)).toMatchObject(expected.examples.toSorted(byId));
      expect(manifest.left_out).toEqual(expected.leftOut);
      expect(manifest.positives.clicked).toBe(expected.examples.filter((example) => example.clicked).length);
      const hasCopy = step.some(
        ({ type, id }) => delivered.filter((other) => other.type === type && other.id === id).length > 1,
      );
      if (!hasCopy)
        expect(manifest.labels_changed).toEqual(changedLabels(revisions.at(-1)?.labelled ?? [], expected.labelled));
      revisions.push({ manifest, examples, labelled: expected.labelled });
    }

    const last = revisions.at(-1).manifest;
    if (isFixed) expect(last.rows).toBeGreaterThan(5);
    if (isFixed) expect(revisions.some(({ manifest }) => manifest.hours.shared > 0)).toBe(true);
    const fresh = await joinery.build({
      settings: { ...settings, datasets: [{ ...settings.datasets[0], name: "fresh" }] },
      asOf,
    });
    expect(fresh).toMatchObject({ revision: 1, checksum: last.checksum, rows: last.rows, positives: last.positives });
    expect(await joinery.examples({ revision: 2 })).toEqual(revisions[1].examples);
  },
  { slow: "commit" },
);
