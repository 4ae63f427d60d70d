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

-- What the events known before a cut give to one feature, compacted, so that neither a build nor a restart reads all
-- history. A row stands for `n` events, and `amount` is their sum in units of 2^-64.
CREATE TABLE IF NOT EXISTS baseline_values
(
    baseline LowCardinality(String),
    stored_on Date,
    key String CODEC(ZSTD(1)),
    event_time Int64 CODEC(T64, ZSTD(1)),
    received_at Int64 CODEC(T64, ZSTD(1)),
    id String CODEC(ZSTD(1)),
    json String CODEC(ZSTD(1)),
    n Int64 CODEC(T64, ZSTD(1)),
    amount Int256 CODEC(ZSTD(1))
)
ENGINE = MergeTree
PARTITION BY stored_on
ORDER BY (baseline, key)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Written after its values, so a listed baseline is whole.
CREATE TABLE IF NOT EXISTS baselines
(
    -- A hash of what is computed.
    source String,
    cut Int64,
    position UInt64,
    baseline String,
    rows UInt64
)
ENGINE = MergeTree
ORDER BY (source, cut)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
