import { expect, test } from "vitest";
import { openConsole, PHONE } from "../support/console.ts";
import { click, feed, impression, LATER, MINUTE, on } from "../support/events.ts";
import { KEYS, startJoinery } from "../support/harness.ts";

const T = on("10:00");

/** Opens the route, and gives the labels that its charts draw along their time axes. */
async function timeTicks(page, route) {
  await page.evaluate(`{
    const { fillText } = CanvasRenderingContext2D.prototype;
    window.drawn = [];
    CanvasRenderingContext2D.prototype.fillText = function (text, ...place) {
      drawn.push(text);
      fillText.call(this, text, ...place);
    };
  }`);
  await page.go(route);
  await page.waitForFunction(() => globalThis.drawn.length > 0);
  return [...new Set((await page.evaluate("drawn")).filter((text) => /\d[:-]\d/.test(text)))];
}

test.each([
  ["health", T + 30 * MINUTE],
  ["health?range=all", LATER],
  ["datasets/feed@1", LATER],
])("one hour of data has an axis of hours on %s", async (route, now) => {
  const joinery = await startJoinery(feed());
  await joinery.load([impression("i1", T), impression("i2", T + 20 * MINUTE), click("i1", T + MINUTE)]);
  await joinery.at(now).build();
  const ticks = await timeTicks(await openConsole(joinery, "trace"), route);
  expect(ticks.join(" ")).toMatch(/^\d\d:00( \d\d:00)+$/);
});

test("a double tap on a button does its work once", async () => {
  const joinery = await startJoinery(feed());
  await joinery.load([impression("i1", T)]);
  await joinery.at(LATER).build();
  const page = await openConsole(joinery, "datasets/feed@1", { device: PHONE });
  // The button moves as the cards above it fill.
  await page.see("Download Parquet");
  await page.getByText("Loading…").first().waitFor({ state: "detached" });
  const tickets = [];
  page.on("request", (request) => request.url().endsWith("/tickets") && tickets.push(request));
  const saved = page.waitForEvent("download");
  await page.getByRole("button", { name: "Download Parquet" }).dblclick({ delay: 100 });
  await saved;
  expect(tickets).toHaveLength(1);
});

test("a pasted key is trimmed, and signing in leads to the page that the link named", async () => {
  const page = await openConsole(await startJoinery(), "trace");
  await page.getByRole("button", { name: "Sign out" }).click();
  await page.getByLabel("Key").fill(`“${KEYS.reader}”`);
  await page.keyboard.press("Enter");
  await page.see("That is not a key");
  await page.getByLabel("Key").fill(` ${KEYS.reader}\u200b `);
  await page.keyboard.press("Enter");
  await page.see("Follow one impression");
});

test("the menu does not claim that there are no alerts when they cannot be read", async () => {
  const page = await openConsole(await startJoinery(), "trace");
  await page.route("**/v1/alerts", (route) => route.abort());
  await page.reload();
  await page.getByRole("link", { name: "Alerts Unknown" }).waitFor();
});

test("a change of address before the first frame is followed", async () => {
  const page = await openConsole(await startJoinery(), "alerts");
  await page.addInitScript(() => addEventListener("DOMContentLoaded", () => location.assign("#/trace")));
  // Without frames, as in a tab in the background, effects wait for a timer.
  await page.clock.pauseAt(await page.evaluate(() => Date.now() + 3_600_000));
  await page.reload();
  await page.see("Follow one impression");
});

test("two days that are set in quick succession both count", async () => {
  const page = await openConsole(await startJoinery(), "fields?from=2026-03-05&to=2026-03-06");
  await page.getByLabel("Last day").waitFor();
  const address = await page.evaluate(async () => {
    for (const [index, value] of ["2026-02-01", "2026-02-10"].entries()) {
      const field = Object.assign(document.querySelectorAll("[type=date]")[index], { value });
      field.dispatchEvent(new Event("change"));
      await Promise.resolve();
    }
    return location.hash;
  });
  expect(address).toBe("#/fields?from=2026-02-01&to=2026-02-11");
});
