import { type Relation, relation, sql } from "../clickhouse/sql.ts";
import { idHigh, idLow } from "./hashes.ts";
import { committed, type ReadView } from "./read-view.ts";

/** Over the columns of `quarantine`: the first half of the identity that the event would have in the store. */
export const REJECTED_ID_HIGH = idHigh(sql`event_type`, sql`event_id`);

/**
 * Adds two columns to `rows` of quarantine, which are read twice.
 *
 * `is_stored`: the store has an event with that type and id. `is_recovered`: such an event was accepted after the
 * rejection, by a replay or from the sender. An id that was only in use before proves nothing: the rejected event
 * may have been another one.
 */
export const withRecovery = (view: ReadView, rows: Relation): Relation => relation`
  SELECT * EXCEPT (id_high, id_low, last_batch, last_arrival), last_batch > 0 AS is_stored,
    last_batch > batch OR last_arrival > received_at AS is_recovered
  FROM (SELECT *, ${REJECTED_ID_HIGH} AS id_high, ${idLow(sql`event_type`, sql`event_id`)} AS id_low FROM ${rows})
  LEFT JOIN (
    SELECT id_high, id_low, max(batch) AS last_batch, max(received_at) AS last_arrival
    FROM deliveries PREWHERE id_high IN (SELECT ${REJECTED_ID_HIGH} FROM ${rows} WHERE event_id != '')
    WHERE ${committed(view)} GROUP BY id_high, id_low)
  USING (id_high, id_low)`;
