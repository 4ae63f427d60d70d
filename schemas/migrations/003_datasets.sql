-- What a build found in each hour that it computed. A revision is, for every hour, the entry of the latest
-- committed build up to it. The examples are in one table per dataset version, tagged with `run`.
CREATE TABLE IF NOT EXISTS dataset_hours
(
    dataset LowCardinality(String),
    hour Int32,
    revision UInt32,
    build String,
    run String,
    tally String CODEC(ZSTD(1))
)
ENGINE = MergeTree
ORDER BY (dataset, hour, revision)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Each key's latest value of one attribute among the events known before a cut, so that a build
-- does not read all history.
CREATE TABLE IF NOT EXISTS baseline_values
(
    baseline LowCardinality(String),
    stored_on Date,
    key String CODEC(ZSTD(1)),
    event_time Int64 CODEC(T64, ZSTD(1)),
    received_at Int64 CODEC(T64, ZSTD(1)),
    id String CODEC(ZSTD(1)),
    json String CODEC(ZSTD(1))
)
ENGINE = MergeTree
PARTITION BY stored_on
ORDER BY (baseline, key)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Written after its values, so a listed baseline is whole.
CREATE TABLE IF NOT EXISTS baselines
(
    entity String,
    attribute String,
    cut Int64,
    position UInt64,
    baseline String,
    keys UInt64
)
ENGINE = MergeTree
ORDER BY (entity, attribute, cut)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
