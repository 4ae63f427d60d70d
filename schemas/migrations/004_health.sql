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
    position SimpleAggregateFunction(max, UInt64) CODEC(ZSTD(1)),
    events SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1)),
    duplicates SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1)),
    conflicts SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1)),
    rejected SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1)),
    -- Outcomes without their impression, and impressions without their prediction.
    unmatched SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1)),
    without_id SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1)),
    ambiguous SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1))
)
ENGINE = AggregatingMergeTree
ORDER BY (type, minute, app_version, platform, surface, model_version, action, schema_version)
SETTINGS non_replicated_deduplication_window = 1000,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
