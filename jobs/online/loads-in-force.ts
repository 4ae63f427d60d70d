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

// Which load of a snapshot or a vector is in force for each online table, and whether a new one calls for a reload.

/** The latest load of an attribute. */
export interface LoadInForce
  extends Pick<Load, "entity" | "batch" | "as_of" | "known_at" | "written" | "written_bytes"> {
  attribute: string;
  /** The last batch of any snapshot load of the attribute, loads of history included. 0 for a vector. */
  snapshot_batch: number;
}

type Served = NonNullable<Cursor["served"]>;

/** A larger load is not applied as a step, because a step holds its changes in memory. */
const MAX_BYTES = 32 * 2 ** 20;

export const readLoadsInForce = (db: Db, view: ReadView, moment: number): Promise<LoadInForce[]> =>
  db.rows(sql`
    SELECT entity, attribute, batch, as_of, known_at, written, written_bytes,
      maxIf(batch, ${IS_SNAPSHOT_LOAD}) OVER (PARTITION BY entity, attribute) AS snapshot_batch
    FROM loads ARRAY JOIN attributes AS attribute
    WHERE kind != 'new' AND known_at < ${moment} AND ${committed(view)} ORDER BY known_at DESC LIMIT 1 BY entity, attribute`);

/**
 * The load that a table's cursor records. An aggregate over snapshots' rows depends on all their loads, so it records
 * the greatest batch and time among them, and any further load shows as a change.
 */
function loadToRecord({ source }: Table, loads: LoadInForce[]): LoadInForce | undefined {
  const wanted = loadedAttributeOf(source);
  const own = loads.find(({ entity, attribute }) => entity === wanted?.entity && attribute === wanted.attribute);
  if (isAttribute(source) || !readsSnapshots(source)) return own;
  const tests = testsOf(source.where.entity ?? "");
  const counted = loads.filter((load) => load.snapshot_batch > 0 && tests.every((test) => passes(load.entity, test)));
  const latest = own ?? counted[0];
  const greatest = (field: "snapshot_batch" | "known_at"): number =>
    Math.max(...[...counted, ...(own ? [own] : [])].map((load) => load[field]));
  // `as_of` makes a step skip earlier events, which is right only for a feature with a `baseline` column.
  return (
    latest && { ...latest, as_of: own?.as_of ?? 0, batch: greatest("snapshot_batch"), known_at: greatest("known_at") }
  );
}

export const loadsToRecord = ({ tables }: TableGroup, loads: LoadInForce[]): Served["loads"] =>
  Object.fromEntries(
    tables.flatMap((table) => {
      const load = loadToRecord(table, loads);
      if (!load) return [];
      return [[table.name, { batch: load.batch, asOf: load.as_of, knownAt: load.known_at }]];
    }),
  );

/** Whether a new load is too large for a step, or feeds an aggregate, where it changes every key. */
export const needsReload = ({ tables }: TableGroup, served: Served, loads: LoadInForce[]): boolean =>
  tables.some((table) => {
    const [load, applied] = [loadToRecord(table, loads), served.loads?.[table.name]];
    if (!load || (load.batch === applied?.batch && load.known_at === applied.knownAt)) return false;
    return !isAttribute(table.source) || load.written > MAX_EVENTS || load.written_bytes > MAX_BYTES;
  });
