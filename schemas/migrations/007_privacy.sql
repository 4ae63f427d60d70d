-- What was erased, as 128-bit hashes of ids. Settling drops an event that bears a mark and happened by `until`.
-- A request writes that negated, which drops nothing until its pass has stored what was on its way.
CREATE TABLE IF NOT EXISTS tombstones
(
    mark UInt128,
    until Int64 CODEC(ZSTD(1)),
    erasure LowCardinality(String)
)
ENGINE = MergeTree
ORDER BY mark
SETTINGS index_granularity = 1024, min_compress_block_size = 8192,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- What expired events still give to an aggregate, compacted as in `baseline_values`. Each expiry writes it anew, into
-- the partition that the ledger then names.
CREATE TABLE IF NOT EXISTS remains
(
    stored_on Date,
    source LowCardinality(String),
    key String CODEC(ZSTD(1)),
    event_time Int64 CODEC(T64, ZSTD(1)),
    received_at Int64 CODEC(T64, ZSTD(1)),
    id String CODEC(ZSTD(1)),
    json String CODEC(ZSTD(1)),
    n Int64 CODEC(T64, ZSTD(1)),
    amount Int256 CODEC(ZSTD(1)),
    -- The marks of the users and sessions that it is about.
    marks Array(UInt128) CODEC(ZSTD(1))
)
ENGINE = MergeTree
PARTITION BY stored_on
ORDER BY (source, key)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- What an hour of a run holds since rows were removed from it. Rows only ever go, so the smallest count is the latest.
CREATE TABLE IF NOT EXISTS recounts
(
    hour Int32,
    run String,
    rows UInt64,
    tally String CODEC(ZSTD(1))
)
ENGINE = MergeTree
ORDER BY (hour, run)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Each download of a revision. It does not expire, since the file may not.
CREATE TABLE IF NOT EXISTS pulls
(
    dataset LowCardinality(String),
    revision UInt32,
    sample Bool,
    at Int64,
    actor LowCardinality(String)
)
ENGINE = MergeTree
ORDER BY (dataset, revision)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Pulls and admin actions, by the name of the key.
CREATE TABLE IF NOT EXISTS audit
(
    stored_on Date,
    at Int64,
    actor LowCardinality(String),
    action String CODEC(ZSTD(1))
)
ENGINE = MergeTree
PARTITION BY stored_on
ORDER BY at
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Long enough to notice a merge that a full disk has damaged, while the parts that it replaced are still there.
ALTER TABLE inbox MODIFY SETTING old_parts_lifetime = 10;
ALTER TABLE quarantine MODIFY SETTING old_parts_lifetime = 10;

-- As before, and without the events that have expired.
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
    candidate_items, candidate_scores, candidate_propensities, value
FROM events AS e
WHERE e.batch <= last_batch AND NOT has(abandoned_batches, e.batch)
    AND (e.stored_on >= greatest(toDateOrZero(JSONExtractString(expiry, 'keptFrom')), toDate('2000-01-01'))
        OR e.stored_on = toDateOrZero(JSONExtractString(expiry, 'carriedOn')))
    AND (e.type, e.id, e.batch) GLOBAL NOT IN (
        SELECT type, id, row_batch FROM displaced WHERE batch <= last_batch AND NOT has(abandoned_batches, batch)
    );

-- A store from before retention keeps everything until its owner has seen what would go.
INSERT INTO ledger (kind, number, owner, value)
SELECT 'retention', 1, '', '{"events":"99999d","quarantine":"99999d","revisions":"99999d","sample":"1d","sample_share":0}'
FROM ledger HAVING countIf(kind = 'batch') > 0 AND countIf(kind = 'retention') = 0;
