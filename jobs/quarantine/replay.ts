import { sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { admit, type Delivery } from "../../lib/events/admit.ts";
import { sentence } from "../../lib/json/schema-errors.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { inboxLines } from "../../lib/store/inbox.ts";
import type { Snapshot } from "../../lib/store/snapshot.ts";
import { EVENT_TYPES } from "../../schemas/index.ts";
import { storeAsImport } from "../settle/imports.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { isStored, type QuarantineFilter, quarantined } from "./browse.ts";

export interface ReplayReport {
  /** The import that holds them, for `import --undo`. Null if nothing was stored. */
  id: number | null;
  replayed: number;
  /** An event with that id is in the store: it was replayed before, or sent again. */
  already_stored: number;
  still_rejected: number;
  /** Why, for the first of those. */
  message: string | null;
  /** They broke more than a team's schema, came from a file, or were stripped. */
  not_replayable: number;
}

interface Row {
  id: string;
  received_at: number;
  producer: string;
  correction: number;
  payload: string;
  stored: number;
}

const PAGE_ROWS = 5000;
const PAGE_BYTES = 32 * 2 ** 20;

async function* pagesOf(db: Db, snapshot: Snapshot, filter: QuarantineFilter): AsyncGenerator<Row[]> {
  for (let last: Pick<Row, "received_at" | "id"> | undefined = { received_at: 0, id: "" }; last; ) {
    const page = await db.stage(
      "replayed",
      sql`
        SELECT * FROM (
          SELECT * FROM ${quarantined(snapshot, filter)}
          WHERE replayable AND received_at >= ${last.received_at} AND (received_at, id) > (${last.received_at}, ${last.id})
          ORDER BY received_at, id LIMIT ${PAGE_ROWS})
        QUALIFY sum(length(payload)) OVER (ORDER BY received_at, id) - length(payload) < ${PAGE_BYTES}`,
    );
    const rows: Row[] = await db.rows(sql`
      SELECT id, received_at, producer, correction, payload, ${isStored(snapshot, page)} AS stored
      FROM ${page} ORDER BY received_at, id`);
    yield rows;
    last = rows.at(-1);
  }
}

/** Checks the events again as they were received. With `source`, writes those that now pass into it. */
async function readmit(
  project: Project,
  db: Db,
  snapshot: Snapshot,
  filter: QuarantineFilter,
  source?: string,
): Promise<ReplayReport> {
  const { not_replayable } = await db.one<ReplayReport>(sql`
    SELECT countIf(NOT replayable) AS not_replayable FROM ${quarantined(snapshot, filter)}`);
  const report: ReplayReport = {
    id: null,
    replayed: 0,
    already_stored: 0,
    still_rejected: 0,
    message: null,
    not_replayable,
  };
  // Quarantine holds user ids hashed already.
  const door = { config: project.config, hashUser: String };
  for await (const page of pagesOf(db, snapshot, filter)) {
    const lines: string[] = [];
    for (const { received_at: now, producer, correction, payload } of page.filter(({ stored }) => !stored)) {
      const delivery: Delivery = { now, producer, correction, allowedTypes: EVENT_TYPES, bytes: 0, imported: false };
      const { row, rejection } = admit(JSON.parse(payload), delivery, door);
      if (row) lines.push(JSON.stringify({ ...row, file: 1, replayed_at: project.clock() }));
      else report.still_rejected++;
      report.message ??= rejection ? sentence(rejection) : null;
    }
    if (source) await db.insert("inbox", inboxLines(lines, source, report.replayed));
    report.replayed += lines.length;
    report.already_stored += page.filter(({ stored }) => stored).length;
  }
  return report;
}

/** Stores the quarantined events that pass the team schemas as they are now, all at once or not at all. */
export function replayQuarantine(
  project: Project,
  filter: QuarantineFilter,
  dryRun: boolean,
  onProgress: OnProgress = () => {},
): Promise<ReplayReport> {
  return project.store.inTurn("import", async () => {
    const snapshot = await settleUpToNow(project);
    let report = await project.store.use("replay", (db) => readmit(project, db, snapshot, filter));
    if (dryRun || report.replayed === 0) return report;
    const fill = async (db: Db, source: string): Promise<void> => {
      report = await readmit(project, db, snapshot, filter, source);
    };
    const { batch } = await storeAsImport(project, ["(quarantine replay)"], fill, onProgress);
    return { ...report, id: batch };
  });
}
