import { expect, test } from "vitest";
import { COUNT_RULES, watchCounts } from "../../../../jobs/alerts/count-rules.ts";
import { tuningOf } from "../../../../lib/alerts/settings.ts";
import { MINUTE, on } from "../../../support/events.ts";

const NOW = on("10:00");
const many = (length, make) => Array.from({ length }, (_, index) => make(index)).flat();

/** A version's outcomes in each of the last three minutes, of which `bad` name no impression. */
const cellsOf = (app_version, events, bad) =>
  many(3, (index) => {
    const period = NOW - (index + 1) * MINUTE;
    const slice = { type: "outcome", app_version, platform: "ios", action: "click", schema_version: "1" };
    return { slice, period, first: period, last: period + MINUTE, events, without_id: bad };
  });

function watchMatchRate(cells, earlier = []) {
  const alerts = earlier.map((finding) => ({ ...finding, resolved_at: null }));
  const watch = { rule: "match_rate_fell", tuning: tuningOf({}, "match_rate_fell"), now: NOW, alerts };
  const { found, withheld } = watchCounts(COUNT_RULES.match_rate_fell, cells, watch);
  return { found, versions: found.map(({ slice }) => slice.app_version), withheld };
}

test("among too many findings, the one with the most events gets an alert", () => {
  const invented = [
    ...cellsOf("5.0", 1e6, 0),
    ...many(30, (index) => cellsOf(`fake-${index}`, 500 + index, 500 + index)),
  ];
  const all = [...invented, ...cellsOf("5.1", 2000, 400)];
  const together = watchMatchRate(all);
  expect(together.versions).toEqual(["5.1", ...many(19, (index) => `fake-${29 - index}`)]);
  expect(together.withheld).toHaveLength(11);

  const afterwards = watchMatchRate(all, watchMatchRate(invented).found);
  expect(afterwards.versions).toEqual(["5.1"]);
  expect(afterwards.withheld).toHaveLength(10);
});
