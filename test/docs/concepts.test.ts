import { readFileSync } from "node:fs";
import { marked } from "marked";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { startJoinery } from "../support/harness.ts";

// Plays the story of docs/concepts.md, with the page's own configuration, events and tables.

const PAGE = marked.lexer(readFileSync("docs/concepts.md", "utf8"));
const blocksIn = (language) => PAGE.filter(({ lang }) => lang === language).map(({ text }) => parse(text));
const rowsUnder = (heading) =>
  PAGE.find(({ header }) => header?.[0].text === heading).rows.map((row) => row.map(({ text }) => text));
const on1March = (time) => new Date(`2026-03-01T${time}Z`).toISOString();

test("the impression of the concepts page becomes the examples that the page shows", async () => {
  const joinery = await startJoinery(blocksIn("yaml")[0]);
  const [impression, prediction, click] = blocksIn("json");
  const prices = rowsUnder("Price").map(([price, happened, arrived]) => [
    arrived,
    {
      type: "attribute",
      id: price,
      time: on1March(happened),
      entity: "item",
      key: "book-7",
      values: { price: +price },
    },
  ]);
  const arrivals = [
    ...prices,
    ["09:59:58", prediction],
    ["10:00:05", impression],
    ["10:00:35", { ...impression, sent_at: on1March("10:10:35") }],
    ["14:00", click],
  ].sort(([a], [b]) => a.localeCompare(b));
  async function passUntil(time) {
    while (arrivals[0]?.[0] <= time) {
      const [arrived, body] = arrivals.shift();
      expect(await joinery.at(on1March(arrived)).post(body)).toMatchObject({ status: 200, rejected: [] });
    }
    return joinery.at(on1March(time));
  }

  await (await passUntil("09:59:58")).catchUp();
  expect((await joinery.read(["item_price"], [{ item_id: "book-7" }])).rows[0].item_price.value).toBe(20);

  const manifests = [];
  for (const [time, ...shown] of rowsUnder("Built at")) {
    const manifest = await (await passUntil(time)).build();
    const [{ clicked = "", item_price = "" } = {}] = await joinery.examples();
    expect([manifest.revision, manifest.rows, clicked, item_price].map(String)).toEqual(shown.slice(0, 4));
    manifests.push(manifest);
  }
  expect(manifests).toMatchObject([
    { left_out: { immature: 1 }, next_matures_at: on1March("13:00") },
    { labels_changed: { clicked: 0 } },
    { labels_changed: { clicked: 1 } },
  ]);
  expect(await joinery.examples({ revision: 2 })).toMatchObject([{ clicked: 0, model_version: "m3", score: 0.4 }]);
  expect(await joinery.json("/v1/trace?impression_id=i1")).toMatchObject({
    impression: {
      device_time: on1March("10:10:00"),
      event_time: on1March("10:00:00"),
      received_at: on1March("10:00:05"),
    },
    outcomes: [{ event_time: on1March("10:40") }],
    copies: [{ id: "i1", conflict: false }],
    datasets: [{ moment: on1March("09:59:58") }],
  });
});
