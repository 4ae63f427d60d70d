// JavaScript, since Node itself loads a thread's file, also where the tests run the source.
import { parentPort, workerData } from "node:worker_threads";
import { Parser } from "csv-parse";

const parser = new Parser(workerData);
/** @type {string[][]} */
const records = [];

// Taken as they are parsed, so that an error knows its line. `on_record` would cost a third of the parsing.
parser.push = (/** @type {string[] | null} */ record) => {
  if (record) records.push(record);
  return true;
};
// The callback of the failed write has it too.
parser.on("error", () => {});

/** @param {NodeJS.ErrnoException | null} [error] */
function answer(error) {
  /** @type {import("./csv-records.ts").Answer} */
  const message = { json: JSON.stringify(records.splice(0)), failure: error && [error.code, error.message] };
  parentPort?.postMessage(message);
}

parentPort?.on("message", (/** @type {string | null} */ chunk) =>
  chunk === null ? parser.end(answer) : parser.write(chunk, answer),
);
