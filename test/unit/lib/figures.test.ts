import { expect, test } from "vitest";
import { percent } from "../../../lib/figures.ts";

test.each([
  [0, "0.0%"],
  [7 / 10_000, "0.07%"],
  [1 / 81_000_000, "0.0000012%"],
  [0.00254, "0.25%"],
  [0.123, "12.3%"],
  [0.99999, "99.9%"],
  [Number.NaN, "-"],
])("the rate %d is written %s", (rate, text) => expect(percent(rate)).toBe(text));
