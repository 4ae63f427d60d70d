import { anyOf, identifier, type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { type Dataset, DEFAULT_SESSION_MAX } from "../../lib/config/dataset.ts";
import { fieldOf, idOf } from "../../lib/features/definition.ts";
import { groupingsOf, mayContribute } from "../../lib/features/offline/contributions.ts";
import { needsImpression, outcomesNaming } from "../../lib/features/offline/inherited.ts";
import { needsPrediction, readsPredictions } from "../../lib/features/offline/predicted.ts";
import { ID_HIGH } from "../../lib/store/hashes.ts";
import { IS_LOADED } from "../../lib/store/loads.ts";
import { findLinked } from "../../lib/store/lookups.ts";
import { betweenHours, inHours } from "../../lib/store/read-view.ts";
import { inPieces } from "../../lib/store/slices.ts";
import { parseDuration } from "../../lib/time/duration.ts";
import { hourOf } from "../../lib/time/instant.ts";
import { EVENT_TYPES } from "../../schemas/index.ts";
import { REQUEST_KEY } from "../join/moments.ts";
import { hoursSpanned } from "../join/windows.ts";
import { expiringEvents, isLiveSession, type Round, unexpiredEvents } from "./round.ts";

// Chooses the expiring events that are retained, because a newer event or a feature needs them. Each function below
// gives one reason. Ids are compared by hash, and a collision only retains one event too many.

type Retain = (events: Relation, condition: Sql) => Promise<void>;

/**
 * Retains the outcomes and predictions of unexpired impressions, which would otherwise become negatives or lose inputs.
 */
async function retainForImpressions(round: Round, retain: Retain): Promise<void> {
  for (const [type, own, shown] of [
    ["outcome", sql`impression_id`, sql`id`],
    ["prediction", sql`request_id`, sql`request_id`],
  ] as const) {
    await round.db.withScope(async () => {
      const named = await round.db.stage(
        "named_ids",
        sql`SELECT DISTINCT cityHash64(${own}) AS hash FROM ${expiringEvents(round, type)} WHERE ${own} != ''`,
      );
      const needed = await round.db.stage(
        "needed_ids",
        sql`SELECT DISTINCT cityHash64(${shown}) AS hash FROM ${unexpiredEvents(round, "impression")} WHERE hash IN (SELECT hash FROM ${named})`,
      );
      await retain(expiringEvents(round, type), sql`cityHash64(${own}) IN (SELECT hash FROM ${needed})`);
    });
  }
}

/**
 * Retains the earlier impressions of an unexpired impression's request. Without them its features would be read at a
 * later moment, and could leak its outcome.
 */
async function retainForMoments(round: Round, retain: Retain, sessionMax: number): Promise<void> {
  for (const piece of await inPieces(round.db, expiringEvents(round, "impression"), round.sliceRows)) {
    await round.db.withScope(async () => {
      const earlier = await round.db.stage(
        "earlier_shown",
        sql`SELECT id, hour, event_time, ${REQUEST_KEY} AS request_key FROM ${piece} WHERE request_id != ''`,
      );
      const { first, last } = await round.db.one<{ first: number; last: number }>(sql`
      SELECT min(hour) AS first, max(hour) AS last FROM ${earlier}`);
      const needed = await round.db.stage(
        "needed_ids",
        sql`
        SELECT id FROM ${earlier}
        ASOF JOIN (
          SELECT DISTINCT ${REQUEST_KEY} AS kept_key, event_time AS kept_at
          FROM ${unexpiredEvents(round, "impression", betweenHours(first, last + hoursSpanned(sessionMax)))}
          WHERE kept_key IN (SELECT request_key FROM ${earlier}))
        ON request_key = kept_key AND event_time < kept_at
        WHERE kept_at - event_time <= ${sessionMax}`,
      );
      await retain(piece, sql`id IN (SELECT id FROM ${needed})`);
    });
  }
}

/** Retains the impression of an unexpired outcome that inherits fields from it, which features and erasure need. */
async function retainForOutcomes(round: Round, retain: Retain): Promise<void> {
  for (const piece of await inPieces(round.db, expiringEvents(round, "impression"), round.sliceRows)) {
    await round.db.withScope(async () => {
      const linked = await findLinked(round.db, "outcome", sql`SELECT id FROM ${piece}`);
      const named = await round.db.stage(
        "named_ids",
        sql`
        SELECT impression_id FROM ${unexpiredEvents(round, "outcome", inHours(linked.hours))}
        WHERE ${linked.has(sql`impression_id`)} AND (user_id = '' OR item_id = '' OR ${anyOf(round.aggregates.map(needsImpression))})`,
      );
      await retain(piece, sql`id IN (SELECT impression_id FROM ${named})`);
    });
  }
}

/**
 * An aggregate may read fields that an impression inherits from its prediction, so it needs both events. Then an
 * impression and its outcomes are retained as long as the prediction is, and the prediction as long as the impression.
 */
async function retainForPredictedFields(round: Round, retained: Relation, retain: Retain): Promise<void> {
  if (!round.aggregates.some(readsPredictions)) return;
  const inheriting = relation`SELECT * FROM ${expiringEvents(round, "impression")} WHERE ${needsPrediction(round.aggregates)}`;
  for (const piece of await inPieces(round.db, inheriting, round.sliceRows)) {
    await round.db.withScope(async () => {
      const linked = await findLinked(round.db, "prediction", sql`SELECT request_id AS id FROM ${piece}`);
      const waiting = await round.db.stage(
        "needed_ids",
        sql`
        SELECT id FROM ${piece} WHERE request_id IN (
          SELECT request_id FROM ${unexpiredEvents(round, "prediction", inHours(linked.hours))} WHERE ${linked.has(sql`request_id`)})`,
      );
      await retain(piece, sql`id IN (SELECT id FROM ${waiting})`);
      const naming = await outcomesNaming(round.db, sql`SELECT id FROM ${waiting}`);
      if (naming) await retain(expiringEvents(round, "outcome"), naming);
    });
  }
  const requests = await round.db.stage(
    "needed_ids",
    sql`SELECT DISTINCT cityHash64(request_id) AS hash FROM ${inheriting} WHERE ${ID_HIGH} IN (SELECT * FROM ${retained})`,
  );
  await retain(expiringEvents(round, "prediction"), sql`cityHash64(request_id) IN (SELECT hash FROM ${requests})`);
}

/**
 * Retains each attribute's latest value. The latest loaded value is retained beside the latest live one, because the
 * next load compares its rows with it.
 */
async function retainLatestValues(round: Round, retained: Relation): Promise<void> {
  const attributes = expiringEvents(round, "attribute");
  const isLive = await isLiveSession(round, sql`key`, relation`SELECT * FROM ${attributes} WHERE entity = 'session'`);
  await round.db.run(sql`
    INSERT INTO ${retained} SELECT argMax(${ID_HIGH}, (event_time, received_at, id))
    FROM ${attributes} ARRAY JOIN JSONExtractKeys(values) AS name
    WHERE key != '' AND (entity != 'session' OR ${isLive}) GROUP BY entity, key, name, ${IS_LOADED}`);
}

/**
 * Retains earlier values of the attributes that aggregates group by, for the keys of late and retained events. Such an
 * event is grouped by the value that the attribute had when it happened.
 */
async function retainForGroupings(round: Round, retained: Relation, retain: Retain): Promise<void> {
  const { lastKnown } = round.next;
  for (const attribute of new Map(round.aggregates.flatMap(groupingsOf).map((part) => [idOf(part), part])).values()) {
    await round.db.withScope(async () => {
      const key = sql`if(entity = ${attribute.entity}, key, ${identifier(fieldOf(attribute))})`;
      const late = await round.db.stage(
        "late_keys",
        sql`
        SELECT ${key} AS late FROM ${unexpiredEvents(round, EVENT_TYPES, sql`hour <= ${hourOf(lastKnown)}`)} WHERE event_time <= ${lastKnown}
        UNION ALL
        SELECT ${key} FROM ${expiringEvents(round, ["impression", "outcome"])} WHERE ${ID_HIGH} IN (SELECT * FROM ${retained})`,
      );
      await retain(
        expiringEvents(round, "attribute"),
        sql`${mayContribute(attribute)} AND JSONHas(values, ${attribute.attribute}) AND key IN (SELECT late FROM ${late})`,
      );
    });
  }
}

/** Copies the events that are still needed to the round's made-up day. Returns a condition that is true of them. */
export async function retainReferencedEvents(round: Round, datasets: Dataset[]): Promise<Sql> {
  const { db, next } = round;
  const retained = await db.stage("held", sql`SELECT toUInt64(0) AS id_high LIMIT 0`);
  const retain: Retain = (events, condition) =>
    db.run(sql`INSERT INTO ${retained} SELECT ${ID_HIGH} FROM ${events} WHERE ${condition}`);
  await retainForImpressions(round, retain);
  // The default is included for the sake of datasets that are declared later.
  const sessionMax = Math.max(parseDuration(DEFAULT_SESSION_MAX), ...datasets.map((dataset) => dataset.sessionMax));
  await retainForMoments(round, retain, sessionMax);
  await retainForOutcomes(round, retain);
  await retainForPredictedFields(round, retained, retain);
  await retainLatestValues(round, retained);
  await retainForGroupings(round, retained, retain);
  const isRetained = sql`${ID_HIGH} IN (SELECT * FROM ${retained})`;
  await db.run(sql`
    INSERT INTO events SELECT * REPLACE (toDate(${next.carriedOn}) AS stored_on)
    FROM (SELECT * FROM ${expiringEvents(round, EVENT_TYPES)} WHERE ${isRetained})`);
  return isRetained;
}
