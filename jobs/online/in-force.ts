import { sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { isAttribute, loadedAttributeOf } from "../../lib/features/definition.ts";
import type { Cursor } from "../../lib/online/store.ts";
import type { Load } from "../../lib/store/loads.ts";
import { committed, type Snapshot } from "../../lib/store/snapshot.ts";
import { MOST_EVENTS } from "./changes.ts";
import type { Shelf, Table } from "./tables.ts";

/** The latest load of an attribute. */
export type LoadInForce = Pick<Load, "entity" | "batch" | "as_of" | "written" | "written_bytes"> & {
  attribute: string;
};

type Served = NonNullable<Cursor["served"]>;

/** A step holds its changes in memory. */
const MOST_BYTES = 32 * 2 ** 20;

export const readLoadsInForce = (db: Db, snapshot: Snapshot, moment: number): Promise<LoadInForce[]> =>
  db.rows(sql`
    SELECT entity, attribute, batch, as_of, written, written_bytes FROM loads ARRAY JOIN attributes AS attribute
    WHERE kind != 'new' AND known_at < ${moment} AND ${committed(snapshot)} ORDER BY known_at DESC LIMIT 1 BY entity, attribute`);

function loadOn({ source }: Table, loads: LoadInForce[]): LoadInForce | undefined {
  const wanted = loadedAttributeOf(source);
  return loads.find(({ entity, attribute }) => entity === wanted?.entity && attribute === wanted.attribute);
}

export const loadsOn = ({ tables }: Shelf, loads: LoadInForce[]): Served["loads"] =>
  Object.fromEntries(
    tables.flatMap((table) => {
      const load = loadOn(table, loads);
      return load ? [[table.name, { batch: load.batch, asOf: load.as_of }]] : [];
    }),
  );

/** A new load is too large for a step, or is a new baseline, which changes what every key has counted. */
export const needsLoading = ({ tables }: Shelf, served: Served, loads: LoadInForce[]): boolean =>
  tables.some((table) => {
    const load = loadOn(table, loads);
    if (!load || load.batch === served.loads?.[table.name]?.batch) return false;
    return !isAttribute(table.source) || load.written > MOST_EVENTS || load.written_bytes > MOST_BYTES;
  });
