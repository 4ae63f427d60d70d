// Preloaded into a process under test. Its `Date` is off by the milliseconds in a file, which the test may change.
const { readFileSync } = require("node:fs");

const TrueDate = Date;
let [error, readAt] = [0, -Infinity];

function now() {
  if (performance.now() - readAt > 20) {
    [error, readAt] = [Number(readFileSync(process.env.CLOCK_ERROR_FILE, "utf8")), performance.now()];
  }
  return TrueDate.now() + error;
}

globalThis.Date = new Proxy(TrueDate, {
  construct: (target, args, type) => Reflect.construct(target, args.length > 0 ? args : [now()], type),
  get: (target, name) => (name === "now" ? now : target[name]),
});
