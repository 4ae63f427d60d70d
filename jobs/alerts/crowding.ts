import { type Finding, isFiring } from "../../lib/alerts/alert.ts";
import type { Slice } from "../../lib/alerts/slice.ts";
import { count, plural } from "../../lib/figures.ts";
import { sumOf } from "../../lib/groups.ts";
import type { Sized, Verdicts, Watch } from "./verdicts.ts";

// Anyone with the public key can invent faulty slices, so a rule raises only so many alerts. Invented ones must not hide
// a real one: the largest findings always fire, and one more alert counts the rest.

/** With this many alerts of a rule firing, a finding must be among this many largest to fire too. */
export const MAX_FINDINGS = 20;

/** The slice of the alert that counts withheld findings. No event is in it. */
const WITHHELD: Slice = { findings: "withheld" };

export const countsWithheld = ({ slice }: Finding): boolean => slice.findings === WITHHELD.findings;

/** `firing` tells, for each alert that fires, how many events it has affected since some time. */
export function takeLargest(
  findings: Sized[],
  firing: ((since: number) => number)[],
): Required<Pick<Verdicts, "found" | "withheld">> {
  const [found, withheld]: [Finding[], Sized[]] = [[], []];
  for (const sized of findings.toSorted((a, b) => b.events - a.events)) {
    // Over the finding's own span, or a trickle that has lasted for days would outweigh a flood that has just begun.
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
