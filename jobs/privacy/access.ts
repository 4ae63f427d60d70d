import { createReadStream } from "node:fs";
import { appendFile, rm } from "node:fs/promises";
import { identifier, list, relation, sql, tableNamed } from "../../lib/clickhouse/sql.ts";
import { isTheirs } from "../../lib/erasure/subjects.ts";
import { personalDataTables } from "../../lib/erasure/tables.ts";
import type { Project } from "../../lib/project/project.ts";
import { exportPath } from "../../lib/project/scratch.ts";
import { countRows } from "../../lib/store/remove.ts";
import { FAR_FUTURE } from "../../lib/time/instant.ts";
import type { Exported } from "../datasets/export.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { discover, subjectHashesOfUsers } from "./discover.ts";

/** Writes all that is held about a user to an NDJSON file. Each line names its table in `_held_in`. */
export async function exportPerson(project: Project, userId: string | number): Promise<Exported> {
  const { store, hashUser } = project;
  await settleUpToNow(project);
  const [file, part] = [exportPath(project, "ndjson"), exportPath(project, "ndjson")];
  return store.withMutex("export", () =>
    store.use("access", async (db) => {
      const tombstones = relation`
        SELECT mark, toInt64(${FAR_FUTURE - 1}) AS until, toUInt64(0) AS position, '' AS erasure
        FROM (${await subjectHashesOfUsers(db, hashUser, [userId])})`;
      const { persons } = await discover(db, { tombstones, now: FAR_FUTURE });
      let rows = 0;
      try {
        await appendFile(file, "");
        for (const { table, subjects, certain = subjects, internal } of await personalDataTables(db)) {
          await db.withScope(async () => {
            // The inbox has just been settled, so its rows are in the other tables.
            if (table === "inbox") return;
            const exceptInternal = internal.length ? sql`EXCEPT (${list(internal.map(identifier))})` : sql``;
            const theirs = await db.stage(
              "held",
              sql`
              SELECT DISTINCT ${table} AS _held_in, * ${exceptInternal}
              FROM ${tableNamed(table)} WHERE ${isTheirs(certain, persons)}`,
            );
            const held = await countRows(db, theirs, sql`true`);
            if (held === 0) return;
            rows += held;
            await db.exportTo(part, sql`SELECT * FROM ${theirs}`, "JSONEachRow");
            await appendFile(file, createReadStream(part) as never).finally(() => rm(part));
          });
        }
        return { file, rows };
      } catch (error) {
        for (const path of [file, part]) await rm(path, { force: true });
        throw error;
      }
    }),
  );
}
