import { expect, test } from "vitest";
import { parseConfig } from "../../../lib/config/config.ts";
import { CLICKED, feed } from "../../support/events.ts";
import { aggregate } from "../../support/features.ts";

const DATASET = `datasets:
  - name: feed
    version: 1
    owner: ranking
    labels:
      clicked: { action: click, window: 1h }
`;
const FEATURE = `features:
  - name: price
    entity: item
    attribute: price
    refresh: 15m
    freshness: { target: 30m }
    owner: catalog
`;
const COUNT = FEATURE.replace("attribute: price", "from: { type: outcome }\n    aggregate: count\n    window: all");
const SOURCE =
  "  - { name: catalog, owner: catalog, entity: item, from: catalog.csv, key: sku, columns: { price: number } }\n";
const VECTOR = FEATURE.replace(
  "attribute: price",
  "vector: { url: x, dimensions: 2, attributes: [title], rebuild: 1d }",
);
const parse = (text) => parseConfig({ name: "joinery.yaml", text });

test.each([
  [DATASET.replace("1h", "1 hour"), /:6: datasets.0.labels.clicked.window must be a duration such as 1h/],
  [`${DATASET}    lables: {}\n`, /:7: datasets.0.lables is not a known field/],
  [`${DATASET}    where: { surface: home }\n`, /:7: .*surface is not a field of impressions .*context.surface/],
  [`${DATASET}    where: { context.app_version: 5.10 }\n`, /:7: .*put it in quotes/],
  [`${DATASET}    features: [price]\n`, /:7: .*must be declared under features/],
  [`${DATASET}    schedule: sometimes\n`, /:7: .*an interval such as 1h, or a cron line/],
  [`${DATASET}      Position: { action: a, window: 1h }\n`, /:2: .*two columns named position/],
  [`${DATASET}${DATASET.replace("datasets:\n", "")}`, /:7: .*declares feed@1 a second time/],
  [`${DATASET}    version: 2\n`, /:7: .*unique/],
  [FEATURE.replace("    owner: catalog\n", ""), /:2: features.0.owner is required/],
  [FEATURE.replace("    refresh: 15m\n", ""), /:2: features.0.refresh is required/],
  [FEATURE.replace("target: 30m", "fallback: drop"), /:6: features.0.freshness.target is required/],
  [COUNT.replace("count", "sum"), /:2: features.0.of is required for sum/],
  [COUNT.replace("count", "max\n    of: item_id"), /:6: features.0.of must be a number for max/],
  [
    COUNT.replace("entity: item", "entity: [item, shop]"),
    /:3: features.0.entity must be user, item, session.*got shop/,
  ],
  [COUNT.replace("all", "{ sliding: 30d, step: 1s }"), /:6: features.0.window may have at most 2000 steps/],
  [COUNT.replace("outcome", "outcome, where: { user_id: ana }"), /:4: features.0.from cannot name users/],
  [`${FEATURE}    half_life: 7d\n`, /:8: features.0.half_life is for aggregates/],
  [FEATURE.replace("30m", "30m, fallback: { substitute: price }"), /:6: .*go round in a circle/],
  [FEATURE.replace("30m", "30m, fallback: { rule: best }"), /:6: .*must name a numeric feature to rank by/],
  [`${FEATURE}feature_groups: { all: [cost] }\n`, /:8: feature_groups.all.0 must be declared under features/],
  [`sources:\n${SOURCE}${SOURCE.replace("catalog", "other")}`, /:3: sources.1.columns has price, which another/],
  [`sources:\n${SOURCE.replace("item", "user")}`, /:2: sources.0.consent is required for users/],
  [`sources:\n${SOURCE.replace("key:", "schedule: daily, key:")}`, /:2: sources.0.schedule must be an interval/],
  [
    `${COUNT}    baseline: { source: catalog, column: price }\nsources:\n${SOURCE}`,
    /:10: .*must have a column as its as_of/,
  ],
  [VECTOR.replace("1d", "1d, partial: false"), /:5: features.0.refresh must be at least 1d/],
  [VECTOR.replace("1d", "1d, activity: [price]"), /:4: .*activity must name aggregates of the entity item/],
])("a faulty configuration is refused with its line: %#", (text, message) => {
  expect(() => parse(text)).toThrow(new RegExp(`joinery.yaml${message.source}`));
});

test("a byte-order mark, CRLF and empty sections change nothing", () => {
  expect(parse(`\ufefffeatures:\n${DATASET}`.replaceAll("\n", "\r\n"))).toEqual(parse(DATASET));
});

test.each([
  [{ entity: "impression.value" }, "got impression.value"],
  [{ aggregate: "sum", of: "impression.action" }, "is not a field of impressions"],
  [{ aggregate: "sum", of: "impression.context.surface" }, "must be a number for sum"],
  [{ from: { type: "outcome", where: { "impression.position": "top" } } }, /impression.position must be a number/],
  [{ from: { type: "outcome", where: { "impression.user_id": "ana" } } }, "cannot name users"],
  [{ from: { type: "outcome", where: { surface: "home" } } }, "impression.<field>"],
])("a field that the impression cannot give is refused: %j", (settings, words) => {
  expect(() => parse(JSON.stringify({ features: [aggregate("wrong", settings)] }))).toThrow(words);
});

test.each([
  [feed({ labels: { clicked: { ...CLICKED, window: "365d" } } }), "labels.clicked needs events for 366d"],
  [{ retention: { events: "30d" }, features: [aggregate("n", { window: { sliding: "31d" } })] }, "keeps them for 30d"],
  [{ retention: { events: "0d" } }, "a number of days"],
])("a window that outlasts retention is refused: %#", (settings, words) => {
  expect(() => parse(JSON.stringify(settings))).toThrow(words);
});

test.each(["proxy.example.com", "10.0.0.0/33", "0.0.0.0/0"])("%s is refused as a trusted proxy", (range) => {
  expect(() => parse(JSON.stringify({ trusted_proxies: ["::1", range] }))).toThrow("must be an IP address");
});
