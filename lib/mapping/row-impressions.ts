import { groupBy } from "../groups.ts";
import { once } from "../once.ts";
import type { Admitted, Draft } from "./drafts.ts";

const timeOf = ({ draft }: Admitted): number => Number(draft.event.time);

/** How many of `sorted` are before `time`, or also at it. */
function countUpTo(sorted: readonly Admitted[], time: number, isIncluded: boolean): number {
  let [low, high] = [0, sorted.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    const at = timeOf(sorted[middle] as Admitted);
    if (at < time || (isIncluded && at === time)) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** The latest at or before `time`. Of several at that same time, the first in the row. */
function latestBy(sorted: readonly Admitted[], time: number): Admitted[] {
  const latest = sorted[countUpTo(sorted, time, true) - 1];
  const first = latest && sorted[countUpTo(sorted, timeOf(latest), false)];
  return first ? [first] : [];
}

/**
 * Finds the impression of its own row that an outcome belongs to, once `impressions` holds them all. It gives several if the
 * mapping does not say which.
 */
export function createImpressionFinder(impressions: readonly Admitted[]): (outcome: Draft) => readonly Admitted[] {
  const byIndex = once(() => groupBy(impressions, ({ draft }) => draft.index));
  const byItem = once(() =>
    groupBy(
      impressions.toSorted((a, b) => timeOf(a) - timeOf(b)),
      ({ row }) => row.item_id,
    ),
  );
  return ({ event, entry: { each, namesItem }, index }) => {
    const areElements = impressions[0]?.draft.entry.each !== undefined;
    if (impressions.length === 1 && !each && !areElements) return impressions;
    const atIndex = (each && byIndex().get(index)) || [];
    if (event.item_id === undefined) {
      // A list of flags lines up with the list of impressions by index. A separate list of items does not.
      const matchesByIndex = !namesItem || atIndex.some(({ draft }) => draft.entry.each === each);
      return areElements && each && matchesByIndex ? atIndex : impressions;
    }
    const [item, time] = [String(event.item_id), Number(event.time)];
    // An element that yields both events, such as an item with its click flag, links them.
    const own = atIndex.find(({ draft, row }) => draft.entry.each === each && row.item_id === item);
    if (own && timeOf(own) <= time) return [own];
    const ofItem = byItem().get(item) ?? [];
    return each || areElements ? latestBy(ofItem, time) : ofItem.slice(0, 1);
  };
}
