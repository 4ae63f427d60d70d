import type { Tuning } from "../../lib/alerts/settings.ts";
import { groupBy, sumOf } from "../../lib/groups.ts";
import type { Cell, Judge, Reading } from "./investigate.ts";

// Judges whether the share of bad events has risen.

export interface ShareCell extends Cell {
  /** Cells are compared only within a stratum, so that a change in the mix of traffic raises no alarm. */
  stratum: string;
  bad: number;
}

export interface ShareRule {
  /** How many events tend to go bad together, such as those of one upload. They count as one independent sample. */
  clusterSize: number;
  /** Up to this many bad events in the worst period are forgiven. */
  burst: number;
  /** The share at which it alerts. */
  limit(usual: number, change: number): number;
  describe(share: number, usual: number, events: number): string;
}

type Counts = Pick<ShareCell, "events" | "bad">;

/** The log-likelihood ratio at which a share is clearly nearer to the usual one than to the limit. */
const NORMAL_SCORE = -5;

const clampShare = (share: number): number => Math.min(Math.max(share, 1e-6), 1 - 1e-6);

/** The evidence that `bad` of `events` came from the share `alternative` and not from `usual`. */
function logLikelihoodRatio({ events, bad }: Counts, alternative: number, usual: number): number {
  const [a, u] = [clampShare(alternative), clampShare(usual)];
  return bad * Math.log(a / u) + (events - bad) * Math.log((1 - a) / (1 - u));
}

/** Scores the share of bad events against the `usual` share, and against the `limit` at which the rule alerts. */
export function scoreShare(
  counts: Counts,
  usual: number,
  limit: number,
  clusterSize: number,
): Pick<Reading, "score" | "alarming" | "normal"> {
  const share = counts.bad / counts.events;
  return {
    score: share > usual ? logLikelihoodRatio(counts, share, usual) / clusterSize : 0,
    alarming: share >= limit,
    normal: logLikelihoodRatio(counts, limit, usual) / Math.sqrt(clusterSize) <= NORMAL_SCORE,
  };
}

/** Wilson's upper bound, so that a small reference is given the benefit of the doubt. */
function highestLikelyShare({ events, bad }: Counts, clusterSize: number): number {
  const [n, share] = [events / clusterSize, bad / events];
  return (share + 2 / n + 2 * Math.sqrt((share * (1 - share)) / n + 1 / n ** 2)) / (1 + 4 / n);
}

function addCells(totals: Map<string, Counts>, cells: ShareCell[]): Map<string, Counts> {
  for (const [stratum, some] of groupBy(cells, (cell) => cell.stratum)) {
    const { events = 0, bad = 0 } = totals.get(stratum) ?? {};
    totals.set(stratum, {
      events: events + sumOf(some, (cell) => cell.events),
      bad: bad + sumOf(some, (cell) => cell.bad),
    });
  }
  return totals;
}

export function judgeShares(rule: ShareRule, tuning: Tuning, reference: ShareCell[]): Judge<ShareCell> {
  const totals = addCells(new Map(), reference);
  return (periods, isInReference) => {
    const own = new Map<string, Counts>();
    let worstPeriod = 0;
    return periods.flatMap(([from, cells]) => {
      worstPeriod = Math.max(
        worstPeriod,
        sumOf(cells, (cell) => cell.bad),
      );
      const strata = [...addCells(own, cells)].flatMap(([stratum, counts]) => {
        const { events = 0, bad = 0 } = totals.get(stratum) ?? {};
        const others = isInReference ? { events: events - counts.events, bad: bad - counts.bad } : { events, bad };
        return others.events >= tuning.min_sample ? { ...counts, others } : [];
      });
      const [events, bad] = [sumOf(strata, (stratum) => stratum.events), sumOf(strata, (stratum) => stratum.bad)];
      if (events === 0) return [];
      const expected = (shareOf: (others: Counts) => number): number =>
        sumOf(strata, (stratum) => stratum.events * shareOf(stratum.others)) / events;
      const usual = expected((others) => highestLikelyShare(others, rule.clusterSize));
      const burst = isInReference ? Math.min(rule.burst, worstPeriod, bad, events - 1) : 0;
      return {
        from,
        sample: events,
        ...scoreShare(
          { events: events - burst, bad: bad - burst },
          usual,
          rule.limit(usual, tuning.change),
          rule.clusterSize,
        ),
        describe: () =>
          rule.describe(
            bad / events,
            expected((others) => others.bad / others.events),
            events,
          ),
      };
    });
  };
}
