import { identifier, list, type Relation, relation, sql } from "../../lib/clickhouse/sql.ts";
import { type Db, toJsonLines } from "../../lib/clickhouse/store.ts";
import { admit, type DeliveryContext, type Door } from "../../lib/events/admit.ts";
import { fieldName, sentence } from "../../lib/json/schema-errors.ts";
import type { OnProgress } from "../../lib/progress.ts";
import type { Project } from "../../lib/project/project.ts";
import { inboxLines } from "../../lib/store/inbox.ts";
import type { ReadView } from "../../lib/store/read-view.ts";
import { withRecovery } from "../../lib/store/recoveries.ts";
import { EVENT_TYPES } from "../../schemas/index.ts";
import type { ReplayReport } from "../../schemas/types/api.ts";
import { storeAsImport } from "../settle/imports.ts";
import { settleUpToNow } from "../settle/settle.ts";
import { placeholderUsers } from "../settle/stored-placeholders.ts";
import { type QuarantineFilter, quarantined } from "./browse.ts";

interface Row {
  id: string;
  event_type: string;
  event_id: string;
  received_at: number;
  producer: string;
  correction: number;
  payload: string;
  is_stored: number;
}

/** What became of one rejection. An event that was rejected several times is reported under the first that applies. */
const RESULTS = ["already_stored", "replayed", "still_rejected", "not_replayable"] as const;
const rankOf = (result: (typeof RESULTS)[number]): number => RESULTS.indexOf(result);

const MAX_REASONS = 20;
const PAGE_ROWS = 5000;
const PAGE_BYTES = 32 * 2 ** 20;

async function* pagesOf(db: Db, view: ReadView, filter: QuarantineFilter): AsyncGenerator<Row[]> {
  for (let last: Pick<Row, "received_at" | "id"> | undefined = { received_at: 0, id: "" }; last; ) {
    const page = await db.stage(
      "replayed",
      sql`
        SELECT * FROM (
          SELECT * FROM ${quarantined(view, filter)}
          WHERE replayable AND received_at >= ${last.received_at} AND (received_at, id) > (${last.received_at}, ${last.id})
          ORDER BY received_at, id LIMIT ${PAGE_ROWS})
        QUALIFY sum(length(payload)) OVER (ORDER BY received_at, id) - length(payload) < ${PAGE_BYTES}`,
    );
    const rows: Row[] = await db.rows(sql`
      SELECT id, event_type, event_id, received_at, producer, correction, payload, is_stored
      FROM ${withRecovery(view, page)} ORDER BY received_at, id`);
    await db.drop(page);
    yield rows;
    last = rows.at(-1);
  }
}

async function summarise(db: Db, results: Relation): Promise<ReplayReport> {
  const byEvent = relation`
    SELECT min(rank) AS best, countIf(rank = ${rankOf("replayed")}) AS passed, argMin((field, message), rank) AS reason
    FROM ${results} GROUP BY event`;
  const counts = await db.one<Omit<ReplayReport, "id" | "reasons" | "message">>(sql`
    SELECT ${list(RESULTS.map((result) => sql`countIf(best = ${rankOf(result)}) AS ${identifier(result)}`))},
      sum(passed) - countIf(passed > 0) AS duplicates
    FROM ${byEvent}`);
  const reasons = await db.rows<ReplayReport["reasons"][number]>(sql`
    SELECT reason.1 AS field, concat(if(uniqExact(reason.2) > 1, 'for example, ', ''), min(reason.2)) AS message, count() AS events
    FROM ${byEvent}
    WHERE best = ${rankOf("still_rejected")} GROUP BY field ORDER BY events DESC, field LIMIT ${MAX_REASONS}`);
  return { id: null, ...counts, reasons, message: reasons[0]?.message ?? null };
}

/** Checks the events again as they were received. With `source`, writes those that now pass into it. */
async function readmit(
  project: Project,
  db: Db,
  view: ReadView,
  filter: QuarantineFilter,
  source?: string,
): Promise<ReplayReport> {
  // A rejection that has no event id counts as an event of its own.
  const results = await db.stage(
    "results",
    sql`
      SELECT concat(event_type, ' ', if(event_id = '', id, event_id)) AS event,
        if(is_recovered, ${rankOf("already_stored")}, ${rankOf("not_replayable")}) AS rank, '' AS field, '' AS message
      FROM ${withRecovery(view, relation`SELECT * FROM ${quarantined(view, filter)} WHERE NOT replayable`)}`,
  );
  // Quarantine holds user ids hashed already. Format 7 also hashed placeholders such as "undefined", which mean no user.
  const placeholderHashes = new Set(placeholderUsers(project.hashUser));
  const door: Door = {
    config: project.config,
    hashUser: (hash) => (placeholderHashes.has(String(hash)) ? "" : String(hash)),
  };
  let written = 0;
  for await (const page of pagesOf(db, view, filter)) {
    const lines: string[] = [];
    const judged = page.map(({ event_type, event_id, received_at: now, producer, correction, payload, is_stored }) => {
      const event = `${event_type} ${event_id}`;
      if (is_stored) return { event, rank: rankOf("already_stored") };
      const delivery: DeliveryContext = {
        now,
        producer,
        correction,
        allowedTypes: EVENT_TYPES,
        bytes: 0,
        imported: false,
      };
      const { row, rejection } = admit(JSON.parse(payload), delivery, door);
      if (rejection)
        return {
          event,
          rank: rankOf("still_rejected"),
          field: fieldName(rejection.path),
          message: sentence(rejection),
        };
      lines.push(JSON.stringify({ ...row, file: 1, replayed_at: project.clock() }));
      return { event, rank: rankOf("replayed") };
    });
    await db.insert(results, toJsonLines(judged));
    if (source) await db.insert("inbox", inboxLines(lines, source, written));
    written += lines.length;
  }
  return summarise(db, results);
}

/** Stores the quarantined events that pass the team schemas as they are now, all at once or not at all. */
export function replayQuarantine(
  project: Project,
  filter: QuarantineFilter,
  dryRun: boolean,
  onProgress: OnProgress = () => {},
): Promise<ReplayReport> {
  return project.store.withMutex("import", async () => {
    const view = await settleUpToNow(project);
    let report = await project.store.use("replay", (db) => readmit(project, db, view, filter));
    if (dryRun || report.replayed === 0) return report;
    const fill = async (db: Db, source: string): Promise<void> => {
      report = await readmit(project, db, view, filter, source);
    };
    const { batch, events, duplicates } = await storeAsImport(project, ["(quarantine replay)"], fill, onProgress);
    return { ...report, id: batch, replayed: events, duplicates };
  });
}
