import { sql } from "../clickhouse/sql.ts";
import { type Db, toJsonLines } from "../clickhouse/store.ts";
import { FAR_FUTURE } from "../time/instant.ts";

export interface Records<Value> {
  /** Those that had not ended by `since`. */
  read(db: Db, since: number): Promise<Value[]>;
  write(db: Db, values: readonly Value[]): Promise<void>;
}

/** One kind of thing in the `records` table. `endOf` gives null for one that has no end yet. */
export function defineRecords<Value extends { id: string }>(
  kind: string,
  endOf: (value: Value) => number | null,
): Records<Value> {
  return {
    async read(db, since) {
      const values = await db.column<string>(sql`
        SELECT argMax(value, version) FROM records WHERE kind = ${kind}
        GROUP BY id HAVING argMax(ends_at, version) > ${since} ORDER BY id`);
      return values.map((value) => JSON.parse(value));
    },
    write: (db, values) =>
      db.insert(
        "records",
        toJsonLines(
          values.map((value) => ({
            kind,
            id: value.id,
            ends_at: endOf(value) ?? FAR_FUTURE,
            value: JSON.stringify(value),
          })),
        ),
      ),
  };
}
