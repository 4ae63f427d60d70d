import { setTimeout as sleep } from "node:timers/promises";
import { sql } from "../../lib/clickhouse/sql.ts";
import { ERASURES, newRequest } from "../../lib/erasure/receipts.ts";
import type { Project } from "../../lib/project/project.ts";
import { readEntry } from "../../lib/store/commit-log.ts";
import { DAY, SECOND } from "../../lib/time/duration.ts";
import type { Receipt } from "../../schemas/types/api.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { subjectHashesOfUsers } from "./discover.ts";
import { mirrorLedger } from "./ledger-file.ts";
import { announcePending } from "./withheld.ts";

const MAX_SETTLING_WAIT = 20 * SECOND;

/**
 * The person's events after this time are new, and are kept. If the wall clock has stepped back by less than a day, it is
 * used in place of the project's clock, since senders may stamp new events by it. No stored event escapes that way: the
 * request also covers every batch stored so far.
 */
function cutoffTime({ clock, steady }: Project): number {
  const [now, wall] = [clock(), steady.wall()];
  return now - wall < DAY ? Math.min(now, wall) : now;
}

/**
 * The last batch, after settling all that has been acknowledged. A store that cannot settle just now, as during a long import or a
 * restore, must still take the request. What it has yet to settle is then covered by its time alone.
 */
async function storedSoFar(project: Project): Promise<number> {
  await Promise.race([settleUpToNow(project).catch(() => {}), sleep(MAX_SETTLING_WAIT, undefined, { ref: false })]);
  return (await project.store.use("erase", (db) => readEntry(db, "batch")))?.number ?? 0;
}

/** Once this resolves, no process serves the people, and the erasure will be applied whatever happens. */
export async function requestErasure(project: Project, userIds: (string | number)[], actor: string): Promise<Receipt> {
  const { store, hashUser, clock } = project;
  const request = newRequest(new Set(userIds.map(String)).size, actor, clock());
  const until = cutoffTime(project);
  const position = await storedSoFar(project);
  await store.use("erase", async (db) => {
    const hashes = await subjectHashesOfUsers(db, hashUser, userIds);
    await db.run(sql`
      INSERT INTO tombstones (mark, until, position, erasure)
      SELECT mark, ${-until}, ${position}, ${request.id} FROM (${hashes})`);
    await ERASURES.write(db, [request]);
  });
  await Promise.all([announcePending(project), mirrorLedger(project)]);
  return request;
}
