import type { Alert, Finding, Resolution } from "../../lib/alerts/alert.ts";
import type { RuleName, Tuning } from "../../lib/alerts/settings.ts";

/** A finding, and how many events it affects. */
export interface SizedFinding {
  finding: Finding;
  events: number;
}

/** What a rule is given when it runs. */
export interface Watch {
  rule: RuleName;
  tuning: Tuning;
  now: number;
  /** This rule's alerts that are firing or were resolved recently. */
  alerts: Alert[];
}

/** What a rule returns: new findings, and the alerts that have ended. */
export interface Verdicts {
  found: Finding[];
  ended: [Alert, Resolution][];
  /** Existing alerts that have changed, as they are to be stored. */
  revised?: Alert[];
  /** Findings that get no alert because the rule has too many, the largest first. */
  withheld?: SizedFinding[];
}
