import { sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { passes, testsOf } from "../../lib/events/where.ts";
import { isAttribute, loadedAttributeOf } from "../../lib/features/definition.ts";
import { readsSnapshots } from "../../lib/features/offline/snapshot-rows.ts";
import type { Cursor } from "../../lib/features/online/store.ts";
import type { Table, TableGroup } from "../../lib/features/online/tables.ts";
import { IS_SNAPSHOT_LOAD, type Load } from "../../lib/store/loads.ts";
import { committed, type ReadView } from "../../lib/store/read-view.ts";
import { MAX_EVENTS } from "./changes.ts";

/** The latest load of an attribute. */
export interface LoadInForce
  extends Pick<Load, "entity" | "batch" | "as_of" | "known_at" | "written" | "written_bytes"> {
  attribute: string;
  /** The last batch of any of the attribute's snapshots, which may be history. 0 for a vector. */
  snapshot_batch: number;
}

type Served = NonNullable<Cursor["served"]>;

/** A step holds its changes in memory. */
const MAX_BYTES = 32 * 2 ** 20;

export const readLoadsInForce = (db: Db, view: ReadView, moment: number): Promise<LoadInForce[]> =>
  db.rows(sql`
    SELECT entity, attribute, batch, as_of, known_at, written, written_bytes,
      maxIf(batch, ${IS_SNAPSHOT_LOAD}) OVER (PARTITION BY entity, attribute) AS snapshot_batch
    FROM loads ARRAY JOIN attributes AS attribute
    WHERE kind != 'new' AND known_at < ${moment} AND ${committed(view)} ORDER BY known_at DESC LIMIT 1 BY entity, attribute`);

/** For an aggregate over snapshots' rows, it stands for all their loads: each further one raises its batch or its time. */
function loadOn({ source }: Table, loads: LoadInForce[]): LoadInForce | undefined {
  const wanted = loadedAttributeOf(source);
  const own = loads.find(({ entity, attribute }) => entity === wanted?.entity && attribute === wanted.attribute);
  if (isAttribute(source) || !readsSnapshots(source)) return own;
  const tests = testsOf(source.where.entity ?? "");
  const counted = loads.filter((load) => load.snapshot_batch > 0 && tests.every((test) => passes(load.entity, test)));
  const latest = own ?? counted[0];
  const greatest = (field: "snapshot_batch" | "known_at"): number =>
    Math.max(...[...counted, ...(own ? [own] : [])].map((load) => load[field]));
  // Only a baseline has a time before which events are passed over.
  return (
    latest && { ...latest, as_of: own?.as_of ?? 0, batch: greatest("snapshot_batch"), known_at: greatest("known_at") }
  );
}

export const loadsOn = ({ tables }: TableGroup, loads: LoadInForce[]): Served["loads"] =>
  Object.fromEntries(
    tables.flatMap((table) => {
      const load = loadOn(table, loads);
      if (!load) return [];
      return [[table.name, { batch: load.batch, asOf: load.as_of, knownAt: load.known_at }]];
    }),
  );

/** A new load is too large for a step, or bears on an aggregate, in which it changes every key. */
export const needsLoading = ({ tables }: TableGroup, served: Served, loads: LoadInForce[]): boolean =>
  tables.some((table) => {
    const [load, applied] = [loadOn(table, loads), served.loads?.[table.name]];
    if (!load || (load.batch === applied?.batch && load.known_at === applied.knownAt)) return false;
    return !isAttribute(table.source) || load.written > MAX_EVENTS || load.written_bytes > MAX_BYTES;
  });
