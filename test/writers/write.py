"""Writes each table in a folder as CSV, NDJSON and Parquet, with the defaults of pandas, Polars and DuckDB.

`NAME.table.json` has the column types and the rows, as tables.ts describes them. It becomes `NAME.WRITER.FORMAT`.
"""

import json
import sys
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import duckdb
import pandas as pd
import polars as pl
import pyarrow as pa

SCALARS = {
    "int": pa.int64(),
    "float": pa.float64(),
    "float32": pa.float32(),
    "flag": pa.bool_(),
    "text": pa.string(),
    "instant": pa.timestamp("us", "Europe/Berlin"),
    "local": pa.timestamp("us"),
}


def arrow_type(kind) -> pa.DataType:
    if isinstance(kind, list):
        return pa.list_(arrow_type(kind[0]))
    if isinstance(kind, dict):
        return pa.struct({name: arrow_type(member) for name, member in kind.items()})
    return SCALARS[kind]


def python_value(value, kind, zone: ZoneInfo):
    if value is None:
        return None
    if isinstance(kind, list):
        return [python_value(element, kind[0], zone) for element in value]
    if isinstance(kind, dict):
        return {name: python_value(value[name], member, zone) for name, member in kind.items()}
    if kind in ("instant", "local"):
        time = datetime.fromisoformat(value.replace("Z", "+00:00"))
        return time if kind == "instant" else time.astimezone(zone).replace(tzinfo=None)
    return {"int": int, "float": float, "float32": float, "flag": bool, "text": str}[kind](value)


def write_pandas(frame: pd.DataFrame, stem: str) -> None:
    frame.to_csv(f"{stem}.csv", index=False)
    frame.to_json(f"{stem}.ndjson", orient="records", lines=True)
    frame.to_parquet(f"{stem}.parquet")


def write_polars(frame: pl.DataFrame, stem: str) -> None:
    # Polars refuses nested data in CSV, and encodes only structs as JSON. So a list is put in one, and cut out.
    as_json = [
        pl.struct(cell=name).struct.json_encode().str.strip_prefix('{"cell":').str.strip_suffix("}").alias(name)
        for name, dtype in frame.schema.items()
        if dtype.is_nested()
    ]
    frame.with_columns(as_json).write_csv(f"{stem}.csv")
    frame.write_ndjson(f"{stem}.ndjson")
    frame.write_parquet(f"{stem}.parquet")


def write_duckdb(table: pa.Table, stem: str) -> None:
    connection = duckdb.connect()
    connection.register("log", table)
    for extension in ("csv", "ndjson", "parquet"):
        connection.execute(f"COPY log TO '{stem}.{extension}'")


for path in Path(sys.argv[1]).glob("*.table.json"):
    source = json.loads(path.read_text(encoding="utf-8"))
    stem = str(path).removesuffix(".table.json")
    rows = python_value(source["rows"], [source["types"]], ZoneInfo(source["zone"]))
    table = pa.Table.from_pylist(rows, pa.schema(arrow_type(source["types"])))
    write_pandas(pd.DataFrame(rows), f"{stem}.pandas")
    # As after read_parquet: lists are numpy arrays, which print in their own way.
    write_pandas(table.to_pandas(), f"{stem}.pandas-numpy")
    write_polars(pl.from_arrow(table), f"{stem}.polars")
    write_duckdb(table, f"{stem}.duckdb")
