import type { AuditEntry } from "../../schemas/types/api.ts";
import { sql } from "../clickhouse/sql.ts";
import { type Db, toJsonLines } from "../clickhouse/store.ts";
import { formatDay } from "../time/instant.ts";

/** `action` must hold nothing that a caller sent about a person. */
export const audit = (db: Db, at: number, actor: string, action: string): Promise<void> =>
  db.insert("audit", toJsonLines([{ stored_on: formatDay(at), at, actor, action }]));

/** Newest first. */
export const readAudit = (db: Db, limit: number, action?: string): Promise<AuditEntry[]> =>
  db.rows(sql`
    SELECT fromUnixTimestamp64Milli(at, 'UTC') AS at, actor, action FROM audit
    WHERE ${action === undefined ? true : sql`action = ${action}`} ORDER BY at DESC LIMIT ${limit}`);

export const BACKUP_ACTION = "GET /v1/backup";
