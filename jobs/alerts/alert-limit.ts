import { type Finding, isFiring } from "../../lib/alerts/alert.ts";
import type { Slice } from "../../lib/alerts/slice.ts";
import { count, plural } from "../../lib/figures.ts";
import { sumOf } from "../../lib/groups.ts";
import type { SizedFinding, Verdicts, Watch } from "./verdicts.ts";

// Limits how many alerts a rule raises, since anyone with the public key can invent faulty slices. Invented ones must
// not hide a real one, so the largest findings always fire, and one more alert counts the rest.

/** A finding fires only if fewer than this many of its rule's findings and firing alerts are at least as large. */
export const MAX_FINDINGS = 20;

/** The slice of the alert that counts withheld findings. No event is in it. */
const WITHHELD: Slice = { findings: "withheld" };

export const countsWithheld = ({ slice }: Finding): boolean => slice.findings === WITHHELD.findings;

/**
 * Splits findings into those that fire and those that are withheld. `firing` has a function for each firing alert,
 * which gives the number of events that it has affected since a moment.
 */
export function takeLargest(
  findings: SizedFinding[],
  firing: ((since: number) => number)[],
): Required<Pick<Verdicts, "found" | "withheld">> {
  const [found, withheld]: [Finding[], SizedFinding[]] = [[], []];
  for (const sized of findings.toSorted((a, b) => b.events - a.events)) {
    // Compare over the finding's own span, or a trickle that has lasted for days would outweigh a flood that just
    // began.
    const larger = firing.filter((eventsSince) => eventsSince(sized.finding.from) >= sized.events);
    if (found.length + larger.length < MAX_FINDINGS) found.push(sized.finding);
    else withheld.push(sized);
  }
  return { found, withheld };
}

/** Runs a rule, and raises, updates or resolves the alert that counts what it withheld. */
export async function withWithheldCounted(
  watcher: (watch: Watch) => Verdicts | Promise<Verdicts>,
  watch: Watch,
): Promise<Verdicts> {
  const verdicts = await watcher({ ...watch, alerts: watch.alerts.filter((alert) => !countsWithheld(alert)) });
  const { found, ended, revised = [], withheld = [] } = verdicts;
  const standing = watch.alerts.find((alert) => countsWithheld(alert) && isFiring(alert));
  const [largest] = withheld;
  if (!largest) return standing ? { ...verdicts, ended: [...ended, [standing, "recovered"]] } : verdicts;
  const summary =
    `This rule has ${plural(withheld.length, "more finding")} than it raises alerts for, over ` +
    `${count(sumOf(withheld, ({ events }) => events))} events. The largest: ${largest.finding.summary}`;
  if (standing)
    return summary === standing.summary ? verdicts : { ...verdicts, revised: [...revised, { ...standing, summary }] };
  const from = withheld.reduce((first, { finding }) => Math.min(first, finding.from), watch.now);
  return { ...verdicts, found: [...found, { rule: watch.rule, slice: WITHHELD, from, summary, new_release: false }] };
}
