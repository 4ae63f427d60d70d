import type { Finding } from "../../lib/alerts/alert.ts";
import type { RuleName } from "../../lib/alerts/settings.ts";
import { OTHER, type Slice } from "../../lib/alerts/slice.ts";
import { count, percent } from "../../lib/figures.ts";
import { MINUTE } from "../../lib/time/duration.ts";
import { MATCH_WAIT } from "../health/counts.ts";
import type { CountCell } from "./cells.ts";
import { investigate } from "./investigate.ts";
import { judgeShares, type ShareCell } from "./shares.ts";
import type { Verdicts, Watch } from "./verdicts.ts";

interface CountRule {
  /**
   * How many events of a cell the rule looks at, and how many of those are bad. False if it ignores the cell. `isFinal`
   * says that the cell's events have had their full time to be matched.
   */
  measure(cell: CountCell, isFinal: boolean): [events: number, bad: number] | false;
  /** The dimensions that cells must share to be compared. */
  strata: string[];
  /** The dimensions that may be blamed, besides the app version and the platform. */
  suspects: string[];
  mayBlame?(slice: Slice): boolean;
  clusterSize: number;
  describe(share: number, usual: number, events: number): string;
}

/** One phone can send this many bad events at once, which is no reason to wake anyone. */
const BURST = 100;

const unmatchedOf =
  (type: string): CountRule["measure"] =>
  (cell, isFinal) =>
    cell.slice.type === type && [cell.events, isFinal ? cell.overdue : cell.without_id];
// Imports are not watched: whoever imports a file sees its duplicates and rejections at once.
export const isLive = ({ slice }: CountCell): boolean => slice.producer !== "import";
const describeRise =
  (what: string): CountRule["describe"] =>
  (share, usual, events) =>
    `${percent(share)} of ${count(events)} events ${what}, up from ${percent(usual)}`;
const describeFall =
  (what: string): CountRule["describe"] =>
  (share, usual, events) =>
    `${percent(1 - share)} of ${count(events)} ${what}, down from ${percent(1 - usual)}`;

export const COUNT_RULES = {
  match_rate_fell: {
    measure: unmatchedOf("outcome"),
    strata: ["platform", "action"],
    suspects: ["action", "schema_version"],
    clusterSize: 1,
    describe: describeFall("outcomes found their impression"),
  },
  predictions_missing: {
    measure: unmatchedOf("impression"),
    strata: ["platform", "surface"],
    suspects: ["surface", "model_version"],
    // An impression takes its model from its prediction, so a missing model is the symptom and must not be blamed.
    mayBlame: ({ model_version }: Slice) => model_version !== "",
    clusterSize: 10,
    describe: describeFall("impressions found their prediction"),
  },
  duplicates_rose: {
    measure: (cell) => isLive(cell) && [cell.events + cell.duplicates, cell.duplicates],
    strata: ["platform", "type"],
    suspects: ["type"],
    clusterSize: 20,
    describe: describeRise("were duplicates"),
  },
  conflicts_rose: {
    measure: (cell) => isLive(cell) && [cell.events + cell.conflicts, cell.conflicts],
    strata: ["type"],
    suspects: ["type"],
    clusterSize: 5,
    describe: describeRise("reused an id with other content"),
  },
  rejections_rose: {
    measure: (cell) => isLive(cell) && [cell.events + cell.rejected - cell.recovered, cell.rejected - cell.recovered],
    // One stratum: a rejected event may have lost its type and its platform.
    strata: [],
    suspects: ["type"],
    clusterSize: 5,
    describe: describeRise("were rejected"),
  },
} satisfies Partial<Record<RuleName, CountRule>>;

/**
 * Notes the blamed dimensions that only outcomes have. Outcomes from a backend have no app version, or a platform of
 * their own, but belong to impressions of every app, so those dimensions cannot say which examples are in doubt. A
 * named release is different: if it has no impressions, they are what is missing.
 */
function withOutcomesOnly(finding: Finding, counts: CountCell[]): Finding {
  const { app_version, platform } = finding.slice;
  const blamed = { ...(app_version === "" && { app_version }), ...(platform !== OTHER && { platform }) };
  const isShown = (name: string, value: string): boolean =>
    counts.some(({ slice }) => slice.type === "impression" && slice[name] === value);
  const names = Object.entries(blamed).flatMap(([name, value]) =>
    value === undefined || isShown(name, value) ? [] : name,
  );
  return finding.rule === "match_rate_fell" && names.length ? { ...finding, outcomes_only: names } : finding;
}

export function watchCounts(rule: CountRule, counts: CountCell[], watch: Watch): Verdicts {
  const cells = counts.flatMap((cell): ShareCell | [] => {
    const [events, bad] = rule.measure(cell, cell.period < watch.now - MATCH_WAIT - MINUTE) || [0, 0];
    const stratum = rule.strata.map((name) => cell.slice[name]).join("\0");
    return events > 0 ? { ...cell, events, bad, stratum } : [];
  });
  const releases = [[], ["app_version"], ["platform"], ["app_version", "platform"]];
  const suspects = releases.flatMap((names) => [names, ...rule.suspects.map((name) => [...names, name])]);
  const shares = { ...rule, burst: BURST, limit: (usual: number, change: number) => usual + change };
  const verdicts = investigate(
    {
      cells,
      readCells: counts,
      subject: [],
      suspects,
      mayBlame: rule.mayBlame,
      judgeAgainst: (reference) => judgeShares(shares, watch.tuning, reference),
    },
    watch,
  );
  return { ...verdicts, found: verdicts.found.map((finding) => withOutcomesOnly(finding, counts)) };
}
