import { expect, test } from "vitest";
import { sql } from "../../../lib/clickhouse/sql.ts";
import {
  by,
  CLICKED,
  click,
  column,
  DAY,
  feed,
  HOUR,
  impression,
  LATER,
  on,
  PRICE,
  SECOND,
} from "../../support/events.ts";
import { startJoinery } from "../../support/harness.ts";

const T = on("10:00");

test("a late click changes only its own hour, and only in the next revision", async () => {
  const joinery = await startJoinery(feed());
  await joinery.load(Array.from({ length: 6 }, (_, hour) => impression(`i${hour}`, T + hour * HOUR)));
  const first = await joinery.at(T + 2 * DAY).build();
  await joinery.at(T + 3 * DAY).post(click("i0", T + SECOND));
  const second = await joinery.build();

  expect(second).toMatchObject({
    revision: 2,
    rows: 6,
    positives: { clicked: 1 },
    labels_changed: { clicked: 1 },
    hours: { computed: 1, shared: 5 },
  });
  expect(second.checksum).not.toBe(first.checksum);
  expect(column(await joinery.examples({ revision: 1 }), "clicked").i0).toBe(0);
  expect(column(await joinery.examples(), "clicked").i0).toBe(1);
  expect(await joinery.build({ asOf: T + 2 * DAY })).toMatchObject({ revision: 3, checksum: first.checksum });
});

test("the latest revision is the one with the greatest as_of, and then the highest number", async () => {
  const joinery = await startJoinery(feed());
  await joinery.load([impression("old", T), impression("new", T + 10 * DAY)]);
  const today = await joinery.at(LATER).build();
  expect(await joinery.build({ asOf: T + 7 * DAY })).toMatchObject({ revision: 2, rows: 1 });
  expect(Object.keys(column(await joinery.examples(), "clicked"))).toEqual(["old", "new"]);
  expect((await joinery.json("/v1/datasets")).datasets[0].latest).toEqual(today);

  await joinery.build({ asOf: LATER });
  await joinery.build({ asOf: T + 8 * DAY });
  expect(await joinery.json("/v1/datasets/feed@1/revisions/latest")).toMatchObject({ revision: 3 });
  expect(await joinery.build({ onlyIfAffected: true })).toMatchObject({ revision: 5, checksum: today.checksum });
});

test("a revision that was built under a clock that ran ahead is not given as the latest", async () => {
  const joinery = await startJoinery(feed());
  await joinery.load([impression("old", T - 2 * DAY), impression("young", T)]);
  await joinery.at(T + 400 * DAY).build();
  const latest = () => joinery.json("/v1/datasets/feed@1/revisions/latest");
  joinery.at(T);
  expect((await latest()).message).toContain("in the future");
  await joinery.build();
  expect(await latest()).toMatchObject({ revision: 2, rows: 1, left_out: { immature: 1 } });
});

test("as_of and position reproduce a build after an import has landed behind it", { tags: ["slow"] }, async () => {
  const joinery = await startJoinery(feed());
  await joinery.load([impression("a", T), impression("b", T + HOUR, by("eve"))]);
  const { as_of, position, checksum } = await joinery.at(LATER).build();
  await joinery.load([click("a", T + SECOND)]);
  const again = (query) => joinery.call(`/v1/datasets/feed@1/revisions?${query}`);
  expect(await again(`as_of=${as_of}`)).toMatchObject({ positives: { clicked: 1 } });
  expect(await again(`as_of=${as_of}&position=${position}`)).toMatchObject({ position, checksum });
  expect((await again(`position=${position}`)).message).toContain("needs as_of");
  expect((await again(`as_of=${as_of}&position=999`)).message).toContain("beyond the store's last batch");

  await joinery.call("/v1/erasures", { user_ids: ["eve"] });
  await joinery.build();
  const { revision } = await again(`as_of=${as_of}&position=${position}`);
  expect(column(await joinery.examples({ revision }), "clicked")).toEqual({ a: 0 });
  await joinery.build();
  expect(column(await joinery.examples(), "clicked")).toEqual({ a: 1 });
});

test("a built version refuses a change of meaning, but not another spelling", async () => {
  const labels = { clicked: CLICKED, liked: { action: "like", window: "1d" } };
  const joinery = await startJoinery(feed({ labels, features: ["item_price"] }));
  const first = await joinery.build();

  const changed = feed(
    { labels: { ...labels, clicked: { ...CLICKED, window: "2h" } }, features: ["item_price"] },
    { features: [{ ...PRICE, attribute: "cost" }] },
  );
  await expect(joinery.build({ settings: changed })).rejects.toThrow(
    /labels.clicked.window: "1h" -> "2h"\n.*features.item_price.attribute: "price" -> "cost"\n.*version: 2/,
  );
  const respelt = feed({
    labels: { liked: labels.liked, clicked: { ...CLICKED, window: "60m", value: "sum" } },
    features: ["item_price"],
    owner: "other",
  });
  expect(await joinery.build({ settings: respelt })).toMatchObject({
    revision: 2,
    definition_hash: first.definition_hash,
    columns: first.columns,
  });
});

