import { expect, test } from "vitest";
import { settle } from "../../jobs/settle/settle.ts";
import { raise } from "../support/alerts.ts";
import { openConsole } from "../support/console.ts";
import { by, click, DAY, feed, impression, MINUTE, on } from "../support/events.ts";
import { startJoinery } from "../support/harness.ts";

const T = on("10:00");
const good = (length, prefix, fields = {}) => Array.from({ length }, (_, n) => impression(`${prefix}${n}`, T, fields));

async function deliver(joinery, events) {
  await joinery.post(events);
  await settle(joinery.project);
}

test("Live shows one rejection among 150 good events", async () => {
  const joinery = (await startJoinery()).at(T);
  const page = await openConsole(joinery, "live");
  await deliver(joinery, [...good(150, "a"), impression("bad", T, { position: -1 })]);
  await expect
    .poll(page.words)
    .toMatch(/150 accepted, 0 duplicate, 1 rejected.* 50 not shown.*position must be 0 or more/);

  await deliver(joinery.at(T + MINUTE), good(300, "b"));
  await page.see("350 not shown");
  await page.getByLabel("Status").selectOption("Rejected");
  await expect
    .poll(() => page.locator(".entry").allInnerTexts())
    .toEqual([expect.stringContaining("position must be")]);
});

test("Live's filters keep what was typed while the page polls", async () => {
  const joinery = (await startJoinery()).at(T);
  await deliver(joinery, [...good(1, "a", { ...by("ana"), context: { app_version: "2.0" } }), ...good(2, "b")]);
  const page = await openConsole(joinery, "live");
  await page.getByLabel("User id").pressSequentially(" an");
  for (let polls = 0; polls < 2; polls++) await page.waitForResponse(/v1\/tail/);
  await page.keyboard.type("a \n");
  await expect.poll(() => page.locator(".entry").count()).toBe(1);

  await page.go("live?app_version=3.0");
  await page.see("Waiting for events that match");
  await expect.poll(() => page.getByLabel("App version").inputValue()).toBe("3.0");
  await page.go("live?type=clicks");
  await page.see('There is no type "clicks"');
});

test("tracing the same id again gives its new label", async () => {
  const joinery = (await startJoinery(feed())).at(T);
  await joinery.post(impression("i1", T));
  const page = await openConsole(joinery, "trace?id=i1");
  await page.see("clicked would be 0");
  await joinery.at(T + MINUTE).post(click("i1", T + MINUTE));
  await page.getByLabel("Impression id").press("Enter");
  await page.see("clicked would be 1");

  await page.go("trace");
  await page.see("Follow one impression");
  await page.getByLabel("Impression id").fill("\u200b i1\t");
  await page.keyboard.press("Enter");
  await page.see("clicked would be 1");
});

test("a trace says that a rejected event has been recovered", async () => {
  const joinery = (await startJoinery(feed())).at(T);
  await deliver(joinery, impression("i1", T, { position: -1 }));
  const page = await openConsole(joinery, "trace?id=i1");
  await page.see("Rejected: impression i1");
  await deliver(joinery.at(T + MINUTE), impression("i1", T));
  await page.reload();
  await page.see("Rejected, and recovered since: impression i1");
});

test("Health counts the outcomes that still wait for their impression beside the match rate", async () => {
  const joinery = (await startJoinery(feed())).at(T);
  await deliver(joinery, [impression("i1", T), click("i1", T), click("lost1", T), click("lost2", T)]);
  const page = await openConsole(joinery, "health");
  await page.see("0 unmatched, 2 waiting for their impression");
  await expect.poll(page.words).toMatch(/Matched Waiting .* 3 100\.0% 2 /);
});

test("opening Alerts shows one that has fired since the last refresh", async () => {
  const joinery = (await startJoinery(feed())).at(T);
  const page = await openConsole(joinery, "alerts");
  await page.see("No alert is firing");
  await page.go("trace");
  await page.see("Follow one impression");
  await raise(joinery, { id: "a1", slice: { action: "click" } });
  // Within a few frames, long before the next refresh.
  const asked = await page.evaluate(async () => {
    const { fetch } = window;
    const urls = [];
    window.fetch = (url, ...rest) => urls.push(String(url)) && fetch(url, ...rest);
    location.hash = "#/alerts";
    for (let frame = 0; frame < 20; frame++) await new Promise(requestAnimationFrame);
    return urls;
  });
  expect(asked).toContainEqual(expect.stringContaining("v1/alerts"));
  await page.locator('main a[href="#/alerts/a1"]').first().waitFor();
});

test("a trace shows a count of 0 as 0, and only a missing value as not known", async () => {
  const settings = feed({ features: ["item_clicks", "item_price"] });
  const clicks = {
    name: "item_clicks",
    owner: "ranking",
    entity: "item",
    from: { type: "outcome", action: "click" },
    aggregate: "count",
    window: { sliding: "1d" },
    refresh: "streaming",
    freshness: { target: "5m" },
  };
  const joinery = (await startJoinery({ ...settings, features: [...settings.features, clicks] })).at(T);
  await joinery.post(impression("i1", T));
  const page = await openConsole(joinery, "trace?id=i1");
  await page.see("item_clicks");
  await expect.poll(page.words).toMatch(/item_clicks 0\b.* item_price Not known/);
});

test("typing in Find a field filters at once, and the text outlasts a refresh", async () => {
  const joinery = (await startJoinery()).at(T);
  await deliver(joinery, good(3, "a", { properties: { Colour: "red", size: 2 } }));
  const page = await openConsole(joinery, "fields");
  await page.see("properties.size");
  await page.getByLabel("Find a field").pressSequentially("col");
  // The list of alerts is refreshed every 15 seconds, which draws the page again.
  await Promise.all([page.waitForResponse(/v1\/alerts/), page.clock.fastForward(20_000)]);
  await page.keyboard.type("our");
  const fields = () => page.locator("td code").allInnerTexts();
  await expect.poll(fields).toEqual(["properties.Colour"]);
  await page.waitForURL(/find=colour$/);
  await page.keyboard.type("s");
  await page.see('No field has "colours"');
});

test("the period of Fields is stated and can be set", async () => {
  const joinery = (await startJoinery()).at(T);
  await deliver(joinery, good(3, "a", { properties: { size: 2 } }));
  await deliver(joinery.at(T + 20 * DAY), [impression("b", T + 20 * DAY, { properties: { weight: 1 } })]);
  const page = await openConsole(joinery, "fields");
  await page.see("2026-03-20 11:00 UTC to 2026-03-21 11:00 UTC");
  await page.see("properties.weight");
  expect(await page.words()).not.toContain("properties.size");
  await page.getByLabel("Received in").selectOption("All time");
  await page.see("properties.size");
  await page.go("fields?from=2026-03-05&to=2026-03-06");
  await page.see("No events in this period");
});
