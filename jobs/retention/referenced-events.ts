import { anyOf, identifier, type Relation, relation, type Sql, sql } from "../../lib/clickhouse/sql.ts";
import { type Dataset, DEFAULT_SESSION_MAX } from "../../lib/config/dataset.ts";
import { fieldOf, idOf } from "../../lib/features/definition.ts";
import { groupingsOf, mayContribute } from "../../lib/features/offline/contributions.ts";
import { needsImpression, outcomesNaming } from "../../lib/features/offline/inherited.ts";
import { needsPrediction, readsPredictions } from "../../lib/features/offline/predicted.ts";
import { findLinked, ID_HIGH } from "../../lib/store/hashes.ts";
import { IS_LOADED } from "../../lib/store/loads.ts";
import { betweenHours, inHours } from "../../lib/store/read-view.ts";
import { inPieces } from "../../lib/store/slices.ts";
import { parseDuration } from "../../lib/time/duration.ts";
import { hourOf } from "../../lib/time/instant.ts";
import { EVENT_TYPES } from "../../schemas/index.ts";
import { REQUEST_KEY } from "../join/moments.ts";
import { hoursReached } from "../join/windows.ts";
import { isLiveSession, keptOf, pastOf, type Round } from "./round.ts";

// Which events stay past their time, because something that is kept needs them. A hash that collides only keeps one more.

type Hold = (events: Relation, condition: Sql) => Promise<void>;

/** Without them, a kept impression would become a negative or lose its inputs. */
async function holdForImpressions(round: Round, hold: Hold): Promise<void> {
  for (const [type, own, shown] of [
    ["outcome", sql`impression_id`, sql`id`],
    ["prediction", sql`request_id`, sql`request_id`],
  ] as const) {
    await round.db.withScope(async () => {
      const named = await round.db.stage(
        "named_ids",
        sql`SELECT DISTINCT cityHash64(${own}) AS hash FROM ${pastOf(round, type)} WHERE ${own} != ''`,
      );
      const needed = await round.db.stage(
        "needed_ids",
        sql`SELECT DISTINCT cityHash64(${shown}) AS hash FROM ${keptOf(round, "impression")} WHERE hash IN (SELECT hash FROM ${named})`,
      );
      await hold(pastOf(round, type), sql`cityHash64(${own}) IN (SELECT hash FROM ${needed})`);
    });
  }
}

