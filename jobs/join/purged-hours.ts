import type { Definition } from "../../lib/config/dataset.ts";
import { isAttribute, sourcesOf } from "../../lib/features/definition.ts";
import type { Purge } from "../../lib/store/purges.ts";
import { DAY } from "../../lib/time/duration.ts";
import { hourOf } from "../../lib/time/instant.ts";
import { featureDelays, readsUnlinked } from "./eligibility.ts";
import { longestWindow } from "./windows.ts";

/** Those of a revision's `hours` whose examples an erasure or an expiry may have changed. */
export function purgedHours(purge: Purge, definition: Definition, hours: number[]): number[] {
  const { eventsFrom = Infinity, attributesFrom = Infinity, blind } = purge;
  const sources = Object.values(definition.features).flatMap(sourcesOf);
  const sharesAggregates = sources.some((source) => !isAttribute(source) && !source.by.includes("user_id"));
  const ranges = [
    [Math.min(sharesAggregates ? eventsFrom : Infinity, sources.length ? attributesFrom : Infinity), Infinity],
  ];
  if (blind && readsUnlinked(definition)) ranges.push([blind.from - longestWindow(definition), blind.to]);
  // A moment is before its impression, so the range runs a day longer. An example whose moment is earlier still is not
  // rebuilt and keeps its row, which was computed while the events were there.
  if (blind && sources.length) ranges.push([blind.from, blind.to + Math.max(...featureDelays(definition)) + DAY]);
  const named = new Set(purge.hours);
  return hours.filter(
    (hour) => named.has(hour) || ranges.some(([from = 0, to = 0]) => hour >= hourOf(from) && hour <= hourOf(to)),
  );
}
