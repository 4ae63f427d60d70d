import { ALERTS } from "../../lib/alerts/alert.ts";

/** Stores alerts as if a rule had just found them. */
export function raise(joinery, ...alerts) {
  const now = joinery.project.clock();
  const usual = {
    rule: "match_rate_fell",
    slice: {},
    summary: "It fell.",
    from: now,
    fired_at: now,
    new_release: false,
  };
  const whole = alerts.map((alert) => ({ ...usual, resolved_at: null, resolution: null, ...alert }));
  return joinery.project.store.use("test", (db) => ALERTS.write(db, whole));
}
