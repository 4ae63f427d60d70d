"""DuckDB makes Joinery's examples from the same deliveries. Usage: join_duckdb.py FOLDER RUNS"""

import json
import os
import sys
import time

import duckdb

os.chdir(sys.argv[1])
HOUR, WEEK = 3_600_000, 604_800_000


def feature(name: str) -> str:
    age = f"shown.event_time - {name}.event_time"
    return f"""
        CASE WHEN {age} <= {WEEK} THEN {name}.value END AS {name}, {age} AS {name}_age_ms,
        coalesce({age} > {WEEK}, false) AS {name}_stale"""


def absent(kind: str, *names: str) -> str:
    return ", ".join(f"NULL::{kind} AS {name}" for name in names)


EXAMPLES = f"""
    WITH
        shown AS (FROM impressions QUALIFY row_number() OVER (PARTITION BY id ORDER BY received_at) = 1),
        acted AS (FROM outcomes QUALIFY row_number() OVER (PARTITION BY id ORDER BY received_at) = 1)
    SELECT shown.id AS impression_id, {absent("TEXT", "request_id")}, user_id, {absent("TEXT", "session_id")}, item_id,
        position::BIGINT AS position, epoch_ms(shown.event_time)::TIMESTAMPTZ AS shown_at,
        app_version, platform, surface,
        {absent("TEXT", "locale", "region", "experiments", "model_version")}, {absent("DOUBLE", "score", "propensity")},
        {absent("TEXT", "inputs_ref")}, 1::DOUBLE AS weight, (first_at IS NOT NULL)::TINYINT AS clicked, clicked_value,
        CASE WHEN first_at IS NOT NULL THEN greatest(first_at - shown.event_time, 0) END AS clicked_delay_ms,
        {feature("price")}, {feature("level")}, {absent("TEXT", "inputs", "properties")}
    FROM shown
    LEFT JOIN (
        SELECT impression_id, min(acted.event_time) AS first_at, sum(value) AS clicked_value
        FROM acted JOIN shown ON impression_id = shown.id
        WHERE action = 'click' AND acted.event_time - shown.event_time BETWEEN -24 * {HOUR} AND {HOUR}
        GROUP BY impression_id) AS labels ON labels.impression_id = shown.id
    ASOF LEFT JOIN price ON item_id = price.key AND shown.event_time > price.received_at
    ASOF LEFT JOIN level ON user_id = level.key AND shown.event_time > level.received_at"""

db = duckdb.connect("peer.duckdb")
db.execute("SET TimeZone = 'UTC'; SET preserve_insertion_order = false")
# That rewrite of QUALIFY makes DuckDB twice as slow here, and so does DISTINCT ON.
db.execute("SET disabled_optimizers = 'top_n_window_elimination'")
for table in ("impressions", "outcomes", "price", "level"):
    db.execute(f"CREATE TABLE {table} AS FROM '{table}.parquet'")
db.execute("CHECKPOINT")

seconds = []
for _ in range(int(sys.argv[2])):
    start = time.perf_counter()
    db.execute(f"COPY ({EXAMPLES}) TO 'duckdb.parquet' (FORMAT parquet, COMPRESSION snappy)")
    seconds.append(time.perf_counter() - start)

ours, theirs = (
    (
        db.sql(f"FROM '{name}.parquet'").columns,
        db.sql(f"SELECT count(*), sum(hash(t)) FROM '{name}.parquet' t").fetchall(),
    )
    for name in ("joinery", "duckdb")
)
assert ours == theirs, f"The examples differ: {ours} and {theirs}"
print(json.dumps({"seconds": seconds, "version": duckdb.__version__}))
