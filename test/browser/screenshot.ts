import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { launchChromium } from "../support/browser.ts";
import { startDemo } from "../support/demo.ts";

// Retakes the README's picture from the demo. After a build: npx tsx test/browser/screenshot.ts

const folder = mkdtempSync(join(tmpdir(), "joinery-screenshot-"));
const demo = await startDemo(folder);
try {
  const browser = await launchChromium();
  const page = await browser.newPage({ viewport: { width: 1280, height: 765 }, colorScheme: "light" });
  await page.goto(demo.link);
  await page.goto(`${demo.origin}/console/#/health?range=30d`);
  await page.locator(".u-legend").getByText("5.2.0").first().waitFor();
  await page.screenshot({ path: "docs/console.png" });
  await browser.close();
} finally {
  await demo.stop();
  rmSync(folder, { recursive: true });
}
