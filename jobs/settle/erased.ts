import { type Sql, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { linkTarget } from "../../lib/store/hashes.ts";
import { EVENT_MARKS, INBOX_TRAITS, markOf } from "../../lib/store/marks.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";
import { ERASURES, newRequest } from "../privacy/receipts.ts";

/** Those of the inbox's `rows` that would bring back what was erased, as a condition on them, and their number. */
export async function findErased(db: Db, rows: Sql, now: number): Promise<{ isErased: Sql; erased: number }> {
  const { owner, people, links, sessions, time } = INBOX_TRAITS;
  const marked = await db.stage(
    "marked",
    sql`
      SELECT source, offset, type, ${time} AS time, ${markOf("user", owner)} AS owner, ${people} AS people, arrayConcat(${links}, ${sessions}) AS links,
        ${EVENT_MARKS.own} AS own, ${linkTarget(sql`id`)} AS target
      FROM inbox WHERE ${rows}`,
  );
  // The table is probed, since it may hold far more marks than memory.
  const found = await db.stage(
    "tombstones",
    sql`
      SELECT mark, until FROM tombstones
      WHERE until >= 0 AND mark IN (SELECT arrayJoin(arrayConcat(people, links)) FROM ${marked})`,
  );
  if ((await db.rows(sql`SELECT 1 FROM ${found} LIMIT 1`)).length === 0) return { isErased: sql`false`, erased: 0 };

  const matching = sql`
    SELECT DISTINCT source, offset, type, own, target
    FROM (SELECT *, arrayJoin(arrayConcat(people, links)) AS mark FROM ${marked}) JOIN ${found} USING mark
    WHERE time <= until AND (has(people, mark) OR owner = 0 OR owner IN (SELECT mark FROM ${found}))`;
  // An impression that comes only now, as from a phone that was offline, has outcomes that name nothing else.
  const unseen = await db.stage(
    "unseen",
    sql`
      SELECT DISTINCT own AS mark, toInt64(${FAR_FUTURE}) AS until, target FROM (${matching})
      WHERE type = 'impression' AND own NOT IN (SELECT mark FROM ${found})`,
  );
  const stored = sql`SELECT 1 FROM links WHERE type = 'outcome' AND target IN (SELECT target FROM ${unseen}) LIMIT 1`;
  // Those that came before it take another pass.
  const request = (await db.rows(stored)).length ? newRequest(0, "settle", now) : undefined;
  await db.run(sql`INSERT INTO tombstones SELECT mark, until, ${request?.id ?? ""} FROM ${unseen}`);
  await db.run(sql`INSERT INTO ${found} SELECT mark, until FROM ${unseen}`);
  if (request) await ERASURES.write(db, [request]);
  const dropped = await db.stage("dropped", matching);
  const { erased } = await db.one<{ erased: number }>(
    sql`SELECT countIf(type != 'rejected') AS erased FROM ${dropped}`,
  );
  return { isErased: sql`(source, offset) IN (SELECT source, offset FROM ${dropped})`, erased };
}