/** Without the earlier impressions of its request, a kept one would get a later moment, and features that leak. */
async function holdForMoments(round: Round, hold: Hold, sessionMax: number): Promise<void> {
  for (const piece of await inPieces(round.db, pastOf(round, "impression"), round.sliceRows)) {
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
          FROM ${keptOf(round, "impression", betweenHours(first, last + hoursReached(sessionMax)))}
          WHERE kept_key IN (SELECT request_key FROM ${earlier}))
        ON request_key = kept_key AND event_time < kept_at
        WHERE kept_at - event_time <= ${sessionMax}`,
      );
      await hold(piece, sql`id IN (SELECT id FROM ${needed})`);
    });
  }
}

/** A kept outcome takes from its impression what it lacks, for features and for erasure. */
async function holdForOutcomes(round: Round, hold: Hold): Promise<void> {
  for (const piece of await inPieces(round.db, pastOf(round, "impression"), round.sliceRows)) {
    await round.db.withScope(async () => {
      const linked = await findLinked(round.db, "outcome", sql`SELECT id FROM ${piece}`);
      const named = await round.db.stage(
        "named_ids",
        sql`
        SELECT impression_id FROM ${keptOf(round, "outcome", inHours(linked.hours))}
        WHERE ${linked.has(sql`impression_id`)} AND (user_id = '' OR item_id = '' OR ${anyOf(round.aggregates.map(needsImpression))})`,
      );
      await hold(piece, sql`id IN (SELECT impression_id FROM ${named})`);
    });
  }
}

/**
 * What an impression takes from its prediction is known only once both are. So where an aggregate needs that, an
 * impression and its outcomes stay as long as the prediction, and the prediction as long as the impression.
 */
async function holdForPredictedFields(round: Round, held: Relation, hold: Hold): Promise<void> {
  if (!round.aggregates.some(readsPredictions)) return;
  const lacking = relation`SELECT * FROM ${pastOf(round, "impression")} WHERE ${needsPrediction(round.aggregates)}`;
  for (const piece of await inPieces(round.db, lacking, round.sliceRows)) {
    await round.db.withScope(async () => {
      const linked = await findLinked(round.db, "prediction", sql`SELECT request_id AS id FROM ${piece}`);
      const waiting = await round.db.stage(
        "needed_ids",
        sql`
        SELECT id FROM ${piece} WHERE request_id IN (
          SELECT request_id FROM ${keptOf(round, "prediction", inHours(linked.hours))} WHERE ${linked.has(sql`request_id`)})`,
      );
      await hold(piece, sql`id IN (SELECT id FROM ${waiting})`);
      const naming = await outcomesNaming(round.db, sql`SELECT id FROM ${waiting}`);
      if (naming) await hold(pastOf(round, "outcome"), naming);
    });
  }
  const requests = await round.db.stage(
    "needed_ids",
    sql`SELECT DISTINCT cityHash64(request_id) AS hash FROM ${lacking} WHERE ${ID_HIGH} IN (SELECT * FROM ${held})`,
  );
  await hold(pastOf(round, "prediction"), sql`cityHash64(request_id) IN (SELECT hash FROM ${requests})`);
}

/** Each attribute's latest value. That of the loads stays apart from that of live events, since the next load reads it. */
async function holdLatestValues(round: Round, held: Relation): Promise<void> {
  const attributes = pastOf(round, "attribute");
  const isLive = await isLiveSession(round, sql`key`, relation`SELECT * FROM ${attributes} WHERE entity = 'session'`);
  await round.db.run(sql`
    INSERT INTO ${held} SELECT argMax(${ID_HIGH}, (event_time, received_at, id))
    FROM ${attributes} ARRAY JOIN JSONExtractKeys(values) AS name
    WHERE key != '' AND (entity != 'session' OR ${isLive}) GROUP BY entity, key, name, ${IS_LOADED}`);
}

/** An event that came late is grouped by what an attribute was when it happened, which may be an earlier value. */
async function holdForGroupings(round: Round, held: Relation, hold: Hold): Promise<void> {
  const { lastKnown } = round.next;
  for (const attribute of new Map(round.aggregates.flatMap(groupingsOf).map((part) => [idOf(part), part])).values()) {
    await round.db.withScope(async () => {
      const key = sql`if(entity = ${attribute.entity}, key, ${identifier(fieldOf(attribute))})`;
      const late = await round.db.stage(
        "late_keys",
        sql`
        SELECT ${key} AS late FROM ${keptOf(round, EVENT_TYPES, sql`hour <= ${hourOf(lastKnown)}`)} WHERE event_time <= ${lastKnown}
        UNION ALL
        SELECT ${key} FROM ${pastOf(round, ["impression", "outcome"])} WHERE ${ID_HIGH} IN (SELECT * FROM ${held})`,
      );
      await hold(
        pastOf(round, "attribute"),
        sql`${mayContribute(attribute)} AND JSONHas(values, ${attribute.attribute}) AND key IN (SELECT late FROM ${late})`,
      );
    });
  }
}

/** Copies the events that are still needed to where the round will keep them. Gives a condition that holds for them. */
export async function retainReferencedEvents(round: Round, datasets: Dataset[]): Promise<Sql> {
  const { db, next } = round;
  const held = await db.stage("held", sql`SELECT toUInt64(0) AS id_high LIMIT 0`);
  const hold: Hold = (events, condition) =>
    db.run(sql`INSERT INTO ${held} SELECT ${ID_HIGH} FROM ${events} WHERE ${condition}`);
  await holdForImpressions(round, hold);
  // The default is for a dataset that is declared later.
  const sessionMax = Math.max(parseDuration(DEFAULT_SESSION_MAX), ...datasets.map((dataset) => dataset.sessionMax));
  await holdForMoments(round, hold, sessionMax);
  await holdForOutcomes(round, hold);
  await holdForPredictedFields(round, held, hold);
  await holdLatestValues(round, held);
  await holdForGroupings(round, held, hold);
  const isHeld = sql`${ID_HIGH} IN (SELECT * FROM ${held})`;
  await db.run(sql`
    INSERT INTO events SELECT * REPLACE (toDate(${next.carriedOn}) AS stored_on)
    FROM (SELECT * FROM ${pastOf(round, EVENT_TYPES)} WHERE ${isHeld})`);
  return isHeld;
}
