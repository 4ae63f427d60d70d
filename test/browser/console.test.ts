import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { RULES } from "../../lib/alerts/settings.ts";
import { commandIn } from "../support/command.ts";
import { DESKTOP, expectUsable, PHONE, visit } from "../support/console.ts";
import { startDemo } from "../support/demo.ts";
import { click, impression } from "../support/events.ts";
import { KEYS, tempFolder } from "../support/harness.ts";

const ENV = { JOINERY_ADMIN_KEY: KEYS.admin, JOINERY_READER_KEY: KEYS.reader, JOINERY_CLIENT_KEY: KEYS.client };

const demo = { link: "", origin: "", example: "", stop: undefined };

beforeAll(async () => {
  Object.assign(demo, await startDemo(tempFolder(), ENV));
  const pulled = await fetch(`${demo.origin}/v1/datasets/feed@1/revisions/1/examples?format=ndjson`, {
    headers: { authorization: `Bearer ${KEYS.reader}` },
  });
  demo.example = JSON.parse(
    (await pulled.text()).split("\n").findLast((line) => line.includes('"bought":1')),
  ).impression_id;
}, 180_000);

afterAll(() => demo.stop?.());

const post = (origin, events) =>
  fetch(`${origin}/v1/events?key=${KEYS.client}`, { method: "POST", body: JSON.stringify(events) });

/** Runs in the page. Lists dates on two lines, tables that scroll sideways and, for fingers, small targets. */
function layoutFaults(isTouched) {
  const { document, NodeFilter, Range } = globalThis;
  const faults = [];
  const texts = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (texts.nextNode()) {
    for (const { 0: date, index } of texts.currentNode.data.matchAll(/\d{4}-\d\d-\d\d/g)) {
      const range = new Range();
      range.setStart(texts.currentNode, index);
      range.setEnd(texts.currentNode, index + date.length);
      if (new Set([...range.getClientRects()].map(({ top }) => top)).size > 1) faults.push(`${date} is broken`);
    }
  }
  const visible = (selector) => [...document.querySelectorAll(selector)].filter((each) => each.checkVisibility());
  for (const holder of visible(".scroll"))
    if (holder.scrollWidth > holder.clientWidth) faults.push(`${holder.ariaLabel} scrolls sideways`);
  for (const target of isTouched ? visible("a, button, input, select, summary") : []) {
    const isInSentence = target.matches("p a") && target.closest("p").textContent.trim() !== target.textContent.trim();
    const { width, height } = target.getBoundingClientRect();
    if (!isInSentence && Math.min(width, height) < 44) faults.push(`${target.outerHTML} is ${width} by ${height}`);
  }
  return faults;
}

test.each([
  ["desktop", DESKTOP],
  ["phone", PHONE],
])("on a %s, every page shows the demo, is laid out for it and passes axe", async (device, options) => {
  const page = await visit(demo.link, options);
  await page.see("Outcome match rate");
  expect(page.url()).not.toContain("key");
  for (const [route, text] of [
    ["health?range=30d", "5.2.0"],
    ["alerts", "properties.duration_ms"],
    ["datasets", "ranking-team"],
    ["datasets/feed@1", "1h (in use)"],
    ["features", "item_clicks_7d"],
    ["loads", "Version"],
    ["fields?by=app_version", "Clock skew"],
    [`trace?id=${demo.example}`, "bought = 1"],
    [`quarantine?field=${"long_".repeat(20)}&from=2020-01-01`, "No rejected event matches"],
    ["quarantine", "position must be 0 or more"],
    ["privacy", "365d"],
    ["live", "Accepted"],
  ]) {
    await page.go(route);
    await page.see(text);
    await expectUsable(page, `${device}-${route.split("?")[0].replace(/\W/g, "-")}`);
    expect.soft(await page.evaluate(layoutFaults, Boolean(options.hasTouch)), route).toEqual([]);
  }
});

