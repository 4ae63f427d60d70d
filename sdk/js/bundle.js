import { writeFileSync } from "node:fs";
import { buildSync } from "esbuild";
import { minifySync } from "rolldown/utils";

// Members that only the browser client's own modules read. Short names for them keep the bundle within its size. None
// may be a name in an event, an option, a report, localStorage or the DOM.
const INTERNAL = `all batch card element exposure isOutcome isOver isDone isSending json load log logged mark measure needsPolling of
  onSeen recall remember remove renew restart restore resume retryAfter save seePeersOf sendNow session setUser since spare
  storage tell transport watch`;

const { outputFiles } = buildSync({
  entryPoints: ["browser.ts"],
  write: false,
  bundle: true,
  minify: true,
  mangleProps: new RegExp(`^(${INTERNAL.split(/\s+/).join("|")})$`),
  format: "esm",
  target: "es2021",
});

// Rolldown's minifier takes another 5% off the gzipped size of what esbuild writes.
const { code, errors } = minifySync("browser.js", outputFiles[0].text, {
  module: true,
  compress: { target: "es2021" },
});
if (errors.length > 0) throw new Error(errors[0].message);
writeFileSync("dist/browser.min.js", code);
