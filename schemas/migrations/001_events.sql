-- Numbered facts that exactly one writer may establish: batch commits, revisions, the store's identity.
CREATE TABLE IF NOT EXISTS ledger
(
    kind LowCardinality(String),
    number UInt64,
    owner String,
    value String CODEC(ZSTD(1)),
    written_at DateTime64(3, 'UTC') DEFAULT now64(3)
)
ENGINE = MergeTree
ORDER BY (kind, number)
SETTINGS index_granularity = 256, non_replicated_deduplication_window = 1000,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Every delivery lands here in one fsynced insert and stays until it is settled. Times are epoch
-- milliseconds. Empty text means absent.
CREATE TABLE IF NOT EXISTS inbox
(
    source LowCardinality(String),
    offset UInt64,
    -- 0 for live events, else the file's number within its import.
    file UInt32,
    type Enum8('impression' = 1, 'prediction' = 2, 'outcome' = 3, 'attribute' = 4, 'rejected' = 5),
    id String,
    event_time Int64,
    device_time Int64,
    received_at Int64,
    producer String,
    -- When a replay took it out of quarantine, or 0.
    replayed_at Int64,
    -- Imported without received_at.
    arrival_assumed Bool,
    -- Imported from a log that may stop before the impression's outcomes.
    open_ended Bool,
    schema_version UInt16,
    consent Bool,
    user_id String,
    session_id String,
    app_version String,
    platform String,
    surface String,
    locale String,
    region String,
    properties String,
    item_id String,
    position Nullable(Int32),
    request_id String,
    model_version String,
    experiments String,
    propensity Nullable(Float64),
    visible_fraction Nullable(Float64),
    visible_ms Nullable(Float64),
    inputs String,
    inputs_ref String,
    shadow Bool,
    candidate_items Array(String),
    candidate_scores Array(Nullable(Float64)),
    candidate_propensities Array(Nullable(Float64)),
    candidate_inputs Array(String),
    action String,
    impression_id String,
    value Nullable(Float64),
    entity String,
    key String,
    values String,
    -- For type 'rejected': the quarantine record, as JSON.
    rejection String,
    -- An import is settled in ranges of buckets, so that all copies of an id meet in one range.
    bucket UInt16 MATERIALIZED if(file = 0, 0, bitShiftRight(sipHash64(toString(type), id), 52))
)
ENGINE = MergeTree
PARTITION BY source
ORDER BY (bucket, offset)
-- Parts are dropped within seconds, so only a backlog is worth merging.
SETTINGS index_granularity = 2048, min_bytes_for_wide_part = 1073741824, old_parts_lifetime = 1,
    min_parts_to_merge_at_once = 50,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The first-received copy of each event. A row counts once its batch is committed and while it is not
-- in `displaced`; the views apply both rules.
CREATE TABLE IF NOT EXISTS events
(
    batch UInt64 CODEC(ZSTD(1)),
    stored_on Date CODEC(ZSTD(1)),
    type Enum8('impression' = 1, 'prediction' = 2, 'outcome' = 3, 'attribute' = 4) CODEC(ZSTD(1)),
    -- Hours from the epoch to event_time: the unit in which jobs read and redo their work.
    hour Int32 CODEC(ZSTD(1)),
    id String CODEC(ZSTD(1)),
    event_time Int64 CODEC(Delta, ZSTD(1)),
    device_time Int64 CODEC(Delta, ZSTD(1)),
    received_at Int64 CODEC(Delta, ZSTD(1)),
    replayed_at Int64 CODEC(ZSTD(1)),
    producer LowCardinality(String) CODEC(ZSTD(1)),
    open_ended Bool CODEC(ZSTD(1)),
    schema_version UInt16 CODEC(ZSTD(1)),
    consent Bool CODEC(ZSTD(1)),
    user_id String CODEC(ZSTD(1)),
    session_id String CODEC(ZSTD(1)),
    app_version LowCardinality(String) CODEC(ZSTD(1)),
    platform LowCardinality(String) CODEC(ZSTD(1)),
    surface LowCardinality(String) CODEC(ZSTD(1)),
    locale LowCardinality(String) CODEC(ZSTD(1)),
    region LowCardinality(String) CODEC(ZSTD(1)),
    properties String CODEC(ZSTD(1)),
    item_id String CODEC(ZSTD(1)),
    position Nullable(Int32) CODEC(ZSTD(1)),
    request_id String CODEC(ZSTD(1)),
    model_version LowCardinality(String) CODEC(ZSTD(1)),
    experiments String CODEC(ZSTD(1)),
    propensity Nullable(Float64) CODEC(ZSTD(1)),
    visible_fraction Nullable(Float64) CODEC(ZSTD(1)),
    visible_ms Nullable(Float64) CODEC(ZSTD(1)),
    inputs String CODEC(ZSTD(1)),
    inputs_ref String CODEC(ZSTD(1)),
    shadow Bool CODEC(ZSTD(1)),
    candidate_items Array(String) CODEC(ZSTD(1)),
    candidate_scores Array(Nullable(Float64)) CODEC(ZSTD(1)),
    candidate_propensities Array(Nullable(Float64)) CODEC(ZSTD(1)),
    candidate_inputs Array(String) CODEC(ZSTD(1)),
    action LowCardinality(String) CODEC(ZSTD(1)),
    impression_id String CODEC(ZSTD(1)),
    value Nullable(Float64) CODEC(ZSTD(1)),
    entity LowCardinality(String) CODEC(ZSTD(1)),
    key String CODEC(ZSTD(1)),
    values String CODEC(ZSTD(1)),
    INDEX by_batch batch TYPE minmax GRANULARITY 1,
    INDEX by_received_at received_at TYPE minmax GRANULARITY 1,
    INDEX by_replayed_at replayed_at TYPE minmax GRANULARITY 1,
    INDEX by_key key TYPE bloom_filter GRANULARITY 4
)
ENGINE = MergeTree
-- The second part is always 1. It makes each part keep the range of those columns, so that a job which asks
-- for what is new skips old parts unopened.
PARTITION BY (stored_on, sign(batch + received_at))
ORDER BY (type, hour, event_time)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- Duplicates, whole. When an import is withdrawn, a row with sign -1 takes back a copy that it had beaten.
CREATE TABLE IF NOT EXISTS copies AS events;

