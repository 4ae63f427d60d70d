import { isIn, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import type { DatasetId } from "../../lib/config/dataset.ts";
import type { Periods } from "../../lib/config/retention.ts";
import { listExampleTables, SAMPLE_SUFFIX, tablesOfVersion } from "../../lib/datasets/examples.ts";
import { readPulls } from "../../lib/datasets/pulls.ts";
import {
  builtVersions,
  liveRevisions,
  publishedHours,
  type Revision,
  supersededAt,
} from "../../lib/datasets/revisions.ts";
import type { Project } from "../../lib/project/project.ts";
import { firstDayKept } from "../../lib/retention/periods.ts";
import { deleteRows, dropDays } from "../../lib/store/remove.ts";
import { parseDuration } from "../../lib/time/duration.ts";
import { formatTime } from "../../lib/time/instant.ts";
import { amend, amendManifests, recount } from "../datasets/amend.ts";

/** Rows that are still unpublished after this long were written by a build that was killed. */
const LONGEST_BUILD = "2d";

/**
 * The revisions that were never pulled, and were superseded longer ago than `period`. One without a `format` is from
 * before pulls were recorded, so it may have been pulled, and stays.
 */
export async function unwantedRevisions(db: Db, id: DatasetId, period: string, now: number): Promise<Revision[]> {
  const [revisions, pulls] = [await liveRevisions(db, id), await readPulls(db, id)];
  return revisions.filter(
    (one, index) =>
      one.format &&
      (supersededAt(one, revisions.slice(index + 1)) ?? Infinity) + parseDuration(period) <= now &&
      !pulls.some(({ revision }) => revision === one.manifest.revision),
  );
}

/** Deletes the examples that belong to no unexpired revision. A run is the rows that one build wrote for an hour. */
async function dropUnusedRuns({ store }: Project, db: Db, id: DatasetId, tables: string[], now: number): Promise<void> {
  const live = await liveRevisions(db, id);
  const latest = live.at(-1);
  if (!latest) return;
  const runs = await db.stage(
    "runs",
    sql`
      SELECT hour, run, arrayExists(number -> number >= revision AND number < replaced_by, ${live.map(({ manifest }) => manifest.revision)}) AS is_used
      FROM (
        SELECT hour, run, revision, leadInFrame(revision, 1, toUInt32(${latest.manifest.revision + 1})) OVER (
          PARTITION BY hour ORDER BY revision ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) AS replaced_by
        FROM ${publishedHours(latest)})`,
  );
  for (const table of tables.filter((name) => tablesOfVersion(latest).test(name))) {
    const unused = await db.rows<{ hour: number; run: string }>(sql`
      SELECT DISTINCT _hour AS hour, _run AS run FROM ${tableNamed(table)}
      WHERE (_hour, _run) NOT IN (SELECT hour, run FROM ${runs} WHERE is_used)
        AND (_run IN (SELECT run FROM ${runs}) OR _stored_on < ${firstDayKept(LONGEST_BUILD, now)})`);
    if (unused.length)
      await deleteRows(
        store,
        table,
        isIn(
          sql`(_hour, _run)`,
          unused.map(({ hour, run }) => sql`(${hour}, ${run})`),
        ),
      );
  }
}

export async function expireExamples(project: Project, db: Db, periods: Periods, now: number): Promise<void> {
  const { store } = project;
  const tables = await listExampleTables(db);
  for (const id of await builtVersions(db)) {
    for (const { manifest } of await unwantedRevisions(db, id, periods.revisions, now))
      await amend(db, manifest, { expired_at: formatTime(now) });
    await db.withScope(() => dropUnusedRuns(project, db, id, tables, now));
  }
  for (const table of tables) {
    const keptFrom = firstDayKept(table.endsWith(SAMPLE_SUFFIX) ? periods.sample : periods.events, now);
    await db.withScope(() => recount(db, table, sql`_stored_on < ${keptFrom}`));
    await dropDays(store, table, sql`day < ${keptFrom}`);
  }
  await amendManifests(db, { by: "retention", at: formatTime(now) });
}
