-- Health counts by the minute received. Each update adds what its batches changed, which can be negative: an
-- impression that arrives late takes its outcomes out of `unmatched`. The row of type 'cursor' holds the last
-- batch that is counted, and is written in the same insert as the counts.
CREATE TABLE IF NOT EXISTS health_counts
(
    type LowCardinality(String),
    minute Int32 CODEC(Delta, ZSTD(1)),
    app_version LowCardinality(String),
    platform LowCardinality(String),
    surface LowCardinality(String),
    model_version LowCardinality(String),
    action LowCardinality(String),
    schema_version UInt16,
    producer LowCardinality(String),
    position SimpleAggregateFunction(max, UInt64) CODEC(ZSTD(1)),
    events SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1)),
    duplicates SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1)),
    conflicts SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1)),
    rejected SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1)),
    -- Outcomes without their impression, and impressions without their prediction.
    unmatched SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1)),
    -- The same, and also those whose partner came more than five minutes after them. Unlike `unmatched` it does
    -- not improve with age, so the last minutes can be compared with the last week.
    overdue SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1)),
    without_id SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1)),
    ambiguous SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1))
)
ENGINE = AggregatingMergeTree
ORDER BY (type, minute, app_version, platform, surface, model_version, action, schema_version, producer)
SETTINGS non_replicated_deduplication_window = 1000,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Histograms of each field in a sample of the events, by the hour received. They hold no values: text is hashed
-- into a few buckets. The field '' counts the sample, and the cursor is kept as in `health_counts`.
CREATE TABLE IF NOT EXISTS health_fields
(
    type LowCardinality(String),
    hour Int32 CODEC(Delta, ZSTD(1)),
    -- An outcome's action, or an attribute's entity.
    kind LowCardinality(String),
    platform LowCardinality(String),
    app_version LowCardinality(String),
    -- The batch of an import, which may be withdrawn, or 0.
    origin UInt64 CODEC(ZSTD(1)),
    field LowCardinality(String),
    position SimpleAggregateFunction(max, UInt64) CODEC(ZSTD(1)),
    buckets SimpleAggregateFunction(sumMap, Tuple(Array(Int16), Array(Int64))) CODEC(ZSTD(1))
)
ENGINE = AggregatingMergeTree
ORDER BY (type, hour, kind, platform, app_version, origin, field)
SETTINGS non_replicated_deduplication_window = 1000,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Small things that change, as JSON: alerts, silences and notifications. The latest version counts.
CREATE TABLE IF NOT EXISTS records
(
    kind LowCardinality(String),
    id String,
    version Int64 DEFAULT toUnixTimestamp64Micro(now64(6)),
    -- When it ended or will end, so that a reader can leave out old ones.
    ends_at Int64,
    value String CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(version)
ORDER BY (kind, id)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
