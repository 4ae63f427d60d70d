-- Those among `rejected` whose event has since been stored, by a replay or by being sent again.
ALTER TABLE health_counts ADD COLUMN IF NOT EXISTS recovered SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1));

-- Events that had a placeholder, such as "undefined", in place of an id.
ALTER TABLE health_counts ADD COLUMN IF NOT EXISTS placeholder_ids SimpleAggregateFunction(sum, Int64) CODEC(T64, ZSTD(1));
