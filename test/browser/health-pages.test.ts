import { expect, test } from "vitest";
import { raise } from "../support/alerts.ts";
import { DESKTOP, expectUsable, openConsole, PHONE, visit } from "../support/console.ts";
import { click, DAY, feed, HOUR, impression, MINUTE, on, PRICE, price } from "../support/events.ts";
import { KEYS, startJoinery } from "../support/harness.ts";

const T = on("10:00");
const many = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const DEVICES = [
  ["desktop", DESKTOP],
  ["phone", PHONE],
];
const card = (page, title) => page.locator(".card", { has: page.getByRole("heading", { name: title, exact: true }) });
const middleOf = async (button) => {
  await button.scrollIntoViewIfNeeded();
  const { x, y, width, height } = await button.boundingBox();
  return [x + width / 2, y + height / 2];
};

test.each(DEVICES)("on a %s, the evidence is a small release on its days, in a link", async (name, device) => {
  const joinery = await startJoinery(feed());
  for (const time of [T, T + HOUR, T + 2 * HOUR, T + 40 * DAY]) {
    const visits = many(62, (n) => [`${time}-${n}`, n < 60 ? `1.${n % 6}` : "2.0"]);
    await joinery
      .at(time)
      .post(
        visits.flatMap(([id, app_version]) => [
          impression(id, time, { context: { app_version } }),
          click(id, time, { context: { app_version }, ...(app_version === "2.0" && { impression_id: null }) }),
        ]),
      );
  }
  const span = { from: T, fired_at: T, resolved_at: T + 3 * HOUR + 12 * DAY, resolution: "gone" };
  await raise(joinery, { id: "a1", slice: { app_version: "2.0" }, new_release: true, ...span });
  const first = await openConsole(joinery, "health?range=all", { device });
  await first.see("the 6 busiest of 7 values of app_version");
  await first.go("alerts/a1");
  await first.getByRole("link", { name: "See the evidence" }).click();
  await first.see("Outcome match rate");

  const page = await visit(`${new URL(first.url()).origin}/console/#key=${KEYS.reader}`, device, T + 99 * DAY);
  await page.goto(first.url());
  await page.see("Received 2026-03-01 to 2026-03-13, in app_version 2.0.");
  await expect.poll(page.words).toContain("Outcomes matched 0.0% 6 unmatched");
  await expect
    .poll(() => card(page, "Outcome match rate").locator("thead th").allTextContents())
    .toEqual(["UTC", "all", "2.0"]);
  await expectUsable(page, `evidence-${name}`);
  await page.getByLabel("Last day").fill("2026-04-30");
  await page.see("8 unmatched");
});

test.each(DEVICES)("on a %s, a silence holds through a double tap, and a wider one is named", async (name, device) => {
  const joinery = (await startJoinery(feed())).at(T);
  await raise(joinery, { id: "a1", slice: { action: "click" } });
  const silences = async () => (await joinery.json("/v1/alerts")).silences.map(({ slice }) => slice);
  const page = await openConsole(joinery, "alerts/a1", { device });
  await page.see("This entry covers everything");
  const spot = await middleOf(page.getByRole("button", { name: "Silence", exact: true }));
  await page.mouse.click(...spot);
  await page.see("Silenced until");
  await page.mouse.click(...spot);
  await page.getByText("Working…").waitFor({ state: "detached" });
  expect(await silences()).toEqual([{ action: "click" }]);

  await joinery.call("/v1/alerts/silences", { alert: "match_rate_fell", for: "1d", reason: "A migration." });
  await page.reload();
  await page.see("match_rate_fell in all traffic is silenced until");
  await expectUsable(page, `silences-${name}`);
  await page.getByRole("button", { name: "Lift the silence" }).first().dblclick();
  await page.see("still silenced, by the wider silence of match_rate_fell in all traffic");
  expect(await silences()).toEqual([{}]);
  await page.getByRole("button", { name: "Lift the silence" }).click();
  await page.getByText("Silenced", { exact: true }).waitFor({ state: "detached" });
  expect(await silences()).toEqual([]);
});

test("of 16 alerts, the one that pages is listed before the newer warnings", async () => {
  const joinery = (await startJoinery()).at(T);
  await raise(joinery, { id: "page" }, ...many(15, (n) => ({ id: `w${n}`, rule: "duplicates_rose", fired_at: T + 1 })));
  const page = await openConsole(joinery, "alerts");
  for (const route of ["alerts", "health"]) {
    await page.go(route);
    await page.see(route === "health" ? "See all 16 alerts" : "Who is told");
    await expect.poll(() => page.locator("article h2").first().innerText()).toBe("Match rate fell");
  }
});

test.each(DEVICES)("on a %s, a replay tells its events and reasons, and shows them recovered", async (name, device) => {
  const settings = (maximum) => ({
    schemas: [
      { name: "s", owner: "apps", version: 1, type: "impression", properties: { properties: { slot: { maximum } } } },
    ],
  });
  const shown = (id, slot = 11) => impression(id, T, { consent: true, properties: { slot } });
  const strict = await startJoinery(settings(10));
  await strict.at(T).post([...many(4, (n) => shown(`${n}`)), shown("far", 500)]);
  await strict.at(T + MINUTE).post([shown("0"), shown("1")]);
  await strict.stop();
  const fixed = (await startJoinery(settings(100), { database: strict.database })).at(T + HOUR);
  const page = await openConsole(fixed, "quarantine?range=1d", { device });
  await page.getByRole("button", { name: "Replay" }).click();
  await page.see("Replayed 4 events");
  await expect
    .poll(page.words)
    .toMatch(/1 rejected, 6 recovered.*still reject 1 event.*properties\.slot must be .*100/);
  await expectUsable(page, `quarantine-${name}`);
});

test.each(DEVICES)("on a %s, features are Stale and have No data although no alert fires", async (name, device) => {
  const lasting = { ...PRICE, name: "lasting", freshness: { target: "7d" } };
  const joinery = await startJoinery({ features: [PRICE, { ...PRICE, name: "never", attribute: "prize" }, lasting] });
  await joinery.at(T).post(many(5, (n) => price(`${n}`, T, 5, { key: `${n}` })));
  await joinery.at(T + 2 * DAY).post(many(5, (n) => impression(`${n}`, T + 2 * DAY, { item_id: `${n}` })));
  const page = await openConsole(joinery, "features", { device });
  await page.getByRole("button", { name: "Check now" }).click();
  await page.see("the check at");
  await expect
    .poll(() => card(page, "Freshness").locator(".badge").allTextContents())
    .toEqual(["Stale", "No data", "Fresh"]);
  await expectUsable(page, `features-${name}`);
});
