import { OTHER, type Slice } from "../../lib/alerts/slice.ts";
import { identifier, isIn, list, type Relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";

// Anyone with the public key chooses app versions, actions and the like, so there may be as many as there are events.
// The rules see the busiest values of each dimension, and the rest as one.

export interface Pooling {
  /** Dimensions with few values, which are never pooled. */
  fixed: string[];
  names: string[];
  /** How busy a row is. */
  weight: Sql;
  /** Holds for the rows whose values are named before all others, however busy those are. */
  isPreferred?: Sql;
  /** The values in these stay apart however rare they are, or an alert would lose sight of its slice. */
  kept: Slice[];
  maxValues: number;
  /** A few values in each dimension still make very many combinations. Above this many, fewer values are named. */
  maxSlices: number;
}

const textOf = (name: string): Sql => sql`toString(${identifier(name)})`;

/** Gives an expression over `rows` for their slice, as a map, in which the rare values are `OTHER`. */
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
