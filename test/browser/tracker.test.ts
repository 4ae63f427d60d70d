import { spawn } from "node:child_process";
import { once } from "node:events";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { launchChromium } from "../support/browser.ts";
import { CLICKED, DAY, feed } from "../support/events.ts";
import { KEYS, startJoinery } from "../support/harness.ts";
import { resumeTime, stopTime } from "./page-time.ts";

// The example feed, on an origin other than the collector's. Its cards are 200 pixels high.

const SETTINGS = feed({
  labels: { clicked: CLICKED, bought: { ...CLICKED, action: "purchase" } },
  inputs: { rating: "number" },
});
const shared = { browser: undefined };
const soon = (check) => vi.waitFor(check, { timeout: 60_000, interval: 100 });

beforeAll(async () => {
  shared.browser = await launchChromium();
});
afterAll(() => shared.browser?.close());

async function openSite() {
  const joinery = await startJoinery(SETTINGS);
  const collector = { url: "", requests: [], isDown: false };
  joinery.app.server.prependListener("request", ({ method, socket }) => {
    collector.requests.push(method);
    joinery.at(Date.now());
    if (collector.isDown) socket.destroy();
  });
  collector.url = await joinery.app.listen({ host: "127.0.0.1", port: 0 });
  const env = {
    PORT: "0",
    JOINERY_URL: collector.url,
    JOINERY_SERVER_KEY: KEYS.server,
    JOINERY_CLIENT_KEY: KEYS.client,
  };
  const server = spawn(process.execPath, ["examples/feed/server.js"], { env, stdio: ["ignore", "pipe", "inherit"] });
  const site = /http\S+/.exec((await once(server.stdout, "data"))[0])[0];
  const context = await shared.browser.newContext({ viewport: { width: 800, height: 690 } });
  const errors = [];
  context.on("weberror", (error) => errors.push(error.error().message));
  onTestFinished(async () => {
    await context.close();
    server.kill("SIGKILL");
    joinery.app.server.closeAllConnections();
    expect(errors).toEqual([]);
  });

  /** A page without the feed, with `tracker`, `problems` and `card()` for the test to use. */
  async function blank(options = {}, page = undefined) {
    page ??= await context.newPage();
    await page.goto(`${site}settings`);
    await page.evaluate(
      async (settings) => {
        const { createTracker } = await new Function('return import("/joinery.js")')();
        document.body.replaceChildren();
        window.problems = [];
        window.tracker = createTracker({ onProblem: (problem) => problems.push(problem), ...settings });
        window.card = (style = "") => {
          const element = document.body.appendChild(document.createElement("div"));
          element.style.cssText = `height: 50px; ${style}`;
          return element;
        };
      },
      { url: collector.url, key: KEYS.client, consent: true, ...options },
    );
    return page;
  }

  const stored = (view, columns = "*") => joinery.query(`SELECT ${columns} FROM ${view} ORDER BY event_time, id`);
  const has = (view, count) => soon(async () => expect(await stored(view)).toHaveLength(count));
  return { joinery, collector, site, context, blank, stored, has };
}

const setHidden = (page, hidden) =>
  page.evaluate((value) => {
    Object.defineProperty(document, "hidden", { value, configurable: true });
    document.dispatchEvent(new Event("visibilitychange"));
  }, hidden);
const frames = (page) =>
  page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
const flush = (page) => page.evaluate(() => tracker.flush(60_000));

test("of 200 scored and 30 drawn items, only those scrolled into view become examples", async () => {
  const { joinery, site, context, has } = await openSite();
  const page = await context.newPage();
  await page.goto(site);
  // Three cards and 45% of the fourth.
  await has("impressions", 3);
  await stopTime(page);
  for (const top of [2000, 4000]) await page.evaluate((y) => scrollTo(0, y), top).then(() => frames(page));
  await resumeTime(page);
  await has("impressions", 6);
  expect(await page.locator("a").count()).toBe(30);
  await page.locator("a").nth(21).click();
  await page.getByRole("button").click();
  await has("outcomes", 2);

  expect(await joinery.rows("SELECT length(candidate_items) AS scored FROM predictions")).toEqual([{ scored: 200 }]);
  await joinery.at(Date.now() + 2 * DAY).build();
  const examples = (await joinery.examples()).sort((a, b) => a.position - b.position);
  expect(examples).toMatchObject(
    [0, 1, 2, 20, 21, 22].map((position) => ({
      position,
      clicked: Number(position === 21),
      bought: Number(position === 21),
      score: expect.any(Number),
      input_rating: expect.any(Number),
      session_id: examples[0].session_id ?? "none",
    })),
  );
});