test("as_of cannot pass the present", async () => {
  const joinery = await startJoinery(feed());
  await expect(joinery.at(T).build({ asOf: T + 1 })).rejects.toThrow(/as_of .* is after 2026-03-01T10:00:00.000Z/);
});

test("a build sees every event that was acknowledged or in flight when it began", async () => {
  const joinery = await startJoinery(feed({ labels: { clicked: { ...CLICKED, window: "1s", grace: "0s" } } }));
  await joinery.at(T).post(impression("a", T));
  const row = {
    type: "outcome",
    id: "c",
    action: "click",
    impression_id: "a",
    consent: true,
    event_time: T,
    received_at: T,
  };
  const writing = joinery.project.eventLog.write([JSON.stringify(row)]);
  expect(await joinery.at(T + SECOND).build()).toMatchObject({ positives: { clicked: 1 } });
  await writing;
});

test("a build that fails halfway publishes nothing, and its rows never show", async () => {
  const joinery = await startJoinery(feed());
  await joinery.load([impression("a", T), impression("b", T + HOUR)]);
  const onProgress = ({ done }) => {
    if (done === 1) throw new Error("power cut");
  };
  await expect(joinery.at(LATER).build({ sliceRows: 1, onProgress })).rejects.toThrow("power cut");
  await expect(joinery.examples()).rejects.toThrow("There is no dataset");
  expect(await joinery.build()).toMatchObject({ revision: 1, rows: 2 });
  expect(await joinery.examples()).toHaveLength(2);
});

test("two processes that build at once publish two whole revisions", async () => {
  const one = await startJoinery(feed());
  const other = await startJoinery(feed(), { database: one.database });
  await one.load([impression("a", T), click("a", T)]);
  await one.health();
  const manifests = await Promise.all([one.at(LATER).build(), other.at(LATER).build()]);
  expect(manifests.map(({ revision }) => revision).sort()).toEqual([1, 2]);
  for (const revision of [1, 2]) expect(column(await one.examples({ revision }), "clicked")).toEqual({ a: 1 });
});

test("a user id in where selects by the caller's id, without entering the manifest", async () => {
  const joinery = await startJoinery(feed({ where: { user_id: { not: ["test-robot"] } } }));
  await joinery.load([impression("a", T, by("ana")), impression("b", T, by("test-robot"))]);
  const manifest = await joinery.at(LATER).build();
  expect(manifest).toMatchObject({ rows: 1, left_out: { where: 1 } });
  expect(JSON.stringify(manifest)).not.toContain("test-robot");
});

test("labels may be named like the join's own columns or an object's members", async () => {
  const names = ["id", "hour", "reason", "constructor", "rows", "positive_0", "was_0", "run"];
  const joinery = await startJoinery(feed({ labels: Object.fromEntries(names.map((name) => [name, CLICKED])) }));
  await joinery.load([impression("a", T), impression("b", T)]);
  await joinery.at(LATER).build();
  await joinery.load([click("a", T)]);
  const ones = Object.fromEntries(names.map((name) => [name, 1]));
  const { rows, positives, labels_changed } = await joinery.build();
  expect({ rows, positives, labels_changed }).toEqual({ rows: 2, positives: ones, labels_changed: ones });
  expect((await joinery.examples())[0]).toMatchObject(ones);
});

test("a slice that runs out of memory is built again in smaller ones, to the same result", async () => {
  const joinery = await startJoinery(feed());
  await joinery.load(Array.from({ length: 400 }, (_, index) => impression(`i${index}`, T + (index % 2) * HOUR)));
  const whole = await joinery.at(LATER).build({ settings: feed({ name: "whole" }) });

  const { store } = joinery.project;
  const { use } = store;
  let failures = 0;
  store.use = (origin, work, node) =>
    use(
      origin,
      (db) =>
        work({
          ...db,
          // The engine's own error, after the slice has written its examples.
          rows: (query) =>
            query.text.includes("AS firstShownAt") && failures++ === 0
              ? db.rows(sql`SELECT groupArray(number) FROM numbers(10000000) SETTINGS max_memory_usage = 1000000`)
              : db.rows(query),
        }),
      node,
    );
  expect(await joinery.build()).toMatchObject({ rows: 400, checksum: whole.checksum });
  // The one that failed, and one for each hour.
  expect(failures).toBe(3);
  expect(await joinery.examples()).toHaveLength(400);
});
