import { execSync } from "node:child_process";
import { cpSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { buildSync } from "esbuild";
import { marked } from "marked";

rmSync("dist", { recursive: true, force: true });
execSync("tsc --project tsconfig.build.json", { stdio: "inherit" });
rmSync("sdk/js/dist", { recursive: true, force: true });
execSync("npm run -s prepare", { cwd: "sdk/js", stdio: "inherit" });
cpSync("schemas", "dist/schemas", { recursive: true, filter: (path) => !path.endsWith(".ts") });

const APP = "services/console/app";
const page = (content) => readFileSync(`${APP}/page.html`, "utf8").replace("<!-- content -->", () => content);
const runbook = marked
  .parse(readFileSync("docs/runbook.md", "utf8"))
  // Alerts link to the runbook's sections by the name of their rule.
  .replaceAll(/<h2>(\w+)</g, '<h2 id="$1">$1<')
  // The console serves no other page of the docs, so a link to one becomes its file's name.
  .replaceAll(/<a href="([\w-]+\.md)[^"]*">(.*?)<\/a>/gs, "$2 (see docs/$1)");

buildSync({ entryPoints: [`${APP}/main.tsx`], outdir: "dist/console", bundle: true, minify: true, format: "esm" });
cpSync(`${APP}/icon.svg`, "dist/console/icon.svg");
writeFileSync("dist/console/index.html", page('<script type="module" src="main.js"></script>'));
writeFileSync("dist/console/runbook.html", page(`<main class="prose"><a href="./">Console</a>${runbook}</main>`));
