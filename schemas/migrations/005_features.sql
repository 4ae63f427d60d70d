-- How each feature was served, by the minute.
CREATE TABLE IF NOT EXISTS feature_counts
(
    feature LowCardinality(String),
    minute Int32 CODEC(Delta, ZSTD(1)),
    reads UInt64,
    stale UInt64,
    missing UInt64,
    -- Stale values that were replaced or dropped.
    fallbacks UInt64
)
ENGINE = SummingMergeTree
ORDER BY (feature, minute)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Each read that named its request, to set those that fell back beside those that did not.
CREATE TABLE IF NOT EXISTS feature_requests
(
    stored_on Date,
    at Int64 CODEC(Delta, ZSTD(1)),
    request_id String CODEC(ZSTD(1)),
    user_id String CODEC(ZSTD(1)),
    features Array(LowCardinality(String)),
    fell_back Array(LowCardinality(String))
)
ENGINE = MergeTree
PARTITION BY stored_on
ORDER BY at
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Each stale value that was read, and what was done about it.
CREATE TABLE IF NOT EXISTS feature_fallbacks
(
    stored_on Date,
    at Int64 CODEC(Delta, ZSTD(1)),
    request_id String CODEC(ZSTD(1)),
    user_id String CODEC(ZSTD(1)),
    feature LowCardinality(String),
    key String CODEC(ZSTD(1)),
    age_ms Nullable(Int64) CODEC(ZSTD(1)),
    fallback LowCardinality(String)
)
ENGINE = MergeTree
PARTITION BY stored_on
ORDER BY (feature, at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- A sample of what the online store held, with how far it had read, for the parity job.
CREATE TABLE IF NOT EXISTS feature_samples
(
    stored_on Date,
    at Int64 CODEC(Delta, ZSTD(1)),
    user_id String CODEC(ZSTD(1)),
    -- The online table's name, which changes with the feature's definition.
    online_table LowCardinality(String),
    key String CODEC(ZSTD(1)),
    position UInt64,
    known_before Int64,
    json String CODEC(ZSTD(1))
)
ENGINE = MergeTree
PARTITION BY stored_on
ORDER BY (online_table, at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
