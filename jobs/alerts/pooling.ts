import { OTHER, type Slice } from "../../lib/alerts/slice.ts";
import { identifier, isIn, list, type Relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";

// Pools rare values, so that the alert rules see a bounded number of slices.
//
// The problem. Anyone with the public key chooses app versions, actions and the like, so there can be as many slices as
// events. The rules hold a cell in memory for each slice and period.
//
// The invariant. Every row stays in exactly one slice, so totals are unchanged. A dimension keeps its busiest values
// and those that an alert or a setting names, and all others become `(other)`. While there are more than `maxSlices`
// combinations, the dimension with the most values keeps only half of them.
//
// An example, with `maxValues` 2. Versions 5.1 and 5.2 have 900 and 80 events, 4.0 has 3 and a firing alert, and 500
// invented versions have one each. The slices are 5.1, 5.2, 4.0, and `(other)` with 500 events.

export interface Pooling {
  /** Dimensions with few values, which are never pooled. */
  fixed: string[];
  /** The dimensions whose rare values are pooled. */
  names: string[];
  /** How busy a row is. */
  weight: Sql;
  /** A condition for the rows whose values are kept before all others, however busy those are. */
  isPreferred?: Sql;
  /** The values in these slices are never pooled, however rare, or an alert would lose sight of its slice. */
  kept: Slice[];
  maxValues: number;
  /** A few values in each dimension still make very many combinations. Above this many, more values are pooled. */
  maxSlices: number;
}

const textOf = (name: string): Sql => sql`toString(${identifier(name)})`;

/** Returns an expression for the slice of a row of `rows`, as a map in which the rare values are `OTHER`. */
export function pooledSlice(db: Db, rows: Relation, pooling: Pooling): Promise<Sql> {
  return db.withScope(async () => {
    const { fixed, names, weight, isPreferred = false, kept, maxValues, maxSlices } = pooling;
    const columns = list([...fixed, ...names].map(identifier));
    const slices = await db.stage(
      "slices",
      sql`SELECT ${columns}, sum(${weight}) AS weight, max(${isPreferred}) AS is_preferred FROM ${rows} GROUP BY ${columns}`,
    );
    const ranked = await db.rows<{ name: string; value: string }>(sql`
      SELECT pair.1 AS name, pair.2 AS value FROM ${slices}
      ARRAY JOIN ${names.map((name) => sql`(${name}, ${textOf(name)})`)} AS pair
      GROUP BY name, value HAVING sum(weight) > 0
      ORDER BY sumIf(weight, is_preferred) DESC, sum(weight) DESC, value LIMIT ${maxValues} BY name`);
    const dimensions = names.map((name) => ({
      name,
      busiest: ranked.filter((row) => row.name === name).map(({ value }) => value),
    }));
    for (;;) {
      const values = [
        ...fixed.map((name) => [name, textOf(name)] as const),
        ...dimensions.map(({ name, busiest }) => {
          const named = [...new Set([...busiest, ...kept.flatMap((slice) => slice[name] ?? [])])];
          return [name, sql`if(${isIn(textOf(name), named)}, ${textOf(name)}, ${OTHER})`] as const;
        }),
      ];
      const { combinations } = await db.one<{ combinations: number }>(sql`
        SELECT uniq(${list(values.map(([, value]) => value))}) AS combinations FROM ${slices}`);
      const widest = dimensions.reduce((a, b) => (a.busiest.length > b.busiest.length ? a : b));
      if (combinations <= maxSlices || widest.busiest.length <= 1) return sql`map(${list(values.flat())})`;
      widest.busiest.splice(Math.ceil(widest.busiest.length / 2));
    }
  });
}
