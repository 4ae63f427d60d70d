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
