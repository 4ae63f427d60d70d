import type { Relation, Sql } from "../../clickhouse/sql.ts";
import type { Db } from "../../clickhouse/store.ts";
import type { ReadView } from "../../store/read-view.ts";
import type { Source } from "../definition.ts";

// The offline feature reader. Start here; `openReader` makes one, and values.ts is what a dataset calls.
//
// The problem. Each of millions of impressions needs a feature's value as it could have been served at that moment.
// Aggregating the events afresh for each impression would cost events times impressions.
//
// The invariant. The value at a moment uses only the events that were known, meaning received, before that moment, less
// the feature's delay. An event's own time decides only which windows it falls in. So a late event never changes an
// earlier example.
//
// 1. contributions.ts turns each event into a key, a value and the moment from which it is known. enrich.ts first joins
//    what the event needs from its impression, its prediction and attributes.
// 2. history.ts supplies the contributions for a range of moments, from the nearest checkpoint on.
// 3. timeline.ts turns them into a row for each time that a key's value changed.
// 4. lookup.ts joins each moment to the last such row, with one ASOF join.
//
// An example, for a count of clicks in a fixed window of one hour. One click happens and arrives at 10:05. Another
// happens at 10:10 and arrives at 10:40. The timeline is 1 from 10:05, 2 from 10:40 and 0 from 11:00, so an impression
// at 10:30 gets 1.

/** The connection and the view of the store that features are computed from. */
export interface Reader {
  db: Db;
  view: ReadView;
  sliceRows: number;
  /** The UTC day under which new checkpoints are stored. */
  today: string;
  /** Only checkpoints up to this batch are used. Later batches are read event by event. */
  checkpointsUpTo?: number;
  /** Whether events have been removed since the view was taken. A shard cannot tell, so this asks the first node. */
  isPurged(): Promise<boolean>;
  /**
   * `stageLookup` of lookup.ts. A lookup calls `enrich`, which needs a lookup in turn for an aggregate that is keyed by
   * an attribute. It gets the function from here, because an import would be a cycle.
   */
  stageLookup(reader: Reader, source: Source, wanted: Relation, stage: string): Promise<Lookup>;
}

/**
 * Adds to `rows` the value that was known just before their `moment`: `<name>_json`, empty without one, and the time and
 * arrival of its latest event as `<name>_dated` and `<name>_arrived`, 0 without one.
 */
export type Lookup = (rows: Relation, key: Sql, moment: Sql, name: string) => Relation;
