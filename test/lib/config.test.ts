import { expect, test } from "vitest";
import { parseConfig } from "../../lib/config/config.ts";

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
])("a faulty configuration is refused with its line: %#", (text, message) => {
  expect(() => parse(text)).toThrow(new RegExp(`joinery.yaml${message.source}`));
});

test("a byte-order mark, CRLF and empty sections change nothing", () => {
  expect(parse(`\ufefffeatures:\n${DATASET}`.replaceAll("\n", "\r\n"))).toEqual(parse(DATASET));
});
