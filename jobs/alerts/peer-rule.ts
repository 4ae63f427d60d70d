import { OTHER } from "../../lib/alerts/slice.ts";
import type { Dataset } from "../../lib/config/dataset.ts";
import { count, percent } from "../../lib/figures.ts";
import { groupBy, sumOf } from "../../lib/groups.ts";
import type { CountCell } from "./cells.ts";
import { type Cell, investigate, type Judge } from "./investigate.ts";
import { scoreShare } from "./shares.ts";
import type { Verdicts, Watch } from "./verdicts.ts";

// Compares a version's outcomes per impression with those of the other versions on its platform at the same time,
// so that a real change in behaviour, which moves them all, is no alarm.

/** `events` counts the cell's impressions. */
type PeerCell = Cell & { outcomes: number };
type Totals = Pick<PeerCell, "events" | "outcomes">;

/** About this many outcomes count as one independent sample. */
const CLUSTER_SIZE = 2;

const byPlatformAndPeriod = (cells: PeerCell[]): Map<string, Totals> =>
  new Map(
    [...groupBy(cells, ({ slice, period }) => `${period} ${slice.platform}`)].map(([key, some]) => [
      key,
      { events: sumOf(some, (cell) => cell.events), outcomes: sumOf(some, (cell) => cell.outcomes) },
    ]),
  );

function judgePeers(change: number, reference: PeerCell[]): Judge<PeerCell> {
  const totals = byPlatformAndPeriod(reference);
  return (periods, isInReference, { action }) => {
    // `due` is what the peers would have sent if all versions were alike. The Mantel-Haenszel rate ratio of this
    // version to its peers is `numerator / denominator`.
    let [outcomes, ofPeers, due, numerator, denominator, impressions] = [0, 0, 0, 0, 0, 0];
    return periods.flatMap(([from, cells]) => {
      for (const [key, own] of byPlatformAndPeriod(cells)) {
        const all = totals.get(key) ?? { events: 0, outcomes: 0 };
        const peers = isInReference ? { events: all.events - own.events, outcomes: all.outcomes - own.outcomes } : all;
        if (own.events === 0 || peers.events === 0) continue;
        const shown = own.events + peers.events;
        outcomes += own.outcomes + peers.outcomes;
        ofPeers += peers.outcomes;
        due += ((own.outcomes + peers.outcomes) * peers.events) / shown;
        numerator += (own.outcomes * peers.events) / shown;
        denominator += (peers.outcomes * own.events) / shown;
        impressions += own.events;
      }
      if (outcomes === 0) return [];
      const [usual, ratio, seen] = [due / outcomes, numerator / denominator, impressions];
      const limit = usual / (usual + (1 - usual) * (1 - change));
      return {
        from,
        sample: outcomes - due,
        ...scoreShare({ events: outcomes, bad: ofPeers }, usual, limit, CLUSTER_SIZE),
        alarming: ratio <= 1 - change,
        describe: () =>
          `${count(seen)} impressions brought ${percent(ratio)} of the ${action ?? "usual"} outcomes that other versions get`,
      };
    });
  };
}

/** Each action that a label uses is watched by itself. Without datasets, all outcomes are watched together. */
export function watchPeers(counts: CountCell[], datasets: Dataset[], watch: Watch): Verdicts {
  const labelled = [
    ...new Set(datasets.flatMap(({ definition }) => Object.values(definition.labels).map(({ action }) => action))),
  ];
  const versioned = counts.filter(({ slice }) => slice.app_version && slice.app_version !== OTHER);
  const cells = (labelled.length ? labelled : [undefined]).flatMap((action) =>
    versioned.flatMap(
      ({ slice: { type, app_version = "", platform = "", ...rest }, period, first, last, events }): PeerCell | [] => {
        const cell = { slice: { ...(action && { action }), app_version, platform }, period, first, last };
        if (type === "impression") return { ...cell, events, outcomes: 0 };
        return type === "outcome" && rest.action === (action ?? rest.action)
          ? { ...cell, events: 0, outcomes: events }
          : [];
      },
    ),
  );
  const suspects = [["app_version"], ["app_version", "platform"]];
  return investigate(
    { cells, subject: ["action"], suspects, judgeAgainst: (reference) => judgePeers(watch.tuning.change, reference) },
    watch,
  );
}
