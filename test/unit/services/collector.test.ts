import { expect, test } from "vitest";
import { createBudget } from "../../../services/collector/budget.ts";
import { createRecentIds } from "../../../services/collector/recent-ids.ts";

test("the index of recent ids takes no new id for a copy", () => {
  const seeId = createRecentIds();
  const events = Array.from({ length: 600_000 }, (_, index) => ({
    type: index % 2 ? "outcome" : "impression",
    id: String(index >> 1),
  }));
  expect([events.filter(seeId).length, events.slice(-90_000).filter(seeId).length]).toEqual([0, 90_000]);
});

test("the index of recent ids forgets old ones", () => {
  const see = createRecentIds(2);
  const seen = ["a", "a", "b", "b", "c", "d", "e", "a"].map((id) => see({ type: "outcome", id }));
  expect(seen).toEqual([false, true, false, true, false, false, false, false]);
});

test("a lone request may exceed the memory budget", () => {
  const reserve = createBudget(10, () => 0);
  const [first, second] = [reserve(), reserve()];
  first.add(50);
  expect(() => second.add(1)).toThrow("busy");
  first.release();
  expect(() => second.add(50)).not.toThrow();
});