ALTER TABLE copies ADD COLUMN IF NOT EXISTS sign Int8 DEFAULT 1;

-- Rows of `events` that lost their place to a copy that was received earlier but settled later.
CREATE TABLE IF NOT EXISTS displaced
(
    batch UInt64,
    type Enum8('impression' = 1, 'prediction' = 2, 'outcome' = 3, 'attribute' = 4),
    hour Int32,
    id String CODEC(ZSTD(1)),
    row_batch UInt64,
    INDEX by_batch batch TYPE minmax GRANULARITY 1
)
ENGINE = MergeTree
ORDER BY (type, hour)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- One narrow row for each delivery, sorted by a 128-bit hash of (type, id): the index that settling probes.
-- It has no partitions, since a probe reads one granule of every part.
CREATE TABLE IF NOT EXISTS deliveries
(
    id_high UInt64,
    id_low UInt64,
    content UInt64,
    received_at Int64 CODEC(T64, LZ4),
    hour Int32 CODEC(T64, LZ4),
    open_ended Bool,
    -- Its arrival was assumed, and the store knew that the same content really came later.
    yields Bool,
    -- Numbers deliveries of the same id, content and time. Rows that share it are one delivery, imported again.
    nth UInt32 CODEC(T64, LZ4),
    batch UInt64 CODEC(T64, LZ4)
)
ENGINE = MergeTree
ORDER BY id_high
SETTINGS index_granularity = 256, min_compress_block_size = 2048, max_compress_block_size = 16384,
    min_bytes_for_wide_part = 1048576,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

-- The hours that hold the outcomes of an impression id, and the predictions of a request id. With it a
-- join reads only those hours, however far they are from the impression.
CREATE TABLE IF NOT EXISTS links
(
    type Enum8('prediction' = 2, 'outcome' = 3),
    target UInt64,
    hour Int32 CODEC(T64, LZ4),
    batch UInt64 CODEC(T64, LZ4)
)
ENGINE = MergeTree
ORDER BY (type, target)
SETTINGS index_granularity = 1024, min_compress_block_size = 8192,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;

CREATE TABLE IF NOT EXISTS quarantine
(
    batch UInt64,
    stored_on Date,
    id String,
    received_at Int64 CODEC(Delta, ZSTD(1)),
    producer LowCardinality(String),
    event_type LowCardinality(String),
    event_id String,
    app_version LowCardinality(String),
    platform LowCardinality(String),
    code LowCardinality(String),
    field String,
    message String CODEC(ZSTD(1)),
    schema_owner LowCardinality(String),
    -- Something was removed, because consent was not true or the event was over a limit.
    stripped Bool,
    replayable Bool,
    -- What its batch's sent_at added to its time.
    correction Int64,
    payload String CODEC(ZSTD(1)),
    INDEX by_batch batch TYPE minmax GRANULARITY 1
)
ENGINE = MergeTree
PARTITION BY stored_on
ORDER BY received_at
-- Small parts, since the oldest are dropped whole to keep it within its limit.
SETTINGS max_bytes_to_merge_at_max_space_in_pool = 16777216, old_parts_lifetime = 1,
    fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