test("cards with awkward layouts give the right examples and clicks", async () => {
  const { joinery, blank, stored, has } = await openSite();
  const page = await blank({ lingerMs: 0 });
  await page.setViewportSize({ width: 1920, height: 1000 });
  await page.evaluate(() => {
    const wrapper = (item) =>
      `<div id="${item}" style="display: contents"><label>${item} <input type="checkbox"></label></div>`;
    document.body.innerHTML = `<div id="tall" style="float: left; width: 600px; height: 2400px"></div>
      ${["a", "b", "c"].map(wrapper).join("")}
      <div id="covered" style="position: fixed; inset: 800px 0 0 900px"></div>
      <p style="position: fixed; inset: 700px 0 0 800px; background: white"></p>`;
    for (const [position, element] of document.querySelectorAll("div").entries())
      tracker.observe(element, { item_id: element.id, position, request_id: "r" });
  });
  await has("impressions", 4);
  await page.locator("#b label").click({ position: { x: 2, y: 5 } });
  await flush(page);

  expect(await stored("outcomes")).toHaveLength(1);
  await joinery.at(Date.now() + 2 * DAY).build();
  const labels = (await joinery.examples()).map(({ item_id, clicked }) => [item_id, clicked]);
  expect(Object.fromEntries(labels)).toEqual({ tall: 0, a: 0, b: 1, c: 0 });
});

test("a click made offline arrives after a reload, with its original time, once", async () => {
  const { joinery, collector, context, blank, stored, has } = await openSite();
  const page = await blank();
  await page.evaluate(() => void tracker.observe(card(), { item_id: "a", position: 0 }));
  await context.setOffline(true);
  const before = Date.now();
  await page.locator("div").click();
  const clicked = Date.now();
  expect((await page.evaluate(() => tracker.flush(300))).undelivered).toHaveLength(2);

  collector.isDown = true;
  await context.setOffline(false);
  await blank({ lingerMs: 60_000 }, page);
  collector.isDown = false;
  await flush(page);
  await has("outcomes", 1);
  await flush(await blank({}, page));

  const [[shown], [acted]] = [await stored("impressions"), await stored("outcomes")];
  expect(acted.impression_id).toBe(shown.id);
  expect(Date.parse(acted.event_time)).toBeGreaterThanOrEqual(before);
  expect(Date.parse(acted.event_time)).toBeLessThanOrEqual(clicked);
  expect(Date.parse(acted.received_at)).toBeGreaterThan(clicked + 300);
  expect((await joinery.health()).totals).toMatchObject({ impressions: 1, outcomes: 1, conflicts: 0 });
});

test("a card that is in a hidden tab, transparent or redrawn is no new impression", async () => {
  const { blank, stored, has } = await openSite();
  const page = await blank({ visible: { ms: 50 }, lingerMs: 0 });
  await setHidden(page, true);
  await page.evaluate(() => {
    const styles = {
      plain: "",
      transparent: "opacity: 0",
      hidden: "visibility: hidden",
      none: "display: none",
      tall: "height: 5000px",
    };
    for (const [item_id, style] of Object.entries(styles))
      tracker.observe(card(style), { item_id, position: 0, request_id: "r" });
    const below = card();
    tracker.observe(below, { item_id: "clicked", position: 0 });
    below.addEventListener("click", (event) => event.stopImmediatePropagation());
    setTimeout(() => below.click(), 200);
  });
  await has("outcomes", 1);
  await flush(page);
  expect(await stored("impressions", "item_id, visible_ms, visible_fraction")).toEqual([
    { item_id: "clicked", visible_ms: null, visible_fraction: null },
  ]);

  await setHidden(page, false);
  await has("impressions", 3);
  const again = await page.evaluate(() => {
    const drawn = tracker.observe(card(), { item_id: "plain", position: 0, request_id: "r" });
    drawn.outcome("like");
    return drawn.id;
  });
  await flush(page);
  const impressions = await stored("impressions");
  expect(impressions.map(({ item_id }) => item_id).sort()).toEqual(["clicked", "plain", "tall"]);
  expect(impressions.find(({ item_id }) => item_id === "plain")).toMatchObject({
    id: again,
    visible_ms: 50,
    visible_fraction: 1,
  });
});

test("a page's first and only request, sent from another origin as it closes, is stored once", async () => {
  const { joinery, collector, blank, has } = await openSite();
  const page = await blank({ lingerMs: 60_000 });
  await page.evaluate(() => tracker.outcome("leave"));
  await page.goto("about:blank");
  await has("outcomes", 1);
  expect(collector.requests).toEqual(["POST"]);
  // The page never saw the answer, so the next visit may send it again.
  await flush(await blank());
  expect((await joinery.health()).totals).toMatchObject({ outcomes: 1, conflicts: 0 });
});

