import { type Relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { type Db, toJsonLines } from "../../lib/clickhouse/store.ts";
import { subjectHash } from "../../lib/erasure/subjects.ts";
import { describesPerson } from "../../lib/events/row.ts";
import type { ManagedSource } from "../../lib/features/managed-sources.ts";
import { canonicalJson } from "../../lib/json/canonical.ts";
import type { Project } from "../../lib/project/project.ts";
import { type Columns, isLoadOf, type Load, loadsOf } from "../../lib/store/loads.ts";
import { type ReadView, storageDay } from "../../lib/store/read-view.ts";
import { HOUR } from "../../lib/time/duration.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";
import { UserError } from "../../lib/user-error.ts";
import { inBatch } from "../settle/batch.ts";
import { budgetOf } from "./budget.ts";

// A load stages its rows, and then its changes, in temporary tables. It switches them in by committing them as one
// batch.

const INSERT_CHARACTERS = 2 ** 20;

export const stageOnDisk = (db: Db, name: string, query: Sql): Promise<Relation> =>
  db.stage(name, query, sql`MergeTree ORDER BY key`);

export async function latestLoad(
  db: Db,
  view: ReadView,
  columns: Columns,
  condition: Sql = sql`true`,
  order: Sql = sql`known_at DESC`,
): Promise<Load | undefined> {
  return (
    await db.rows<Load>(sql`SELECT * FROM ${loadsOf(view, columns)} WHERE ${condition} ORDER BY ${order} LIMIT 1`)
  )[0];
}

export const clearedValues = ({ attributes }: Columns): string =>
  canonicalJson(Object.fromEntries(attributes.map((name) => [name, null])));

/** `batches` are lines of JSON with `key` and `values`, and should be small: requests wait while one is made. */
export async function stageRows(project: Project, db: Db, batches: AsyncIterable<string[]>): Promise<Relation> {
  const table = await stageOnDisk(db, "rows", sql`SELECT '' AS key, '' AS values LIMIT 0`);
  let waiting = "";
  for await (const lines of batches) {
    for (const line of lines) waiting += `${line}\n`;
    await budgetOf(project).take(lines.length);
    if (waiting.length < INSERT_CHARACTERS) continue;
    await db.insert(table, waiting);
    waiting = "";
  }
  await db.insert(table, waiting);
  return table;
}

/**
 * An empty table for the events that a load will write. `id_prefix` is one of `LOAD_ID_PREFIXES`. A `received_at` of 0
 * stands for the load's `known_at`.
 */
export const stageWrites = (db: Db): Promise<Relation> =>
  stageOnDisk(
    db,
    "writes",
    sql`SELECT '' AS key, '' AS values, '' AS id_prefix, toInt64(0) AS event_time, toInt64(0) AS received_at, '' AS inputs_ref LIMIT 0`,
  );

/** A condition on `key`: it is not the id of an erased user or session. */
export const isUnerased = ({ entity }: Columns): Sql =>
  describesPerson({ type: "attribute", entity })
    ? sql`${subjectHash(entity, sql`key`)} NOT IN (SELECT mark FROM tombstones WHERE until < ${FAR_FUTURE})`
    : sql`true`;

export type Draft = Pick<Load, "kind" | "as_of" | "dated" | "oldest" | "keys"> & Partial<Load>;

export class ConcurrentLoad extends UserError {}

/**
 * Commits `writes` as a load. `seen` is the view that they were computed from, and it throws `ConcurrentLoad` if
 * another load of the same columns came since. If an erasure came after the batch `erasedUpTo`, erased people's rows
 * are left out.
 */
export async function switchIn(
  { store, clock }: Project,
  db: Db,
  source: ManagedSource,
  seen: ReadView,
  writes: Relation,
  draft: Draft,
  erasedUpTo = 0,
): Promise<Load> {
  const { name, entity, attributes } = source;
  const size = await db.one<Pick<Load, "written" | "written_bytes">>(sql`
    SELECT count() AS written, sum(length(values)) AS written_bytes FROM ${writes}`);
  let load: Load | undefined;
  await store.withMutex("settle", () =>
    inBatch(store, db, async ({ number: batch, before }) => {
      if (
        (await db.rows(sql`SELECT 1 FROM loads WHERE ${isLoadOf(before, source)} AND batch > ${seen.position}`)).length
      )
        return {};
      const known_at =
        draft.known_at ?? Math.max(clock(), draft.dated, ((await latestLoad(db, before, source))?.known_at ?? 0) + 1);
      load = {
        filled: [],
        checksum: "",
        model_version: "",
        undoes: 0,
        ...draft,
        ...size,
        batch,
        source: name,
        entity,
        attributes,
        known_at,
      };
      await db.run(sql`
        INSERT INTO events (batch, stored_on, type, hour, id, event_time, device_time, received_at, producer, schema_version,
          consent, entity, key, values, inputs_ref)
        SELECT ${batch}, ${storageDay(before, clock())}, 'attribute', intDiv(event_time, ${HOUR}),
          concat(id_prefix, ${`${batch}:`}, toString(rowNumberInAllBlocks())), event_time, event_time,
          if(received_at = 0, ${known_at}, received_at), 'import', 1, true, ${entity}, key, values, inputs_ref
        FROM ${writes} WHERE ${before.erasedAt > erasedUpTo ? isUnerased(source) : true}`);
      await db.insert("loads", toJsonLines([load]));
      return {};
    }),
  );
  if (load) return load;
  throw new ConcurrentLoad("conflict", `Another load of ${name} was switched in meanwhile. Try again.`);
}
