import type { Alert, Finding, Resolution } from "../../lib/alerts/alert.ts";
import type { RuleName, Tuning } from "../../lib/alerts/settings.ts";

/** A finding, and how many events it affects. */
export interface Sized {
  finding: Finding;
  events: number;
}

export interface Watch {
  rule: RuleName;
  tuning: Tuning;
  now: number;
  /** This rule's alerts that fire or ended lately. */
  alerts: Alert[];
}

export interface Verdicts {
  found: Finding[];
  ended: [Alert, Resolution][];
  /** Known alerts as they are now to be stored. */
  revised?: Alert[];
  /** Findings that get no alert because the rule has too many, the largest first. */
  withheld?: Sized[];
}
