import { readFile } from "node:fs/promises";
import { createRequire } from "node:module";
import { dirname, join } from "node:path";
import type { FastifyInstance } from "fastify";

// The pages hold no data, so they need no key. The app in them asks the API, with one.

const BUILT = join(dirname(createRequire(import.meta.url).resolve("joinery/package.json")), "dist", "console");
const HTML = "text/html; charset=utf-8";
const FILES = {
  "": ["index.html", HTML],
  runbook: ["runbook.html", HTML],
  "main.js": ["main.js", "text/javascript; charset=utf-8"],
  "main.css": ["main.css", "text/css; charset=utf-8"],
  "icon.svg": ["icon.svg", "image/svg+xml"],
} as const;
const HEADERS = {
  "content-security-policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
  "x-content-type-options": "nosniff",
  "referrer-policy": "no-referrer",
  "cache-control": "no-cache",
};

export async function consoleRoutes(app: FastifyInstance): Promise<void> {
  const hidden = { schema: { hide: true } };
  // Relative, so that it also works under a proxy's prefix.
  for (const path of ["/", "/console"]) app.get(path, hidden, (_request, reply) => reply.redirect("console/"));
  for (const [path, [file, type]] of Object.entries(FILES)) {
    app.get(`/console/${path}`, hidden, async (_request, reply) =>
      reply
        .headers(HEADERS)
        .type(type)
        .send(await readFile(join(BUILT, file))),
    );
  }
}
