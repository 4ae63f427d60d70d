"""Runs the worked example of docs/import.md on the real logs, and opens the result in pandas, Polars and DuckDB.

Usage: open_bandit.py FOLDER_WITH_THE_CSV_FILES
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import duckdb
import pandas
import polars

ROOT = Path(__file__).resolve().parents[1]
EXAMPLE = ROOT / "examples" / "open-bandit"
CLICKS_BY_POSITION = {"bts-men.csv": {1: 30, 2: 21, 3: 18}, "random-men.csv": {1: 10, 2: 22, 3: 14}}


def joinery(folder: str, *arguments: object) -> Any:
    command = ["node", ROOT / "bin" / "joinery.cjs", *arguments, "--config", EXAMPLE / "joinery.yaml", "--json"]
    return json.loads(subprocess.check_output([str(part) for part in command], cwd=folder))


def check_readers(file: Path, clicks: dict[int, int]) -> None:
    frame = pandas.read_parquet(file)
    assert len(frame) == 10_000
    assert frame.groupby("position").clicked.sum().to_dict() == clicks
    assert str(frame.shown_at.dtype) == "datetime64[ms, UTC]"
    assert (frame.clicked.dtype, frame.propensity.dtype) == ("int8", "float64")
    assert isinstance(frame.item_id[0], str) and frame.user_id.isna().all()

    expected = {
        "item_id": (polars.String, "VARCHAR"),
        "position": (polars.Int64, "BIGINT"),
        "shown_at": (polars.Datetime("ms", "UTC"), "TIMESTAMP WITH TIME ZONE"),
        "clicked": (polars.Int8, "TINYINT"),
        "clicked_delay_ms": (polars.Int64, "BIGINT"),
        "propensity": (polars.Float64, "DOUBLE"),
    }
    table, relation = polars.read_parquet(file), duckdb.read_parquet(str(file))
    sql_types = dict(zip(relation.columns, map(str, relation.types), strict=True))
    assert {name: (table.schema[name], sql_types[name]) for name in expected} == expected
    assert table["clicked_delay_ms"].count() == sum(clicks.values())
    assert relation.aggregate("count(*), sum(clicked)").fetchone() == (10_000, sum(clicks.values()))


for name, clicks in CLICKS_BY_POSITION.items():
    with tempfile.TemporaryDirectory() as folder:
        load = ("import", Path(sys.argv[1]).resolve() / name, "--mapping", EXAMPLE / "mapping.yaml")
        joinery(folder, *load)
        first, health = joinery(folder, "build", "bandit@1"), joinery(folder, "health")
        joinery(folder, "pull", "bandit@1", "-o", "bandit.parquet")
        check_readers(Path(folder, "bandit.parquet"), clicks)

        assert joinery(folder, *load)["stored"] == 0
        assert joinery(folder, "build", "bandit@1")["checksum"] == first["checksum"]
        assert joinery(folder, "health")["totals"] == health["totals"]
        print(f"{name}: {first['rows']} rows, {first['positives']['clicked']} positives")
