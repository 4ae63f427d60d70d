import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const onPath = (name) => process.env.PATH.split(delimiter).map((folder) => join(folder, name));

export function launchChromium(options = {}) {
  const executablePath =
    process.env.CHROMIUM ?? ["chromium", "chromium-browser", "google-chrome"].flatMap(onPath).find(existsSync);
  if (!executablePath) throw new Error("These tests need Chromium on the PATH, or its path in CHROMIUM");
  return chromium.launch({ executablePath, ...options });
}
