import { v4 as uuid } from "uuid";
import { type Relation, relation, sql } from "../../lib/clickhouse/sql.ts";
import type { Db } from "../../lib/clickhouse/store.ts";
import { admit, type DeliveryContext } from "../../lib/events/admit.ts";
import type { JsonObject } from "../../lib/json/canonical.ts";
import { sentence } from "../../lib/json/schema-errors.ts";
import type { Project } from "../../lib/project/project.ts";
import { IMPORT_SOURCE_PREFIX, inboxLines, newSource } from "../../lib/store/inbox.ts";
import { IS_LOADED, LOAD_ID_PREFIXES } from "../../lib/store/loads.ts";
import { committed, eventsOf, type ReadView } from "../../lib/store/read-view.ts";
import { UserError } from "../../lib/user-error.ts";
import type { AttributeKey, AttributeWrite } from "../../schemas/types/api.ts";
import { inBatch, type OpenBatch } from "./batch.ts";
import { deduplicate } from "./deduplicate.ts";
import { settleUpToNow } from "./settle.ts";
import { dropSources } from "./sweep.ts";

const eventsOfKey = ({ hashUser }: Project, view: ReadView, { entity, key }: AttributeKey): Relation => relation`
  SELECT * FROM ${eventsOf({ ...view, asOf: undefined }, "attribute")}
  WHERE entity = ${entity} AND key = ${entity === "user" ? hashUser(key) : String(key)}`;

export async function readAttributes(
  project: Project,
  wanted: AttributeKey,
): Promise<{ values: JsonObject; version: number }> {
  const view = await settleUpToNow(project);
  const events = eventsOfKey(project, view, wanted);
  const confirmations = relation`
    SELECT name, argMax((as_of, known_at), known_at) AS confirmed FROM loads ARRAY JOIN attributes AS name
    WHERE entity = ${wanted.entity} AND kind != 'new' AND ${committed(view)} GROUP BY name`;
  const latest = relation`
    SELECT member.1 AS name, max((event_time, received_at, id, member.2)) AS version
    FROM ${events} ARRAY JOIN JSONExtractKeysAndValuesRaw(values) AS member GROUP BY name, ${IS_LOADED}`;
  // As in a feature, what a load wrote is as new as the last load that confirmed it.
  const time = sql`if(startsWith(version.3, ${LOAD_ID_PREFIXES.confirmed}) AND version.2 <= confirmed.2, confirmed, (version.1, version.2))`;
  return project.store.use("attributes", async (db) => {
    const members = await db.rows<{ name: string; json: string }>(sql`
      SELECT name, argMax(version.4, (${time}, version.3)) AS json
      FROM ${latest} LEFT JOIN ${confirmations} USING name GROUP BY name HAVING json != 'null' ORDER BY name`);
    const { version } = await db.one<{ version: number }>(sql`SELECT max(batch) AS version FROM ${events}`);
    return { values: Object.fromEntries(members.map(({ name, json }) => [name, JSON.parse(json)])), version };
  });
}

/**
 * Stores an attribute event if no other has come for its key since `version`. The check and the write share a batch,
 * and only one batch is open at a time across all processes.
 */
export async function swapAttributes(
  project: Project,
  { version, id = uuid(), ...fields }: AttributeWrite,
): Promise<{ version: number }> {
  const { store, clock } = project;
  const source = newSource(IMPORT_SOURCE_PREFIX);
  let outcome: UserError | number = 0;

  async function attempt(db: Db, batch: OpenBatch): Promise<UserError | number> {
    const found = await db.one<{ version: number; latest: number; repeats: number }>(sql`
      SELECT max(batch) AS version, max(received_at) AS latest, maxIf(batch, id = ${id}) AS repeats FROM ${eventsOfKey(project, batch.before, fields)}`);
    if (found.repeats) return found.repeats;
    if (found.version !== version)
      return new UserError(
        "conflict",
        `The version is ${found.version}, and not ${version}. Read the attributes again.`,
      );
    const now = Math.max(clock(), found.latest + 1);
    const delivery: DeliveryContext = {
      now,
      producer: "server",
      allowedTypes: ["attribute"],
      correction: 0,
      bytes: Infinity,
      imported: false,
    };
    const { row, rejection } = admit({ type: "attribute", id, time: now, ...fields }, delivery, project);
    if (rejection) return new UserError("invalid", sentence(rejection));
    if (!row.consent) return new UserError("invalid", "Without consent, no values are stored.");
    await db.insert("inbox", inboxLines([JSON.stringify(row)], source, 0));
    const { events } = await deduplicate(db, sql`source = ${source}`, batch, now).finally(() =>
      dropSources(db, [source]),
    );
    return events ? batch.number : new UserError("invalid", "Another attribute event already has this id.");
  }

  await settleUpToNow(project);
  await store.withMutex("settle", () =>
    store.use("attributes", (db) =>
      inBatch(store, db, async (batch) => {
        outcome = await attempt(db, batch);
        return {};
      }),
    ),
  );
  if (typeof outcome !== "number") throw outcome;
  return { version: outcome };
}
