-- One row for each load of a snapshot or of vectors. It counts once its batch is committed. What the load changed is in
-- `events`, as attribute events of that batch.
CREATE TABLE IF NOT EXISTS loads
(
    batch UInt64,
    source LowCardinality(String),
    kind LowCardinality(String),
    entity LowCardinality(String),
    attributes Array(LowCardinality(String)),
    -- When it was switched in.
    known_at Int64,
    -- The time that its values reflect, and by which it confirms those that it did not write.
    as_of Int64,
    -- The event time of its rows. It never goes back, as as_of does in a rollback.
    dated Int64,
    -- None of its keys was last written before this event time.
    oldest Int64,
    keys UInt64,
    -- How many keys have a value, for each attribute.
    filled Array(UInt64),
    written UInt64,
    written_bytes UInt64,
    checksum String,
    model_version String,
    -- The batch of the load that a rollback took back.
    undoes UInt64
)
ENGINE = MergeTree
ORDER BY (entity, known_at)
SETTINGS fsync_after_insert = 1, fsync_part_directory = 1, min_rows_to_fsync_after_merge = 1;
