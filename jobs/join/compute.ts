import { isOutOfMemory } from "../../lib/clickhouse/connection.ts";
import type { Counts } from "../../lib/datasets/manifest.ts";
import type { OnProgress } from "../../lib/progress.ts";
import { countByHour, planSlices } from "../../lib/store/slices.ts";
import { eventsOf, inHours } from "../../lib/store/snapshot.ts";
import type { Join } from "./context.ts";
import { stageTouches } from "./last-touch.ts";
import { buildSlice, type Target } from "./slice.ts";
import { addCounts, type Tally } from "./tally.ts";

const SMALLEST_SLICE = 100;

export interface Computed {
  hours: Map<number, { run: string; tally: Tally }>;
  labelsChanged: Counts;
}

/** Builds `hours` slice by slice. Events can be of any width, so slices shrink until they fit in memory. */
export async function computeHours(
  join: Join,
  target: Target,
  hours: number[],
  onProgress: OnProgress,
): Promise<Computed> {
  const counted = await countByHour(join.db, eventsOf(join.snapshot, "impression", inHours(hours)));
  const rowsIn = new Map(counted.map(({ hour, rows }) => [hour, rows]));
  const counts = hours.toSorted((a, b) => a - b).map((hour) => ({ hour, rows: rowsIn.get(hour) ?? 0 }));
  const progress = { step: "Joining impressions", done: 0, total: counted.reduce((sum, { rows }) => sum + rows, 0) };
  const computed: Computed = { hours: new Map(), labelsChanged: {} };
  onProgress(progress);
  const touches = await stageTouches(join, hours);

  let slices = planSlices(counts, join.sliceRows);
  for (let slice = slices.shift(); slice; slice = slices.shift()) {
    try {
      const { run, tallies, labelsChanged } = await buildSlice(join, { ...target, touches }, slice);
      for (const [hour, tally] of tallies) computed.hours.set(hour, { run, tally });
      computed.labelsChanged = addCounts(computed.labelsChanged, labelsChanged);
      progress.done += slice.rows;
      onProgress({ ...progress });
    } catch (error) {
      const smaller = Math.floor(slice.rows / slice.shards / 2);
      if (!isOutOfMemory(error) || smaller < SMALLEST_SLICE) throw error;
      slices = planSlices(counts.slice(computed.hours.size), smaller);
    }
  }
  return computed;
}
