-- The event was sent with a placeholder such as "undefined" for an id, and is stored without that id. It is not part
-- of the content hash, since the event means the same as one that left the id out.
ALTER TABLE inbox ADD COLUMN IF NOT EXISTS had_placeholder Bool;

ALTER TABLE events ADD COLUMN IF NOT EXISTS had_placeholder Bool CODEC(ZSTD(1));

ALTER TABLE copies ADD COLUMN IF NOT EXISTS had_placeholder Bool CODEC(ZSTD(1));

-- Those among `rejected` whose event has since been stored, by a replay or by being sent again.
ALTER TABLE health_counts ADD COLUMN IF NOT EXISTS recovered SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1));

-- Events that had a placeholder, such as "undefined", in place of an id.
ALTER TABLE health_counts ADD COLUMN IF NOT EXISTS placeholder_ids SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1));

-- The last batch that was stored when the erasure was requested. The erasure covers those batches whatever times their
-- events bear, since the clock may have been wrong. It is 0 where that is not known.
ALTER TABLE tombstones ADD COLUMN IF NOT EXISTS position UInt64 CODEC(ZSTD(1));

-- The batch of the last erasure that was found not to change this sample's value, or 0.
ALTER TABLE feature_samples ADD COLUMN IF NOT EXISTS unchanged_by UInt64;

-- An impression's own score. Those of a prediction are in `candidate_scores`.
ALTER TABLE inbox ADD COLUMN IF NOT EXISTS score Nullable(Float64);

ALTER TABLE events ADD COLUMN IF NOT EXISTS score Nullable(Float64) CODEC(ZSTD(1));

ALTER TABLE copies ADD COLUMN IF NOT EXISTS score Nullable(Float64) CODEC(ZSTD(1));

-- Both views are as before, with `score` last so that the other columns keep their places.
CREATE OR REPLACE VIEW current_events AS
WITH
    (SELECT max(number) FROM ledger WHERE kind = 'batch') AS last_batch,
    (
        SELECT JSONExtract(any(value), 'abandoned', 'Array(UInt64)')
        FROM ledger WHERE kind = 'batch' AND number = last_batch
    ) AS abandoned_batches,
    (SELECT JSONExtractRaw(any(value), 'expiry') FROM ledger WHERE kind = 'batch' AND number = last_batch) AS expiry
SELECT
    e.type AS type,
    e.id AS id,
    fromUnixTimestamp64Milli(e.event_time, 'UTC') AS event_time,
    fromUnixTimestamp64Milli(e.device_time, 'UTC') AS device_time,
    fromUnixTimestamp64Milli(e.received_at, 'UTC') AS received_at,
    nullIf(toString(e.user_id), '') AS user_id,
    nullIf(toString(e.session_id), '') AS session_id,
    nullIf(toString(e.app_version), '') AS app_version,
    nullIf(toString(e.platform), '') AS platform,
    nullIf(toString(e.surface), '') AS surface,
    nullIf(toString(e.locale), '') AS locale,
    nullIf(toString(e.region), '') AS region,
    nullIf(toString(e.properties), '') AS properties,
    nullIf(toString(e.item_id), '') AS item_id,
    nullIf(toString(e.request_id), '') AS request_id,
    nullIf(toString(e.model_version), '') AS model_version,
    nullIf(toString(e.experiments), '') AS experiments,
    nullIf(toString(e.inputs), '') AS inputs,
    nullIf(toString(e.inputs_ref), '') AS inputs_ref,
    nullIf(toString(e.action), '') AS action,
    nullIf(toString(e.impression_id), '') AS impression_id,
    nullIf(toString(e.entity), '') AS entity,
    nullIf(toString(e.key), '') AS key,
    nullIf(toString(e.values), '') AS values,
    arrayMap(text -> nullIf(text, ''), e.candidate_inputs) AS candidate_inputs,
    schema_version, consent, position, propensity, visible_fraction, visible_ms, shadow,
    candidate_items, candidate_scores, candidate_propensities, value, score
FROM events AS e
WHERE e.batch <= last_batch AND NOT has(abandoned_batches, e.batch)
    AND (e.stored_on >= greatest(toDateOrZero(JSONExtractString(expiry, 'keptFrom')), toDate('2000-01-01'))
        OR e.stored_on = toDateOrZero(JSONExtractString(expiry, 'carriedOn')))
    AND (e.type, e.id, e.batch) GLOBAL NOT IN (
        SELECT type, id, row_batch FROM displaced WHERE batch <= last_batch AND NOT has(abandoned_batches, batch)
    );

CREATE OR REPLACE VIEW impressions AS
SELECT id, event_time, device_time, received_at, schema_version, consent, user_id, session_id,
    app_version, platform, surface, locale, region, properties,
    item_id, position, request_id, model_version, experiments, propensity, visible_fraction, visible_ms,
    inputs, inputs_ref, score
FROM current_events
WHERE type = 'impression';
