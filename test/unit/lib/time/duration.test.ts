import { expect, test } from "vitest";
import {
  canonicalDuration,
  formatDuration,
  isDuration,
  parseDuration,
  roughDuration,
} from "../../../../lib/time/duration.ts";

test.each([
  ["250ms", 250],
  ["90s", 90_000],
  ["5m", 300_000],
  ["25h", 90_000_000],
  ["7d", 604_800_000],
  ["0s", 0],
])("%s is %i ms, both ways", (text, ms) => {
  expect([isDuration(text), parseDuration(text), formatDuration(ms)]).toEqual([true, ms, text]);
});

test.each(["", "1", "h", "1.5h", "-1h", "1 h", "1H", "1w", "1h30m"])("%j is not a duration", (text) => {
  expect(isDuration(text)).toBe(false);
});

test.each([
  ["60m", "1h"],
  ["86400s", "1d"],
  ["1000ms", "1s"],
  ["0d", "0s"],
])("%s is spelled %s, so that equal durations compare equal", (text, expected) => {
  expect(canonicalDuration(text)).toBe(expected);
});

test.each([
  [3_930_000, "1h 5m"],
  [86_460_000, "1d"],
  [-61_000, "-1m 1s"],
  [0.4, "0s"],
])("%d ms is shown to people as %s", (ms, text) => {
  expect(roughDuration(ms)).toBe(text);
});
