-- For people who query the store directly: each event once, with real timestamps and nulls.
CREATE OR REPLACE VIEW current_events AS
WITH
    (SELECT max(number) FROM ledger WHERE kind = 'batch') AS last_batch,
    (
        SELECT JSONExtract(any(value), 'abandoned', 'Array(UInt64)')
        FROM ledger WHERE kind = 'batch' AND number = last_batch
    ) AS abandoned_batches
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
    candidate_items, candidate_scores, candidate_propensities, value
FROM events AS e
WHERE e.batch <= last_batch AND NOT has(abandoned_batches, e.batch)
    AND (e.type, e.id, e.batch) GLOBAL NOT IN (
        SELECT type, id, row_batch FROM displaced WHERE batch <= last_batch AND NOT has(abandoned_batches, batch)
    );

CREATE OR REPLACE VIEW impressions AS
SELECT id, event_time, device_time, received_at, schema_version, consent, user_id, session_id,
    app_version, platform, surface, locale, region, properties,
    item_id, position, request_id, model_version, experiments, propensity, visible_fraction, visible_ms,
    inputs, inputs_ref
FROM current_events
WHERE type = 'impression';

CREATE OR REPLACE VIEW predictions AS
SELECT id, event_time, device_time, received_at, schema_version, consent, user_id, session_id,
    app_version, platform, surface, locale, region, properties,
    request_id, model_version, shadow, experiments, inputs, inputs_ref,
    candidate_items, candidate_scores, candidate_propensities, candidate_inputs
FROM current_events
WHERE type = 'prediction';

CREATE OR REPLACE VIEW outcomes AS
SELECT id, event_time, device_time, received_at, schema_version, consent, user_id, session_id,
    app_version, platform, surface, locale, region, properties,
    action, impression_id, item_id, value
FROM current_events
WHERE type = 'outcome';

CREATE OR REPLACE VIEW attributes AS
SELECT id, event_time, device_time, received_at, schema_version, consent, user_id, session_id,
    app_version, platform, surface, locale, region, properties,
    entity, key, values
FROM current_events
WHERE type = 'attribute';
