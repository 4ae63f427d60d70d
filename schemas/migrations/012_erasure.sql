-- The last batch that was stored when the erasure was requested. The erasure covers those batches whatever times their
-- events bear, since the clock may have been wrong. It is 0 where that is not known.
ALTER TABLE tombstones ADD COLUMN IF NOT EXISTS position UInt64 CODEC(ZSTD(1));

-- The batch of the last erasure that was found not to change this sample's value, or 0.
ALTER TABLE feature_samples ADD COLUMN IF NOT EXISTS unchanged_by UInt64;
