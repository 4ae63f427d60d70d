"""Makes FOLDER a Feast repository, with the values of its served.ndjson in Redis. Usage: online_feast.py FOLDER PORT"""

import json
import os
import sys
from pathlib import Path

import feast
import pandas
from feast.types import Float64, String

os.chdir(sys.argv[1])
settings = {
    "project": "bench",
    "provider": "local",
    "registry": {"path": "registry.db", "cache_mode": "thread"},
    "online_store": {"type": "redis", "connection_string": f"127.0.0.1:{sys.argv[2]}"},
    "entity_key_serialization_version": 3,
}
Path("feature_store.yaml").write_text(json.dumps(settings))
store = feast.FeatureStore(repo_path=".")
served = pandas.DataFrame(map(json.loads, Path("served.ndjson").read_text().splitlines()))

for kind in ("user", "item"):
    key, frame = f"{kind}_id", served.filter(like=kind).assign(known=pandas.Timestamp.now("UTC"))
    names = [name for name in frame if name not in (key, "known")]
    texts = [name for name in names if isinstance(frame[name][0], str)]
    frame = frame.astype({name: float for name in names if name not in texts})
    frame.to_parquet(f"{kind}.parquet")
    entity = feast.Entity(name=kind, join_keys=[key], value_type=feast.ValueType.STRING)
    source = feast.FileSource(name=kind, path=f"{kind}.parquet", timestamp_field="known")
    schema = [feast.Field(name=name, dtype=String if name in texts else Float64) for name in names]
    store.apply([entity, feast.FeatureView(name=f"{kind}s", entities=[entity], schema=schema, source=source)])
    store.write_to_online_store(f"{kind}s", frame)

print(json.dumps({"version": feast.__version__}))
