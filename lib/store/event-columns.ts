import { sql } from "../clickhouse/sql.ts";

/** The columns that the inbox, `events` and `copies` share, apart from `type`. */
export const EVENT_COLUMNS = sql`
  id, event_time, device_time, received_at, replayed_at, producer, open_ended, schema_version, consent, user_id,
  session_id, app_version, platform, surface, locale, region, properties, item_id, position, request_id, model_version,
  experiments, propensity, visible_fraction, visible_ms, inputs, inputs_ref, shadow, candidate_items,
  candidate_scores, candidate_propensities, candidate_inputs, action, impression_id, value, entity, key, values,
  had_placeholder, score`;

/** From when serving could have known an event. */
export const KNOWN_AT = sql`greatest(received_at, replayed_at)`;
