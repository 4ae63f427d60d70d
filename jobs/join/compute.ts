import { isOutOfMemory } from "../../lib/clickhouse/connection.ts";
import type { Store } from "../../lib/clickhouse/store.ts";
import type { Counts } from "../../lib/datasets/manifest.ts";
import type { Revision } from "../../lib/datasets/revisions.ts";
import { groupBy, sumOf } from "../../lib/groups.ts";
import type { OnProgress } from "../../lib/progress.ts";
import { eventsOf, inHours, isPurgedSince } from "../../lib/store/read-view.ts";
import { countByHour, type HourCount, planSlices } from "../../lib/store/slices.ts";
import type { JoinContext } from "./context.ts";
import { typedFeatures } from "./features.ts";
import { addCounts, type BuiltHours } from "./hour-stats.ts";
import { stageTouches } from "./last-touch.ts";
import { createLookAhead } from "./look-ahead.ts";
import { buildSlice, type SliceResult, type Target } from "./slice.ts";

const SMALLEST_SLICE = 100;

export interface Computed {
  hours: BuiltHours;
  labelsChanged: Counts;
}

/** The part of a `Target` that is the same on every node. */
export type Plan = Omit<Target, "features" | "lookAhead" | "touches"> & Pick<Revision, "featureTypes">;

/** Events can be of any width, so slices shrink until they fit in memory. */
async function computeOnNode(
  join: JoinContext,
  plan: Plan,
  counts: HourCount[],
  onSlice: (result: SliceResult, rows: number) => void,
): Promise<void> {
  const target = {
    ...plan,
    features: typedFeatures(join.definition, plan.featureTypes),
    lookAhead: createLookAhead(join, Object.values(join.definition.features), counts),
    touches: await stageTouches(
      join,
      counts.map(({ hour }) => hour),
    ),
  };
  let slices = planSlices(counts, join.sliceRows);
  let done = 0;
  for (let slice = slices.shift(); slice; slice = slices.shift()) {
    try {
      onSlice(await buildSlice(join, target, slice), slice.rows);
      done += slice.hours.length;
    } catch (error) {
      const smaller = Math.floor(slice.rows / slice.shards / 2);
      if (!isOutOfMemory(error) || smaller < SMALLEST_SLICE) throw error;
      slices = planSlices(counts.slice(done), smaller);
    }
  }
}

/**
 * Gives each node a run of consecutive hours with about as many rows. Neighbouring hours share the outcomes and
 * features that they read.
 */
function splitAmongNodes(counts: HourCount[], total: number, nodes: number): Map<number, HourCount[]> {
  let before = 0;
  return groupBy(counts, ({ rows }) => {
    before += rows;
    return Math.floor((nodes * (before - rows / 2)) / (total + 1));
  });
}

/** Builds `hours` slice by slice, on all nodes at once. */
export async function computeHours(
  store: Store,
  join: JoinContext,
  plan: Plan,
  hours: number[],
  onProgress: OnProgress,
): Promise<Computed> {
  const counted = await countByHour(join.db, eventsOf(join.view, "impression", inHours(hours)));
  const rowsIn = new Map(counted.map(({ hour, rows }) => [hour, rows]));
  const counts = hours.toSorted((a, b) => a - b).map((hour) => ({ hour, rows: rowsIn.get(hour) ?? 0 }));
  const progress = { step: "Joining impressions", done: 0, total: sumOf(counted, ({ rows }) => rows) };
  const computed: Computed = { hours: new Map(), labelsChanged: {} };
  onProgress(progress);

  function onSlice({ run, stats, labelsChanged }: SliceResult, rows: number): void {
    for (const [hour, ofHour] of stats) computed.hours.set(hour, { run, stats: ofHour });
    computed.labelsChanged = addCounts(computed.labelsChanged, labelsChanged);
    progress.done += rows;
    onProgress({ ...progress });
  }

  const isPurged = (): Promise<boolean> => store.use("build", (db) => isPurgedSince(db, join.view));
  const running = [...splitAmongNodes(counts, progress.total, store.engine.nodes)].map(([node, own]) =>
    node === 0
      ? computeOnNode(join, plan, own, onSlice)
      : store.use("build", (db) => computeOnNode({ ...join, db, isPurged }, plan, own, onSlice), node),
  );
  // Wait for every node before throwing a failure, since node 0 is still using the caller's connection.
  await Promise.allSettled(running);
  await Promise.all(running);
  return computed;
}
