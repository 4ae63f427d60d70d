import { buildSync } from "esbuild";

// Members that only the browser client's own modules read. Short names for them keep the bundle within its size. None
// may be a name in an event, an option, a report, localStorage or the DOM.
const INTERNAL = `all batch card element exposure isOutcome isOver isSeen isSending json load log logged mark measure needsPolling of
  onSeen recall remember remove renew requests restart restore resume retryAfter save seePeersOf sendNow session setUser since spare
  storage tell transport user watch`;

buildSync({
  entryPoints: ["browser.ts"],
  outfile: "dist/browser.min.js",
  bundle: true,
  minify: true,
  mangleProps: new RegExp(`^(${INTERNAL.split(/\s+/).join("|")})$`),
  format: "esm",
  target: "es2021",
});
