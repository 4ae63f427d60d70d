import { mkdirSync } from "node:fs";
import { join } from "node:path";
import axe from "axe-core";
import { afterAll, expect, onTestFinished } from "vitest";
import { launchChromium } from "./browser.ts";
import { KEYS } from "./harness.ts";

export const DESKTOP = { viewport: { width: 1280, height: 900 }, colorScheme: "light" };
export const PHONE = { viewport: { width: 390, height: 844 }, colorScheme: "dark", hasTouch: true, isMobile: true };

const browser = { launching: undefined };
afterAll(async () => (await browser.launching)?.close());

/**
 * Opens `link` in Chromium, with the page's clock at `now` if that is given. Fails the test on a script error, a breach
 * of the content policy or a request to another origin.
 */
export async function visit(link, device = DESKTOP, now = undefined) {
  browser.launching ??= launchChromium();
  const permissions = ["clipboard-read", "clipboard-write"];
  const context = await (await browser.launching).newContext({ ...device, permissions });
  const page = await context.newPage();
  const { origin } = new URL(link);
  const problems = [];
  page.setDefaultTimeout(30_000);
  page.on("pageerror", (error) => problems.push(error.message));
  page.on("console", (message) => message.text().includes("Content Security") && problems.push(message.text()));
  page.on("request", (request) => new URL(request.url()).origin === origin || problems.push(request.url()));
  onTestFinished(async () => {
    await context.close();
    expect(problems).toEqual([]);
  });
  if (now !== undefined) await page.clock.setSystemTime(now);
  await page.goto(link);
  return Object.assign(page, {
    go: (route) => page.goto(`${origin}/console/#/${route}`),
    see: (text) => page.getByText(text).filter({ visible: true }).first().waitFor(),
    /** The visible text of the page's main part, with single spaces. */
    words: async () => (await page.locator("main").innerText()).replaceAll(/\s+/g, " "),
  });
}

/** The console of a `startJoinery`, signed in and at `route`. The page's clock starts at that Joinery's time. */
export async function openConsole(joinery, route, { key = KEYS.admin, device = DESKTOP } = {}) {
  if (!joinery.app.server.listening) await joinery.app.listen({ host: "127.0.0.1", port: 0 });
  const link = `http://127.0.0.1:${joinery.app.server.address().port}/console/#key=${key}`;
  const page = await visit(link, device, joinery.project.clock());
  await page.go(route);
  return page;
}

/** Checks the page with axe, and that it fits the screen. With SCREENSHOTS set, it keeps a picture there. */
export async function expectUsable(page, name) {
  await page.getByText("Loading…").first().waitFor({ state: "detached" });
  if (process.env.SCREENSHOTS) {
    mkdirSync(process.env.SCREENSHOTS, { recursive: true });
    await page.screenshot({ path: join(process.env.SCREENSHOTS, `${name}.png`), fullPage: true });
  }
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate("axe.run()");
  expect(violations.map(({ id, nodes }) => `${name}: ${id} ${nodes[0].html}`)).toEqual([]);
  const width = await page.evaluate("document.documentElement.scrollWidth");
  expect(width, name).toBeLessThanOrEqual(page.viewportSize().width);
}