test("by keyboard alone, one signs in, opens an alert and its runbook", async () => {
  const page = await visit(`${demo.origin}/`);
  const press = async (name) => {
    for (let tabs = 0; (await page.evaluate("document.activeElement.textContent.trim()")).indexOf(name) !== 0; tabs++) {
      expect(tabs, name).toBeLessThan(30);
      await page.keyboard.press("Tab");
    }
    await page.keyboard.press("Enter");
  };
  await expectUsable(page, "sign-in");
  await page.keyboard.press("Tab");
  await page.keyboard.type(`${KEYS.client}\n`);
  await page.see("needs the reader or admin key");
  await page.keyboard.press("ControlOrMeta+A");
  await page.keyboard.type(`${KEYS.reader}\n`);
  await page.see("Outcome match rate");
  await press("Alerts");
  await page.see("Open the runbook");
  await press("Open the runbook");
  await page.waitForURL(/runbook#field_drifted$/);
  expect(await page.locator("h2[id]").allTextContents()).toEqual(Object.keys(RULES));
  await expectUsable(page, "runbook");
});

test("an alert can be silenced and its entry copied, and a dataset downloads", async () => {
  const page = await visit(demo.link);
  await page.getByRole("link", { name: "A field drifted" }).click();
  await page.getByRole("button", { name: "Copy the entry" }).click();
  await page.see("Copied");
  expect(await page.evaluate("navigator.clipboard.readText()")).toContain('context.app_version: "5.3.0"');
  await page.getByRole("button", { name: "Silence" }).click();
  await page.see("Silenced until");

  await page.go("datasets/feed@1");
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("button", { name: "Download Parquet" }).click(),
  ]);
  expect([download.suggestedFilename(), readFileSync(await download.path(), "latin1").slice(-4)]).toEqual([
    "feed-v1-r1.parquet",
    "PAR1",
  ]);
});

test("a person can be erased, and the receipt shows when that is verified", async () => {
  const joinery = commandIn(undefined, ENV);
  const { url } = await joinery.serve();
  await post(url, [impression("i1", Date.now(), { user_id: "ana", consent: true })]);
  const page = await visit(`${url}/console/#key=${KEYS.admin}`);
  await page.go("privacy");
  await page.getByLabel("User id").fill(" ana ");
  page.removeAllListeners("dialog").once("dialog", (dialog) => dialog.accept());
  await page.keyboard.press("Enter");
  await page.see("By admin");
  await joinery.json("erasures apply");
  await page.see("1 row removed");
});

test("the console follows a new server from empty pages to its first event and its shutdown", async () => {
  const server = await commandIn(undefined, ENV).serve();
  const page = await visit(`${server.url}/console/#key=${KEYS.reader}`);
  for (const [route, text] of [
    ["health?range=all", "No events yet"],
    ["alerts", "No alert is firing"],
    ["datasets", "init --data"],
    ["features", "No feature is declared"],
    ["loads", "No snapshot or vector"],
    ["fields", "No fields yet"],
    ["trace?id=nothing", "No impression has the id"],
    ["quarantine", "Nothing has been rejected"],
    ["nowhere", "no such page"],
    ["live", "Waiting for events"],
  ]) {
    await page.go(route);
    await page.see(text);
  }
  await expectUsable(page, "empty-live");

  const markup = '<img src="x" onerror="alert(1)">';
  await post(server.url, [
    impression(markup, Date.now(), { item_id: markup }),
    click(markup, Date.now(), { [markup]: 1 }),
  ]);
  await page.see(`${markup} is not a known field`);
  await page.getByText(`impression: ${markup}`).click();
  await page.getByRole("link", { name: "Trace the impression" }).click();
  await page.see(`Shown: ${markup}`);
  expect(await page.locator("main img").count()).toBe(0);

  await server.kill("SIGTERM");
  await page.getByRole("link", { name: "Quarantine" }).click();
  await page.see("Joinery does not answer");
  await expectUsable(page, "error");
});
