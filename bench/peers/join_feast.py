"""Feast joins the two attributes to Joinery's impressions. Usage: join_feast.py FOLDER RUNS STORE

It is handed them deduplicated and in memory, and makes no labels.
"""

import json
import os
import sys
import time
from datetime import timedelta

import feast
import pandas
from feast.data_format import ParquetFormat
from feast.types import Float64

os.chdir(sys.argv[1])
runs, kind = int(sys.argv[2]), sys.argv[3]
FEATURES = {"price": "item_id", "level": "user_id"}
# Feast has one time, and includes its end. So a value is dated a millisecond after its arrival, which took a second.
TTL = timedelta(days=7, milliseconds=-1001)

config = feast.RepoConfig(
    project="bench",
    provider="local",
    registry=f"{kind}.db",
    offline_store={"type": kind},
    online_store={"type": "sqlite", "path": f"{kind}-online.db"},
    entity_key_serialization_version=3,
)
store = feast.FeatureStore(config=config)
for name, key in FEATURES.items():
    updates = pandas.read_parquet(f"{name}.parquet")
    known = pandas.to_datetime(updates.received_at + 1, unit="ms", utc=True)
    path = os.path.abspath(f"feast-{name}.parquet")
    pandas.DataFrame({key: updates.key, name: updates.value, "known": known}).to_parquet(path, index=False)
    entity = feast.Entity(name=key, join_keys=[key], value_type=feast.ValueType.STRING)
    source = feast.FileSource(name=name, path=path, timestamp_field="known", file_format=ParquetFormat())
    schema = [feast.Field(name=name, dtype=Float64)]
    store.apply([entity, feast.FeatureView(name=name, entities=[entity], ttl=TTL, schema=schema, source=source)])

ours = pandas.read_parquet("joinery.parquet", columns=["impression_id", "shown_at", *FEATURES.values(), *FEATURES])
entities = ours.drop(columns=list(FEATURES)).rename(columns={"shown_at": "event_timestamp"})
entities["event_timestamp"] = entities.event_timestamp.astype("datetime64[ns, UTC]")

seconds = []
for _ in range(runs):
    frame, start = entities.copy(), time.perf_counter()
    theirs = store.get_historical_features(frame, [f"{name}:{name}" for name in FEATURES]).to_df()
    theirs.to_parquet("feast.parquet")
    seconds.append(time.perf_counter() - start)

both = theirs.merge(ours, on="impression_id", validate="one_to_one")
assert len(both) == len(theirs) > 0
for name in FEATURES:
    assert both[f"{name}_x"].astype(float).equals(both[f"{name}_y"]), f"The values of {name} differ"
print(json.dumps({"seconds": seconds, "version": feast.__version__, "missing": len(ours) - len(theirs)}))
