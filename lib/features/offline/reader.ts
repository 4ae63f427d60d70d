import type { Relation, Sql } from "../../clickhouse/sql.ts";
import type { Db } from "../../clickhouse/store.ts";
import type { ReadView } from "../../store/read-view.ts";
import type { Source } from "../definition.ts";

/** What features are computed from. */
export interface Reader {
  db: Db;
  view: ReadView;
  sliceRows: number;
  /** The UTC day on which its rows are stored. */
  today: string;
  /** Later batches are read event by event, and never through a baseline. */
  checkpointsUpTo?: number;
  /** Whether events have been removed since the snapshot. Only the first node knows. */
  isPurged(): Promise<boolean>;
  /**
   * Looks a feature up. The steps of a lookup call this again for an aggregate that is keyed by an attribute, so they get it
   * from here and not by an import, which would be a cycle.
   */
  stageLookup(reader: Reader, source: Source, wanted: Relation, stage: string): Promise<Lookup>;
}

/**
 * Adds to `rows` the value that was known just before their `moment`: `<name>_json`, empty without one, and the time and
 * arrival of its latest event as `<name>_dated` and `<name>_arrived`, 0 without one.
 */
export type Lookup = (rows: Relation, key: Sql, moment: Sql, name: string) => Relation;
