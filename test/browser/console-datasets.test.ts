import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { openConsole } from "../support/console.ts";
import { click, DAY, feed, HOUR, impression, LATER, MINUTE, on } from "../support/events.ts";
import { startJoinery } from "../support/harness.ts";

const T = on("10:00");
const many = (length, make) => Array.from({ length }, (_, index) => make(index));

async function built(events, settings = feed()) {
  const joinery = await startJoinery(settings);
  await joinery.load(events);
  await joinery.at(LATER).build();
  return joinery;
}

const card = (page, title) => page.locator("section.card", { has: page.getByRole("heading", { name: title }) });
const wordsOf = async (locator) => (await locator.innerText()).replaceAll(/\s+/g, " ");

test("positives older than 90 days are charted, over a period that is stated and can be set", async () => {
  const old = T - 200 * DAY;
  const joinery = await built([impression("old", old), click("old", old + MINUTE), impression("new", T)]);
  const page = await openConsole(joinery, "datasets/feed@1");
  await page.see(/in use|No impression has had/);
  await expect.poll(() => wordsOf(card(page, "Delay curve"))).toContain("1 eventual positive among the 2 impressions");
  await page.see("2 examples shown from 2025-08-13 to 2026-03-01");

  await page.getByLabel("Period").selectOption("Chosen days");
  await page.getByLabel("First day").fill("2026-02-01");
  await page.getByLabel("Last day").fill("2026-03-01");
  await page.waitForURL(/\?from=2026-02-01&to=2026-03-02$/);
  await page.reload();
  await page.see("1 example shown at 2026-03-01 10:00 UTC");
  await page.see("None of the 1 impression sampled");
  await expect.poll(() => wordsOf(card(page, "Delay curve"))).toContain("2026-02-01 to 2026-03-01");
  await expect.poll(() => page.getByLabel("Last day").inputValue()).toBe("2026-03-01");

  await page.getByLabel("Period").selectOption("7 days");
  await page.see("No example in this period");
});

test("positions past 49 are charted", async () => {
  const events = [...many(80, (n) => impression(`i${n}`, T, { position: n })), click("i70", T + MINUTE)];
  const page = await openConsole(await built(events), "datasets/feed@1");
  await expect.poll(() => wordsOf(card(page, "by position"))).toContain(" 70 100.0% of 1 ");
});

test("a rate of 0.07% is shown with its digits", async () => {
  const events = [...many(10_000, (n) => impression(`i${n}`, T)), ...many(7, (n) => click(`i${n}`, T + MINUTE))];
  const page = await openConsole(await built(events), "datasets/feed@1");
  await expect.poll(() => wordsOf(card(page, "by position"))).toContain("0.07%");
  await expect.poll(() => wordsOf(page.locator(".stats"))).toContain("7 0.07%");
});

test("a label, revision, period or parameter that does not exist gets an error in place of figures", async () => {
  const page = await openConsole(await built([impression("i1", T), click("i1", T + MINUTE)]), "datasets/feed@1");
  for (const [query, words] of [
    ["label=clikced", 'has no label "clikced". It has clicked.'],
    ["label=constructor", 'has no label "constructor"'],
    ["revision=7", "has no revision 7"],
    ["revision=..", "a number, or latest"],
    ["range=fortnight", 'There is no range "fortnight"'],
    ["from=2026-02-30", "from must be a date"],
  ]) {
    await page.go(`datasets/feed@1?${query}`);
    await page.getByRole("alert").getByText(words).waitFor();
    expect(await page.locator(".stats").count(), query).toBe(0);
  }
  await page.go("datasets/feed@1?lable=bought");
  await page.see("no parameter lable");
});

test("a download that fails says why, and the next one is saved", async () => {
  const joinery = await built([impression("i1", T)]);
  const page = await openConsole(joinery, "datasets/feed@1");
  const button = page.getByRole("button", { name: "Download Parquet" });
  // The ticket runs out between being issued and being used.
  const expire = (route) => joinery.at(joinery.project.clock() + HOUR) && route.continue();
  await page.route(/\/examples\?/, expire, { times: 1 });
  await button.click();
  await page.see("The download failed. This download link has expired");
  await page.route(/\/examples\?/, (route) => route.abort("connectionreset"), { times: 1 });
  await button.click();
  await page.see("The download failed. Joinery does not answer");

  const [download] = await Promise.all([page.waitForEvent("download"), button.click()]);
  expect(readFileSync(await download.path(), "latin1").slice(-4)).toBe("PAR1");
  expect(await page.words()).not.toContain("failed");
});

test("the page opens on the revision with the latest as_of, and shows its warnings", async () => {
  const labels = { clicked: { action: "clik", window: "1h", grace: "0s" } };
  const events = [impression("i1", T), click("i1", T + MINUTE), impression("i2", T + 5 * DAY)];
  const joinery = await built(events, feed({ labels }));
  await joinery.build({ asOf: T + DAY });
  const page = await openConsole(joinery, "datasets/feed@1");
  await page.see("Positive for clicked");
  await expect.poll(() => page.locator("h1").innerText()).toBe("feed@1, revision 1");
  await expect.poll(() => page.locator(".card.warn").innerText()).toMatch(/\bclick\b/);
  await page.getByRole("row", { name: "Revision 1 Latest 1 warning" }).waitFor();
});
