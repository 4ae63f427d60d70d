import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { afterAll, beforeAll, expect, onTestFinished } from "vitest";
import { launchChromium } from "./browser.ts";

/** How long a card must be on show in these pages. */
export const VISIBLE_MS = 300;

const STYLE = `body { margin: 0 } .card { display: block; position: relative; height: 200px; background: #eee }
  .cover { position: fixed; inset: 0; z-index: 9 }`;

/** `observeAll` watches each element with `data-item`, also in open shadow roots, at its place among them. */
const script = (options) => `
  import { createTracker } from "/joinery.js";
  window.tracker = createTracker(${JSON.stringify(options)});
  const cardsIn = (root) => [...root.querySelectorAll("*")].flatMap((element) =>
    [...(element.dataset.item ? [element] : []), ...(element.shadowRoot ? cardsIn(element.shadowRoot) : [])]);
  window.observeAll = (root = document) => cardsIn(root).map((card, position) =>
    tracker.observe(card, { item_id: card.dataset.item, position, request_id: document.body.dataset.request }));
  window.handles = observeAll();`;

export const cards = (items = "abc", style = "") =>
  [...items].map((item) => `<div class="card" data-item="${item}" style="${style}">${item}</div>`).join("");

/** Gives `openCards`, which shows some HTML in Chromium with the browser client watching its cards. */
export function useCardPages() {
  const shared = { browser: undefined };
  beforeAll(async () => {
    shared.browser = await launchChromium();
  });
  afterAll(() => shared.browser?.close());

  return async function openCards(
    html,
    { viewport = { width: 800, height: 700 }, request = "r1", browser = shared.browser, ...options } = {},
  ) {
    const received = new Map();
    const settings = { url: "/", key: "key", consent: true, visible: { ms: VISIBLE_MS }, ...options };
    const body = `<body ${request ? `data-request="${request}"` : ""}>${html}`;
    const pages = {
      "/": `<!doctype html><style>${STYLE}</style>${body}<script type="module">${script(settings)}</script>`,
      "/joinery.js": readFileSync("sdk/js/dist/browser.min.js"),
    };
    const server = createServer(async (incoming, response) => {
      const { pathname } = new URL(incoming.url, "http://site");
      if (pathname === "/v1/events") {
        const { events } = JSON.parse(Buffer.concat(await incoming.toArray()).toString());
        for (const event of events) received.set(event.id, event);
        return response.end(JSON.stringify({ accepted: events.length, rejected: [] }));
      }
      response.setHeader("content-type", pathname.endsWith(".js") ? "text/javascript" : "text/html");
      response.end(pages[pathname] ?? "Another page");
    }).listen(0, "127.0.0.1");
    await once(server, "listening");
    const site = `http://127.0.0.1:${server.address().port}/`;
    const context = await browser.newContext({ viewport });
    const errors = [];
    context.on("weberror", (error) => errors.push(error.error().message));
    onTestFinished(async () => {
      await context.close();
      server.close().closeAllConnections();
      expect(errors).toEqual([]);
    });
    const page = await context.newPage();
    await page.goto(site);

    async function sent(type) {
      await page.evaluate(() => tracker.flush());
      return [...received.values()].filter((event) => event.type === type);
    }

    /** Lets the page draw for long enough to see what it shows, and gives all impressions so far. */
    async function impressions() {
      await page.waitForFunction(() => window.tracker);
      // Counted in steps with a frame each, so that a busy machine gives the client no fewer turns.
      await page.evaluate(
        async (steps) => {
          for (let step = 0; step < steps; step++)
            await new Promise((done) => setTimeout(() => requestAnimationFrame(done), 50));
        },
        (VISIBLE_MS + 400) / 50,
      );
      return sent("impression");
    }

    const itemsOf = (events) => events.map(({ item_id }) => item_id).sort();
    return { page, site, context, sent, impressions, itemsOf, seen: async () => itemsOf(await impressions()).join("") };
  };
}
