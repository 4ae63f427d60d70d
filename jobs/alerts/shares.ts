import type { Tuning } from "../../lib/alerts/settings.ts";
import { groupBy, sumOf } from "../../lib/groups.ts";
import type { Cell, Judge, Reading } from "./investigate.ts";

// Judges whether the share of bad events has risen.

export interface ShareCell extends Cell {
  /** Cells are compared within these only, so that a change in the mix of traffic is no alarm. */
  stratum: string;
  bad: number;
}

export interface ShareRule {
  /** How many events tend to go bad together, such as those of one upload. */
  clump: number;
  /** Up to this many bad events in the worst period are forgiven. */
  burst: number;
  /** The share at which it alerts. */
  limit(usual: number, change: number): number;
  words(share: number, usual: number, events: number): string;
}

type Counts = Pick<ShareCell, "events" | "bad">;

/** The log-likelihood ratio at which a share is clearly nearer to the usual one than to the limit. */
const REASSURING = -5;

const inside = (share: number): number => Math.min(Math.max(share, 1e-6), 1 - 1e-6);

/** The evidence that `bad` of `events` came from the share `alternative` and not from `usual`. */
function evidence({ events, bad }: Counts, alternative: number, usual: number): number {
  const [a, u] = [inside(alternative), inside(usual)];
  return bad * Math.log(a / u) + (events - bad) * Math.log((1 - a) / (1 - u));
}

export function weigh(
  counts: Counts,
  usual: number,
  limit: number,
  clump: number,
): Pick<Reading, "score" | "alarming" | "normal"> {
  const share = counts.bad / counts.events;
  return {
    score: share > usual ? evidence(counts, share, usual) / clump : 0,
    alarming: share >= limit,
    normal: evidence(counts, limit, usual) / Math.sqrt(clump) <= REASSURING,
  };
}

/** Wilson's upper bound, so that a small reference is given the benefit of the doubt. */
function highestLikelyShare({ events, bad }: Counts, clump: number): number {
  const [n, share] = [events / clump, bad / events];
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
      const usual = expected((others) => highestLikelyShare(others, rule.clump));
      const burst = isInReference ? Math.min(rule.burst, worstPeriod, bad, events - 1) : 0;
      return {
        from,
        sample: events,
        ...weigh({ events: events - burst, bad: bad - burst }, usual, rule.limit(usual, tuning.change), rule.clump),
        words: () =>
          rule.words(
            bad / events,
            expected((others) => others.bad / others.events),
            events,
          ),
      };
    });
  };
}