test("of 100 KB that are queued when the page goes, the outcomes go now and the rest now or on the next visit", async () => {
  const { blank, stored, has } = await openSite();
  const page = await blank({ lingerMs: 60_000 });
  await page.evaluate(() => {
    const properties = { text: "é".repeat(500) };
    for (let position = 0; position < 100; position++) {
      tracker.observe(card(), { item_id: "a", position, properties }).outcome(position ? "like" : "click");
    }
    dispatchEvent(new Event("pagehide"));
    location.href = "about:blank";
  });
  await soon(async () => expect((await stored("outcomes")).length).toBe(100));
  await page.waitForURL("about:blank");
  await flush(await blank({}, page));
  await has("impressions", 100);
});

test("two tabs share one session and one queue, without duplicates", async () => {
  const { joinery, collector, blank, stored } = await openSite();
  const first = await blank({ lingerMs: 60_000 });
  await first.evaluate(() => tracker.outcome("first"));
  const second = await blank({ lingerMs: 60_000 });
  await second.evaluate(() => tracker.outcome("second"));
  expect([await flush(second), await flush(first)]).toMatchObject([{ delivered: 1 }, { delivered: 1 }]);

  collector.isDown = true;
  await first.evaluate(() => {
    tracker.outcome("left");
    dispatchEvent(new Event("pagehide"));
    return tracker.flush(200);
  });
  await first.close();
  collector.isDown = false;
  // What one tab writes to localStorage reaches another a moment later.
  await soon(async () => {
    await second.evaluate(() => dispatchEvent(new Event("pageshow")));
    expect(await flush(second)).toMatchObject({ delivered: 2 });
  });
  expect(new Set((await stored("outcomes")).map(({ session_id }) => session_id)).size).toBe(1);
  expect((await joinery.health()).totals).toMatchObject({ outcomes: 3, conflicts: 0 });
  expect(await second.evaluate(() => Object.keys(localStorage).filter((key) => key.includes(" event ")))).toEqual([]);
});

test.each([
  [
    "full",
    () => {
      for (let size = 2 ** 22; size >= 1; size /= 2) {
        try {
          for (;;) localStorage.setItem(String(localStorage.length), "x".repeat(size));
        } catch {}
      }
    },
  ],
  [
    "blocked",
    () =>
      Object.defineProperty(window, "localStorage", {
        get() {
          throw new DOMException("Denied", "SecurityError");
        },
      }),
  ],
])(
  "with storage %s, events are still sent and tied together, and the trouble and any drop are reported",
  async (_, breakStorage) => {
    const { context, blank, stored } = await openSite();
    await context.addInitScript(breakStorage);
    const page = await blank({ queue: { events: 3, bytes: 1e6 }, lingerMs: 60_000 });
    const id = await page.evaluate(() => {
      const shown = tracker.observe(card(), { item_id: "a", position: 0 });
      shown.outcome("click");
      tracker.outcome("purchase", { item_id: "a" });
      tracker.outcome("rate", { value: "five" });
      return shown.id;
    });
    expect(await flush(page)).toMatchObject({ delivered: 2, dropped: 1, rejected: 1 });
    expect(await page.evaluate(() => problems.map(({ kind }) => kind).sort())).toEqual([
      "dropped",
      "rejected",
      "storage",
    ]);
    const [click, purchase] = await stored("outcomes", "impression_id, session_id");
    expect([purchase, click.impression_id]).toEqual([click, id]);
  },
);

test("without consent nothing personal is sent, kept on the device or passed to the next user", async () => {
  const { blank, stored } = await openSite();
  const page = await blank({ consent: false, user_id: "ana" });
  const bodies = [];
  page.on("request", (request) => bodies.push(request.postData()));
  const kept = () => page.evaluate(() => localStorage.length);
  await page.evaluate(() =>
    tracker.observe(card(), { item_id: "a", position: 0, properties: { of: "ana" } }).outcome("before"),
  );
  await flush(page);
  expect([await kept(), bodies.length, /ana|session/.test(bodies.join())]).toEqual([0, 1, false]);

  await page.evaluate(() => {
    tracker.setConsent(true);
    tracker.observe(card(), { item_id: "b", position: 0 }).outcome("click");
    tracker.identify("ben");
    tracker.outcome("purchase", { item_id: "b" });
  });
  await flush(page);
  const outcomes = Object.fromEntries((await stored("outcomes")).map((outcome) => [outcome.action, outcome]));
  expect(outcomes).toMatchObject({
    before: { consent: false },
    click: { consent: true },
    purchase: { impression_id: null },
  });
  expect(outcomes.purchase.session_id).not.toBe(outcomes.click.session_id);
  expect(await kept()).toBeGreaterThan(0);
  await page.evaluate(() => tracker.setConsent(false));
  expect(await kept()).toBe(0);
});
